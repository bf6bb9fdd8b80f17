# Example alerts for Prometheus. The thresholds are a place to start.
groups:
  - name: poold
    rules:
      - alert: PooldDown
        expr: poold_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: poold does not answer on {{ $labels.instance }}
          runbook: docs/guides/runbook.md#poolddown

      - alert: PooldMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?poold.prom"} > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: poold's metrics on {{ $labels.instance }} are out of date
          runbook: docs/guides/runbook.md#pooldmetricsstale

      - alert: PooldRestarting
        expr: increase(poold_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: poold keeps restarting on {{ $labels.instance }}
          runbook: docs/guides/runbook.md#pooldrestarting

      - alert: PooldAcquiresFailing
        expr: rate(poold_pool_failures_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Acquires find no slot in pool {{ $labels.pool }}
          runbook: docs/guides/runbook.md#pooldacquiresfailing

      - alert: PooldPoolNearlyFull
        expr: poold_pool_in_use_slots / poold_pool_max_slots > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} is over 90% in use
          runbook: docs/guides/runbook.md#pooldpoolnearlyfull

      - alert: PooldSlowAcquires
        expr: >-
          rate(poold_pool_wait_seconds_total[5m]) > 0.5
          or min_over_time(poold_pool_waiters[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Clients wait for slots of pool {{ $labels.pool }}
          runbook: docs/guides/runbook.md#pooldslowacquires

      - alert: PooldBudgetNearlySpent
        expr: (poold_committed_bytes + poold_channels_bytes) / poold_memory_budget_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pools and channels have over 90% of memory_budget
          runbook: docs/guides/runbook.md#pooldbudgetnearlyspent

      - alert: PooldLongHold
        expr: poold_pool_oldest_hold_seconds > 3600
        labels: {severity: info}
        annotations:
          summary: A slot of pool {{ $labels.pool }} has been held for over an hour
          runbook: docs/guides/runbook.md#pooldlonghold

      - alert: PooldLeaks
        expr: increase(poold_pool_events_total{event=~"leak|unclaimed|overdue"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Slots of pool {{ $labels.pool }} are leaking ({{ $labels.event }})
          runbook: docs/guides/runbook.md#pooldleaks

      - alert: PooldMisuse
        expr: increase(poold_events_total{event=~".*_release|overrun"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A client has misused a slot ({{ $labels.event }})
          runbook: docs/guides/runbook.md#pooldmisuse

      - alert: PooldChannelStalled
        expr: poold_channel_queued_slots > 0 and rate(poold_channel_received_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nothing is received from channel {{ $labels.channel }}
          runbook: docs/guides/runbook.md#pooldchannelstalled
