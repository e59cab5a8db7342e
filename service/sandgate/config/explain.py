"""Puts pydantic's findings into words, with the likely fix and without the values."""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from sandgate.config.document import Location, Mistake

_WORDING = {
    "missing": "is missing; add it",
    "model_type": "must hold keys and values",
    "dict_type": "must hold keys and values",
    "list_type": "must be a list, written [a, b] or with a dash before each item",
    "frozen_set_type": "must be a list, written [a, b] or with a dash before each item",
    "string_type": "must be text; put quotes around it",
    "string_too_short": "is empty; give it a value",
    "too_short": "is empty; give it a value, or remove the key",
    "path_type": "must be a path",
    "int_parsing": "must be a whole number, without a unit",
    "float_parsing": "must be a number, without a unit",
    "bool_parsing": "must be true or false",
}


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def keys_at(model: type[BaseModel], location: Location) -> dict[str, Any]:
    """The keys that belong at a place in the file, with their types."""
    keys = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    if not location:
        return keys
    annotation = keys.get(str(location[0]))
    if (section := next(sections_in(annotation), None)) is None:
        return {}
    is_collection = getattr(annotation, "__origin__", None) in (list, dict)
    return keys_at(section, location[2 if is_collection else 1 :])


def closest(word: str, known: Collection[str]) -> str | None:
    folded = {each.lower().replace("_", ""): each for each in known}
    close = difflib.get_close_matches(word.lower().replace("_", ""), folded, n=1, cutoff=0.7)
    return folded[close[0]] if close else None


def explain(model: type[BaseModel], error: ErrorDetails) -> Mistake:
    location, kind = error["loc"], error["type"]
    if kind == "extra_forbidden":
        return _unknown_key(model, location[:-1], str(location[-1]), error["input"])
    problem = _WORDING.get(kind) or re.sub(r"^Value error, ", "", error["msg"])
    if error["input"] is None and kind != "value_error":
        problem = "has no value; give one, or remove the key"
    if kind == "value_error" and isinstance(value := error["input"], str):
        # An error from a library, such as urlsplit's, may quote part of the value.
        problem = re.sub(r"'(.*?)'", lambda q: "part of it" if q[1] in value else q[0], problem)
    return Mistake(location, problem.replace("Input should", "must"))


def _unknown_key(model: type[BaseModel], parent: Location, key: str, value: Any) -> Mistake:
    known = keys_at(model, parent)
    # `{token:abc}` and `{token: abc,def}` both make a key out of a secret.
    word = re.split(r"[:=\s]", key)[0]
    if word in known:
        return Mistake((*parent, word), "needs a colon and a space before its value")
    choices = f"the keys here are {', '.join(known)}"
    homes = [section for section in known if word in keys_at(model, (*parent, section))]
    if close := closest(word, known):
        fix = f"did you mean `{close}`?"
    elif value is None:
        return Mistake(parent, f"holds a key without a value; {choices}")
    elif not parent and isinstance(value, dict) and value.keys() & {"command", "url"}:
        fix = "a server belongs under `mcpServers`"
    elif homes:
        fix = f"it belongs under `{'` or `'.join(homes)}`"
    elif parent and word in keys_at(model, ()):
        fix = "it belongs at the top level; check its indentation"
    else:
        fix = choices
    return Mistake((*parent, word), f"unknown key; {fix}")
