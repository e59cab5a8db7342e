"""Checks arguments against a tool's input schema, as far as that schema can be used."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs

from sandgate.nesting import DepthError, is_json_too_deep
from sandgate.tools.annotations import one_line
from sandgate.tools.schemas import Schema, follow, get_max_checkable_depth, read

# At worst, checking costs the size of the schema times that of the arguments, both counted in
# values. Past these bounds it could stall other runs, and is left to the server.
_CHECKED_WORK = 200_000_000
_MAX_REFERENCES = 2000
# Listing faults costs far more than finding whether there is one, and can double with each `$ref`.
_EXPLAINED_WORK = 50_000
_EXPLAINED_REFERENCES = 32
_EXPLAINED_DEPTH = 255  # jsonschema-rs compiles no deeper schema
_MAX_FAULTS = 3
_MAX_CHECKED_ALONE = 32
_REFERENCE = re.compile(r'"\$(?:ref|dynamicRef|recursiveRef)"')
_SHARED = ("$schema", "$defs", "definitions")


class Checker:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._size, references = _measure(schema)
        self._usable = references <= _MAX_REFERENCES
        # Without references, a validator is no deeper than its schema, which the library bounds.
        self._max_depth = get_max_checkable_depth(schema) if references else None
        self._whole = _compile(schema) if self._usable else None
        self._alone: dict[str, jsonschema_rs.Validator | None] = {}

    def faults(self, arguments: dict[str, Any], text: str) -> list[str]:
        """What is wrong with arguments whose JSON is `text`. Empty if nothing is."""
        size = 1 + text.count(",") + len(text) // 256
        if not self._usable or size * self._size > _CHECKED_WORK:
            return []
        if self._max_depth is not None and is_json_too_deep(text, self._max_depth):
            return []
        if self._whole is None:
            return self._faults_by_argument(arguments)
        if self._whole.is_valid(arguments):
            return []
        explainer, explainer_size = self._explainer
        if explainer and size * explainer_size <= _EXPLAINED_WORK:
            errors = islice(explainer.iter_errors(arguments), _MAX_FAULTS)
            if faults := list(map(_explain, errors)):
                return faults
        return self._faults_by_argument(arguments) or ["they do not fit the schema"]

    def _faults_by_argument(self, arguments: dict[str, Any]) -> list[str]:
        """Checks each argument alone, so that one broken part of a schema does not disable all."""
        properties = read(self._schema, "properties", dict)
        shared = {keyword: self._schema[keyword] for keyword in _SHARED if keyword in self._schema}
        faults = []
        for key in islice(filter(properties.__contains__, arguments), _MAX_CHECKED_ALONE):
            if key not in self._alone:
                self._alone[key] = _compile(shared | {"properties": {key: properties[key]}})
            if (validator := self._alone[key]) and not validator.is_valid({key: arguments[key]}):
                faults.append(f"argument {key[:100]!r} does not fit its schema")
        return faults[:_MAX_FAULTS]

    @cached_property
    def _explainer(self) -> tuple[jsonschema_rs.Validator | None, int]:
        """A validator without references, and its size."""
        if self._size > _EXPLAINED_WORK // _EXPLAINED_REFERENCES:
            return None, 0
        allowance = iter(range(_EXPLAINED_REFERENCES))
        try:
            schema = _unrolled(self._schema, self._schema, allowance, (), 0)
        except DepthError:
            return None, 0
        return _compile(schema), _measure(schema)[0]


def _measure(schema: Schema) -> tuple[int, int]:
    """About how many values a schema holds, and how many references."""
    text = json.dumps(schema)
    return text.count(",") + text.count("{"), len(_REFERENCE.findall(text))


def _compile(schema: Schema) -> jsonschema_rs.Validator | None:
    try:
        return jsonschema_rs.validator_for(
            schema,
            offline=True,
            validate_formats=False,  # servers differ on what "date-time" or "uri" allows
            pattern_options=jsonschema_rs.RegexOptions(),  # linear time
        )
    except ValueError, jsonschema_rs.ReferencingError:
        return None


def _unrolled(
    root: Schema, node: Any, allowance: Iterator[int], path: tuple[str, ...], depth: int
) -> Any:
    """`node` with its first references written out, and the rest accepting anything."""
    if depth > _EXPLAINED_DEPTH:
        raise DepthError(_EXPLAINED_DEPTH)
    if isinstance(node, list):
        return [_unrolled(root, item, allowance, path, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    dropped = ("$ref", "$dynamicRef", "$recursiveRef", "$defs")
    copy = {
        key: _unrolled(root, value, allowance, path, depth + 1)
        for key, value in node.items()
        if key not in dropped and not (key == "definitions" and node is root)
    }
    reference = read(node, "$ref", str)
    if reference and path.count(reference) < 2 and next(allowance, None) is not None:
        target = follow(root, reference) or {}
        target = _unrolled(root, target, allowance, (*path, reference), depth + 1)
        copy["allOf"] = [*read(copy, "allOf", list), target]
    return copy


def _explain(error: jsonschema_rs.ValidationError) -> str:
    kind = error.kind
    if isinstance(kind, jsonschema_rs.ValidationErrorKind.AnyOf):
        # The alternative that got furthest is most likely the one that was meant.
        firsts = [branch[0] for branch in kind.context if branch]
        if firsts:
            return _explain(
                max(firsts, key=lambda e: (len(e.instance_path), e.kind.name != "type"))
            )
    message = error.message
    if len(message) > 300:  # it quotes the value first, and gives the reason last
        message = f"{message[:100]} ... {message[-200:]}"
    if not error.instance_path:
        return one_line(message, 400)
    key, *steps = error.instance_path
    place = f"{key!r}{''.join(f'[{step!r}]' for step in steps)}"
    return one_line(f"argument {place[:200]}: {message}", 600)
