"""The relay: process 1 of a sandbox, and the only one that talks to the host.

It passes frames between the host and the script process, adds the script's output, watches its
limits, and after each run resets the sandbox and has the next process forked. When it exits, the
kernel ends every other process in the sandbox.
"""

import os
import select
import signal
import socket
import sys
import time

from sandgate_bridge import frames, kernel, watchdog
from sandgate_bridge.messages import (
    Abandon,
    Answer,
    Begin,
    Call,
    Ended,
    Ending,
    File,
    Heartbeat,
    Job,
    Output,
    Ready,
    Stop,
    Waiting,
)
from sandgate_bridge.process import PAGE_BYTES, ScriptProcess, TemplateProcess, limit_stack
from sandgate_bridge.reset import Places
from sandgate_bridge.settings import HEARTBEAT_SECONDS, Settings
from sandgate_bridge.streams import StandardStreams, Stream

SILENCE_SECONDS = 12 * HEARTBEAT_SECONDS
WATCH_SECONDS = 0.02
# A script that has used this much gives way to shorter ones, and to the service.
SHORT_CPU_SECONDS = 0.02
# Output is left in its pipe this long, so that a short script's goes out in one write with `Ended`.
GATHER_SECONDS = 0.005
# With this much waiting for the host, the script has to wait too.
BACKLOG_BYTES = 1 << 20
PIPE_BYTES = 16 * PAGE_BYTES
# After a job that wanted the libraries, this many more get a process that has them.
LIBRARY_JOBS = 8

_TO_SCRIPT = frozenset({File, Job, Answer})
_FROM_SCRIPT = frozenset({Call, Abandon, Waiting, File})
# A list, since a script may put something unhashable in the field.
_SCRIPT_ENDINGS = [
    Ending.FINISHED,
    Ending.RAISED,
    Ending.USED_WITHHELD,
    Ending.OUT_OF_MEMORY,
    Ending.CRASHED,
]
_READY = frames.encode(Ready(b"%d.%d" % sys.version_info[:2]))


