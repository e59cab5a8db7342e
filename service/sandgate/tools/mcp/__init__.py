"""Connections to MCP servers. Only `link`, `stdio` and `http` import the SDK, which is slow."""
