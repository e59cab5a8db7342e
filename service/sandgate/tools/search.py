"""Keyword search (BM25F) and regular expressions over tools."""

import math
import re
import threading
import time
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise

import re2
import Stemmer

from sandgate.errors import InvalidRequest
from sandgate.tools.schemas import read
from sandgate.tools.tool import Tool

_FIELD_WEIGHTS = (2.5, 2.0, 1.0, 0.3)  # name, server, description, parameters
_SATURATION = 1.2  # BM25's k1
_LENGTH_PENALTY = 0.5  # BM25's b
_FIELD_CHARACTERS = 4000
_RUN_CHARACTERS = 100
_REGEX_SECONDS = 2

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han, Hangul
_RUN = re.compile(f"[{_UNSPACED}]+|[^\\W_{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about also am an and any are as at be been but by can could did do does for from had
        has have he her his how i if in into is it its just me my of on or our please s she should
        so some than that the their them then there these they this those to us was we were what
        when where which who whom will with would you your""",
    )
)
# APIs and people use these verbs for one another.
_SYNONYMS = (
    "get show fetch retrieve read view display list",
    "create add make new generate",
    "delete remove erase",
    "update edit modify change set",
    "search find lookup query",
    "run execute",
)
_SYNONYM_WEIGHT = 0.3
_COMPOUND_WEIGHT = 0.5
_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()  # a stemmer has state, and indexes are built in threads


def words(identifier: str) -> list[str]:
    """`getHTTPStatus_code` as get, HTTP, Status and code."""
    return [word for run in _RUN.findall(identifier) for word in _WORD_BREAK.split(run)]


def terms(text: str) -> list[str]:
    """The searchable terms of a text: stems, and character pairs where words are not spaced."""
    runs = _RUN.findall(unicodedata.normalize("NFKC", text))
    return [term for run in runs for term in _run_terms(run[:_RUN_CHARACTERS])]


@lru_cache(maxsize=16_384)
def _run_terms(run: str) -> tuple[str, ...]:
    if _IS_UNSPACED(run):
        return (*run, *map("".join, pairwise(run)))
    parts = _WORD_BREAK.split(run)
    if len(parts) > 1:
        parts.append(run)  # "GitHub" is also found as "github"
    with _stemmer_lock:
        return tuple(_stemmer.stemWords([w for w in map(str.lower, parts) if w not in _STOP_WORDS]))


def texts(tool: Tool) -> tuple[str, ...]:
    """What is searched: a tool's name, server, description and parameters."""
    parameters = " ".join(
        f"{key} {read(schema, 'description', str)}"
        for key, schema in read(tool.input_schema, "properties", dict).items()
    )
    fields = tool.name, tool.server, tool.description, parameters
    return tuple(text[:_FIELD_CHARACTERS] for text in fields)


class Index:
    """For each term, the tools that hold it and how much it counts in each."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.size = len(tools)
        self.postings: dict[str, tuple[array[int], array[float]]] = {}
        documents = [[terms(text) for text in texts(tool)] for tool in tools]
        means = [sum(map(len, field)) / self.size for field in zip(*documents, strict=True)]
        for position, document in enumerate(documents):
            counts: defaultdict[str, float] = defaultdict(float)
            for field, mean, weight in zip(document, means, _FIELD_WEIGHTS, strict=True):
                share = weight / (1 + _LENGTH_PENALTY * (len(field) / (mean or 1) - 1))
                for term, count in Counter(field).items():
                    counts[term] += share * count
            for term, total in counts.items():
                if term not in self.postings:
                    self.postings[term] = array("I"), array("f")
                positions, weights = self.postings[term]
                positions.append(position)
                weights.append(total / (total + _SATURATION))


def keyword_scores(indexes: Sequence[Index], query: str) -> list[float]:
    """A score for each tool of each index in turn, as if they were one index."""
    size = sum(index.size for index in indexes)
    scores = [[0.0] * index.size for index in indexes]
    for term, importance in _query_terms(query).items():
        found = [
            (part, *index.postings[term])
            for part, index in zip(scores, indexes, strict=True)
            if term in index.postings
        ]
        holders = sum(len(positions) for _, positions, _ in found)
        rarity = importance * math.log(1 + (size - holders + 0.5) / (holders + 0.5))
        for part, positions, weights in found:
            for position, weight in zip(positions, weights, strict=True):
                part[position] += rarity * weight
    joined: list[float] = []
    for part in scores:
        joined += part
    return joined


def _query_terms(query: str) -> dict[str, float]:
    own = dict.fromkeys(terms(query), 1.0)
    # "work flow" also finds "workflow".
    pairs = (pair for pair in pairwise(words(query.lower())) if _STOP_WORDS.isdisjoint(pair))
    compounds = terms(" ".join(map("".join, pairs)))
    groups = (group for group in map(terms, _SYNONYMS) if not own.keys().isdisjoint(group))
    synonyms = dict.fromkeys(chain.from_iterable(groups), _SYNONYM_WEIGHT)
    return synonyms | dict.fromkeys(compounds, _COMPOUND_WEIGHT) | own


def ranked(scores: list[float]) -> list[int]:
    """The positions that scored, best first."""
    matches = [position for position, score in enumerate(scores) if score]
    return sorted(matches, key=scores.__getitem__, reverse=True)


def regex_matches(tools: Sequence[Tool], pattern: str) -> Iterator[Tool]:
    """Tools whose name matches, then those whose description or parameters do."""
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 1 << 20
    try:
        search = re2.compile(pattern.encode(errors="replace"), options).search
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise InvalidRequest(f"The query is not an RE2 expression: {reason!r}.") from None

    deadline = time.thread_time() + _REGEX_SECONDS

    def matches(*fields: str) -> bool:
        if time.thread_time() > deadline:
            raise InvalidRequest("The expression takes too long to match. Simplify it.")
        return any(search(text.encode(errors="replace")) for text in fields)

    others = []
    for tool in tools:
        if matches(tool.name, tool.wire_name):
            yield tool
        else:
            others.append(tool)
    yield from (tool for tool in others if matches(*texts(tool)[2:]))
