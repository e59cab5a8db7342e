"""The package as a new user installs it: outside the checkout, in each form."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(400)]

ROOT = Path(__file__).parent.parent
UV = Path(sys.executable).with_name("uv")
CLIENT_ALONE = """
import sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "uvloop", "pyseccomp", "sandgate_bridge"]))
from sandgate import Client
Client("127.0.0.1:1", token="unused").close()
assert not {"mcp", "pydantic", "sqlalchemy", "sandgate.app"} & set(sys.modules)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--out-dir", dist, ROOT)
    [wheel], [sdist] = dist.glob("*.whl"), dist.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"sandgate @ git+{ROOT.as_uri()}"}


@pytest.mark.parametrize("form", ["git", "sdist", "wheel"])
def test_it_installs_and_runs(tmp_path, forms, form):
    version = sysconfig.get_python_version()
    run(UV, "venv", "--python", sys.executable, tmp_path / "env")
    programs = tmp_path / "env/bin"
    locked = "--constraints", ROOT / "constraints.txt"
    run(UV, "pip", "install", "--python", programs / "python", *locked, forms[form])

    (tmp_path / "sandgate.yaml").write_text("data_dir: data\n")
    assert "41" in run(programs / "sandgate", "demo", cwd=tmp_path)
    script = "import sys; print(*sys.version_info[:2], sep='.')"
    assert run(programs / "sandgate", "run", "-", input=script, cwd=tmp_path) == f"{version}\n"
    run(programs / "python", "-c", CLIENT_ALONE, cwd=tmp_path)


def test_the_images_and_the_package_have_the_same_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert f'requires-python = ">={version}"' in (ROOT / "pyproject.toml").read_text()
    for name in ("runner_image", "service_image"):
        assert f"BASE_IMAGE=python:{version}-slim" in (ROOT / name / "Dockerfile").read_text()
