"""Python stubs for tools. A server's words appear only inside strings and comments."""

import inspect
import re
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from sandgate.tools.annotations import Annotator, Declarer, literal, one_line, remark
from sandgate.tools.builtin import Detail
from sandgate.tools.entry import Entry

MAX_FULL = 200
MAX_SIGNATURES = 1000
_SUMMARY_LENGTH = 160
_DESCRIPTION_LENGTH = 8000
_SIGNATURE_PARAMETERS = 24
_RESULT_LEVELS = 4
_OBSERVED = "result shape observed, not guaranteed"


def signature(entry: Entry, bare: bool, observed: bool = True) -> str:
    """One line. `bare` says whether the function's name alone reaches the tool."""
    listed = _parameters(entry)
    shown = listed[:_SIGNATURE_PARAMETERS]
    parameters = [
        _parameter(name, Annotator(entry.tool.input_schema).annotate(schema), schema, required)
        for name, schema, required in shown
    ]
    if parameters:
        parameters.insert(0, "*")
    if entry.parameters.takes_others or len(shown) < len(listed):
        parameters.append(_others(entry))
    shape = entry.observer.shape if observed else {}
    types = Annotator(entry.tool.output_schema or {}, _RESULT_LEVELS)
    returns = _returns(types.annotate(shape or entry.data_schema))
    summary = _summary(entry.tool.description)
    return (
        f"async def {entry.function}({', '.join(parameters)}) -> {returns}: "
        f"{repr(summary) if summary else '...'}  # {_home(entry, bare)}"
        + (f"; {_OBSERVED}" if shape else "")
    )


def full(entry: Entry, bare: bool) -> str:
    """The whole description, every parameter's, and a declaration for each nested type."""
    types = Declarer(entry.tool.input_schema)
    lines = []
    for name, schema, required in _parameters(entry):
        text = _parameter(name, types.annotate(schema, name), schema, required)
        lines.append(f"    {text},{remark(schema)}")
    if lines:
        lines.insert(0, "    *,")
    if entry.parameters.takes_others:
        lines.append(f"    {_others(entry)},")
    shape = entry.observer.shape
    types.root = entry.tool.output_schema or {}
    returns = _returns(types.annotate(shape or entry.data_schema, f"{entry.function}_data"))
    parameters = "\n".join(["", *lines, ""]) if lines else ""
    effect = "read-only" if entry.tool.read_only else "may change data"
    effect = "a saved script" if entry.tool.server == "saved" else effect
    return "\n".join(
        [
            f"# {_home(entry, bare)}; wire name {entry.tool.wire_name[:300]!r}; {effect}",
            *types.declarations,
            f"async def {entry.function}({parameters}) -> {returns}:"
            + (f"  # {_OBSERVED}" if shape else ""),
            f"    {_docstring(entry.tool.description)}",
        ]
    )


def describe(
    entries: Sequence[Entry], detail: Detail, is_bare: Callable[[Entry], bool], notes: list[str]
) -> str:
    """Stubs at the depth asked for, or at the next one that is not too long to be of use."""
    asked = detail
    if detail == "full" and len(entries) > MAX_FULL:
        detail = "signatures"
    if detail == "signatures" and len(entries) > MAX_SIGNATURES:
        detail = "names"
    if detail != asked:
        notes = [*notes, f"# {len(entries):,} tools, so only their {detail}. Name fewer for more."]
    if detail == "full":
        return "\n\n".join([*(full(entry, is_bare(entry)) for entry in entries), *notes])
    if detail == "signatures":
        return "\n".join([*(signature(entry, is_bare(entry)) for entry in entries), *notes])
    imports = (
        f"from tools.{module} import {', '.join(entry.function for entry in members)}"
        for module, members in groupby(entries, lambda entry: entry.module)
    )
    return "\n".join([*imports, *notes])


def _home(entry: Entry, bare: bool) -> str:
    return f"in tools.{entry.module}" if bare else f"call as {entry.path}"


def _parameters(entry: Entry) -> list[tuple[str, Any, bool]]:
    properties, required, _ = entry.parameters
    listed = [(name, properties[key], key in required) for name, key in entry.keywords.items()]
    return sorted(listed, key=lambda parameter: not parameter[2])


def _parameter(name: str, annotation: str, schema: Any, required: bool) -> str:
    if required:
        return f"{name}: {annotation}"
    has_default = isinstance(schema, dict) and "default" in schema
    return f"{name}: {annotation} = {(has_default and literal(schema['default'])) or '...'}"


def _others(entry: Entry) -> str:
    name = "more"
    while name in entry.keywords:
        name += "_"
    return f"**{name}"


def _returns(data: str) -> str:
    return "str" if data in ("Any", "str") else f"Result[{data}]"


def _summary(description: str) -> str:
    paragraph = re.split(r"\n\s*\n", description.lstrip()[: 8 * _SUMMARY_LENGTH])[0]
    text = one_line(paragraph, _SUMMARY_LENGTH)
    sentences = re.match(r".{20,}(?:[.!?](?= )|。)", text) if text.endswith("...") else None
    return sentences[0] if sentences else text


def _docstring(description: str) -> str:
    cut = "..." if len(description) > _DESCRIPTION_LENGTH else ""
    lines = inspect.cleandoc(description[:_DESCRIPTION_LENGTH] + cut).splitlines()
    text = "\n    ".join("".join(filter(str.isprintable, line)).rstrip() for line in lines).strip()
    # A quote is escaped where it could help to end the string: before another, or last.
    text = re.sub(r'\\|"(?="|\Z)', r"\\\g<0>", text.replace("\n    \n", "\n\n"))
    return f'"""{text}"""' if text else "..."
