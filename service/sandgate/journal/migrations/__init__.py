"""Brings a database to the format of this release."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from sandgate.errors import SetupError

_FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))
_LOCK = 0x53414E44  # any number that is ours among PostgreSQL's advisory locks


def migrate(connection: Connection) -> None:
    """Runs in one transaction, which replicas that start together enter one at a time."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '60s'"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _LOCK})
    if revision_of(connection) != REVISIONS[-1]:
        _upgrade(connection)


def _upgrade(connection: Connection) -> None:
    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(settings, "head")


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision is not None and revision not in REVISIONS:
        raise SetupError(
            f"the journal has format {revision}, from a newer release; this one reads up to "
            f"{REVISIONS[-1]}. It was left untouched: upgrade Sandgate, or restore a backup"
        )
    return revision
