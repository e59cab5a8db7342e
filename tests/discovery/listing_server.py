"""An MCP server with the tools in a JSON file, each of which echoes its call. It needs no SDK."""

import json
import sys
from pathlib import Path


def configured(path, tools, **settings):
    """An `mcpServers` entry for a server that lists `tools`, which are written to `path`."""
    path.write_text(json.dumps(tools))
    return {"command": sys.executable, "args": [__file__, str(path)], **settings}


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "listing", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": json.loads(Path(sys.argv[1]).read_text())}
    if method == "tools/call":
        call = {"name": params["name"], "input": params.get("arguments", {})}
        return {"content": [{"type": "text", "text": json.dumps(call)}]}
    return {} if method == "ping" else None


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params"))
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            reply = unknown if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
