import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgate.api.auth import Authenticator
from sandgate.config.root import Config
from sandgate.errors import SetupError, Unauthenticated
from sandgate.local_token import ensure_token, find_token

KEYS = """
keys:
  - {name: backend, token: "backend-token\\n", tenant: acme}
  - {name: boss, token: boss-token, tenant: zenith, roles: [approve, audit]}
"""


async def test_a_key_gives_its_tenant_and_roles(load):
    authenticator = Authenticator(load(KEYS))
    assert await authenticator.authenticate("backend-token") == ("backend", "acme", {"run"})
    assert await authenticator.authenticate("boss-token") == (
        "boss",
        "zenith",
        {"approve", "audit"},
    )
    assert authenticator.tenants == ["acme", "zenith"]
    assert find_token() is None
    for wrong in ("", "boss", "boss-toke", "boss-token ", "BOSS-TOKEN", "é\ud800", "a.b.c"):
        with pytest.raises(Unauthenticated):
            await authenticator.authenticate(wrong)


async def test_without_keys_a_private_token_is_made_and_kept(load):
    config = Config()
    first = Authenticator(config)
    token = find_token()
    assert (config.data_dir / "token").stat().st_mode & 0o777 == 0o600
    for authenticator in (first, Authenticator(config)):
        caller = await authenticator.authenticate(token)
        assert (caller.tenant, caller.roles) == ("default", {"run", "approve", "audit"})
    with pytest.raises(Unauthenticated):
        await first.authenticate("")
    with pytest.raises(Unauthenticated):
        await Authenticator(load(KEYS)).authenticate(token)


def test_services_that_start_together_agree(tmp_path):
    together = threading.Barrier(8)

    def start(_):
        together.wait()
        return ensure_token(tmp_path / "data")

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(start, range(8)))) == 1
    assert [file.name for file in (tmp_path / "data").iterdir()] == ["token"]


def test_an_empty_token_file_does_not_open_the_api(tmp_path):
    (tmp_path / "token").touch()
    with pytest.raises(SetupError, match="remove it"):
        Authenticator(Config(data_dir=tmp_path))


def test_a_client_follows_the_configured_data_dir(tmp_path, monkeypatch):
    (tmp_path / "sandgate.yaml").write_text("data_dir: near")
    near = ensure_token(tmp_path / "near")
    assert find_token() == near

    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/s.json").write_text('{"data_dir": "${DIR:-far}", "keys": "${UNSET}",}')
    monkeypatch.setenv("SANDGATE_CONFIG", "etc/s.json")
    program = """
import sys
from sandgate.local_token import find_token
print(find_token(), "pydantic" in sys.modules)
"""
    far = ensure_token(tmp_path / "etc/far")
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{far} False\n"

    monkeypatch.setenv("SANDGATE_TOKEN", "given\n")
    assert find_token() == "given"
