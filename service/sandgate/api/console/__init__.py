"""The web console: server-rendered pages over the same operations as gRPC."""

from sandgate.api.console.app import create_console

__all__ = ["create_console"]
