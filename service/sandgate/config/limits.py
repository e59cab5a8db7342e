"""What a run and a tenant may use."""

from pydantic import PositiveFloat, PositiveInt

from sandgate.config.section import Section

KIB = 1024
MIB = 1024 * KIB


class Ceilings(Section):
    """How far a request may raise a limit. Where none is set, a request may only lower it."""

    timeout_seconds: PositiveFloat | None = None
    """The most wall time that a request may ask for."""
    cpu_seconds: PositiveFloat | None = None
    """The most CPU time that a request may ask for."""
    memory_mb: PositiveInt | None = None
    """The most memory that a request may ask for. Containers are sized for it."""
    calls: PositiveInt | None = None
    """The most tool calls that a request may ask for."""
    output_kb: PositiveInt | None = None
    """The most output that a request may ask to have in the reply."""


class Limits(Section):
    """Limits on each run."""

    timeout_seconds: PositiveFloat = 300
    """Wall time. It pauses while the run waits only on people."""
    cpu_seconds: PositiveFloat = 30
    """CPU time, over all of the script's threads."""
    memory_mb: PositiveInt = 512
    """The script's memory."""
    calls: PositiveInt = 10_000
    """Tool calls in a run."""
    output_kb: PositiveInt = 64
    """Output in the reply. More is cut to head and tail, and can be fetched whole."""
    ceilings: Ceilings = Ceilings()
    """How far a request may raise the limits above."""

    concurrent_calls: PositiveInt = 64
    """Calls in flight at once. The rest queue."""
    call_timeout_seconds: PositiveFloat = 240
    """One tool call, once it is sent."""
    script_kb: PositiveInt = 1024
    """The script's source."""
    arguments_mb: PositiveInt = 16
    """The arguments of one call."""
    result_mb: PositiveInt = 32
    """One tool result."""
    run_results_mb: PositiveInt = 512
    """The results and arguments of all of a run's calls."""
    total_output_mb: PositiveInt = 16
    """All that a script prints. More ends the run."""
    files_mb: PositiveInt = 32
    """A run's input files together, and its output files together."""
    files: PositiveInt = 100
    """The number of a run's input files, and of its output files."""
    scratch_mb: PositiveInt = 128
    """The script's writable space."""
    threads: PositiveInt = 64
    """The script's threads."""
    park_after_seconds: PositiveFloat = 600
    """How long a run that waits for approval keeps its sandbox."""
    approval_seconds: PositiveFloat = 86_400
    """How long an approval stays pending before it counts as denied."""
    session_idle_seconds: PositiveFloat = 300
    """How long an unused session lasts."""

    def ceiling(self, name: str) -> float:
        """The highest value that a request may give the named limit."""
        return float(max(getattr(self.ceilings, name) or 0, getattr(self, name)))


class TenantLimits(Section):
    """Limits on each tenant, counted by each replica."""

    concurrent_runs: PositiveInt = 256
    """Runs that are queued or running. Parked runs do not count."""
    runs_per_second: PositiveFloat = 2000
    """New runs a second, with a burst of as many."""
    sessions: PositiveInt = 8
    """Open sessions. Each holds a sandbox."""
    saved_scripts: PositiveInt = 1000
    """Saved scripts."""
