"""Prints a run's output once, although each new attachment to the run starts at the beginning."""

import io

from sandgate.cli.screen import Screen, err


class Echo:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._shown = io.StringIO(newline="")

    def rewind(self) -> None:
        self._shown.seek(0)

    def write(self, text: str) -> None:
        start = self._shown.tell()
        known = self._shown.read(len(text))
        if not text.startswith(known):
            err.line("The script was run again, and this is its new output:", "dim")
            text, known = self._shown.getvalue()[:start] + text, ""
            self._shown = io.StringIO(newline="")
        self._shown.write(text[len(known) :])
        self._screen.passthrough(text[len(known) :])
