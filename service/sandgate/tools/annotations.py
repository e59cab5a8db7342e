"""Writes a JSON Schema as a Python type. The text is finite and inert, whatever it holds."""

import math
from typing import Any

from sandgate.tools.names import IN_SCOPE, identifier
from sandgate.tools.schemas import Fields, Schema, fields, follow, read

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_TYPING = {"Any", "Literal", "NotRequired", "Result", "TypedDict"}
_CONSTRAINTS = (
    "format",
    "pattern",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
)


def one_line(text: str, length: int) -> str:
    """`text` without line breaks or control characters, and cut to `length`."""
    cut = len(text) > 4 * length
    text = " ".join(text[: 4 * length].split())
    if not text.isprintable():
        text = "".join(filter(str.isprintable, text))
    return text[: length - 3] + "..." if cut or len(text) > length else text


def literal(value: Any) -> str | None:
    """Python source for a short scalar, or None for anything else."""
    if isinstance(value, dict | list) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    text = repr(value)
    return text if len(text) <= 200 else None


def remark(schema: Any) -> str:
    """A trailing comment with a value's description and constraints, if it has any."""
    if not isinstance(schema, dict):
        return ""
    limits = ", ".join(f"{key} {literal(schema[key])}" for key in _CONSTRAINTS if key in schema)
    text = one_line(read(schema, "description", str), 1000) + (f" ({limits})" if limits else "")
    return f"  # {text.strip()}" if text else ""


class Annotator:
    """Writes types on one line: an object is `{'key': type}` down to `levels`, then `dict`."""

    max_depth = 8
    max_choices = 8
    max_nodes = 120

    def __init__(self, root: Schema, levels: int = 0) -> None:
        self.root = root
        self._levels = levels
        self._nodes = 0
        self._following: set[str] = set()

    def annotate(self, schema: Any, hint: str = "", depth: int = 0) -> str:
        """The type of `schema`. `hint` suggests a name, should it need one."""
        return " | ".join(self._options(schema, hint, depth))

    def _options(self, schema: Any, hint: str, depth: int) -> list[str]:
        self._nodes += 1
        if not isinstance(schema, dict) or depth > self.max_depth or self._nodes > self.max_nodes:
            return ["Any"]
        options = self._choices(schema) or self._typed(schema, hint, depth) or ["Any"]
        if schema.get("nullable") is True:
            options.append("None")
        return ["Any"] if "Any" in options else sorted(dict.fromkeys(options), key="None".__eq__)

    def _choices(self, schema: Schema) -> list[str]:
        values = [schema["const"]] if "const" in schema else read(schema, "enum", list)
        if not 0 < len(values) <= self.max_choices:
            return []
        texts = [text for value in values if (text := literal(value))]
        return [f"Literal[{', '.join(texts)}]"] if len(texts) == len(values) else []

    def _typed(self, schema: Schema, hint: str, depth: int) -> list[str]:
        if "properties" not in schema:
            if reference := read(schema, "$ref", str):
                return self._reference(reference, depth + 1)
            parts = read(schema, "allOf", list)
            branches = read(schema, "anyOf", list) or read(schema, "oneOf", list)
            branches = branches or (parts if len(parts) == 1 else [])
            options = [o for each in branches for o in self._options(each, hint, depth + 1)]
            if options and "Any" not in options:
                return options
        kinds = read(schema, "type", list) or [schema.get("type")]
        if kinds == [None]:
            kinds = ["array"] if "items" in schema else []
            kinds = ["object"] if self._fields(schema).properties else kinds
        return [
            self._kind(kind, schema, hint, depth + 1) for kind in dict.fromkeys(map(str, kinds))
        ]

    def _kind(self, kind: str, schema: Schema, hint: str, depth: int) -> str:
        if kind == "array":
            if positions := read(schema, "prefixItems", list) or read(schema, "items", list):
                items = (self.annotate(each, hint, depth) for each in positions[: self.max_choices])
                return f"tuple[{', '.join(items)}]"
            item = self.annotate(schema.get("items"), hint, depth)
            return "list" if item == "Any" else f"list[{item}]"
        if kind == "object":
            if (found := self._fields(schema)).properties:
                return self._record(schema, found, hint, depth)
            value = self.annotate(schema.get("additionalProperties"), hint, depth)
            return "dict" if value == "Any" else f"dict[str, {value}]"
        return _SCALARS.get(kind, "Any")

    def _fields(self, schema: Schema) -> Fields:
        found = fields(self.root, schema)
        self._nodes += len(found.properties) // 100  # gathering them is work too
        return found

    def _reference(self, reference: str, depth: int) -> list[str]:
        if reference in self._following:
            return ["Any"]
        self._following.add(reference)
        options = self._options(follow(self.root, reference), "", depth)
        self._following.remove(reference)
        return options

    def _record(self, schema: Schema, found: Fields, hint: str, depth: int) -> str:
        if not self._levels:
            return "dict"
        self._levels -= 1
        members = [f"{key!r}: {text}" for key, text in self._members(found, depth).items()]
        self._levels += 1
        if len(members) < len(found.properties) or schema.get("additionalProperties"):
            members.append("...: ...")
        return f"{{{', '.join(members)}}}"

    def _members(self, found: Fields, depth: int) -> dict[str, str]:
        members = {}
        for key, schema in found.properties.items():
            if self._nodes < self.max_nodes and literal(key):
                text = self.annotate(schema, key, depth)
                members[key] = text if key in found.required else f"NotRequired[{text}]"
        return members


class Declarer(Annotator):
    """Writes types in full: objects and recursive types get a name and a declaration."""

    max_depth = 24
    max_choices = 200
    max_nodes = 2000

    def __init__(self, root: Schema) -> None:
        super().__init__(root)
        self.declarations: list[str] = []
        self._taken = set(IN_SCOPE | _TYPING)
        self._names: dict[int, str] = {}  # by the id of the schema

    def _reference(self, reference: str, depth: int) -> list[str]:
        target = follow(self.root, reference)
        if id(target) in self._names:
            return [self._names[id(target)]]
        hint = reference.rpartition("/")[2]
        if not any(read(target, keyword, list) for keyword in ("anyOf", "oneOf")):
            return self._options(target, hint, depth)
        name = self._names[id(target)] = self._new_name(hint)
        text = self.annotate(target, hint, depth)
        if name not in text.split(" | "):  # otherwise it has been declared as a class
            self.declarations.append(f"{name} = {text}{remark(target)}")
        return [name]

    def _record(self, schema: Schema, found: Fields, hint: str, depth: int) -> str:
        name = self._names.get(id(schema)) or self._new_name(read(schema, "title", str) or hint)
        self._names[id(schema)] = name
        members = self._members(found, depth)
        notes = {key: remark(found.properties[key]) for key in members}
        if members and all(identifier(key) == key for key in members):
            lines = [f"class {name}(TypedDict):"]
            lines += [f"    {key}: {text}{notes[key]}" for key, text in members.items()]
        else:
            lines = [f"{name} = TypedDict({name!r}, {{"]
            lines += [f"    {key!r}: {text},{notes[key]}" for key, text in members.items()]
            lines.append("})")
        if schema.get("additionalProperties"):
            lines[0] += "  # and other keys"
        self.declarations.append("\n".join(lines))
        return name

    def _new_name(self, hint: str) -> str:
        words = identifier(hint[:40]).split("_")
        stem = identifier("".join(word[:1].upper() + word[1:] for word in words) or "Item")
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}{count}"
        self._taken.add(name)
        return name
