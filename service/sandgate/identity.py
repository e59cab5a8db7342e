"""Who is asking."""

from typing import Literal, NamedTuple

Role = Literal["run", "approve", "audit"]


class Caller(NamedTuple):
    name: str
    tenant: str
    roles: frozenset[Role]
