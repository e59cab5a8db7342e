"""An MCP server that misbehaves to order. Usage: puppet.py FOLDER [PORT]

A call's arguments say what to do. FOLDER/settings.json, read for every request, governs the rest,
and FOLDER/ledger.jsonl records all that arrives. It uses no SDK, so it starts at once.
"""

import contextlib
import gzip
import json
import os
import queue
import socket
import sys
import threading
import time
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
TOOLS = [
    {"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "write", "inputSchema": {"type": "object"}},
]
lock = threading.Lock()
attempts, sessions, tasks, tokens, answers = Counter(), set(), {}, [], {}


class Refusal(Exception):
    """Carries a JSON-RPC error."""


def settings():
    return json.loads((FOLDER / "settings.json").read_text())


def record(**entry):
    with lock, (FOLDER / "ledger.jsonl").open("a") as ledger:
        print(json.dumps({"pid": os.getpid(), "time": time.monotonic(), **entry}), file=ledger)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def orders(message):
    """A call's arguments. With "times", only that many attempts follow them."""
    arguments = message.get("params", {}).get("arguments", {})
    if "times" in arguments:
        attempts[key := json.dumps(arguments)] += 1
        if attempts[key] > arguments["times"]:
            return {}
    return arguments


def call(order, headers):
    time.sleep(order.get("sleep", 0))
    if "die" in order:
        os._exit(order["die"])
    if "error" in order:
        raise Refusal(order["error"])
    if "notify" in order:
        emit({"jsonrpc": "2.0", "method": order["notify"]})
    if "ask" in order:
        replies = answers[key := uuid.uuid4().hex] = queue.Queue()
        params = {"message": order["ask"], "requestedSchema": {"type": "object", "properties": {}}}
        emit({"jsonrpc": "2.0", "id": key, "method": "elicitation/create", "params": params})
        return text(json.dumps(replies.get()))
    if "task" in order:
        tasks[key := uuid.uuid4().hex] = order["task"]
        return {"resultType": "task", "taskId": key, "status": "working", "pollIntervalMs": 10}
    if "size" in order:
        return text("x" * order["size"])
    if "rows" in order:
        data = {"rows": [{"id": number} for number in range(order["rows"])] + order.get("and", [])}
        return {**text(json.dumps(data)), "structuredContent": data}
    if "depth" in order:
        data = order.get("innermost", {})
        for _ in range(order["depth"] - 1):
            data = {"a": data}
        return {**text("deep"), "structuredContent": data, "isError": "failed" in order}
    if "sloppy" in order:
        return {"structuredContent": {"cut": "a\ud83d", "mean": float("nan")}}
    if "environment" in order:
        return text(json.dumps({"cwd": str(Path.cwd()), **os.environ}))
    if "quote" in order:
        return {**text(f"no access for {headers[order['quote']]}"), "isError": True}
    return order.get("reply", text("ok"))


def result(method, params, order, headers):
    now = settings()
    lasting = {"resultType": "complete", "ttlMs": now.get("ttl", 0), "cacheScope": "public"}
    capabilities = {"tools": {}, "resources": {}}
    if method in now.get("failing", []):
        raise Refusal({"code": -32603, "message": "out of order"})
    if method == "server/discover" and now.get("strict"):
        os._exit(1)
    if method == "server/discover" and now.get("modern"):
        return {**lasting, "supportedVersions": ["2026-07-28"], "capabilities": capabilities}
    if method == "initialize":
        about = {"name": "puppet", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": about}
    if method == "tools/list":
        tools, start, size = now.get("tools", TOOLS), int(params.get("cursor", 0)), 2
        page = {**lasting, "tools": tools[start : start + size]}
        if now.get("endless"):
            return {**page, "nextCursor": "0"}
        return page | ({"nextCursor": str(start + size)} if tools[start + size :] else {})
    if method == "tools/call":
        return call(order, headers)
    if method == "resources/list" and "resources" in now:
        return {**lasting, "resources": [{"uri": uri, "name": uri} for uri in now["resources"]]}
    if method == "resources/read" and params["uri"] in now["resources"]:
        return {**lasting, "contents": [{"uri": params["uri"], **now["resources"][params["uri"]]}]}
    if method == "tasks/get":
        states = tasks[params["taskId"]]
        return states.pop(0) if len(states) > 1 else states[0]
    if method in ("ping", "tasks/update", "tasks/cancel"):
        return {}
    raise Refusal({"code": -32601, "message": "Method not found"})


def answer(message, order, headers):
    try:
        body = {"result": result(message["method"], message.get("params", {}), order, headers)}
    except Refusal as refusal:
        body = {"error": refusal.args[0]}
    return {**body, "jsonrpc": "2.0", "id": message["id"]}


def emit(message):
    with lock:
        print(json.dumps(message), flush=True)


def serve_stdio():
    print("puppet is listening", flush=True)  # Against the rules, and common.
    for line in sys.stdin:
        record(**(message := json.loads(line)))
        if "method" not in message:
            answers[message["id"]].put(message)
        elif "id" in message:
            work = lambda message: emit(answer(message, orders(message), {}))  # noqa: E731
            threading.Thread(target=work, args=[message], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def respond(self, status, body="", kind="application/json", **headers):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        if "Content-Encoding" in headers:
            data = gzip.compress(data)
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(data)

    def do_GET(self):
        if ".well-known/oauth-authorization-server" not in self.path:
            return self.respond(404 if ".well-known" in self.path else 405)
        issuer = f"http://{self.headers['host']}"
        about = {"issuer": issuer, "token_endpoint": f"{issuer}/token"}
        about |= {"authorization_endpoint": issuer, "response_types_supported": ["code"]}
        return self.respond(200, about)

    def do_DELETE(self):
        record(method="DELETE", session=self.headers["mcp-session-id"])
        self.respond(200)

    def do_POST(self):
        body, now = self.rfile.read(int(self.headers["content-length"])), settings()
        credential = self.headers["authorization"]
        if self.path == "/token":
            if credential != now["client"]:
                return self.respond(401, {"error": "invalid_client"})
            tokens.append(uuid.uuid4().hex)
            record(method="token")
            return self.respond(200, {"access_token": tokens[-1], "token_type": "Bearer"})
        if self.path != "/mcp":
            return self.respond(200 if self.path == "/page" else 404, "<p>Hi</p>", "text/html")
        if "client" in now and credential not in [f"Bearer {token}" for token in tokens]:
            return self.respond(401, **{"WWW-Authenticate": "Bearer"})
        if credential in now.get("refused", []):
            return self.respond(401, f"bad token {credential}", "text/plain")
        message, session = json.loads(body), self.headers["mcp-session-id"]
        if session and session not in sessions:
            return self.respond(now.get("forgotten", 404), "No valid session ID", "text/plain")
        headers = {name.lower(): value for name, value in self.headers.items()}
        record(**message, headers=headers, port=self.client_address[1])
        return self.dispatch(message, headers) if "id" in message else self.respond(202)

    def dispatch(self, message, headers):
        order, extra = orders(message), {}
        if "revoke" in order:
            tokens.clear()
        if "hang_up" in order:
            self.close_connection = True
            return self.connection.shutdown(socket.SHUT_RDWR)
        if "status" in order:
            return self.respond(order["status"], **order.get("headers", {}))
        if message["method"] == "initialize":
            sessions.add(session := uuid.uuid4().hex)
            extra = {"Mcp-Session-Id": session, "Set-Cookie": f"visit={session}"}
        if "gzip" in order:
            extra = {"Content-Encoding": "gzip"}
        reply = answer(message, order, headers)
        if "stream" in order:
            return self.respond(200, f"data: {json.dumps(reply)}\n\n", "text/event-stream")
        return self.respond(200, reply, **extra)


if len(sys.argv) > 2:
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
else:
    serve_stdio()
