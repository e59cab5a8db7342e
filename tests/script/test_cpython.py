"""CPython's own regression tests pass inside the sandbox, except where it forbids something."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.thorough

DRIVER = Path(__file__).with_name("cpython_driver.py").read_text()

MODULES = """
    abc annotationlib array ast asyncgen base64 binascii bisect bool builtin bytes bz2 calendar
    class cmath codecs collections configparser context contextlib contextlib_async copy coroutines
    csv dataclasses datetime decimal deque descr dict difflib email enum except_star exception_group
    exceptions filecmp fileinput float fnmatch fractions fstring functools gc generators glob
    grammar gzip hashlib heapq hmac html htmlparser int ipaddress itertools json list long lzma math
    memoryview mimetypes minidom operator ordered_dict pathlib patma pickle plistlib posixpath
    pprint print random re sched secrets select set shelve shlex shutil sort sqlite3 statistics
    strftime string strptime struct tarfile tempfile textwrap thread threading threading_local time
    tomllib traceback tstring types typing unicodedata urlparse uuid weakref with xml_etree zipfile
    zlib zoneinfo zstd
    asyncio.test_context asyncio.test_futures asyncio.test_locks asyncio.test_queues
    asyncio.test_runners asyncio.test_taskgroups asyncio.test_threads asyncio.test_timeouts
    asyncio.test_waitfor
""".split()  # noqa: SIM905
IO_PACKAGE = "io.test_" if sys.version_info >= (3, 15) else ""
MODULES += [IO_PACKAGE + name for name in ("file", "fileio", "memoryio")]

# A test may fail on a denial that explains itself.
DENIALS = (
    "has no network",
    "cannot start processes",
    "limits threads",
    "cannot create subinterpreters",
    "Read-only file system",
)

LEFT_OUT = {
    "*.CompatPickleTests.test_exceptions": "ToolError and its kin are among the built-ins",
    "*.test_static_types_inherited_slots": "ToolError and its kin are among the built-ins",
    "*.test_asyncio_run_without_uncancel": "asyncio.run sets no handler for Ctrl-C",
    "*.test_asyncio_run_from_running_loop": "asyncio.run may be called there",
    "*.test_shutil.*_xztar": "uncollected compressors reserve more than the memory limit",
    "*.test_*_named_pipe": "named pipes cannot be made",
    "*.test_tarfile.*.test_pipe": "named pipes cannot be made",
    "*.test_shutil.TestWhich*": "files in scratch space cannot be executed",
    "*.test_futures.*_without_loop": "get_event_loop creates a loop",
    "*.test_getrandbits_2G_bits": "it needs more than the memory limit",
    "*.test_threading.MiscTestCase.test_*_name": "the kernel's name for a thread cannot be set",
    "*.test_time.*_settime": "the clock cannot be set",
}


def list_failures_outside(orders, directory):
    """A test of another patch release or build than the interpreter may fail anywhere."""
    (directory / "orders").write_bytes(orders)
    source = DRIVER + "import json; Path('report').write_text(json.dumps(report))"
    subprocess.run([sys.executable, "-c", source], cwd=directory, check=True)
    return json.loads((directory / "report").read_text())["failures"]


@pytest.mark.parametrize("sandboxes", ["local"], indirect=True)
@pytest.mark.parametrize("module", MODULES)
def test_module(run, module, tmp_path):
    orders = " ".join([f"test_{module}", *LEFT_OUT]).encode()
    result = run(DRIVER + "asyncio.run(echo(report));", {"orders": orders})
    assert result.arguments, result.ended.body.decode()
    [report] = result.arguments
    assert report["passed_count"] > len(report["failures"])
    unexpected = {
        name: text
        for name, text in report["failures"].items()
        if not any(denial in text for denial in DENIALS)
    }
    for name in list_failures_outside(orders, tmp_path) if unexpected else ():
        unexpected.pop(name, None)
    assert not unexpected, "\n".join(f"{name}\n{text}" for name, text in unexpected.items())
