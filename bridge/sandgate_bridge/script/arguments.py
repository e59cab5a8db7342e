"""Python values as JSON: a tool's arguments, and a saved script's result."""

import dataclasses
import math
import os
import sys
from collections.abc import Coroutine, Iterable, Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from json import JSONEncoder
from string.templatelib import Template
from typing import Any
from uuid import UUID

from sandgate_bridge.script import withheld

_encode = JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_MAX_DEPTH = 200

_ADVICE: dict[Any, str] = {
    bytes | bytearray | memoryview: "decode it, or pass base64.b64encode(value).decode()",
    timedelta: "pass a number in the unit that the tool expects",
    Coroutine: "await it first",
    Template: 'write an f-string, f"...", in place of t"..."',
}


def to_json(value: Any, subject: str) -> bytes:
    """Raises TypeError or ValueError, which names the part at fault as `subject` and its path."""
    try:
        return _encode(value).encode()
    except TypeError, ValueError, RecursionError:
        pass
    return _encode(_plain(value, (subject,))).encode()


def _plain(value: Any, path: tuple[Any, ...]) -> Any:
    withheld.refuse(value)
    if len(path) > _MAX_DEPTH:
        raise ValueError(f"{_name(path[:2])} contains itself, or is nested too deeply")
    value = _from_data_library(value)
    match value:
        case Enum():
            return _plain(value.value, path)
        case None | int():
            return value
        case str():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise ValueError(f"{_name(path)} holds a lone surrogate") from None
            return value
        case float() | Decimal():
            return _number(value, path)
        case date() | time():
            return value.isoformat()
        case UUID() | os.PathLike():
            return str(value)
        case Mapping():
            return {_key(key, path): _plain(item, (*path, key)) for key, item in value.items()}
        case Set():
            items = [_plain(item, path) for item in value]
            with suppress(TypeError):
                return sorted(items)
            return sorted(items, key=_encode)
    if dataclasses.is_dataclass(type(value)):
        fields = dataclasses.fields(value)
        return _plain({field.name: getattr(value, field.name) for field in fields}, path)
    if hasattr(type(value), "model_dump"):
        return _plain(value.model_dump(), path)
    advice = next((text for kind, text in _ADVICE.items() if isinstance(value, kind)), "")
    if isinstance(value, Iterable) and not advice:
        return [_plain(item, (*path, index)) for index, item in enumerate(value)]
    raise TypeError(
        f"{_name(path)} is of type {type(value).__name__}, which JSON cannot hold: "
        + (advice or "convert it to a string, number, list or dict")
    )


def _from_data_library(value: Any) -> Any:
    """Takes one step from a numpy or pandas value towards a built-in one."""
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.DataFrame):
            return value.to_dict("records")
        if isinstance(value, pandas.Series) and not pandas.api.types.is_integer_dtype(value.index):
            return value.to_dict()
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, numpy.ndarray) and not value.ndim:
            value = value[()]
        if isinstance(value, numpy.datetime64):
            # `item` gives a bare integer for nanoseconds.
            return value.astype("M8[us]").item() if "ns" in value.dtype.name else value.item()
        if isinstance(value, numpy.timedelta64):
            return value.astype("m8[us]").item()
        if isinstance(value, numpy.floating):
            # By way of text, so that float32's 0.1 stays 0.1.
            return float(str(value))
        if isinstance(value, numpy.generic):
            return value.item()
    return value


def _number(value: float | Decimal, path: tuple[Any, ...]) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{_name(path)} is {value}, which JSON cannot hold: pass None or a number")
    if isinstance(value, float):
        return value
    if value == value.to_integral_value():
        return int(value)
    if Decimal(repr(float(value))) != value:
        raise ValueError(
            f"{_name(path)} is {value}, with more digits than a JSON number keeps: "
            "round it, or pass it as a string"
        )
    return float(value)


def _key(key: Any, path: tuple[Any, ...]) -> Any:
    plain = _plain(key, path)
    if isinstance(plain, list | dict):
        raise TypeError(f"{_name(path)} has the key {key!r}, but JSON keys are strings")
    return plain


def _name(path: tuple[Any, ...]) -> str:
    subject, *keys = path
    if not keys:
        return str(subject)
    return f"{subject} {keys[0]!r}" + "".join(f"[{key!r}]" for key in keys[1:])
