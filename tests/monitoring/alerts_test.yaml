# For `promtool test rules`. Each test is named for its alert, which it shows quiet and then firing.
rule_files: [../../helm/sandgate/files/alerts.yaml]
tests:
  - name: SandgateDown
    interval: 1m
    input_series:
      - {series: 'up{job="sandgate", instance="a"}', values: 1x5 0x35}
      - {series: 'up{job="sandgate", instance="b"}', values: 1x20 0x20}
      - {series: 'up{job="other", instance="c"}', values: 1x40}
    alert_rule_test:
      - {alertname: SandgateDown, eval_time: 20m}
      - alertname: SandgateDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica of Sandgate answers.}

  - name: SandgateJournalFailing
    interval: 30s
    input_series:
      # One failure, and later many.
      - series: sandgate_journal_failures_total{job="sandgate", instance="a"}
        values: 0x5 1x30 2+1x30
      - series: sandgate_journal_lag_seconds{job="sandgate", instance="b"}
        values: 0x5 9 0.01x30 9x30
    alert_rule_test:
      - {alertname: SandgateJournalFailing, eval_time: 6m}
      - alertname: SandgateJournalFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: sandgate, instance: a}
            exp_annotations: {summary: "a cannot keep its journal, so its runs stall or fail."}
          - exp_labels: {severity: critical, job: sandgate, instance: b}
            exp_annotations: {summary: "b cannot keep its journal, so its runs stall or fail."}

  - name: SandgateSandboxesFailing
    interval: 1m
    input_series:
      - series: sandgate_sandbox_start_seconds_count{job="sandgate", outcome="ok"}
        values: 0+5x20 100x20
      - series: sandgate_sandbox_start_seconds_count{job="sandgate", outcome="failed"}
        values: 0+1x40
    alert_rule_test:
      - {alertname: SandgateSandboxesFailing, eval_time: 20m}
      - alertname: SandgateSandboxesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: sandgate}
            exp_annotations: {summary: Most sandboxes fail to start.}

  - name: SandgateRunsQueueing
    interval: 1m
    input_series:
      - {series: 'sandgate_run_queue_seconds_bucket{job="sandgate", le="2.5"}', values: 0+95x20 1950+50x20}
      - {series: 'sandgate_run_queue_seconds_bucket{job="sandgate", le="10.0"}', values: 0+100x41}
      - {series: 'sandgate_run_queue_seconds_bucket{job="sandgate", le="+Inf"}', values: 0+100x41}
    alert_rule_test:
      - {alertname: SandgateRunsQueueing, eval_time: 20m}
      - alertname: SandgateRunsQueueing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: sandgate}
            exp_annotations: {summary: One run in ten waits more than 2.5 s for a sandbox.}

  - name: SandgateRefusingRequests
    interval: 1m
    input_series:
      - {series: 'sandgate_requests_total{job="sandgate", status="NOT_FOUND"}', values: 0+9x40}
      - series: sandgate_requests_total{job="sandgate", status="RESOURCE_EXHAUSTED"}
        values: 0x5 30x14 31+1x20
    alert_rule_test:
      - {alertname: SandgateRefusingRequests, eval_time: 17m}
      - alertname: SandgateRefusingRequests
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: sandgate, status: RESOURCE_EXHAUSTED}
            exp_annotations: {summary: Requests keep failing with RESOURCE_EXHAUSTED.}

  - name: SandgateRunsInterrupted
    interval: 1m
    input_series:
      - {series: 'sandgate_runs_total{job="sandgate", state="failed"}', values: 0+9x40}
      - {series: 'sandgate_runs_total{job="sandgate", state="interrupted"}', values: 0x10 1x30}
    alert_rule_test:
      - {alertname: SandgateRunsInterrupted, eval_time: 10m}
      - alertname: SandgateRunsInterrupted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: sandgate}
            exp_annotations: {summary: A replica or a sandbox went away under a running script.}
      - {alertname: SandgateRunsInterrupted, eval_time: 30m}

  - name: SandgateWriteOutcomeUnknown
    interval: 1m
    input_series:
      - {series: 'sandgate_unknown_writes_total{job="sandgate"}', values: 0x10 1x50}
      - {series: 'sandgate_unknown_writes_total{job="sandgate", instance="new"}', values: _x40 1x20}
    alert_rule_test:
      - {alertname: SandgateWriteOutcomeUnknown, eval_time: 10m}
      - alertname: SandgateWriteOutcomeUnknown
        eval_time: 12m
        exp_alerts: &unknown
          - exp_labels: {severity: warning, job: sandgate}
            exp_annotations: {summary: A write may or may not have happened.}
      - {alertname: SandgateWriteOutcomeUnknown, eval_time: 30m}
      - {alertname: SandgateWriteOutcomeUnknown, eval_time: 42m, exp_alerts: *unknown}
      - {alertname: SandgateWriteOutcomeUnknown, eval_time: 58m}

  - name: SandgateServerDown
    interval: 1m
    input_series:
      - {series: 'sandgate_server_up{job="sandgate", instance="a", server="bank"}', values: 1x30}
      - series: sandgate_server_up{job="sandgate", instance="b", server="bank"}
        values: 1x5 0 0 1x10 0x15
    alert_rule_test:
      - {alertname: SandgateServerDown, eval_time: 7m}
      - alertname: SandgateServerDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: sandgate, server: bank}
            exp_annotations: {summary: The MCP server bank cannot be reached.}

  - name: SandgateCallsFailing
    interval: 1m
    input_series:
      - series: sandgate_calls_total{job="sandgate", server="bank", outcome="succeeded"}
        values: 0+10x50
      - series: sandgate_calls_total{job="sandgate", server="bank", outcome="failed"}
        values: 0+1x20 30+10x30
    alert_rule_test:
      - {alertname: SandgateCallsFailing, eval_time: 20m}
      - alertname: SandgateCallsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: sandgate, server: bank}
            exp_annotations: {summary: More than a quarter of the calls to bank fail.}

  - name: SandgateApprovalWaiting
    interval: 5m
    input_series:
      - {series: 'sandgate_approval_oldest_pending_seconds{job="sandgate"}', values: 0+300x60}
    alert_rule_test:
      - {alertname: SandgateApprovalWaiting, eval_time: 3h}
      - alertname: SandgateApprovalWaiting
        eval_time: 5h
        exp_alerts:
          - exp_labels: {severity: info, job: sandgate}
            exp_annotations: {summary: An approval has been pending for more than four hours.}
