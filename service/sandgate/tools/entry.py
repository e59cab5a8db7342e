"""A tool with its Python names, and all that is worked out about it on first use."""

from dataclasses import dataclass, field
from functools import cached_property

from sandgate.tools.mcp.results import is_wrapped
from sandgate.tools.names import distinct
from sandgate.tools.schemas import Fields, Schema, fields, read
from sandgate.tools.shapes import Observer
from sandgate.tools.tool import Tool
from sandgate.tools.validation import Checker


@dataclass(eq=False)
class Entry:
    tool: Tool
    module: str
    function: str
    observer: Observer = field(default_factory=Observer)

    @property
    def path(self) -> str:
        """The expression that always reaches the tool in a script."""
        return f"tools.{self.module}.{self.function}"

    @cached_property
    def parameters(self) -> Fields:
        return fields(self.tool.input_schema, self.tool.input_schema)

    @cached_property
    def keywords(self) -> dict[str, str]:
        """The wire key behind each Python keyword."""
        return {name: key for key, name in distinct(self.parameters.properties).items()}

    @cached_property
    def data_schema(self) -> Schema:
        """What the server declares of a result's `.data`, within `tool.output_schema`."""
        schema = self.tool.output_schema or {}
        return read(schema["properties"], "result", dict) if is_wrapped(schema) else schema

    @cached_property
    def declares_its_data(self) -> bool:
        """False also where servers declare just a string, a dict or a list of dicts."""
        described = self.data_schema.get("items", self.data_schema)
        return bool(fields(self.tool.output_schema or {}, described).properties)

    @cached_property
    def checker(self) -> Checker:
        return Checker(self.tool.input_schema)
