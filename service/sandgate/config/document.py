"""Reads a configuration file into plain values. Clients import this, so it avoids pydantic."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from sandgate.errors import SetupError
from sandgate.nesting import DepthError, check_json_depth, is_value_too_deep

Location = tuple[str | int, ...]

_MAX_DEPTH = 100
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = r"//[^\n]*+|/\*(?s:.*?)\*/"
_GAP = rf"(?:\s|{_COMMENT})*+"
_LOOKS_LIKE_JSON = re.compile(rf'{_GAP}\{{{_GAP}["}}]')
_NOT_JSON = re.compile(rf"({_STRING})|{_COMMENT}|,(?={_GAP}[]}}])")

# Likely fixes for a syntax error, by what stands on its line or on the one before.
_PASTED = {
    "```": "remove the ``` lines",
    "\xa0": "replace the no-break spaces with ordinary ones",
    "[\u201c\u201d]": "replace the curly quotes with straight ones",
    r'"[A-Z]:\\\w': "write each backslash twice",
}
_JSON_HINTS = _PASTED | {"'": "JSON takes double quotes"}
_YAML_HINTS = _PASTED | {
    "\t": "YAML takes spaces, not tabs",
    r"[\s\[](\$\{|\*)": 'put quotes around a value that starts with ${ or *, as in "${TOKEN}"',
}


class Mistake(Exception):
    """Something wrong at one key. Its text never holds a value, since any could be a secret."""

    def __init__(self, location: Location, problem: str) -> None:
        self.location = location
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        super().__init__(f"{key.removeprefix('.')}: {problem}" if key else problem)


def default_path() -> Path | None:
    """The file to read when none is named."""
    if named := os.environ.get("SANDGATE_CONFIG"):
        return Path(named).expanduser()
    nearby = Path("sandgate.yaml")
    return nearby if nearby.exists() else None


def read_document(path: Path) -> tuple[dict[str, Any], bool]:
    """Returns the file's settings, and whether it was JSON."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        is_json = bool(_LOOKS_LIKE_JSON.match(text)) or path.suffix.lower() in (".json", ".jsonc")
        document = _parse_json(text) if is_json else _parse_yaml(text)
    except OSError as error:
        raise SetupError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except DepthError as error:
        raise SetupError(f"{path}: is {error}") from None
    except Mistake as mistake:
        raise SetupError(f"{path}: {mistake}") from None
    if is_value_too_deep(document, _MAX_DEPTH):
        raise SetupError(f"{path}: an alias refers to itself, or is {DepthError(_MAX_DEPTH)}")
    if not isinstance(document, dict | None):
        raise SetupError(f"{path}: must hold keys and values, such as `mcpServers: {{...}}`")
    return document or {}, is_json


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise Mistake((key,), "appears twice; merge the two or remove one")
        mapping[key] = value
    return mapping


def _syntax(text: str, line: int, column: int, problem: str, hints: dict[str, str]) -> Mistake:
    nearby = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    hint = next((f"; {fix}" for sign, fix in hints.items() if re.search(sign, nearby)), "")
    return Mistake((), f"line {line}, column {column}: {problem}{hint}")


def _parse_json(text: str) -> Any:
    # Editors allow comments and trailing commas. Blanking them keeps positions true for errors.
    plain = _NOT_JSON.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
    check_json_depth(plain, _MAX_DEPTH)
    try:
        return json.loads(plain, object_pairs_hook=_unique) if plain.strip() else None
    except json.JSONDecodeError as error:
        raise _syntax(text, error.lineno, error.colno, error.msg, _JSON_HINTS) from None


class _Loader(yaml.SafeLoader):
    """Leaves as text what YAML 1.1 would alter: `no`, `007`, `1.10`, `12:30`, dates."""

    yaml_implicit_resolvers = {}
    _depth = 0

    def get_event(self) -> Any:
        event = super().get_event()  # type: ignore[no-untyped-call]
        self._depth += isinstance(event, yaml.CollectionStartEvent)
        self._depth -= isinstance(event, yaml.CollectionEndEvent)
        if self._depth > _MAX_DEPTH:
            raise DepthError(_MAX_DEPTH)
        return event

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        try:
            _unique((str(key.value), None) for key, _ in node.value)
        except Mistake as mistake:
            raise Mistake((), f"{mistake} (from line {node.start_mark.line + 1})") from None
        return node


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|false",
    "int": "0|-?[1-9][0-9]{0,17}",
    "float": r"-?(0|[1-9][0-9]{0,8})\.(0|[0-9]{0,3}[1-9])",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def _parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, and its problem may quote a word of it.
        problem = re.sub(r" '[^'<]{3,}'", "", error.problem or "")
        mark = error.problem_mark
        assert mark is not None
        raise _syntax(text, mark.line + 1, mark.column + 1, problem, _YAML_HINTS) from None
    except DepthError:
        raise
    except (yaml.YAMLError, ValueError):
        raise Mistake((), "holds a character or a tag that YAML does not allow") from None
