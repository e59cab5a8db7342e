"""The `sandgate` command."""

import os
import sys

from sandgate.garbage_collection import defer_collection


def main() -> None:
    defer_collection()
    # gRPC reads these on import. Its fork handlers can crash the children that the service starts,
    # and its own log would repeat errors that are reported here.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from sandgate.certificates import accept_private_authorities
    from sandgate.cli.commands import app
    from sandgate.visible import visible

    accept_private_authorities()
    try:
        app(prog_name="sandgate")
    except Exception as error:
        if os.environ.get("SANDGATE_TRACEBACK"):
            raise
        print(f"error: {visible(_explain(error), keep_newlines=True)}", file=sys.stderr)
        sys.exit(2)


def _explain(error: Exception) -> str:
    from sandgate.errors import SandgateError

    match error:
        case ExceptionGroup():
            return _explain(error.exceptions[0])
        case SandgateError():
            return str(error)
        case OSError() if error.filename:
            return f"{error.filename}: {error.strerror}"
    return f"{type(error).__name__}: {error} (SANDGATE_TRACEBACK=1 shows where)"
