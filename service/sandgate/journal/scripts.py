"""Saved scripts."""

from msgspec.structs import asdict
from sqlalchemy import Connection, delete, func, insert, select

from sandgate.errors import Busy, NotFound
from sandgate.journal.records import SavedScript
from sandgate.journal.schema import scripts


def save(connection: Connection, script: SavedScript, most: int) -> None:
    tenants = scripts.c.tenant == script.tenant
    connection.execute(delete(scripts).where(tenants, scripts.c.name == script.name))
    if connection.execute(select(func.count()).where(tenants)).scalar_one() >= most:
        raise Busy(f"the tenant already has {most} saved scripts (tenant_limits.saved_scripts)")
    connection.execute(insert(scripts).values(asdict(script)))


def remove(connection: Connection, tenant: str, name: str) -> None:
    removal = delete(scripts).where(scripts.c.tenant == tenant, scripts.c.name == name)
    if not connection.execute(removal).rowcount:
        raise NotFound(f"there is no saved script {name!r}")


def of_tenant(connection: Connection, tenant: str) -> list[SavedScript]:
    query = select(scripts).where(scripts.c.tenant == tenant).order_by(scripts.c.name)
    return [SavedScript(**row) for row in connection.execute(query).mappings()]


def version(connection: Connection) -> tuple[object, ...]:
    """Changes whenever a script is saved or removed."""
    return tuple(connection.execute(select(func.count(), func.sum(scripts.c.saved_at))).one())
