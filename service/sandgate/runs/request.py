"""A request for a run, and the checks that it must pass before anything starts."""

import hashlib
import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from sandgate.config.limits import KIB, MIB, Limits
from sandgate.errors import InvalidRequest
from sandgate.identity import Caller
from sandgate.journal.records import OwnTool, Plan, RunLimits, RunRecord, Spec, new_id
from sandgate.nesting import DepthError, check_json_depth
from sandgate.runs.attempt import Credentials
from sandgate.runs.output import is_relative_path
from sandgate.tools.servers import Servers

_MOST_OWN_TOOLS = 1000
_MOST_DEFINITION_KB = 256
_RUN_ROW_BYTES = 600
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")


class RunRequest(NamedTuple):
    # The script, or the arguments of a direct call.
    code: bytes
    direct: str = ""
    request_id: str = ""
    user: str = ""
    # Zero takes the operator's default.
    limits: RunLimits = RunLimits(0, 0, 0, 0, 0)
    session_id: str = ""
    tools: Sequence[OwnTool] = ()
    files: Mapping[str, bytes] = {}
    preview: bool = False
    retry_of: str = ""
    credentials: Credentials = {}

    def extras(self) -> str:
        if not (self.files or self.tools or self.preview):
            return ""
        files = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        text = msgspec.json.encode([files, self.tools, self.preview], order="sorted")
        return hashlib.sha256(text).hexdigest()

    def repeats(self, run: RunRecord) -> bool:
        ours = self.code, self.direct, self.user, self.session_id, self.retry_of, self.extras()
        spec = run.spec
        return ours == (run.code, spec.direct, run.user, run.session_id, run.retry_of, spec.extras)


def check_label(what: str, value: str, most: int = 256) -> str:
    if len(value) > most or "\0" in value:
        raise InvalidRequest(f"{what} must be at most {most} characters, and hold no NUL")
    return value


def check_script(code: bytes, limits: Limits) -> None:
    if len(code) > limits.script_kb * KIB:
        raise InvalidRequest(f"the script is larger than the limit of {limits.script_kb} KiB")


def parse_object(what: str, text: str | bytes) -> dict[str, Any]:
    try:
        check_json_depth(text)
        return msgspec.json.decode(text or "{}", type=dict[str, Any])
    except DepthError as error:
        raise InvalidRequest(f"{what} is {error}") from None
    except msgspec.DecodeError as error:
        raise InvalidRequest(f"{what} must be a JSON object: {error}") from None


def check_definition(name: str, description: str, schema_json: str) -> dict[str, Any]:
    """Returns the schema of a caller's tool or of a saved script."""
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", name):
        raise InvalidRequest(f"{name[:128]!r} is no tool name: use up to 128 of A-Z a-z 0-9 _ . -")
    if len(description) + len(schema_json) > _MOST_DEFINITION_KB * KIB:
        raise InvalidRequest(f"the definition of {name} is larger than {_MOST_DEFINITION_KB} KiB")
    schema = parse_object(f"the schema of {name}", schema_json)
    if not isinstance(schema.get("properties", {}), dict):
        raise InvalidRequest(f"the `properties` in the schema of {name} must be an object")
    return schema


def check_credentials(credentials: Credentials, servers: Servers) -> None:
    for server, headers in credentials.items():
        if not servers.accepts_credentials(server):
            raise InvalidRequest(f"credentials are for HTTP servers, and {server[:128]!r} is none")
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
                raise InvalidRequest(f"a credential for {server} is not a valid HTTP header")


def new_record(caller: Caller, request: RunRequest, limits: Limits, realm: str) -> RunRecord:
    if not request.direct:
        check_script(request.code, limits)
    elif len(request.code) > limits.arguments_mb * MIB:
        raise InvalidRequest(f"the arguments are over the limit of {limits.arguments_mb} MiB")
    _check_files(request.files, limits)
    if len(request.tools) > _MOST_OWN_TOOLS:
        raise InvalidRequest(f"a request may bring at most {_MOST_OWN_TOOLS} tools")
    if request.preview and request.session_id:
        raise InvalidRequest("a preview is carried out by replay, which a session does not allow")
    spec = Spec(
        limits=_resolve(request.limits, limits),
        seed=os.urandom(32).hex(),
        tools=list(request.tools),
        direct=check_label("the tool's name", request.direct),
        credentials=sorted(request.credentials),
        extras=request.extras(),
        realm=realm,
    )
    return RunRecord(
        id=new_id(),
        tenant=caller.tenant,
        caller=caller.name,
        user=check_label("`user`", request.user),
        request_id=check_label("`request_id`", request.request_id) or None,
        session_id=check_label("`session_id`", request.session_id),
        retry_of=check_label("`retry_of`", request.retry_of),
        created_at=time.time(),
        plan=Plan.COLLECTING if request.preview else Plan.NONE,
        size=_RUN_ROW_BYTES + len(request.code) + len(msgspec.json.encode(spec.tools)),
        spec=spec,
        code=request.code,
    )


def _resolve(asked: RunLimits, limits: Limits) -> RunLimits:
    values = msgspec.structs.asdict(asked)
    for name, value in values.items():
        if value and not 0 < value <= limits.ceiling(name):
            raise InvalidRequest(
                f"{name} must be above 0 and at most {limits.ceiling(name):g}; "
                f"the operator can allow more with limits.ceilings.{name}"
            )
        values[name] = value or getattr(limits, name)
    return RunLimits(**values)


def _check_files(files: Mapping[str, bytes], limits: Limits) -> None:
    if len(files) > limits.files:
        raise InvalidRequest(f"a request may bring at most {limits.files} files")
    if sum(map(len, files.values())) > limits.files_mb * MIB:
        raise InvalidRequest(f"the files are larger than the limit of {limits.files_mb} MiB")
    for name in files:
        if not is_relative_path(name):
            raise InvalidRequest(f"{name[:200]!r} is not a plain relative path, such as data/a.csv")
        if name == "output" or any(other.startswith(name + "/") for other in files):
            raise InvalidRequest(f"{name!r} cannot be both a file and a folder")
