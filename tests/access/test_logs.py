import json
import subprocess
import sys

PROGRAM = """
import logging, sys, structlog
from sandgate.logs import configure_logs
configure_logs("info", json=sys.argv[1] == "json")
log = structlog.get_logger()
log.debug("too fine")
log.info("run ended", run_id="r1", tool="a\\x1b[2J\\nforged")
logging.getLogger("httpx2").info("GET https://a.example/?key=hunter2")
logging.getLogger("mcp").warning("from a library")
def fail(payload):
    raise ValueError("no")
try:
    fail("hunter" + "2")
except ValueError:
    log.exception("failed")
"""


def logged(form):
    done = subprocess.run([sys.executable, "-c", PROGRAM, form], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert "hunter2" not in done.stderr
    return done.stderr


def test_json_logs_are_one_object_a_line():
    ended, library, failed = map(json.loads, logged("json").splitlines())
    assert (ended["event"], ended["level"], ended["run_id"]) == ("run ended", "info", "r1")
    assert (library["event"], library["logger"]) == ("from a library", "mcp")
    assert "ValueError: no" in failed["exception"]


def test_a_tools_text_cannot_steer_the_terminal():
    assert r"a\x1b[2J\nforged" in logged("text")
