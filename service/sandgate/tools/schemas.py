"""Reads JSON Schemas as servers really write them: any keyword may hold anything."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

Schema = dict[str, Any]

_MAX_PARTS = 64
# The keywords that apply another schema to the same value.
_APPLICATOR = re.compile(
    r'"(?:\$ref|\$dynamicRef|\$recursiveRef|allOf|anyOf|oneOf|not|then|else|if'
    r'|dependencies|dependentSchemas)":'
)
# jsonschema-rs takes up to 200 bytes of stack for each, and an overflow ends the process.
_MAX_VALIDATOR_FRAMES = 10_000


class Fields(NamedTuple):
    """What a schema says about an object's keys."""

    properties: dict[str, Any]
    required: frozenset[str]
    # It names no keys at all, or says that it takes others too.
    takes_others: bool


def read[T](schema: Any, keyword: str, kind: type[T]) -> T:
    """A keyword's value if it has the right type, and otherwise an empty one."""
    value = schema.get(keyword) if isinstance(schema, dict) else None
    return value if isinstance(value, kind) else kind()


def follow(root: Schema, reference: str) -> Any:
    """What a `$ref` points to inside `root`, or None. Nothing is ever fetched."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        step = step.replace("~1", "/").replace("~0", "~")
        try:
            target = target[int(step) if isinstance(target, list) else step]
        except LookupError, TypeError, ValueError:
            return None
    return target


def get_max_checkable_depth(schema: Schema) -> int:
    """The deepest value that `is_valid` can check against `schema` without a stack overflow.

    At worst, it passes through every applicator of the schema at each level of the value.
    """
    applicator_count = len(_APPLICATOR.findall(json.dumps(schema)))
    return _MAX_VALIDATOR_FRAMES // (applicator_count + 1) - 1


def fields(root: Schema, schema: Any) -> Fields:
    """Gather an object's keys through `$ref`, `allOf` and alternatives."""
    properties: dict[str, Any] = {}
    required: dict[str, None] = {}
    names_keys = takes_others = False
    for part, certain in _parts(root, schema):
        names_keys |= isinstance(part.get("properties"), dict)
        takes_others |= any(
            part.get(keyword, False) is not False
            for keyword in ("additionalProperties", "patternProperties", "unevaluatedProperties")
        )
        takes_others |= "$ref" in part and follow(root, read(part, "$ref", str)) is None
        for key, value in read(part, "properties", dict).items():
            if properties.setdefault(key, value) is not value and not certain:
                properties[key] = {"anyOf": [properties[key], value]}
        if certain:
            required |= {key: None for key in read(part, "required", list) if isinstance(key, str)}
    properties |= {key: {} for key in required if key not in properties}
    return Fields(properties, frozenset(required), takes_others or not names_keys)


def _parts(root: Schema, schema: Any) -> Iterator[tuple[Schema, bool]]:
    """The schemas that describe the same value, each with whether it always applies."""
    queue = [(schema, True)]
    seen: set[int] = set()
    for part, certain in queue:
        if not isinstance(part, dict) or id(part) in seen:
            continue
        if len(seen) == _MAX_PARTS:
            yield {"additionalProperties": True}, False
            return
        seen.add(id(part))
        yield part, certain
        always = [follow(root, read(part, "$ref", str)), *read(part, "allOf", list)[:_MAX_PARTS]]
        sometimes = [
            *read(part, "anyOf", list)[:_MAX_PARTS],
            *read(part, "oneOf", list)[:_MAX_PARTS],
            *read(part, "dependentSchemas", dict).values(),
            *read(part, "dependencies", dict).values(),
            part.get("then"),
            part.get("else"),
        ]
        queue += [(each, certain) for each in always] + [(each, False) for each in sometimes]
