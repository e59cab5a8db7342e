"""Pages that are bounded in bytes as well as in rows."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, bindparam

_PAGE_BYTES = 16 << 20


class Pages:
    """The pages of one query, whose conditions may have named parameters."""

    def __init__(
        self,
        query: Select[Any],
        key: ColumnElement[Any],
        size: ColumnElement[Any],
        page_bytes: int = _PAGE_BYTES,
        descending: bool = False,
    ) -> None:
        query = query.order_by(key.desc() if descending else key)
        self._page_bytes = page_bytes
        self._sizes = query.with_only_columns(key, size).limit(bindparam("most"))
        self._rows = query.where(key >= bindparam("end") if descending else key <= bindparam("end"))

    def first(self, connection: Connection, limit: int, **values: object) -> tuple[Any, bool]:
        """The first page's rows, and whether more follow."""
        sizes = connection.execute(self._sizes, {**values, "most": limit + 1}).all()
        end, total = None, 0
        for key, size in sizes[:limit]:
            if total < self._page_bytes:
                end, total = key, total + size
        if end is None:
            return [], False
        rows = connection.execute(self._rows, {**values, "end": end}).mappings()
        return rows, end != sizes[-1][0]
