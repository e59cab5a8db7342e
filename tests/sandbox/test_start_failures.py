"""A sandbox that cannot start reports its own error, on every backend."""

import os
import shutil

import pytest

from sandgate.errors import SetupError
from sandgate.sandbox import image, local
from tests.sandbox.engines import runner_image
from tests.sandbox.support import pool_on

# Each is a list of edits to the bridge (file, old text, new text), and what the error must match.
DEFECTS = {
    "import": (
        [("template.py", "import gc\n", "import gc, absent_module\n")],
        "No module named 'absent_module'",
    ),
    "missing libseccomp": (
        [("seccomp.py", "libseccomp.so.2", "libabsent.so.2")],
        "the package is libseccomp2",
    ),
    "long error output": (
        [("template.py", "import gc\n", "import gc, os\nos.write(2, b'-' * 9000)\n1 / 0\n")],
        "ZeroDivisionError",
    ),
    "warm-up script": (
        [("script/results.py", "return loads(self)", "return loads(self).absent")],
        "warm-up script failed.*has no attribute 'absent'",
    ),
    "event loop callback": (
        [("script/loops.py", "asyncio._leave_task(outer, outer_task)", "pass")],
        "Cannot enter into task",
    ),
    "hang": (
        # It advances the pending alarm, and fails if there is none.
        [
            (
                "template.py",
                "import gc\n",
                "import gc, signal\nassert signal.alarm(1)\nsignal.pause()\n",
            )
        ],
        r'most recent call first.*template\.py", line',
    ),
    "lock-down": (
        [("template.py", "os.chdir(WORK_DIRECTORY)", "os.chdir('/absent')")],
        "No such file or directory: '/absent'",
    ),
}
IN_DOCKER = [pytest.mark.docker, pytest.mark.thorough]


def plant_defect(edits, bridge_directory):
    shutil.copytree(local._BRIDGE, bridge_directory, ignore=shutil.ignore_patterns("__pycache__"))
    for name, old, new in edits:
        source = (bridge_directory / name).read_text()
        assert old in source
        (bridge_directory / name).write_text(source.replace(old, new, 1))


def build_defective_image(bridge_directory, monkeypatch):
    runner_image()  # leaves every layer but the bridge's in the cache
    tag = "sandgate-test/runner:defective"
    monkeypatch.setattr("sandgate_bridge.__file__", str(bridge_directory / "__init__.py"))
    image.build_image(tag, os.environ["BASE_IMAGE"], network="host")
    return tag


@pytest.mark.parametrize(
    ("backend", "defect"),
    [
        *(("local", defect) for defect in DEFECTS),
        pytest.param("runc", "event loop callback", marks=IN_DOCKER),
        pytest.param("runc", "lock-down", marks=IN_DOCKER),
        pytest.param("kubernetes", "event loop callback", marks=pytest.mark.kubernetes),
    ],
)
async def test_the_error_names_the_cause(backend, defect, tmp_path, monkeypatch):
    edits, expected = DEFECTS[defect]
    bridge_directory, settings = tmp_path / "sandgate_bridge", {}
    plant_defect(edits, bridge_directory)
    if backend == "local":
        monkeypatch.setattr(local, "_BRIDGE", bridge_directory)
    else:
        settings["image"] = build_defective_image(bridge_directory, monkeypatch)
    if backend == "kubernetes":
        from tests.kubernetes import cluster

        settings["image"] = cluster.load(settings["image"])
    with pytest.raises(SetupError, match=f"(?s){expected}"):
        async with pool_on(backend, **settings):
            pass
