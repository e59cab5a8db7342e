"""A plain REST tool server that knows nothing of MCP: `python server.py PORT`."""

import sys

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

STOCK = {"bolt": 420, "hinge": 7, "washer": 0}
TOOLS = [
    {"name": "list_parts", "description": "List the names of all parts.", "read_only": True},
    {
        "name": "get_stock",
        "description": "Get the number of a part in stock.",
        "read_only": True,
        "input_schema": {
            "type": "object",
            "properties": {"part": {"type": "string"}},
            "required": ["part"],
        },
    },
]


async def list_tools(request: Request) -> JSONResponse:
    return JSONResponse(TOOLS)


async def invoke(request: Request) -> JSONResponse:
    match request.path_params["name"], await request.json():
        case "list_parts", _:
            return JSONResponse(list(STOCK))
        case "get_stock", {"part": str(part)} if part in STOCK:
            return JSONResponse(STOCK[part])
    return JSONResponse({"error": "no such tool or part"}, 404)


if __name__ == "__main__":
    routes = [Route("/tools", list_tools), Route("/tools/{name}", invoke, methods=["POST"])]
    uvicorn.run(Starlette(routes=routes), port=int(sys.argv[1]), log_level="warning")
