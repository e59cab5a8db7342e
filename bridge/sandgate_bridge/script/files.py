"""A script's working folder: input files in, and what it leaves in output/ out."""

# pathlib would touch several times as many pages, in every run.
# ruff: noqa: PTH102, PTH103, PTH114, PTH118, PTH120, PTH123, PTH208

import fcntl
import gc
import os
import stat
import sys
from _io import _IOBase
from collections.abc import Iterator
from contextlib import suppress
from time import time_ns  # imported before the script's clock is installed
from typing import Any
from zlib import crc32

from sandgate_bridge.messages import File
from sandgate_bridge.script import leftovers
from sandgate_bridge.script.link import LINK
from sandgate_bridge.settings import OUTPUT_DIRECTORY, WORK_DIRECTORY

# File times are coarse: a file this young may change again and keep its times.
_SETTLED_NS = 50_000_000


class FileTooLarge(Exception):
    """No frame can carry it. The host refuses smaller excesses itself."""


class Folder:
    def __init__(self) -> None:
        self._sent: dict[str, tuple[tuple[int, ...], int | None]] = {}

    def make_output(self) -> None:
        if not os.access(OUTPUT_DIRECTORY, os.F_OK, follow_symlinks=False):
            os.mkdir(OUTPUT_DIRECTORY)

    def write(self, files: list[File]) -> None:
        for file in files:
            path = os.path.normpath(os.path.join(WORK_DIRECTORY, file.name))
            if not path.startswith(f"{WORK_DIRECTORY}/"):
                raise ValueError(f"The input file {file.name!r} is outside the working folder.")
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as stream:
                stream.write(file.body)
        files.clear()
        sys.path_importer_cache.pop(WORK_DIRECTORY, None)

    def has_output(self) -> bool:
        try:
            return stat.S_ISDIR(os.lstat(OUTPUT_DIRECTORY).st_mode) and bool(
                os.listdir(OUTPUT_DIRECTORY)
            )
        except OSError:
            return False

    def flush_open_files(self) -> bool:
        """Flushes what the script has open for writing. Returns whether there was any."""
        # Looking through every object is slow, so the descriptors say whether there is cause.
        if not any(_writes_a_file(int(name)) for name in os.listdir("/proc/self/fd")):
            return False
        flush(*(item for item in gc.get_objects() if issubclass(type(item), _IOBase)))
        return True

    def changed_output(self) -> Iterator[File]:
        """The regular files that are new or changed since the last look, read one at a time."""
        skipped = []
        for folder, subfolders, names in os.walk(OUTPUT_DIRECTORY):
            subfolders.sort()
            links = [name for name in subfolders if os.path.islink(f"{folder}/{name}")]
            for path in (f"{folder}/{name}" for name in sorted(names + links)):
                name = os.fsencode(os.path.relpath(path, OUTPUT_DIRECTORY)).decode(errors="replace")
                try:
                    if (body := self._read_if_changed(path)) is not None:
                        yield File(name, body)
                except OSError as error:
                    skipped.append(f"output/{name} was not returned: {error.strerror}.")
        leftovers.warn(skipped)

    def _read_if_changed(self, path: str) -> bytes | None:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is not a regular file")
        if status.st_size > LINK.max_body_bytes:
            raise FileTooLarge(f"At {status.st_size >> 20} MiB, {path} is too large to return.")
        signature = (status.st_ino, status.st_size, status.st_ctime_ns)
        before = self._sent.get(path)
        if before == (signature, None):
            return None
        settled = time_ns() - status.st_ctime_ns > _SETTLED_NS
        with open(path, "rb") as stream:
            body = stream.read()
        checksum = crc32(body)
        self._sent[path] = (signature, None if settled else checksum)
        return None if before == (signature, checksum) else body


def _writes_a_file(descriptor: int) -> bool:
    try:
        writes = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        return writes and stat.S_ISREG(os.fstat(descriptor).st_mode)
    except OSError:  # it was the listing's own
        return False


def flush(*streams: Any) -> None:
    for stream in streams:
        with suppress(Exception):
            stream.flush()


FOLDER = Folder()
