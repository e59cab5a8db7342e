"""`sandgate mcp`."""

import asyncio
from contextlib import suppress
from pathlib import Path

from sandgate.api.mcp import serve_stdio
from sandgate.app import embedded
from sandgate.config.load import load_config
from sandgate.logs import configure_logs


async def serve_mcp(path: Path | None) -> None:
    config = load_config(path)
    configure_logs(config.log_level, json=False)
    with suppress(asyncio.CancelledError):  # a signal is the ordinary way to stop a server
        async with embedded(config) as app:
            await serve_stdio(app.operations, app.caller)
