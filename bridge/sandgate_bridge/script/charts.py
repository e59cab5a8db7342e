"""Makes `plt.show()` save PNG files in the output folder, in scripts that import matplotlib."""

import itertools
import os
from functools import wraps
from pathlib import Path
from typing import Any

from sandgate_bridge.script.imports import after_import
from sandgate_bridge.settings import OUTPUT_DIRECTORY


def _adapt(pyplot: Any) -> None:
    savefig = pyplot.Figure.savefig

    @wraps(savefig)
    def save(figure: Any, fname: Any, **options: Any) -> None:
        savefig(figure, fname, **options)
        if isinstance(fname, str | os.PathLike):
            figure.is_in_output = Path(fname).resolve().is_relative_to(OUTPUT_DIRECTORY)

    def show(figure: Any, warn: bool = True) -> None:
        # Scripts often save a chart and then show it, and want one file.
        if not getattr(figure, "is_in_output", False):
            paths = (
                Path(OUTPUT_DIRECTORY, f"figure-{number}.png") for number in itertools.count(1)
            )
            figure.savefig(next(path for path in paths if not path.exists()), bbox_inches="tight")

    def show_all(*_: object, block: bool | None = None) -> None:
        for number in pyplot.get_fignums():
            show(pyplot.figure(number))
        pyplot.close("all")

    pyplot.Figure.savefig, pyplot.Figure.show, pyplot.show = save, show, show_all


def install() -> None:
    after_import("matplotlib.pyplot", _adapt)
