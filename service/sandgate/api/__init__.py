"""gRPC, the MCP endpoint and the console. They translate and authenticate, and decide nothing."""
