"""The tools that Sandgate itself offers, to models and to scripts."""

from typing import Literal, get_args

from sandgate.tools.tool import Tool

Detail = Literal["names", "signatures", "full"]
MAX_SEARCH_RESULTS = 100

RUN_PYTHON = Tool(
    "sandgate",
    "run_python",
    "Run a Python script that calls tools. Returns what it printed.",
    {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
)
SEARCH_TOOLS = Tool(
    "sandgate",
    "search_tools",
    "Find tools by what they do. Returns one-line Python signatures.",
    {
        "type": "object",
        "properties": {
            "query": {"type": "string"},
            "limit": {"type": "integer", "minimum": 1, "maximum": MAX_SEARCH_RESULTS, "default": 5},
            "regex": {"type": "boolean", "default": False},
        },
        "required": ["query"],
    },
    read_only=True,
)
DESCRIBE_TOOLS = Tool(
    "sandgate",
    "describe_tools",
    "Get the documentation and types of tools, by tool or server name.",
    {
        "type": "object",
        "properties": {
            "names": {"type": "array", "items": {"type": "string"}},
            "detail": {"type": "string", "enum": list(get_args(Detail)), "default": "full"},
        },
        "required": ["names"],
    },
    read_only=True,
)
