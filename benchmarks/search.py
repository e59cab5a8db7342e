"""Tool search, and what 10,000 tools cost: `python -m benchmarks.search [--semantic]`.

The tools and labelled queries are in ../shared/data, and are credited in its SOURCES.md.
"""

import argparse
import asyncio
import json
import random
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from sandgate import Client
from sandgate.config.search import SearchConfig
from sandgate.tools.discovery import Discovery
from tests.discovery.catalogs import anyone, public_lines, public_tools
from tests.discovery.listing_server import configured
from tests.harness import running

EMBEDDINGS = Path(gettempdir(), "sandgate-embeddings")
TOOLS = 10_000
SERVERS = 4
RUNS = 500


async def print_recall(semantic: bool) -> None:
    discovery = Discovery(SearchConfig(semantic=semantic), EMBEDDINGS)
    catalog = await discovery.catalog("default", public_tools(), ())
    if discovery.embedder:
        await discovery.embedder.finished()
    hits, others = [], []
    for query in public_lines("queries-dev.jsonl"):
        found = await catalog.search(query["query"], 5, False, anyone)
        hits.append(any(f"{tool.server}/{tool.name}" in query["relevant"] for tool in found))
        if query["source"] != "azure-e2e":
            others.append(hits[-1])
    print(
        f"recall@5, {'semantic' if semantic else 'default'}: "
        f"{statistics.mean(hits):.1%} of {len(hits)} queries; "
        f"{statistics.mean(others):.1%} of the {len(others)} that are not Azure's"
    )


@contextmanager
def serving(count: int, semantic: bool = False) -> Iterator[Client]:
    """A service with `count` tools: the public ones, repeated over a few servers."""
    tools = [
        tool | {"name": f"{tool['server']}_{tool['name']}"}
        for tool in public_lines("catalog.jsonl")
    ]
    listed = list(islice(cycle(tools), count))
    share = -(-count // SERVERS)
    with TemporaryDirectory() as name:
        folder = Path(name)
        # These servers' names hold no word, so each tool is embedded as it was for recall.
        servers = {
            "_" * (n + 1): configured(folder / f"{n}.json", listed[n * share : (n + 1) * share])
            for n in range(SERVERS)
        }
        config: dict[str, Any] = {"mcpServers": servers, "search": {"semantic": semantic}}
        if semantic:
            config["data_dir"] = str(shutil.copytree(EMBEDDINGS, folder / "embedded"))
        with running(folder, config) as service, service.client() as client:
            assert len(client.list_tools()) == count
            yield client


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def summary(times: list[float]) -> str:
    p99 = statistics.quantiles(times, n=100)[-1]
    return f"median {statistics.median(times):.2f} ms, p99 {p99:.2f} ms"


def print_search_time(client: Client, label: str) -> None:
    queries = [query["query"] for query in public_lines("queries-dev.jsonl")]
    first = milliseconds(partial(client.search_tools, queries[0]))
    times = [milliseconds(partial(client.search_tools, query)) for query in queries]
    print(f"search through gRPC, {label}: {summary(times)}; the first took {first:.0f} ms")


def wait_for_embeddings(client: Client) -> None:
    deadline = time.monotonic() + 300
    while not client.search_tools("thunderstorms"):  # a word that no tool has
        assert time.monotonic() < deadline, "the tools were not embedded"
        time.sleep(0.2)


def print_prompt_size(client: Client) -> None:
    from tokenizers import Tokenizer

    prompt = client.prompt()
    text = prompt.instructions + json.dumps(prompt.tools_for("anthropic"))
    tokens = Tokenizer.from_pretrained("openai-community/gpt2").compile().encode(text).ids
    print(
        f"instructions and tool definitions: {len(text):,} characters, {len(tokens)} GPT-2 tokens"
    )


def print_run_time(large: Client, small: Client) -> None:
    def run(client: Client) -> None:
        assert client.execute("print(1)").stdout == "1\n"

    # In a shuffled order, so that noise falls on both alike. The first runs are the warm-up.
    times: dict[Client, list[float]] = {large: [], small: []}
    for client in random.Random(0).sample([large, small] * RUNS, 2 * RUNS):
        times[client].append(milliseconds(partial(run, client)))
    many, few = times[large][50:], times[small][50:]
    print(f"print(1), {TOOLS:,} tools: {summary(many)}\nprint(1), 3 tools: {summary(few)}")
    print(f"ratio of medians: {statistics.median(many) / statistics.median(few):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--semantic", action="store_true", help="also measure with embeddings")
    semantic = parser.parse_args().semantic
    asyncio.run(print_recall(semantic=False))
    with serving(TOOLS) as large, serving(3) as small:
        print_search_time(large, f"{TOOLS:,} tools")
        print_prompt_size(large)
        print_run_time(large, small)
    if semantic:
        asyncio.run(print_recall(semantic=True))
        with serving(TOOLS, semantic=True) as client:
            wait_for_embeddings(client)
            print_search_time(client, f"{TOOLS:,} tools, semantic")


if __name__ == "__main__":
    main()
