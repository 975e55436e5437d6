# The timeouts are short so that a run drains quickly. A ticket still outlasts any takeover of its shard.
modes:
  duel:
    teams: {count: 2, size: 1}
    bands: [1200, 1500, 1800]
    spread: {start: 100, step: 100, every: 1s, cap: 600}
    target_wait: 500ms
    ticket_ttl: 30s
    arrival_timeout: 6s
    load_timeout: 10s
    start_timeout: 30s
  duos:
    teams: {count: 2, size: 2}
    bands: [1200, 1500, 1800]
    spread: {start: 100, step: 100, every: 1s, cap: 600}
    target_wait: 500ms
    ticket_ttl: 30s
    arrival_timeout: 6s
    load_timeout: 10s
    start_timeout: 30s
  casual:
    teams: {count: 2, size: 2}
    bands: [1500]
    spread: {start: 100, step: 100, every: 1s, cap: 600}
    target_wait: 500ms
    ticket_ttl: 30s
    arrival_timeout: 6s
    load_timeout: 10s
    start_timeout: 30s
    reserve_timeout: 10s
    ready_check: {timeout: 3s, cooldown: 1s}
    backfill: {when: auto, order: first}
  pickup:
    teams: {count: 2, size: 2}
    bands: []
    spread: {start: 100, step: 100, every: 1s, cap: 600}
    target_wait: 500ms
    ticket_ttl: 30s
    arrival_timeout: 6s
    load_timeout: 10s
    start_timeout: 30s
    backfill: {when: requested, order: first}
