"""What every backend starts, and how much room it needs."""

from sandgate.config.limits import MIB, Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate_bridge.settings import Settings

USER_ID = 65534
# The most JSON that a frame may carry beside its body.
FIELDS_BYTES = 4 * MIB
_SCRATCH_FILES = 32_768
# The relay, the templates and what they have preloaded.
_BRIDGE_MB = 256
# The relay's watchdog enforces the thread limit. The kernel's only has to stop a stampede.
_SPARE_TASKS = 256


def frame_bytes(limits: Limits) -> int:
    """The largest frame from a script: enough for the host to refuse an excess in its own words."""
    return 2 * max(limits.arguments_mb, limits.files_mb) * MIB + FIELDS_BYTES


def relay_command(
    config: SandboxConfig, limits: Limits, module: str = "sandgate_bridge"
) -> list[str]:
    settings = Settings(
        threads=limits.threads,
        scratch_mb=limits.scratch_mb,
        memory_mb=int(limits.ceiling("memory_mb")),
        frame_bytes=frame_bytes(limits),
        preload=config.preload,
    )
    return ["python", "-P", "-m", module, settings.as_argument()]


def container_memory_mb(limits: Limits) -> int:
    """Scratch files count as a container's memory, so they need room beside the script's own."""
    return int(limits.ceiling("memory_mb")) + limits.scratch_mb + _BRIDGE_MB


def scratch_options(limits: Limits) -> str:
    """The mount options of the scratch, a tmpfs."""
    return f"size={limits.scratch_mb}m,nr_inodes={_SCRATCH_FILES}"


def container_tasks(limits: Limits) -> int:
    return limits.threads + _SPARE_TASKS
