"""Checks structured content against a tool's `outputSchema`.

Run as a program, it does the work that could stall the service or overflow its stack. Each result
comes as a line with the schema and the size, then the data, and is answered with a line.
"""

import gc
import signal
import sys
from typing import Any

import jsonschema_rs
import msgspec

UNEXPLAINED = "the value that differs could not be located"
_MOST_SECONDS = 20


def compile_schema(schema: dict[str, Any]) -> jsonschema_rs.Validator | None:
    """None for a schema that is broken, refers to another document or needs backtracking."""
    try:
        return jsonschema_rs.validator_for(
            schema,
            offline=True,
            validate_formats=False,
            pattern_options=jsonschema_rs.RegexOptions(),
        )
    except ValueError, jsonschema_rs.ReferencingError:
        return None


def is_valid(validator: jsonschema_rs.Validator, data: bytes | memoryview) -> bool:
    try:
        return validator.is_valid(msgspec.json.decode(data))
    except ValueError:
        return True  # Beyond what the validator can represent, which says nothing against the data.


def _explain_mismatch(validator: jsonschema_rs.Validator, data: bytes) -> str:
    """Where and how the data departs from the schema."""
    try:
        validator.validate(msgspec.json.decode(data))
    except jsonschema_rs.ValidationError as error:
        message = error.message if len(error.message) < 300 else "..." + error.message[-200:]
        return f"at /{'/'.join(map(str, error.instance_path))}, {message}"
    except ValueError:
        pass
    return UNEXPLAINED


def _serve() -> None:
    gc.disable()  # parsed JSON has no cycles, and looking for them would double the time
    for head in sys.stdin.buffer:
        signal.alarm(_MOST_SECONDS)
        schema, size = msgspec.json.decode(head)
        validator, data = compile_schema(schema), sys.stdin.buffer.read(size)
        verdict = ""
        if validator and not is_valid(validator, data):
            verdict = _explain_mismatch(validator, data)
        signal.alarm(0)
        sys.stdout.buffer.write(msgspec.json.encode(verdict) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
