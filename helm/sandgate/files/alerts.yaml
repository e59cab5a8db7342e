# Prometheus rules. docs/monitoring.md has a runbook entry for each alert.
# The chart replaces the job's name with its own.
groups:
  - name: sandgate
    rules:
      - alert: SandgateDown
        expr: absent(up{job="sandgate"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Sandgate answers.

      - alert: SandgateJournalFailing
        expr: |
          sum by (job, instance) (rate(sandgate_journal_failures_total{job="sandgate"}[2m])) > 0
          or max by (job, instance) (sandgate_journal_lag_seconds{job="sandgate"}) > 5
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot keep its journal, so its runs stall or fail."

      - alert: SandgateSandboxesFailing
        expr: |
          sum by (job) (rate(sandgate_sandbox_start_seconds_count{job="sandgate", outcome!="ok"}[5m]))
          / sum by (job) (rate(sandgate_sandbox_start_seconds_count{job="sandgate"}[5m])) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Most sandboxes fail to start.

      - alert: SandgateRunsQueueing
        expr: |
          histogram_quantile(0.9,
            sum by (job, le) (rate(sandgate_run_queue_seconds_bucket{job="sandgate"}[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One run in ten waits more than 2.5 s for a sandbox.

      - alert: SandgateRefusingRequests
        expr: |
          sum by (job, status) (rate(
            sandgate_requests_total{job="sandgate", status=~"RESOURCE_EXHAUSTED|UNAVAILABLE|INTERNAL|UNKNOWN"}[5m]
          )) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep failing with {{ $labels.status }}.

      # A new replica may recover a dead one's runs before its first scrape, and `increase` sees no
      # change in a series that begins above zero. So these two also count what new series hold.
      - alert: SandgateRunsInterrupted
        expr: |
          sum by (job) (
            increase(sandgate_runs_total{job="sandgate", state="interrupted"}[15m]) > 0
            or sandgate_runs_total{job="sandgate", state="interrupted"}
              unless sandgate_runs_total{job="sandgate", state="interrupted"} offset 15m
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: A replica or a sandbox went away under a running script.

      - alert: SandgateWriteOutcomeUnknown
        expr: |
          sum by (job) (
            increase(sandgate_unknown_writes_total{job="sandgate"}[15m]) > 0
            or sandgate_unknown_writes_total{job="sandgate"}
              unless sandgate_unknown_writes_total{job="sandgate"} offset 15m
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: A write may or may not have happened.

      - alert: SandgateServerDown
        expr: min by (job, server) (sandgate_server_up{job="sandgate"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The MCP server {{ $labels.server }} cannot be reached.

      - alert: SandgateCallsFailing
        expr: |
          sum by (job, server) (rate(sandgate_calls_total{job="sandgate", outcome="failed"}[5m]))
          / sum by (job, server) (rate(sandgate_calls_total{job="sandgate"}[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of the calls to {{ $labels.server }} fail.

      - alert: SandgateApprovalWaiting
        expr: max by (job) (sandgate_approval_oldest_pending_seconds{job="sandgate"}) > 4 * 3600
        labels: {severity: info}
        annotations:
          summary: An approval has been pending for more than four hours.
