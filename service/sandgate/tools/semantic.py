"""Search by meaning: a small embedding model, fused with the keyword scores."""

import asyncio
import hashlib
import re
import sqlite3
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import huggingface_hub
import numpy as np
import onnxruntime
import structlog
import tokenizers
from numpy.typing import NDArray

from sandgate.errors import SetupError
from sandgate.tools.search import words
from sandgate.tools.shelf import Shelf
from sandgate.tools.tool import Tool

MODEL = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_MAX_TOKENS = 128
_KEYWORD_SHARE = 0.25
_UNRELATED = 0.2  # a cosine that unrelated texts reach by chance
# A URL or a path in a query is an argument, and would swamp what is wanted done with it.
_LOCATION = re.compile(r"(?<!\w)(?:https?:/|~)?/\S+")
_STEP = 64
_RETRY_SECONDS = 60
# Searches wait this long after a change, which is enough to read vectors that are cached.
_GRACE_SECONDS = 2
_CACHED_VECTORS = 100_000

Matrix = NDArray[np.float32]

log = structlog.get_logger()


class _Vectors:
    """A unit vector for each tool of a shelf."""

    def __init__(self, rows: list[Matrix]) -> None:
        self._matrix = np.stack(rows)
        # Drawn towards zero, since a few tools are too few to tell what is common.
        self.centre: Matrix = self._matrix.sum(axis=0) / (len(rows) + 50)
        self._distances = self._distances_from(self.centre)

    def likeness(self, direction: Matrix, centre: Matrix) -> Matrix:
        """The cosine between `direction` and each tool, as seen from `centre`."""
        distances = self._distances if centre is self.centre else self._distances_from(centre)
        # Not `@`, which would wake a BLAS thread on every core.
        along: Matrix = np.einsum("ij,j", self._matrix, direction) - centre @ direction
        return along / distances

    def _distances_from(self, centre: Matrix) -> Matrix:
        distances: Matrix = np.linalg.norm(self._matrix - centre, axis=1)
        return distances


class _Job(NamedTuple):
    task: asyncio.Task[_Vectors]
    awaited_until: float


