"""The quick forms of the benchmarks run and get right answers. Nothing timed is asserted."""

import subprocess
import sys

import pytest

from benchmarks.features.cases import FEATURES
from benchmarks.lineup import CONTENDERS, Failure, started
from benchmarks.rows import ROWS
from benchmarks.server import ROOT

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(400)]


def report_of(*arguments):
    command = [sys.executable, "-m", *arguments, "--quick"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_row_is_answered():
    report = report_of("benchmarks")
    titles = [row.title for row in ROWS.values()]
    titles += [CONTENDERS[who].title for who in ("local", "floor", "fastmcp", "monty")]
    assert [title for title in titles if title not in report] == []


@pytest.mark.docker
def test_the_task_is_answered_in_containers():
    report = report_of("benchmarks", "--only", "task", "--with", "docker", "docker-run")
    assert CONTENDERS["docker"].title in report
    assert CONTENDERS["docker-run"].title in report


def test_every_feature_is_answered():
    report = report_of("benchmarks.features")
    assert [each.title for each in FEATURES.values() if each.title not in report] == []


def test_a_wrong_answer_is_not_timed():
    request = {"code": "print(1)", "seconds": 0, "clients": 1, "setting": {}}
    request |= {"memory": "", "lead_in": 0}
    with started("floor") as worker:
        worker.reply()
        assert len(worker.ask(**request, answer="1\n")["samples"]) == 1
        with pytest.raises(Failure, match="expected"):
            worker.ask(**request, answer="2\n")
