"""The Python clients. They load grpcio and protobuf, and nothing of the service."""

from sandgate.client.asynchronous import AsyncClient
from sandgate.client.blocking import Client
from sandgate.client.endpoint import Tls
from sandgate.client.models import Prompt
from sandgate.client.own_tools import Answer, ToolDefinition, tool
from sandgate.client.replies import Approval, Call, Output, Progress, Run, Session, Started
from sandgate.errors import SandgateError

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
