"""Code mode for any MCP client. The endpoint translates; `Operations` decides."""

from sandgate.api.mcp.transports import mcp_endpoint, serve_stdio

__all__ = ["mcp_endpoint", "serve_stdio"]
