# Prometheus alert rules for one Muster cluster. The thresholds suit modes with waits of seconds.
groups:
  - name: muster
    rules:
      - alert: MusterNoCoordinator
        expr: absent(muster_status_up == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator is working, so no match is being made.

      - alert: MusterNotReady
        expr: muster_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz gives the cause."

      - alert: MusterShardsUnheld
        expr: max(muster_unheld_shards) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards have no coordinator."

      - alert: MusterNoCapacity
        expr: sum by (mode, region) (muster_shard_players * muster_shard_no_capacity) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} players of {{ $labels.mode }} wait in {{ $labels.region }}, where no server has room."

      - alert: MusterLongWaits
        expr: >-
          histogram_quantile(0.9, sum by (mode, le) (rate(muster_ticket_wait_seconds_bucket[5m]))) > 60
          unless on (mode) muster_mode_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "One ticket in ten of {{ $labels.mode }} waits for more than a minute."

      - alert: MusterTicketsFailing
        expr: >-
          sum by (mode) (rate(muster_ticket_transitions_total{transition=~"expired|failed"}[5m]))
          / sum by (mode) (rate(muster_ticket_transitions_total{transition="queued"}[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tickets of {{ $labels.mode }} expire or fail."

      - alert: MusterTeleportsFailing
        expr: >-
          sum(rate(muster_agent_teleports_total{result!="succeeded"}[5m]))
          / sum(rate(muster_agent_teleports_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of reported teleports do not succeed."

      - alert: MusterPlayersDropped
        expr: sum(increase(muster_migrations_total{outcome="dropped"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Closing servers have dropped players whom they could not move.

      - alert: MusterServersSilent
        expr: max by (role, region) (muster_fleet_servers{state="silent"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Servers of role {{ $labels.role }} in {{ $labels.region }} miss heartbeats."

      - alert: MusterConflicts
        expr: sum(rate(muster_store_conflicts_total[5m])) / sum(rate(muster_store_commits_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Coordinators keep racing for the same records.

      - alert: MusterRedeliveries
        expr: sum(rate(muster_queue_redeliveries_total[5m])) / sum(rate(muster_queue_messages_total[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Queued tickets keep being delivered again. Coordinators may be stalling or restarting.

      # The history is left out, because at its limit it drops its oldest events and refuses nothing.
      - alert: MusterStoreFilling
        expr: max by (stream) (muster_stream_bytes{stream!="MUSTER_HISTORY"} / muster_stream_limit_bytes) > 0.6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is {{ $value | humanizePercentage }} full. New tickets are refused at 80%."

      - alert: MusterStoreFull
        expr: max by (stream) (muster_stream_bytes{stream!="MUSTER_HISTORY"} / muster_stream_limit_bytes) >= 0.8
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} is so full that new tickets are refused."
