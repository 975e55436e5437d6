# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster raises nothing
    interval: 1m
    input_series:
      - {series: 'muster_status_up{instance="a"}', values: 1x30}
      - {series: 'muster_status_up{instance="b"}', values: 0x30}
      - {series: 'muster_ready{instance="a"}', values: 1x10 0 0 1x17}
      - {series: 'muster_unheld_shards', values: 0x10 4 0x18}
      - {series: 'muster_shard_players{mode="duel",region="eu",shard="low"}', values: 9x30}
      - {series: 'muster_shard_no_capacity{mode="duel",region="eu",shard="low"}', values: 0x30}
      - {series: 'muster_shard_players{mode="duel",region="us",shard="idle"}', values: 0x30}
      - {series: 'muster_shard_no_capacity{mode="duel",region="us",shard="idle"}', values: 1x30}
      - {series: 'muster_ticket_wait_seconds_bucket{mode="duel",le="60"}', values: 0+95x30}
      - {series: 'muster_ticket_wait_seconds_bucket{mode="duel",le="90"}', values: 0+100x30}
      - {series: 'muster_ticket_wait_seconds_bucket{mode="duel",le="+Inf"}', values: 0+100x30}
      - {series: 'muster_ticket_transitions_total{mode="duel",transition="queued"}', values: 0+100x30}
      - {series: 'muster_ticket_transitions_total{mode="duel",transition="cancelled"}', values: 0+30x30}
      - {series: 'muster_ticket_transitions_total{mode="duel",transition="failed"}', values: 0+2x30}
      - {series: 'muster_agent_teleports_total{result="succeeded"}', values: 0+98x30}
      - {series: 'muster_agent_teleports_total{result="failed"}', values: 0+2x30}
      - {series: 'muster_migrations_total{outcome="migrated"}', values: 0+50x30}
      - {series: 'muster_migrations_total{outcome="dropped"}', values: 3x30}
      - {series: 'muster_fleet_servers{role="arena",region="eu",state="draining"}', values: 5x30}
      - {series: 'muster_store_commits_total', values: 0+100x30}
      - {series: 'muster_store_conflicts_total', values: 0+5x30}
      - {series: 'muster_queue_messages_total', values: 0+100x30}
      - {series: 'muster_queue_redeliveries_total', values: 0+5x30}
      - {series: 'muster_stream_bytes{stream="KV_muster"}', values: 50x30}
      - {series: 'muster_stream_limit_bytes{stream="KV_muster"}', values: 100x30}
      - {series: 'muster_stream_bytes{stream="MUSTER_HISTORY"}', values: 100x30}
      - {series: 'muster_stream_limit_bytes{stream="MUSTER_HISTORY"}', values: 100x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: coordinators that are gone or cut off
    interval: 1m
    input_series:
      - {series: 'muster_status_up{instance="a"}', values: 0x10}
      - {series: 'muster_ready{instance="a"}', values: 0x10}
      - {series: 'muster_unheld_shards{instance="a"}', values: 4x10}
      - {series: 'muster_unheld_shards{instance="b"}', values: 4x10}
    alert_rule_test:
      - alertname: MusterNoCoordinator
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No coordinator is working, so no match is being made."}
      - alertname: MusterNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a is not ready. Its /readyz gives the cause."}
      - alertname: MusterShardsUnheld
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "4 shards have no coordinator."}

  - name: players who wait, unless their mode is paused
    interval: 1m
    input_series:
      - {series: 'muster_shard_players{instance="a",mode="duel",region="eu",shard="low"}', values: 9x15}
      - {series: 'muster_shard_no_capacity{instance="a",mode="duel",region="eu",shard="low"}', values: 1x15}
      - {series: 'muster_shard_players{instance="b",mode="duel",region="eu",shard="high"}', values: 3x15}
      - {series: 'muster_shard_no_capacity{instance="b",mode="duel",region="eu",shard="high"}', values: 1x15}
      - {series: 'muster_ticket_wait_seconds_bucket{mode="duel",le="60"}', values: 0+50x15}
      - {series: 'muster_ticket_wait_seconds_bucket{mode="duel",le="90"}', values: 0+100x15}
      - {series: 'muster_ticket_wait_seconds_bucket{mode="duel",le="+Inf"}', values: 0+100x15}
      - {series: 'muster_mode_paused{mode="duel"}', values: 0x11 1x4}
    alert_rule_test:
      - alertname: MusterNoCapacity
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, mode: duel, region: eu}
            exp_annotations: {summary: "12 players of duel wait in eu, where no server has room."}
      - alertname: MusterLongWaits
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, mode: duel}
            exp_annotations: {summary: "One ticket in ten of duel waits for more than a minute."}
      - {alertname: MusterLongWaits, eval_time: 14m, exp_alerts: []}

  - name: trips that fail
    interval: 1m
    input_series:
      - {series: 'muster_ticket_transitions_total{mode="duel",transition="queued"}', values: 0+100x15}
      - {series: 'muster_ticket_transitions_total{mode="duel",transition="expired"}', values: 0+8x15}
      - {series: 'muster_ticket_transitions_total{mode="duel",transition="failed"}', values: 0+7x15}
      - {series: 'muster_agent_teleports_total{result="succeeded"}', values: 0+75x15}
      - {series: 'muster_agent_teleports_total{result="full"}', values: 0+25x15}
      - {series: 'muster_migrations_total{outcome="dropped"}', values: 0x8 1x6}
      - {series: 'muster_fleet_servers{role="arena",region="eu",state="silent"}', values: 2x15}
    alert_rule_test:
      - alertname: MusterTicketsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, mode: duel}
            exp_annotations: {summary: "15% of the tickets of duel expire or fail."}
      - alertname: MusterTeleportsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "25% of reported teleports do not succeed."}
      - alertname: MusterPlayersDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Closing servers have dropped players whom they could not move."}
      - alertname: MusterServersSilent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, role: arena, region: eu}
            exp_annotations: {summary: "Servers of role arena in eu miss heartbeats."}

  - name: a store in trouble
    interval: 1m
    input_series:
      - {series: 'muster_store_commits_total', values: 0+100x15}
      - {series: 'muster_store_conflicts_total', values: 0+40x15}
      - {series: 'muster_queue_messages_total', values: 0+100x15}
      - {series: 'muster_queue_redeliveries_total', values: 0+40x15}
      - {series: 'muster_stream_bytes{stream="KV_muster"}', values: 70x10 85x4}
      - {series: 'muster_stream_limit_bytes{stream="KV_muster"}', values: 100x15}
    alert_rule_test:
      - alertname: MusterConflicts
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Coordinators keep racing for the same records."}
      - alertname: MusterRedeliveries
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Queued tickets keep being delivered again. Coordinators may be stalling or restarting."}
      - alertname: MusterStoreFilling
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, stream: KV_muster}
            exp_annotations: {summary: "KV_muster is 70% full. New tickets are refused at 80%."}
      - {alertname: MusterStoreFull, eval_time: 10m, exp_alerts: []}
      - alertname: MusterStoreFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, stream: KV_muster}
            exp_annotations: {summary: "KV_muster is so full that new tickets are refused."}
