"""Turns a caller's keywords into requests."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from sandgate.client.own_tools import OwnTool, ToolDefinition
from sandgate.client.replies import Session
from sandgate.errors import InvalidRequest
from sandgate.v1 import sandgate_pb2 as pb

# A user's HTTP headers, by the name of the server that is to get them.
Credentials = Mapping[str, Mapping[str, str]]
# Contents (bytes or text) or paths by name, or just paths.
Files = Mapping[str, bytes | str | Path] | Sequence[str | Path]


class RunOptions(TypedDict, total=False):
    """The keywords of `execute`. A limit that is left out takes the operator's default."""

    user: str | None
    request_id: str | None
    session: Session | str | None
    tools: Sequence[OwnTool] | None
    files: Files | None
    preview: bool
    retry_of: str | None
    credentials: Credentials | None
    timeout_seconds: float | None
    cpu_seconds: float | None
    memory_mb: int | None
    calls: int | None
    output_kb: int | None


_LIMITS = [field.name for field in pb.Limits.DESCRIPTOR.fields]


def execute_request(
    code: str, options: RunOptions, tools: Iterable[ToolDefinition]
) -> pb.ExecuteRequest:
    if unknown := options.keys() - RunOptions.__optional_keys__:
        choices = ", ".join(RunOptions.__annotations__)
        raise TypeError(f"unexpected keyword {min(unknown)!r}; the choices are {choices}")
    session = options.get("session") or Session("")
    if isinstance(session, str):
        session = Session(session)
    try:
        return pb.ExecuteRequest(
            code=code,
            request_id=options.get("request_id") or new_request_id(),
            user=options.get("user") or session.user,
            limits=_limits(options),
            session_id=session.id,
            tools=[tool.message() for tool in tools],
            files=_contents(options.get("files") or {}),
            preview=options.get("preview", False),
            retry_of=options.get("retry_of") or "",
            credentials=credential_messages(options.get("credentials")),
        )
    except ValueError as error:  # a lone surrogate, or a number too large for its field
        raise InvalidRequest(f"the request cannot be sent: {error}") from None


def new_request_id() -> str:
    return os.urandom(16).hex()


def credential_messages(credentials: Credentials | None) -> list[pb.Credential]:
    return [
        pb.Credential(server=server, headers=headers)
        for server, headers in (credentials or {}).items()
    ]


def arguments_json(arguments: Mapping[str, Any] | None) -> str:
    try:
        return json.dumps(dict(arguments or {}), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"the arguments are not a JSON object: {error}") from None


def enum_value(enum: Any, prefix: str, name: str) -> Any:
    choices = {key.removeprefix(prefix).lower(): value for key, value in enum.items() if value}
    if name not in list(choices):
        raise InvalidRequest(f"{name!r} is not one of {', '.join(choices)}")
    return choices[name]


def _limits(options: Mapping[str, Any]) -> pb.Limits | None:
    limits = {name: options[name] for name in _LIMITS if options.get(name) is not None}
    for name, value in limits.items():
        if not value > 0:  # on the wire, zero would mean the default
            raise InvalidRequest(f"{name} must be above zero, and is {value}")
    return pb.Limits(**limits) if limits else None


def _contents(files: Files) -> dict[str, bytes]:
    if isinstance(files, str | Path):
        files = [files]
    if not isinstance(files, Mapping):
        by_name: dict[str, Path] = {}
        for path in map(Path, files):
            if by_name.setdefault(path.name, path) != path:
                raise InvalidRequest(f"{by_name[path.name]} and {path} have the same name")
        files = by_name
    return {name: _content(source) for name, source in files.items()}


def _content(source: bytes | str | Path) -> bytes:
    if isinstance(source, Path):
        return source.read_bytes()
    return source.encode() if isinstance(source, str) else source
