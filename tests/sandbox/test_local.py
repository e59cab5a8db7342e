"""The local backend, as people install and end it."""

import contextlib
import os
import subprocess
import sys
import sysconfig
import textwrap

import psutil
import pytest

from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SetupError
from sandgate.sandbox import local
from sandgate.sandbox.pool import open_pool
from tests.sandbox.support import LIMITS, REPOSITORY, killed_service, run, until


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def test_no_sandbox_outlives_a_killed_service():
    with killed_service("local") as service:
        processes = list(filter(is_alive, psutil.Process(service.pid).children(recursive=True)))
        assert len(processes) >= 6
    await until(lambda: not any(map(is_alive, processes)))


async def refusal(change):
    config = SandboxConfig(warm=0)
    backend = await local.open_backend(config, LIMITS)
    backend.command = change(backend.command)
    with pytest.raises(SetupError) as caught:
        async with open_pool(config, LIMITS, backend):
            pass
    return str(caught.value)


async def test_closed_user_namespaces_are_explained():
    # The limit is set in a user namespace of the test's own.
    closing = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    message = await refusal(lambda command: ["unshare", "-Ur", "sh", "-c", closing, "-", *command])
    assert "user namespaces" in message
    assert "sandgate image build" in message


@pytest.mark.parametrize("stack_limit", ["2048", "65536", "unlimited"])
async def test_recursion_in_c_code_raises_whatever_the_services_stack_limit(stack_limit):
    config = SandboxConfig(warm=0)
    backend = await local.open_backend(config, LIMITS)
    backend.command[:0] = ["sh", "-c", f'ulimit -s {stack_limit} && exec "$@"', "-"]
    async with open_pool(config, LIMITS, backend) as pool:
        result = await run(pool, "json.loads('[' * 5_000_000)")
    assert b"RecursionError" in result.ended.body


def test_a_project_that_is_its_own_environment_stays_hidden(tmp_path):
    """The hardest layout: `python -m venv .` in a project, which itself lies under /tmp."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    [packages] = tmp_path.glob("lib/python*/site-packages")
    (packages / "installed.py").write_text("NAME = 'installed'")
    (packages / "paths.pth").write_text(
        f"{tmp_path}\nimport site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
    )
    (tmp_path / "secret_settings.py").write_text("")
    script = """
        import installed, os
        mounted = [name for _, _, names in os.walk("/opt") for name in names]
        print(installed.NAME, "installed.py" in mounted, "secret_settings.py" in mounted)
    """
    driver = f"""
        import asyncio, secret_settings
        from tests.sandbox.support import pool_on, run
        async def main():
            async with pool_on("local") as pool:
                print((await run(pool, {script!r})).text)
        asyncio.run(main())
    """
    command = [tmp_path / "bin/python", "-c", textwrap.dedent(driver)]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(REPOSITORY)})
    assert output.split() == [b"installed", b"True", b"False"]


def test_a_script_is_detached_from_the_terminal_of_its_service():
    terminal_number = "print(open('/proc/self/stat').read().rpartition(')')[2].split()[4])"
    driver = f"""
        import asyncio, os, pty
        from tests.sandbox.support import pool_on, run
        os.setsid()
        open(os.ttyname(pty.openpty()[1]))  # which makes it this session's terminal
        async def main():
            async with pool_on("local") as pool:
                print((await run(pool, {terminal_number!r})).text)
        asyncio.run(main())
        {terminal_number}
    """
    command = [sys.executable, "-c", textwrap.dedent(driver)]
    of_script, of_service = map(int, subprocess.check_output(command, cwd=REPOSITORY).split())
    assert of_script == 0 != of_service
