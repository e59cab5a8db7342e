"""Writes the reference in docs/configuration.md from the models.

python -m sandgate.config.reference docs/configuration.md
"""

import inspect
import json
import sys
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from sandgate.config.explain import sections_in
from sandgate.config.root import Config
from sandgate.local_token import DATA_DIR, default_data_dir

MARKER = "<!-- The rest is generated: python -m sandgate.config.reference docs/configuration.md -->"

_TYPES = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    Path: "path",
    SecretStr: "secret",
}


def with_reference(page: str) -> str:
    """The page, with all that follows the marker written anew."""
    return "\n\n".join([page[: page.index(MARKER)] + MARKER, *_sections(Config, "")]) + "\n"


def _sections(model: type[BaseModel], path: str) -> Iterator[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    yield f"### `{path}`" if path else "### Top level"
    yield inspect.cleandoc(model.__doc__ or "")
    rows = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for key, field in fields.items():
        meaning = " ".join((field.description or "").split()).replace("|", "\\|")
        rows.append(f"| `{key}` | {_type(field.annotation)} | {_default(field)} | {meaning} |")
    yield "\n".join(rows)
    for key, field in fields.items():
        for section in sections_in(field.annotation):
            each = {list: "[]", dict: ".NAME"}.get(get_origin(field.annotation), "")  # type: ignore[arg-type]
            yield from _sections(section, f"{path}.{key}{each}".removeprefix("."))


def _type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(_type(each) for each in arguments if each is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin is dict:
        return "map" if arguments[1] is Any else f"map of {_type(arguments[1])}"
    if origin in (list, tuple, frozenset):
        return f"list of {_type(arguments[0])}"
    if issubclass(annotation, Enum):
        return ", ".join(f"`{choice.value}`" for choice in annotation)
    return "section" if issubclass(annotation, BaseModel) else _TYPES[annotation]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory is default_data_dir:
        return f"`{DATA_DIR}`"
    value = field.get_default(call_default_factory=True)
    if value in (None, [], {}) or isinstance(value, BaseModel):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(to_jsonable_python(value))}`"


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(with_reference(page.read_text(encoding="utf-8")), encoding="utf-8")
