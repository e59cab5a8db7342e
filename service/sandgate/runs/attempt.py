"""What an attempt at a run starts from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandgate.journal.records import Ask, CallRecord
from sandgate.journal.writer import Entry
from sandgate.runs.retry import Inheritance
from sandgate.runs.toolbox import Kit

# HTTP headers by server name.
Credentials = Mapping[str, Mapping[str, str]]


class Attempt(NamedTuple):
    """One go at a run: the first, or a replay after it was parked."""

    entry: Entry
    kit: Kit
    files: Mapping[str, bytes]
    credentials: Credentials
    inheritance: Inheritance
    calls: Sequence[CallRecord] = ()
    asks: Sequence[Ask] = ()
