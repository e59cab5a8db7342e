"""Fills in `${...}` as MCP clients do. It works on parsed values, so none can add structure."""

import os
import re
from pathlib import Path
from typing import Any

from sandgate.config.document import Location, Mistake

_REFERENCE = re.compile(
    r"\$\$\{|\$\{(?:(?P<kind>env|input|command|config):(?!-))?"
    r"(?P<name>(?(kind)[\w.-]+|(?:[A-Za-z_]\w*|/)))(?::-(?P<default>(?:\$\{[^{}]*\}|[^}])*))?\}"
)


def workspace_of(path: Path) -> Path:
    """The project that a file belongs to. Editors keep theirs one folder down."""
    folder = path.absolute().parent
    return folder.parent if folder.name in (".vscode", ".cursor") else folder


class Variables:
    def __init__(self, path: Path, document: dict[str, Any]) -> None:
        workspace = workspace_of(path)
        self._built_in = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),  # noqa: PTH111 (Path.home raises without one)
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        nested = document.get("mcp")
        # What VS Code would prompt for.
        inputs = (nested if isinstance(nested, dict) else document).get("inputs")
        self._input_defaults = {
            str(entry.get("id")): str(entry["default"])
            for entry in (inputs if isinstance(inputs, list) else ())
            if isinstance(entry, dict) and "default" in entry
        }

    def expand(self, value: Any, location: Location, mistakes: list[Mistake]) -> Any:
        """Returns `value` filled in at every depth, and adds what is unset to `mistakes`."""
        if isinstance(value, dict):
            return {k: self.expand(v, (*location, k), mistakes) for k, v in value.items()}
        if isinstance(value, list):
            return [self.expand(v, (*location, i), mistakes) for i, v in enumerate(value)]
        if isinstance(value, str):
            try:
                return self._fill(value, location)
            except Mistake as mistake:
                mistakes.append(mistake)
        return value

    def _fill(self, text: str, location: Location) -> str:
        return _REFERENCE.sub(lambda reference: self._look_up(reference, location), text)

    def _look_up(self, reference: re.Match[str], location: Location) -> str:
        kind, name, default = reference.group("kind", "name", "default")
        if name is None:
            return "${"
        if kind is None and name in self._built_in:
            return self._built_in[name]
        if kind in ("command", "config"):
            raise Mistake(location, f"only VS Code knows ${{{kind}:{name}}}; use ${{VARIABLE}}")
        if kind == "input":
            default = self._input_defaults.get(name, default)
            name = "SANDGATE_INPUT_" + re.sub(r"\W", "_", name).upper()
        value = os.environ.get(name)
        if not value and default is not None:
            return self._fill(default, location)
        if value is None:
            raise Mistake(
                location,
                f"the environment variable {name} is not set; "
                f"set it, or give a default as in ${{{name}:-default}}",
            )
        return value
