"""Why a request was refused. Each interface translates these, and the clients raise them again."""


class SandgateError(Exception):
    """The message names the cause and, where there is one, the fix."""

    status = "UNKNOWN"  # the name of the gRPC status code


class InvalidRequest(SandgateError):
    status = "INVALID_ARGUMENT"


class Unauthenticated(SandgateError):
    status = "UNAUTHENTICATED"


class Forbidden(SandgateError):
    status = "PERMISSION_DENIED"


class NotFound(SandgateError):
    status = "NOT_FOUND"


class Conflict(SandgateError):
    """The request is well formed, but not possible in the present state."""

    status = "FAILED_PRECONDITION"


class Busy(SandgateError):
    """A queue or a quota is full. Nothing ran, so it is safe to try again."""

    status = "RESOURCE_EXHAUSTED"


class Unavailable(SandgateError):
    """The service, its journal or its sandboxes cannot work at present."""

    status = "UNAVAILABLE"


class SetupError(SandgateError):
    """The configuration or the machine keeps the service from starting."""