class Relay:
    def __init__(self, settings: Settings) -> None:
        """Forks the template, so it must come before anything that scripts may not inherit."""
        limit_stack()
        self._settings = settings
        self._places = Places()
        kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
        os.chdir("/")
        self._template = TemplateProcess.start(settings)
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 has no default action
        self._library_template: TemplateProcess | None = None
        self._library_jobs_left = 0
        self._job: Begin | None = None
        # Whether the present script process has had a job.
        self._used = False
        self._cpu_before_job = self._watch_at = self._gather_until = 0.0

    def serve(
        self, host: socket.socket | StandardStreams, retry_on: tuple[type[OSError], ...] = ()
    ) -> None:
        """Works until the host goes. `retry_on` is how else its stream says "not now"."""
        self._host = Stream(host, retry_on)
        self._host_frames = frames.Splitter(1 << 33, piecemeal=_TO_SCRIPT)
        self._template.wait_until_ready()
        self._new_process()
        self._host.unsent += _READY
        self._heard_at = time.monotonic()
        while not self._host.closed and time.monotonic() < self._heard_at + SILENCE_SECONDS:
            self._step()

    def _step(self) -> None:
        host, script = self._host, self._script
        host.flush()
        script.flush()
        now = time.monotonic()
        readers, wake_at = [host.reading], self._heard_at + SILENCE_SECONDS
        if self._job:
            wake_at = self._watch_at
            if len(host.unsent) < BACKLOG_BYTES:
                if not script.closed:
                    readers.append(script.reading)
                if now < self._gather_until:
                    wake_at = min(wake_at, self._gather_until)
                else:
                    readers += self._process.pipes
        elif not self._used:
            # Neither has anything to say now, so either is readable only if it has died.
            readers += (script.reading, self._process.template.fileno())
        writers = [stream.writing for stream in (host, script) if stream.unsent]
        ready, _, _ = select.select(readers, writers, (), max(0.0, wake_at - now))

        if self._job:
            if script.reading in ready:
                self._read_script()
            elif not self._process.pipes.keys().isdisjoint(ready):
                self._read_output()
        elif any(descriptor != host.reading for descriptor in ready):
            self._process.kill()
            output = b"".join(os.read(pipe, PIPE_BYTES) for pipe in self._process.pipes)
            raise SystemExit(f"The waiting script process ended. {output.decode(errors='replace')}")
        if host.reading in ready:
            self._read_host()
        if self._job and time.monotonic() >= self._watch_at:
            self._watch(self._job)

    def _read_host(self) -> None:
        data = self._host.read()
        for kind, frame in self._host_frames.feed(data):
            if kind in _TO_SCRIPT:
                if self._used:  # otherwise it is a late answer to a process that has gone
                    self._script.unsent += frame
            elif kind is Begin:
                self._begin(frames.decode(frame))
            elif kind is Stop:
                self._stop()
            elif kind is Heartbeat:
                self._host.unsent += frame
        self._heard_at = time.monotonic()

    def _begin(self, job: Begin) -> None:
        now = time.monotonic()
        self._gather_until = now + GATHER_SECONDS
        if self._used:
            self._watch_at = now  # or a series of short jobs would never be looked at
            self._cpu_before_job = self._process.usage().cpu_seconds
            self._process.signal(signal.SIGCONT)
        else:
            self._watch_at, self._cpu_before_job = now + WATCH_SECONDS, 0.0
            self._library_jobs_left -= 1
            if job.wants_libraries:
                self._library_jobs_left = LIBRARY_JOBS
                if self._process.template is self._template:
                    self._process.close()
                    self._new_process()
        self._process.limit_memory(job.memory_mb << 20)
        self._job, self._used = job, True

    def _stop(self) -> None:
        if self._job:
            self._abort(Ended(Ending.STOPPED))
        elif self._used:
            self._recycle()

    def _read_script(self) -> None:
        data = self._script.read()
        self._read_output()  # what was printed before these frames goes before them
        try:
            for kind, frame in self._script_frames.feed(data):
                if kind in _FROM_SCRIPT:
                    self._host.unsent += frame
                elif kind is Ended and (ended := frames.decode(frame)).ending in _SCRIPT_ENDINGS:
                    self._end(ended, frame)
                    return
                else:
                    raise frames.FrameError("a frame that scripts may not send")
        except frames.FrameError as error:
            cause = f"The script wrote {error} to the descriptor that carries its tool calls."
            self._abort(watchdog.ended(Ending.CRASHED, cause))

    def _read_output(self) -> None:
        """Takes all that the pipes hold at this moment."""
        pipes = self._process.pipes
        for pipe in select.select(list(pipes), (), (), 0)[0]:
            data = os.read(pipe, PIPE_BYTES)
            if not data:
                del pipes[pipe]
                os.close(pipe)
                continue
            self._host.unsent += frames.encode(Output(pipes[pipe], data))
            if len(data) < PAGE_BYTES:  # a script that prints much must not wait on a full pipe
                self._gather_until = time.monotonic() + GATHER_SECONDS

    def _watch(self, job: Begin) -> None:
        self._watch_at = time.monotonic() + WATCH_SECONDS
        usage = self._process.usage()
        if usage.exited:
            self._process.signal(signal.SIGKILL)  # other threads can outlive the main one
            if self._script.closed:  # so its last frames have been read
                self._abort(watchdog.explain_exit(self._process.kill(with_status=True), job))
            return
        usage = usage._replace(
            cpu_seconds=usage.cpu_seconds - self._cpu_before_job,
            # Results that the script asked for and leaves unread are its memory too.
            resident_bytes=usage.resident_bytes + len(self._script.unsent),
        )
        if ended := watchdog.over_limit(usage, job, self._settings.threads):
            self._abort(ended)
        elif usage.cpu_seconds >= SHORT_CPU_SECONDS:
            self._process.give_way()

    def _end(self, ended: Ended, frame: bytes) -> None:
        """Passes on the ending that the script process reported."""
        assert self._job
        if ended.session_kept and not self._job.session:
            raise frames.FrameError("a frame that keeps a session which it does not have")
        self._host.unsent += frame
        self._job = None
        if ended.session_kept:
            self._process.signal(signal.SIGSTOP)  # between jobs, nothing would watch its threads
        else:
            self._recycle()

    def _abort(self, ended: Ended) -> None:
        self._process.kill()
        self._read_output()
        self._host.unsent += frames.encode(ended)
        self._job = None
        self._recycle()

    def _recycle(self) -> None:
        self._host.flush()  # the reply does not wait for the rest
        self._process.close()
        self._new_process()
        self._host.unsent += _READY

    def _new_process(self) -> None:
        template = self._template
        if self._library_jobs_left > 0:
            template = self._library_template = self._library_template or template.with_libraries()
        self._places.reset()
        self._process = ScriptProcess(template)
        self._script = Stream(self._process.channel)
        self._script_frames = frames.Splitter(self._settings.frame_bytes)
        self._used = False
