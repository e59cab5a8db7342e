import pytest

from sandgate.config.load import load_config
from sandgate.errors import SetupError


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_DATA_HOME", "SANDGATE_CONFIG", "SANDGATE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def load(tmp_path):
    def load(text, name="sandgate.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path)

    return load


@pytest.fixture
def refusal(load):
    def refusal(text, name="sandgate.yaml"):
        with pytest.raises(SetupError) as raised:
            load(text, name)
        assert name in str(raised.value)
        return str(raised.value)

    return refusal
