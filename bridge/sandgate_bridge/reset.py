"""Returns every place that a script can write to its first state, metadata included."""

# This runs after every script, and pathlib would double its cost.
# ruff: noqa: PTH101, PTH102, PTH106, PTH108, PTH114, PTH116, PTH123

import os
import stat

from sandgate_bridge.settings import OUTPUT_DIRECTORY, SCRATCH, WORK_DIRECTORY


class Places:
    """The writable places of this sandbox: the scratch, and whatever the runtime put in /dev."""

    def __init__(self) -> None:
        with open("/proc/self/mounts") as mounts:  # gVisor's statvfs does not give the flags
            options = {fields[1]: fields[3].split(",") for fields in map(str.split, mounts)}
        if os.getpid() != 1 or "ro" not in options["/"]:
            raise SystemExit("The relay must be process 1 of a container with a read-only root.")
        self._modes = {
            path: os.stat(path).st_mode
            for path in [SCRATCH, *(entry.path for entry in os.scandir("/dev"))]
            if not os.path.islink(path)
            and os.access(path, os.W_OK)
            and "ro" not in options.get(path, ())
        }

    def reset(self) -> None:
        """Raises if anything may be left, which ends the sandbox. No script may be alive."""
        for path, mode in self._modes.items():
            if not stat.S_ISCHR(mode) and os.stat(path).st_mode != mode:
                os.chmod(path, stat.S_IMODE(mode))
            if stat.S_ISDIR(mode):
                _empty(path)
            elif stat.S_ISREG(mode):
                os.truncate(path, 0)
            os.utime(path)
        os.mkdir(WORK_DIRECTORY)
        os.mkdir(OUTPUT_DIRECTORY)


def _empty(directory: str) -> None:
    with os.scandir(directory) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, stat.S_IRWXU)
            _empty(entry.path)
            os.rmdir(entry.path)
        else:
            os.unlink(entry.path)
