# yaml-language-server: $schema=../docs/muster.schema.json
#
# A tour of the rules; docs/rules.md is the reference.
#
#   muster check examples/modes.yaml
#   muster simulate --config examples/modes.yaml
regions: [eu, us]

modes:
  # Role queue. Premades face premades, and nobody meets a player whom they have blocked.
  ranked:
    teams:
      - {name: attack, size: 5}
      - {name: defence, size: 5}
    spread: {start: 300, step: 100, every: 10s, cap: 1000}
    team_gap: {start: 50, after: {60s: 200}, steady: true}
    party_rating: highest
    party_gap: {start: 0, after: {20s: 1, 60s: 4}}
    ping: &ping {start: 60, step: 30, every: 15s, cap: 150}
    target_wait: 15s
    rules:
      - roles: roles
        need: {tank: 1, healer: 2, damage: 2}
      - block: blocked

  # Five against one. After a while, fewer hunters will do.
  hunt:
    teams:
      - name: hunters
        size: {min: {start: 5, after: {30s: 4, 60s: 3}}, max: 5}
      - {name: monster, size: 1}
    ping: *ping
    target_wait: 5s
    attributes:
      side: {type: text, default: either}
    rules:
      - {require: side, is: [monster, either], teams: monster}
      - {require: side, is_not: monster, teams: hunters}

  # From 4 against 4 up to 8 against 8, on a map that everyone has picked.
  skirmish:
    teams: {count: 2, size: {min: 4, max: 8}}
    equal_sizes: true
    ping: *ping
    target_wait: 10s
    attributes:
      crossplay: {type: text, default: true}
    rules:
      - same: crossplay
      - overlap: maps
      - {count: class, is: sniper, max: 2, per: team}

  # Up to four friends of about the same level, in one language if possible, each with their own hero.
  dungeon:
    teams:
      - {name: party, size: {min: 2, max: 4}}
    ping: *ping
    target_wait: 8s
    rules:
      - distance: level
        max: {start: 5, step: 5, every: 15s, cap: 20, by: newest}
      - {same: language, until: 30s}
      - different: hero

  # Up to 200 players in squads of four. A quiet night starts with thinner squads.
  royale:
    teams:
      - name: squad
        count: 50
        size: {min: {start: 4, after: {30s: 3, 60s: 2}}, max: 4}
    ping: *ping
    target_wait: 20s
    ticket_ttl: 3m
    load_timeout: 5m
