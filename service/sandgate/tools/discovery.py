"""Keeps each tenant's catalog in step with its tools."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sandgate.config.search import SearchConfig
from sandgate.errors import SetupError
from sandgate.tools.catalog import Catalog
from sandgate.tools.shelf import FEW_TOOLS, Shelf
from sandgate.tools.tool import Tool

if TYPE_CHECKING:
    from sandgate.tools.semantic import Embedder


class _Built(NamedTuple):
    servers: Shelf
    saved: Shelf
    catalog: Catalog


class Discovery:
    def __init__(self, config: SearchConfig, data_dir: Path) -> None:
        self._config = config
        self._built: dict[str, _Built] = {}
        self._building: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.embedder = _embedder(config, data_dir) if config.semantic else None

    async def catalog(
        self, tenant: str, server_tools: Sequence[Tool], saved_tools: Sequence[Tool]
    ) -> Catalog:
        """The tenant's catalog. It is the same object for as long as both arguments are."""
        built = self._built.get(tenant)
        if built and built.servers.source is server_tools and built.saved.source is saved_tools:
            return built.catalog
        async with self._building[tenant]:
            built = self._built.get(tenant)
            servers = await self._shelf(server_tools, built.servers if built else None)
            saved = await self._shelf(saved_tools, built.saved if built else None)
            if not built or (servers, saved) != built[:2]:
                catalog = Catalog(self._config, (servers, saved), self.embedder)
                built = self._built[tenant] = _Built(servers, saved, catalog)
            return built.catalog

    async def _shelf(self, tools: Sequence[Tool], previous: Shelf | None) -> Shelf:
        if previous and previous.source is tools:
            return previous
        if len(tools) <= FEW_TOOLS:
            shelf = Shelf(tools, previous)
        else:
            shelf = await asyncio.to_thread(Shelf, tools, previous)
        if self.embedder:
            self.embedder.embed(shelf, previous)
        return shelf


def _embedder(config: SearchConfig, data_dir: Path) -> Embedder:
    try:
        from sandgate.tools.semantic import Embedder
    except ImportError as error:
        if sys.version_info >= (3, 15) and not find_spec("onnxruntime"):
            raise SetupError(
                "search.semantic needs onnxruntime, which has no build for Python 3.15. Run "
                "Sandgate on Python 3.14, or remove the setting to search by keywords."
            ) from None
        raise SetupError(
            f"search.semantic needs {error.name}: pip install 'sandgate[semantic]'"
        ) from None
    return Embedder(config.model, data_dir / "embeddings.db")
