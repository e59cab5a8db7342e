"""What a script prints and the files that it leaves, kept within their limits."""

import mimetypes
import posixpath

from sandgate.config.limits import KIB, MIB, Limits
from sandgate.journal.records import FileRecord, RunRecord

# The names under which output that was cut can be read whole. No script's file can have them.
STREAMS = {1: "/stdout", 2: "/stderr"}
PLAIN_TEXT = "text/plain; charset=utf-8"


class OverLimit(Exception):
    """The script went past a limit, which the message names. Its run fails."""


def head_and_tail(data: bytes | bytearray, most: int) -> bytes:
    if len(data) <= most:
        return bytes(data)
    head, tail = _boundary(data, most // 2), _boundary(data, len(data) - most // 2 + 3)
    marker = f"\n[... {tail - head:,} bytes left out ...]\n".encode()
    return b"".join((data[:head], marker, data[tail:]))


def _boundary(data: bytes | bytearray, index: int) -> int:
    """Steps back to the first byte of a UTF-8 character."""
    starts = (at for at in range(index, index - 4, -1) if 0 <= at < len(data))
    return next((at for at in starts if data[at] & 0xC0 != 0x80), index)


def is_relative_path(name: str) -> bool:
    parts = name.split("/")
    return (
        name.isprintable()
        and "\\" not in name
        and len(name.encode()) <= 1024
        and all(part not in ("", ".", "..") and len(part.encode()) <= 255 for part in parts)
    )


def media_type(name: str) -> str:
    return mimetypes.guess_type("/" + posixpath.basename(name))[0] or "application/octet-stream"


class Capture:
    def __init__(self, run: RunRecord, limits: Limits) -> None:
        self.streams = {1: bytearray(), 2: bytearray()}
        self.files: dict[str, FileRecord] = {}
        self._sizes: dict[int, int] = {}
        self._earlier_bytes = len(run.stdout) + len(run.stderr)
        self._run = run
        self._limits = limits

    def write(self, descriptor: int, data: bytes) -> None:
        most = self._limits.result_mb if self._run.spec.direct else self._limits.total_output_mb
        room = most * MIB - len(self.streams[1]) - len(self.streams[2])
        self.streams[1 if descriptor == 1 else 2] += data[:room]
        if len(data) > room:
            raise OverLimit(f"The script printed more than the limit of {most} MiB.")

    def add_file(self, name: str, data: bytes) -> None:
        count, size = self._limits.files, self._limits.files_mb
        if not is_relative_path(name):
            raise OverLimit(f"The output file {name[:200]!r} needs a plain name.")
        if len(self.files) >= count:
            raise OverLimit(f"The script wrote more than the limit of {count} output files.")
        if len(data) + sum(file.size for file in self.files.values()) > size * MIB:
            raise OverLimit(f"The output files are larger than the limit of {size} MiB.")
        self.files[name] = FileRecord(self._run.id, True, name, media_type(name), len(data), data)

    def supersede(self) -> None:
        """This attempt's output stands, even if an earlier one had printed more."""
        self._earlier_bytes = 0

    def copy_to_record(self) -> bool:
        """Returns False, and leaves the record, while a replay has not caught up with it."""
        run, stdout, stderr = self._run, self.streams[1], self.streams[2]
        if len(stdout) + len(stderr) < self._earlier_bytes:
            return False
        # The two streams share one limit, of which stderr is sure of a quarter.
        most = run.spec.limits.output_kb * KIB
        for_stderr = min(len(stderr), max(most // 4, most - len(stdout)))
        run.size -= len(run.stdout) + len(run.stderr)
        run.stdout = head_and_tail(stdout, most - for_stderr)
        run.stderr = head_and_tail(stderr, for_stderr)
        run.size += len(run.stdout) + len(run.stderr)
        run.output_cut = len(stdout) + len(stderr) > most
        return True

    def whole_stream(self, descriptor: int) -> FileRecord:
        data = bytes(self.streams[descriptor])
        return FileRecord(self._run.id, True, STREAMS[descriptor], PLAIN_TEXT, len(data), data)

    def grown_streams(self) -> list[FileRecord]:
        """The streams that are not as they were when this was last called."""
        before, self._sizes = self._sizes, {at: len(data) for at, data in self.streams.items()}
        return [self.whole_stream(at) for at in STREAMS if self._sizes[at] != before.get(at)]
