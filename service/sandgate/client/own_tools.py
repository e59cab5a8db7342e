"""The caller's own tools: definitions, and the decorator that makes one from a function."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, update_wrapper, wraps
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from sandgate.errors import InvalidRequest
from sandgate.v1 import sandgate_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class ToolDefinition:
    """A tool given by its JSON Schema.

    The client passes each call's arguments to `handler`, sync or async, as one dict. Without a
    handler the calls come back in `Run.tool_requests`, for `answer`.
    """

    name: str
    description: str = ""
    input_schema: Mapping[str, Any] = field(default_factory=lambda: {"type": "object"})
    read_only: bool = False
    handler: Callable[[dict[str, Any]], object] | None = None

    def message(self) -> pb.ToolDefinition:
        return pb.ToolDefinition(
            name=self.name,
            description=self.description,
            input_schema_json=json.dumps(dict(self.input_schema)),
            read_only=self.read_only,
        )


class Answer(NamedTuple):
    """The answer to a tool request or a question. A result that is not text is sent as JSON."""

    id: str
    result: object = ""
    # The tool failed and `result` says why, or the user declined the question.
    is_error: bool = False

    def message(self) -> pb.Answer:
        if isinstance(self.result, str):
            text = self.result.encode(errors="backslashreplace")
        else:
            from pydantic_core import to_json

            text = to_json(self.result)
        return pb.Answer(id=self.id, text=text.decode(), is_error=self.is_error)


class FunctionTool(Generic[P, T]):
    """A function that scripts may call. It can still be called as it was."""

    def __init__(self, function: Callable[P, T], name: str | None, read_only: bool) -> None:
        update_wrapper(self, function)
        self._function, self._name, self._read_only = function, name, read_only

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type) -> "FunctionTool[..., T]":
        return FunctionTool(self._function.__get__(instance, owner), self._name, self._read_only)

    @cached_property
    def definition(self) -> ToolDefinition:
        from pydantic import PydanticUserError, TypeAdapter

        function: Any = self._function
        name = self._name or function.__name__
        try:
            adapter = TypeAdapter[object](_without_return_type(function))
            schema = adapter.json_schema()
        except (PydanticUserError, NameError) as error:
            cause = str(error).partition("\n")[0].partition(". ")[0]
            raise InvalidRequest(f"the parameters of {name} are not JSON values: {cause}") from None
        if schema["type"] != "object":
            raise InvalidRequest(f"every parameter of {name} must be one that a keyword can set")

        # Validating a function's arguments converts them to the annotated types, and calls it.
        async def await_it(arguments: dict[str, Any]) -> object:
            return adapter.validate_python(arguments)

        handler = await_it if inspect.iscoroutinefunction(function) else adapter.validate_python
        description = inspect.getdoc(function) or ""
        return ToolDefinition(name, description, schema, self._read_only, handler)


def _without_return_type(function: Callable[..., Any]) -> Any:
    """pydantic evaluates every annotation, and a return type may exist only for type checkers."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    else:
        signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    call.__annotations__ = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if parameter.annotation is not parameter.empty
    }
    return call


@overload
def tool(
    function: Callable[P, T], /, *, name: str | None = None, read_only: bool = False
) -> FunctionTool[P, T]: ...
@overload
def tool(
    *, name: str | None = None, read_only: bool = False
) -> Callable[[Callable[P, T]], FunctionTool[P, T]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
) -> object:
    """Makes a function, sync or async, a tool. Its signature and docstring describe it.

    A tool that is not `read_only` is a write, and waits for approval unless policy allows it.
    """
    if function is None:
        return lambda function: FunctionTool(function, name, read_only)
    return FunctionTool(function, name, read_only)


OwnTool = ToolDefinition | Callable[..., Any] | Mapping[str, Any]


def definitions(tools: Iterable[OwnTool]) -> list[ToolDefinition]:
    return [_definition(given) for given in tools]


def _definition(given: OwnTool) -> ToolDefinition:
    if isinstance(given, ToolDefinition):
        return given
    if isinstance(given, Mapping):
        return ToolDefinition(**given)
    if not callable(given):
        raise InvalidRequest(f"{given!r} is not a tool: give a function or a ToolDefinition")
    return (given if isinstance(given, FunctionTool) else tool(given)).definition
