"""Turns the untrusted body of a call into the one text that is shown, stored and sent."""

import json
from collections import Counter
from itertools import islice
from typing import Any

from sandgate.errors import InvalidRequest
from sandgate.nesting import MAX_ARGUMENT_DEPTH, DepthError, check_json_depth
from sandgate.tools.annotations import one_line
from sandgate.tools.catalog import Catalog
from sandgate.tools.entry import Entry
from sandgate.tools.names import Speller
from sandgate.tools.tool import Tool


class InvalidArguments(InvalidRequest):
    """The message names the argument and shows the tool's signature."""


class _Fault(Exception):
    pass


def prepare_arguments(
    catalog: Catalog, tool: Tool, body: bytes, keywords: bool
) -> tuple[str, dict[str, Any]]:
    """Return checked arguments as compact JSON and as a dict. No value is added or changed.

    With `keywords`, a Python name such as `from_` stands for its wire key.
    """
    entry = catalog.entry(tool)
    try:
        arguments = _parse(body)
        if not arguments.keys() <= entry.parameters.properties.keys():
            arguments = _with_wire_keys(entry, arguments) if keywords else arguments
            _refuse_misspelt(entry, arguments, keywords)
        if not entry.parameters.required <= arguments.keys():
            raise _Fault(_missing(entry, arguments, keywords))
        text = _serialise(arguments)
        if faults := entry.checker.faults(arguments, text):
            raise _Fault("; ".join(faults))
    except _Fault as fault:
        raise InvalidArguments(
            f"Invalid arguments for {one_line(tool.wire_name, 200)}: {fault}.\n"
            + catalog.signature(tool, observed=False)
        ) from None
    return text, arguments


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _Fault(f"the key {_quoted(key)} is given twice")
    return members


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode
_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")
).encode


def _parse(body: bytes) -> dict[str, Any]:
    try:
        check_json_depth(body, MAX_ARGUMENT_DEPTH)
        arguments = _decode(body.decode() or "{}")
    except UnicodeDecodeError as error:
        raise _Fault(f"they are not UTF-8 at byte {error.start}") from None
    except json.JSONDecodeError as error:
        raise _Fault(f"they are not JSON: {error}") from None
    except DepthError as error:
        raise _Fault(f"they are {error}") from None
    except ValueError:
        raise _Fault("an integer has more digits than Python converts (4,300)") from None
    if not isinstance(arguments, dict):
        raise _Fault(f"they must be a JSON object, not {type(arguments).__name__}")
    return arguments


def _serialise(arguments: dict[str, Any]) -> str:
    try:
        return _json_text(arguments)
    except ValueError:
        pass
    for key, value in arguments.items():
        try:
            _json_text({key: value})
        except UnicodeEncodeError:
            raise _Fault(f"argument {_quoted(key)} holds a lone surrogate") from None
        except ValueError:
            break
    raise _Fault(f"argument {_quoted(key)} holds NaN or an infinite number, which JSON lacks")


def _json_text(arguments: dict[str, Any]) -> str:
    text = _encode(arguments)
    if not text.isascii():
        text.encode()  # raises for a lone surrogate
    return text


def _with_wire_keys(entry: Entry, arguments: dict[str, Any]) -> dict[str, Any]:
    return _without_repeats([(entry.keywords.get(name, name), v) for name, v in arguments.items()])


def _refuse_misspelt(entry: Entry, arguments: dict[str, Any], keywords: bool) -> None:
    """Most schemas allow unknown keys and most servers ignore them, so a typo would go unseen."""
    declared, _, takes_others = entry.parameters
    if takes_others and not keywords:
        return
    unused = [
        name if keywords else key for name, key in entry.keywords.items() if key not in arguments
    ]
    for key in islice((key for key in arguments if key not in declared), 20):
        refused = keywords and not takes_others
        near = Speller(unused).closest(key, cutoff=60 if refused else 85)
        if near or refused:
            hint = f" (did you mean {_quoted(near[0])}?)" if near else ""
            raise _Fault(f"there is no argument {_quoted(key)}{hint}")


def _missing(entry: Entry, arguments: dict[str, Any], keywords: bool) -> str:
    absent = entry.parameters.required - arguments.keys()
    names = [name if keywords else key for name, key in entry.keywords.items() if key in absent]
    return f"missing {', '.join(map(_quoted, names[:20]))}"


def _quoted(key: str) -> str:
    return repr(key[:100])
