"""Names for tools, servers and parameters that Python and model APIs accept."""

import hashlib
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

# Fixed, so that a tool has the same name whichever Python runs the service or the sandbox. A tool
# named like a later built-in, such as `sentinel`, shadows it in a script that mentions the name.
BUILTINS = frozenset(
    """
    ArithmeticError AssertionError AttributeError BaseException BaseExceptionGroup BlockingIOError
    BrokenPipeError BufferError BytesWarning ChildProcessError ConnectionAbortedError
    ConnectionError ConnectionRefusedError ConnectionResetError DeprecationWarning EOFError Ellipsis
    EncodingWarning EnvironmentError Exception ExceptionGroup False FileExistsError
    FileNotFoundError FloatingPointError FutureWarning GeneratorExit IOError ImportError
    ImportWarning IndentationError IndexError InterruptedError IsADirectoryError KeyError
    KeyboardInterrupt LookupError MemoryError ModuleNotFoundError NameError None NotADirectoryError
    NotImplemented NotImplementedError OSError OverflowError PendingDeprecationWarning
    PermissionError ProcessLookupError RecursionError ReferenceError ResourceWarning RuntimeError
    RuntimeWarning StopAsyncIteration StopIteration SyntaxError SyntaxWarning SystemError SystemExit
    TabError TimeoutError True TypeError UnboundLocalError UnicodeDecodeError UnicodeEncodeError
    UnicodeError UnicodeTranslateError UnicodeWarning UserWarning ValueError Warning
    ZeroDivisionError abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr
    classmethod compile complex copyright credits delattr dict dir divmod enumerate eval exec exit
    filter float format frozenset getattr globals hasattr hash help hex id input int isinstance
    issubclass iter len license list locals map max memoryview min next object oct open ord pow
    print property quit range repr reversed round set setattr slice sorted staticmethod str sum
    super tuple type vars zip
    """.split()  # noqa: SIM905
)
# What a script already has in scope. No tool takes one of these as its bare name.
IN_SCOPE = BUILTINS | {
    "asyncio",
    "call_tool",
    "describe_tools",
    "json",
    "list_resources",
    "read_resource",
    "search_tools",
    "tools",
    "ToolDenied",
    "ToolError",
    "ToolOutcomeUnknown",
    "ToolTimeout",
}
_DIGEST_LENGTH = 6
_MODEL_NAME_LENGTH = 64  # OpenAI's limit, which is below Anthropic's


def identifier(name: str) -> str:
    """The nearest Python identifier: `seat-row` is `seat_row`, and `from` is `from_`."""
    # Python reads identifiers in NFKC, so any other form could not be written in a script.
    name = re.sub(r"\W", "_", unicodedata.normalize("NFKC", name))
    if not name.isidentifier():
        name = "".join(char if f"_{char}".isidentifier() else "_" for char in name)
        name = name if name.isidentifier() else f"_{name}"
    if name.startswith("__"):  # mangled inside classes, or a module's own attribute
        return f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def model_name(name: str) -> str:
    """The nearest tool name that Anthropic and OpenAI accept, with room for a digest."""
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", name) or "_"
    if len(name) <= _MODEL_NAME_LENGTH - _DIGEST_LENGTH - 1:
        return name
    return f"{name[: _MODEL_NAME_LENGTH - 2 * (_DIGEST_LENGTH + 1)]}_{_digest(name)}"


def distinct(names: Iterable[str], convert: Callable[[str], str] = identifier) -> dict[str, str]:
    """Convert each name so that no two results are equal, whatever order they come in.

    Where several meet, one that needed no change stays, and each other gains a digest of itself.
    """
    plain = {name: convert(name) for name in names}
    uses = Counter(plain.values())
    for name in sorted(name for name, new in plain.items() if uses[new] > 1 and new != name):
        salted = name
        while (new := f"{plain[name]}_{_digest(salted)}") in uses:
            salted += "_"
        plain[name] = new
        uses[new] = 1
    return plain


class Speller:
    """Finds the names that another may be a misspelling of. Case and separators do not count."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)
        self._folded = list(map(_folded, self._names))

    def closest(self, name: str, cutoff: int = 75) -> list[str]:
        """The likeliest names that are at least `cutoff` percent alike."""
        from rapidfuzz import fuzz, process  # only a mistake pays for the import

        found = process.extract(_folded(name), self._folded, scorer=fuzz.ratio, score_cutoff=cutoff)
        return [self._names[at] for _, score, at in found if score > found[0][1] - 10]


def _folded(name: str) -> str:
    return name[:64].lower().replace("_", "").replace("-", "")


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_LENGTH]
