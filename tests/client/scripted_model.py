"""A loopback server that plays a model's turns in the vendors' wire formats."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def anthropic_reply(calls, text):
    blocks = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [{"type": "text", "text": text}, *blocks],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }


def responses_reply(calls, text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    said = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    items = [
        {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
        for i, n, a in calls
    ]
    return {"id": "resp_1", "object": "response", "output": [{**said, "content": content}, *items]}


def chat_reply(calls, text):
    tool_calls = [
        {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
        for i, n, a in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    return {"id": "chat_1", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


def anthropic_request(body):
    blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
    results = {b["tool_use_id"]: b["content"] for b in blocks if b["type"] == "tool_result"}
    return {tool["name"]: tool["input_schema"] for tool in body["tools"]}, results


def responses_request(body):
    outputs = [item for item in body["input"] if item.get("type") == "function_call_output"]
    results = {item["call_id"]: item["output"] for item in outputs}
    return {tool["name"]: tool["parameters"] for tool in body["tools"]}, results


def chat_request(body):
    results = {m["tool_call_id"]: m["content"] for m in body["messages"] if m["role"] == "tool"}
    return {t["function"]["name"]: t["function"]["parameters"] for t in body["tools"]}, results


APIS = {
    "/v1/messages": (anthropic_request, anthropic_reply),
    "/v1/responses": (responses_request, responses_reply),
    "/v1/chat/completions": (chat_request, chat_reply),
}


@contextmanager
def scripted_model(turns):
    """Makes one (name, arguments) call a turn, and then repeats the last result that it got.

    Yields the environment that points the SDKs at it.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            read, reply = APIS[self.path]
            schemas, results = read(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            )
            assert list(results) == [f"call_{n}" for n in range(len(results))]
            if len(results) < len(turns):
                name, arguments = turns[len(results)]
                assert set(schemas[name]["required"]) <= set(arguments)
                answer = reply([(f"call_{len(results)}", name, arguments)], "One moment.")
            else:
                answer = reply([], results[f"call_{len(turns) - 1}"])
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {
                "MODEL": "scripted",
                "ANTHROPIC_BASE_URL": url,
                "ANTHROPIC_API_KEY": "unused",
                "OPENAI_BASE_URL": f"{url}/v1",
                "OPENAI_API_KEY": "unused",
            }
        finally:
            server.shutdown()
