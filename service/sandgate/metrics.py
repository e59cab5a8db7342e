"""The Prometheus metrics. No label holds a tenant, a user or an id."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_QUICK = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 300)
_HUMAN = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)

BUILD = Gauge("sandgate_build_info", "Always 1.", ["version", "backend"])
RUNS = Counter("sandgate_runs_total", "Runs that ended, by final state.", ["state"])
LIVE_RUNS = Gauge("sandgate_live_runs", "Runs that this replica holds now, by state.", ["state"])
QUEUE_SECONDS = Histogram(
    "sandgate_run_queue_seconds", "Time that runs waited for a sandbox.", buckets=_QUICK
)
RUN_SECONDS = Histogram(
    "sandgate_run_seconds", "Time that scripts ran, without waits for people.", buckets=_QUICK
)
REQUESTS = Counter("sandgate_requests_total", "gRPC requests that ended.", ["method", "status"])
CALLS = Counter(
    "sandgate_calls_total", "Tool calls that ended, by state.", ["server", "tool", "outcome"]
)
UNKNOWN_WRITES = Counter("sandgate_unknown_writes_total", "Writes whose answer was lost.")
CALL_SECONDS = Histogram(
    "sandgate_call_seconds", "Time that servers took to answer.", ["server"], buckets=_QUICK
)
APPROVALS_PENDING = Gauge(
    "sandgate_approvals_pending", "Pending approvals in the journal. Every replica reports all."
)
OLDEST_APPROVAL = Gauge(
    "sandgate_approval_oldest_pending_seconds", "The age of the oldest pending approval."
)
APPROVAL_SECONDS = Histogram(
    "sandgate_approval_wait_seconds",
    "Time until approvals were decided, by decision.",
    ["decision"],
    buckets=_HUMAN,
)
SANDBOXES = Gauge("sandgate_sandboxes", "Sandboxes in the pool, by state.", ["state"])
SANDBOXES_MAX = Gauge("sandgate_sandboxes_max", "The most sandboxes that the pool may hold.")
QUEUED_RUNS = Gauge("sandgate_queued_runs", "Runs that wait for a sandbox.")
SANDBOX_START_SECONDS = Histogram(
    "sandgate_sandbox_start_seconds", "Time to start a sandbox.", ["outcome"], buckets=_QUICK
)
SERVER_UP = Gauge(
    "sandgate_server_up", "1 if every tenant's connection to the MCP server is ready.", ["server"]
)
JOURNAL_LAG = Gauge("sandgate_journal_lag_seconds", "The age of the oldest unwritten record.")
JOURNAL_COMMIT_SECONDS = Histogram(
    "sandgate_journal_commit_seconds", "Time to commit a batch of records.", buckets=_QUICK
)
JOURNAL_FAILURES = Counter("sandgate_journal_failures_total", "Commits that failed.")
RESULT_BYTES = Counter("sandgate_tool_result_bytes_total", "Tool results given to scripts.")
OUTPUT_BYTES = Counter("sandgate_output_bytes_total", "Script output returned to callers.")
KEPT_OUT_BYTES = Counter(
    "sandgate_context_kept_out_bytes_total", "Tool results less output: what no model had to read."
)

_MOST_TOOL_LABELS = 500
_labelled_tools: set[tuple[str, str]] = set()


# `labels` checks its arguments and takes a lock each time.
_calls, call_seconds = cache(CALLS.labels), cache(CALL_SECONDS.labels)


def count_call(server: str, tool: str, outcome: str) -> None:
    """Catalogs can be huge and callers name their own tools, so late-comers share a label."""
    if len(_labelled_tools) < _MOST_TOOL_LABELS and server not in ("caller", "saved"):
        _labelled_tools.add((server, tool))
    _calls(server, tool if (server, tool) in _labelled_tools else "other", outcome).inc()
