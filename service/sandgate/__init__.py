"""Lets an agent write code instead of making tool calls one by one."""

from typing import TYPE_CHECKING

__all__ = [
    "Answer",
    "Approval",
    "AsyncClient",
    "Call",
    "Client",
    "Output",
    "Progress",
    "Prompt",
    "Run",
    "SandgateError",
    "Session",
    "Started",
    "Tls",
    "ToolDefinition",
    "tool",
]

if TYPE_CHECKING:
    from sandgate.client import (
        Answer,
        Approval,
        AsyncClient,
        Call,
        Client,
        Output,
        Progress,
        Prompt,
        Run,
        SandgateError,
        Session,
        Started,
        Tls,
        ToolDefinition,
        tool,
    )
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that importing another part of the package does not load gRPC.
        if name not in __all__:
            raise AttributeError(f"module 'sandgate' has no attribute {name!r}")
        from sandgate import client

        return getattr(client, name)
