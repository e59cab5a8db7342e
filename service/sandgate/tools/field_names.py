"""Tells the keys of a result that are field names from those that are data.

`{"width": 3, "height": 5}` and `{"alice": 3, "bob": 5}` differ only in their words, so in doubt a
key counts as data unless it is made of words that are common in APIs or in the tool's definition.
"""

import re
from collections import Counter
from functools import cache

from sandgate.tools.search import terms, texts, words
from sandgate.tools.tool import Tool

# snake_case, kebab-case, camelCase or PascalCase of up to five words. Digits belong to ids.
_WELL_FORMED = re.compile(
    r"[_$@]{0,2}(?:[a-z]{1,20}(?:[_-][a-z]{1,20}){0,4}"
    r"|[A-Z]?[a-z]{1,20}(?:[A-Z][a-z]{1,19}){0,4}(?:[A-Z]{1,4})?)"
)
_WORDS = re.compile(r"[_$@]{0,2}[A-Za-z][A-Za-z _-]{0,39}")
_COMMON_WORDS = """
    access account action active actor added address after age agent alias all allowed amount
    answer api approved archived area args artifact asset assigned assignee attachment attempt
    attribute author available average avg balance base batch before bin block body branch brand
    budget build bytes cache campaign capacity card category change channel child children city
    class client close closed cluster code color column comment commit company completed condition
    config confidence contact container content context cost count country created credit currency
    current cursor customer cycle data database date day days deadline default deleted department
    depth description destination detail device diff directory disabled discount display distance
    document domain done draft due duration edge email employee enabled encoding end entity entry
    environment error event expense expires external failed fee field file filter first flag folder
    format found full group hash head header height hidden high history hit host hour href html
    icon id image index info input instance interval inventory invoice issue item job key kg kind
    label language last lat latency latitude length level limit line link list location lock log
    login lon longitude low manager match max mean median member memory merchant message meta
    metadata method metric mime min minute mode model modified month more ms name namespace new next
    node note num number object offset ok old open option order organization origin output overdue
    owner page pagination paid param parent path payload payment pending per percent period
    permission phone place plan point policy port position post previous price priority private
    product profile progress project property provider public published qty quantity quarter query
    rank rate rating raw read reason receipt record ref reference region relation remaining reply
    repo report repository request required resource response result revenue review role row rule
    run schema scope score second section sender sent service session setting severity sha shelf
    size sku slug snippet sort source spec stage start stat state status step stock store street
    subject success sum summary symbol table tag target task tax team temperature template text
    thread ticket time timestamp timezone title token topic total transaction truncated type unit
    updated uri url usage used user username uuid valid value vendor verified version view
    visibility volume warning web week weight width worker x y year z zip zone
"""


def vocabulary(tool: Tool) -> frozenset[str]:
    """The stems that give nothing away: they are common, or whoever sees the stub has them."""
    return _common_stems().union(*map(terms, texts(tool)))


def field_names(kinds: dict[str, set[str]], repeated: bool, known: frozenset[str]) -> list[str]:
    """Those keys of an object that are field names.

    `kinds` holds the JSON types seen under each key; `repeated` says that several objects side by
    side had much the same keys, as rows do.
    """
    family = {key: _family(seen) for key, seen in kinds.items()}
    familiar = {key for key in kinds if _is_familiar(key, known)}
    strangers = Counter(family[key] for key in kinds if key not in familiar)
    is_record = repeated or len(set(family.values()) - {""}) > 1
    if not familiar or (not is_record and 2 * len(familiar) <= len(kinds)):
        return []

    def passes_as_field(key: str) -> bool:
        if not is_record or not _WELL_FORMED.fullmatch(key):
            return False
        if family[key] in ("", "string", "boolean"):
            return True
        # Several of one kind may be a table by name, with a few totals added.
        return strangers[family[key]] == 1 and (repeated or family[key] != "object")

    return [key for key in kinds if key in familiar or passes_as_field(key)]


def _is_familiar(key: str, known: frozenset[str]) -> bool:
    return bool(_WORDS.fullmatch(key)) and known.issuperset(terms(" ".join(words(key))))


def _family(kinds: set[str]) -> str:
    return min(("number" if kind == "integer" else kind for kind in kinds - {"null"}), default="")


@cache
def _common_stems() -> frozenset[str]:
    return frozenset(terms(_COMMON_WORDS))
