"""Seeded MCP servers, and the demonstrations that use them."""
