# Prometheus rules, for replicas that are scraped as the job "sentinel" at least once a minute.
# rate() needs two samples in its range. A `for` longer than the range ignores a single failure.
groups:
  - name: sentinel
    rules:
      - alert: SentinelDown
        expr: absent(up{job="sentinel"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica responds.

      - alert: SentinelReplicaDown
        expr: up{job="sentinel"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not respond."

      - alert: SentinelRestarting
        expr: changes(process_start_time_seconds{job="sentinel"}[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is restarting repeatedly."

      - alert: SentinelReloadFailed
        expr: sentinel_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not applied its changed configuration."
          description: The replica's log names the invalid file, or the keys that need a restart.

      - alert: SentinelStoreFailing
        expr: rate(sentinel_store_failures_total[3m]) > 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store, and rejects tool calls."
          description: The replica's log has the cause. Check PostgreSQL, or the data directory's disk.

      - alert: SentinelRedisUnavailable
        expr: min_over_time(sentinel_breaker_state[2m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis, so the fail modes apply."

      - alert: SentinelRefusingWithoutRedis
        expr: sum by (endpoint_id) (rate(sentinel_decisions_total{decision_reason=~"fail_closed|emergency_local_limit"}[3m])) > 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: "Requests to {{ $labels.endpoint_id }} are rejected because Redis does not respond."

      - alert: SentinelToolServerTimingOut
        expr: >-
          sum by (server) (rate(sentinel_tool_call_seconds_count{outcome="timeout"}[5m]))
          / sum by (server) (rate(sentinel_tool_call_seconds_count[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.server }} time out."

      - alert: SentinelBlockingMostCalls
        expr: >-
          sum(rate(sentinel_tool_decisions_total{decision="DENY"}[10m])) / sum(rate(sentinel_tool_decisions_total[10m])) > 0.5
          and sum(increase(sentinel_tool_decisions_total{decision="DENY"}[10m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Most tool calls are blocked.
          description: An agent may be obeying injected text, or a tool may be withheld. The audit log has each reason.

      - alert: SentinelCapReached
        expr: sum by (limit) (rate(sentinel_limit_refusals_total{limit!="SENTINEL_MAX_RETAINED_RUNS"}[5m])) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.limit }} has been rejecting requests for 30 minutes."

      - alert: SentinelShortOfFiles
        expr: process_open_fds{job="sentinel"} / process_max_fds{job="sentinel"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used most of its file descriptors."