class Model:
    def __init__(self, folder: Path | None) -> None:
        tokenizer_path, weights_path = (
            folder / name if folder else _download(name) for name in MODEL_FILES
        )
        tokenizer = tokenizers.Tokenizer.from_file(tokenizer_path)
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores belong to runs
        self._session = onnxruntime.InferenceSession(
            weights_path, options, ["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        with weights_path.open("rb") as weights:
            self.fingerprint = hashlib.file_digest(weights, "sha256").digest()

    def embed(self, text: str) -> Matrix:
        """One text at a time: an int8 model scales a batch as a whole, which shifts each result."""
        ids = np.array(
            [self._tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64
        )
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        states = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        mean: Matrix = states[0].mean(axis=0)
        return mean / np.linalg.norm(mean)


class Embedder:
    """Embeds tools in the background. Until a shelf is done, keywords alone rank its tools."""

    def __init__(self, folder: Path | None, cache: Path) -> None:
        for name in MODEL_FILES:
            if folder and not (folder / name).is_file():
                raise SetupError(f"search.model: {folder} does not hold {name}")
        self._folder = folder
        self._cache = cache
        self._model: Model | None = None
        self._worker = ThreadPoolExecutor(1, "embedding")
        self._jobs: WeakKeyDictionary[Shelf, _Job] = WeakKeyDictionary()

    def embed(self, shelf: Shelf, replaced: Shelf | None) -> None:
        if replaced and (job := self._jobs.get(replaced)):
            job.task.cancel()
        if shelf.tools:
            task = asyncio.create_task(self._embed_until_done(shelf.tools))
            self._jobs[shelf] = _Job(task, time.monotonic() + _GRACE_SECONDS)

    async def finished(self) -> None:
        """Wait until every tool so far has been embedded."""
        await asyncio.gather(*(job.task for job in self._jobs.values()), return_exceptions=True)

    async def ranked(self, query: str, keyword: list[float], shelves: Sequence[Shelf]) -> list[int]:
        """Positions in the shelves' tools, best first. Empty if embeddings cannot help."""
        parts = [await self._vectors(shelf) for shelf in shelves]
        letters = [char for char in query if char.isalpha()]
        in_latin_script = 4 * sum(map(str.isascii, letters)) > 3 * len(letters)
        if not self._model or not in_latin_script or not any(parts):
            return []
        sizes = [len(shelf.tools) for shelf in shelves]
        return await asyncio.to_thread(_fuse, self._model, query, keyword, parts, sizes)

    async def _vectors(self, shelf: Shelf) -> _Vectors | None:
        if not (job := self._jobs.get(shelf)):
            return None
        if not job.task.done() and (grace := job.awaited_until - time.monotonic()) > 0:
            await asyncio.wait([job.task], timeout=grace)
        return job.task.result() if job.task.done() and not job.task.cancelled() else None

    async def _embed_until_done(self, tools: Sequence[Tool]) -> _Vectors:
        loop = asyncio.get_running_loop()
        rows: list[Matrix] = []
        while len(rows) < len(tools):
            try:
                # In steps, so that tenants take turns and shutdown does not wait.
                step = tools[len(rows) : len(rows) + _STEP]
                rows += await loop.run_in_executor(self._worker, self._embed_step, step)
            except Exception as error:  # the hub, the disk and the runtime each have their own
                log.warning("cannot embed tools, so search uses keywords alone", error=str(error))
                await asyncio.sleep(_RETRY_SECONDS)
        return await loop.run_in_executor(self._worker, _Vectors, rows)

    def _embed_step(self, tools: Sequence[Tool]) -> list[Matrix]:
        model = self._model = self._model or Model(self._folder)
        self._cache.parent.mkdir(0o700, parents=True, exist_ok=True)
        rows, new = [], {}
        with closing(sqlite3.connect(self._cache)) as cache, cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            for text in map(_text, tools):
                key = hashlib.sha256(model.fingerprint + text.encode(errors="replace")).digest()
                found = cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()
                rows.append(np.frombuffer(found[0], np.float32) if found else model.embed(text))
                if not found:
                    new[key] = rows[-1].tobytes()
            if new:
                cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new.items())
                cache.execute(
                    "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?",
                    [_CACHED_VECTORS],
                )
        return rows


def _download(name: str) -> Path:
    cached = huggingface_hub.try_to_load_from_cache(MODEL, name)
    return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(MODEL, name))


def _text(tool: Tool) -> str:
    return f"{' '.join(words(tool.server) + words(tool.name))}: {tool.description[:2000]}"


def _fuse(
    model: Model, query: str, keyword: list[float], parts: list[_Vectors | None], sizes: list[int]
) -> list[int]:
    # What all tools have in common says nothing, so likeness is measured from their centre.
    centre = next(part.centre for part in parts if part)
    meant = model.embed(_LOCATION.sub(" ", query)) - centre
    meant /= np.linalg.norm(meant)
    likeness = np.concatenate(
        [
            part.likeness(meant, centre) if part else np.full(size, np.nan)
            for part, size in zip(parts, sizes, strict=True)
        ]
    )
    by_word = np.array(keyword, np.float32)
    by_word /= by_word.max() or 1
    by_meaning = likeness / max(np.nanmax(likeness), _UNRELATED)
    by_meaning = np.where(np.isnan(likeness), by_word, by_meaning)
    scores = _KEYWORD_SHARE * by_word + (1 - _KEYWORD_SHARE) * by_meaning
    related = np.flatnonzero((by_word > 0) | (likeness > _UNRELATED))
    positions: list[int] = related[np.argsort(-scores[related], kind="stable")].tolist()
    return positions
