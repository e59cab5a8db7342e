"""All that the commands print passes through here, so no text can act on the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

from sandgate.visible import visible

if TYPE_CHECKING:
    from rich.console import Console


class Screen:
    """Nothing is cut or read as markup: a long line is left for the terminal to wrap."""

    def __init__(self, file: TextIO) -> None:
        self.file = file

    @cached_property
    def _console(self) -> Console:
        from rich.console import Console

        return Console(file=self.file, soft_wrap=True, markup=False, highlight=False, emoji=False)

    def line(self, text: str = "", style: str = "", end: str = "\n") -> None:
        if style and self.file.isatty():
            self._console.print(visible(text), style=style, end=end)
        else:
            print(visible(text), file=self.file, end=end, flush=True)

    def text(self, text: str, style: str = "") -> None:
        for line in _lines(text):
            self.line(line, style)

    def block(self, title: str, text: str, numbered: bool = False) -> None:
        """Every line gets a margin, so that none can pass for the command's own words."""
        if text:
            self.line(title, "bold")
        for number, line in enumerate(_lines(text), 1):
            self.line(f"{number if numbered else '':>4} | {line}")

    def fields(self, **values: str) -> None:
        width = max(map(len, values))
        for name, value in values.items():
            if value:
                self.line(f"  {name.replace('_', ' '):<{width}}  ", "dim", end="")
                self.line(value)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        from rich.cells import cell_len

        cells = [[visible(str(cell)) for cell in row] for row in (header, *rows)]
        # One long cell must not push every other row's columns off the screen.
        widths = [min(max(map(cell_len, column)), 60) for column in zip(*cells, strict=True)]
        for number, row in enumerate(cells):
            padded = (c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True))
            self.line("  ".join(padded).rstrip(), "" if number else "bold")

    def json(self, value: object) -> None:
        print(json.dumps(value), file=self.file, flush=True)  # ASCII, with every control escaped

    def passthrough(self, text: str) -> None:
        """A script's own output: exact in a pipe or a file, and made safe for a terminal."""
        if self.file.isatty():
            text = visible(text.replace("\r\n", "\n"), keep_newlines=True)
        print(text, file=self.file, end="", flush=True)


def _lines(text: str) -> list[str]:
    plain = text.replace("\r\n", "\n").expandtabs(4)
    return plain.removesuffix("\n").split("\n") if text else []


out, err = Screen(sys.stdout), Screen(sys.stderr)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def relative(moment: datetime) -> str:
    """Such as "3 min ago" or "in 24 h"."""
    seconds = (moment - datetime.now(UTC)).total_seconds()
    units = (("days", 86_400), ("h", 3600), ("min", 60))
    unit, size = next(((u, s) for u, s in units if abs(seconds) >= 2 * s), ("s", 1))
    span = f"{round(abs(seconds) / size)} {unit}"
    return f"in {span}" if seconds > 1 else f"{span} ago"


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def shortened(text: str, most: int) -> str:
    rest = len(text) - most
    return text if rest <= 30 else f"{text[:most]} [{rest:,} more characters]"
