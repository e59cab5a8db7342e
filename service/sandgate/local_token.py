"""The token that a service without keys makes for itself, and how clients find it."""

import contextlib
import os
from pathlib import Path

from sandgate.errors import SetupError

DATA_DIR = "~/.local/share/sandgate"
TOKEN_FILE = "token"


def default_data_dir() -> Path:
    data_home = os.environ.get("XDG_DATA_HOME")
    # Unlike pathlib's, this does not raise for a user without a home, as in some containers.
    return Path(data_home, "sandgate") if data_home else Path(os.path.expanduser(DATA_DIR))  # noqa: PTH111


def find_token() -> str | None:
    """`$SANDGATE_TOKEN`, or else the token of the service on this machine."""
    if token := os.environ.get("SANDGATE_TOKEN", "").strip():
        return token
    return read_token(_configured_data_dir() or default_data_dir())


def read_token(data_dir: Path) -> str | None:
    try:
        return (data_dir / TOKEN_FILE).read_text().strip() or None
    except OSError:
        return None


def ensure_token(data_dir: Path) -> str:
    """Returns the folder's token, making it first if there is none."""
    import secrets
    import tempfile

    path = data_dir / TOKEN_FILE
    try:
        if not path.exists():
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Linked into place once whole, so services that start together agree on one token.
            with tempfile.NamedTemporaryFile("w", dir=data_dir) as draft:
                print(f"sg_{secrets.token_urlsafe(32)}", file=draft, flush=True)
                os.fsync(draft.fileno())
                with contextlib.suppress(FileExistsError):
                    os.link(draft.name, path)
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
    except OSError as error:
        raise SetupError(
            f"cannot write {path}: {error.strerror}; set `data_dir` to a writable folder"
        ) from None
    if token := read_token(data_dir):
        return token
    raise SetupError(f"{path} is empty or unreadable; remove it to get a new token")


def _configured_data_dir() -> Path | None:
    from sandgate.config.document import default_path, read_document
    from sandgate.config.variables import Variables

    if (path := default_path()) is None:
        return None
    document, _ = read_document(path)
    # Only this value is filled in: a client need not have the service's other variables.
    folder = Variables(path, document).expand(document.get("data_dir"), (), [])
    return path.parent / Path(str(folder)).expanduser() if folder else None
