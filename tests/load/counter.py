"""An MCP server that writes down each write before it acts on it. Usage: counter.py FOLDER [PORT]

It uses no SDK, so that it takes little of the CPU that the service is measured on.
"""

import asyncio
import contextlib
import json
import os
import re
import sys
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
RECEIPTS = os.open(FOLDER / "receipts", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
READS, WRITES = ("mirror", "is_open", "blob"), ("pay", "note")
TOOLS = [
    {
        "name": name,
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": name in READS},
    }
    for name in READS + WRITES
]


async def call(name, arguments):
    if name == "mirror":
        return arguments["text"][::-1]
    if name == "is_open":
        return json.dumps((FOLDER / arguments["gate"]).exists())
    if name == "blob":
        return arguments.get("text", "x") * arguments["times"] + arguments.get("then", "")
    os.write(RECEIPTS, json.dumps([name, arguments, time.monotonic()]).encode() + b"\n")
    while "gate" in arguments and not (FOLDER / arguments["gate"]).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return f"done {arguments['ref']}"


async def answer(data):
    """Returns nothing for a notification."""
    message = json.loads(data)
    params = message.get("params", {})
    if "id" not in message:
        return b""
    match message["method"]:
        case "tools/call":
            text = await call(params["name"], params["arguments"])
            reply = {"result": {"content": [{"type": "text", "text": text}]}}
        case "initialize":
            about = {
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "counter", "version": ""},
            }
            reply = {"result": {"protocolVersion": params["protocolVersion"], **about}}
        case "tools/list":
            reply = {"result": {"tools": TOOLS}}
        case "ping":
            reply = {"result": {}}
        case _:
            reply = {"error": {"code": -32601, "message": "no such method"}}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode() + b"\n"


async def serve_stdio():
    async def respond(line):
        sys.stdout.buffer.write(await answer(line))
        sys.stdout.buffer.flush()

    reader = asyncio.StreamReader(limit=1 << 30)
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    async with asyncio.TaskGroup() as group:
        async for line in reader:
            group.create_task(respond(line))
        os._exit(0)


async def serve_connection(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(EOFError, OSError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            status, body = 405, b""
            if head.startswith(b"POST"):
                size = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
                body = await answer(await reader.readexactly(size))
                status = 200 if body else 202
            headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
            writer.write(f"HTTP/1.1 {status} \r\n{headers}\r\n\r\n".encode() + body)


async def serve_http(port):
    server = await asyncio.start_server(serve_connection, "127.0.0.1", port)
    print("listening", flush=True)
    await server.serve_forever()


asyncio.run(serve_http(int(sys.argv[2])) if sys.argv[2:] else serve_stdio())
