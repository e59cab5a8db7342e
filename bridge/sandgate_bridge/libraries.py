"""What scripts' libraries need from the template: an environment, and imports done ahead."""

import contextlib
import importlib
import os
import site
import sys
import threading
from collections.abc import Iterator

from sandgate_bridge.settings import SCRATCH

ENVIRONMENT = {
    "HOME": SCRATCH,
    "LANG": "C.UTF-8",
    "TMPDIR": SCRATCH,
    "TZ": "UTC",
    "USER": "nobody",
    "MPLBACKEND": "Agg",
    "MPLCONFIGDIR": f"{SCRATCH}/.matplotlib",
    # A thread for each of the host's cores would use up the script's threads and memory.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "2",
}
# Made when the runner image is built.
FONT_CACHE = "/opt/sandgate/matplotlib"
# Stacks count against the memory limit at their full size, which is otherwise 8 MiB.
THREAD_STACK_BYTES = 2 << 20


class _FontCacheCopier:
    """Finds no module, but sees matplotlib coming, which only uses a cache that it can write."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "matplotlib":
            import shutil

            with contextlib.suppress(OSError):
                shutil.copytree(FONT_CACHE, ENVIRONMENT["MPLCONFIGDIR"])


@contextlib.contextmanager
def standing_in(name: str, module: object) -> Iterator[None]:
    """Keeps a heavy module out of the template, since every fork and every exit pays for it.

    Meanwhile an import of it gives `module`, or fails if that is None.
    """
    sys.modules[name] = module  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]


def prepare_interpreter() -> None:
    os.environ.clear()
    os.environ.update(ENVIRONMENT)
    site.setquit()
    site.sethelper()
    threading.stack_size(THREAD_STACK_BYTES)
    sys.meta_path.insert(0, _FontCacheCopier)


def preload(names: list[str]) -> None:
    for name in names:
        # A script that imports it will meet the same error, and can show it.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    if pandas := sys.modules.get("pandas"):
        # pandas leaves many imports and caches until first use.
        table = pandas.DataFrame([{"key": "a", "value": 1.0, "count": 1}] * 2)
        repr(table.groupby("key").sum().sort_values("value"))
        table.to_dict("records")
