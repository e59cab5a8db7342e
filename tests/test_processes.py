"""Telling a live process from a dead one, on which retiring a replica and its containers rests."""

import errno
import os
import socket
import subprocess
from pathlib import Path

import pytest

from sandgate import processes


def test_a_process_lives_until_it_exits_whether_or_not_it_is_reaped():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        assert processes.start_of(child.pid) >= processes.start_of(os.getpid())
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert processes.start_of(child.pid) is None
    assert processes.start_of(child.pid) is None


def test_a_failure_to_look_is_not_taken_for_death(monkeypatch):
    def out_of_descriptors(_):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(Path, "read_bytes", out_of_descriptors)
    with pytest.raises(OSError, match="Too many open files"):
        processes.start_of(os.getpid())


def test_a_clone_of_this_machine_is_another_place(monkeypatch):
    here = processes.place()
    assert processes.place() == here
    monkeypatch.setattr(socket, "gethostname", lambda: "a-clone")
    assert processes.place() != here
