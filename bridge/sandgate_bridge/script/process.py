"""The life of a script process: one job, or a session's jobs one after another."""

import _thread
import asyncio
import atexit
import builtins
import gc
import itertools
import mmap
import sys
import threading
from contextvars import Context
from types import CoroutineType, ModuleType

from sandgate_bridge.messages import Ended, Ending, File, Job
from sandgate_bridge.script import (
    calls,
    entropy,
    hints,
    leftovers,
    loops,
    source,
    tools,
    tracebacks,
)
from sandgate_bridge.script.clock import CLOCK
from sandgate_bridge.script.files import FOLDER, FileTooLarge, flush
from sandgate_bridge.script.link import LINK
from sandgate_bridge.script.results import ToolResult

# Freeing a script's objects takes time, and shows only if one of them has something to say.
_SIGNS_OF_FINALIZERS = (b"__del__", b"create_task", b"ensure_future")
# Never touched, and given up when memory runs out, to make room for saying so.
_RESERVE = mmap.mmap(-1, 4 << 20, flags=mmap.MAP_PRIVATE)


class Process:
    def __init__(self) -> None:
        self._main = ModuleType("__main__")
        self.variables = vars(self._main)
        self.variables.update(tools.IN_SCOPE, __builtins__=builtins)
        # One context for all jobs, so that settings such as decimal's precision last.
        self._context = Context()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._jobs = 0
        self._inherited_exit_functions = atexit._ncallbacks()

    def serve_job(self) -> bool:
        """Waits for a job and runs it. Returns whether to stay for another."""
        job, files = LINK.next_job()
        try:
            self._prepare(job, files)
            self._run(job)
            ending, missing_name, text = Ending.FINISHED, "", ""
        except BaseException as error:
            if isinstance(error, MemoryError):
                _RESERVE.close()
            ending, missing_name, text = self._account_for(error, job)

        if leftovers.unstarted or b"async" in job.body:
            leftovers.report_unawaited(list(self.variables.values()))
        kept = job.session and ending is not Ending.OUT_OF_MEMORY
        if not job.session and ending is not Ending.OUT_OF_MEMORY:
            self._wait_as_python_does()
        if calls.awaited():
            leftovers.cancel_other_calls()
        has_output = FOLDER.has_output()
        left_open = has_output and FOLDER.flush_open_files()
        if not kept and (left_open or any(sign in job.body for sign in _SIGNS_OF_FINALIZERS)):
            self._free_variables()
        flush(sys.stdout, sys.stderr)
        LINK.close_calls()
        try:
            for file in FOLDER.changed_output() if has_output else ():
                LINK.send(file)
        except FileTooLarge as error:
            if ending is Ending.FINISHED:
                ending, text = Ending.RAISED, str(error)
        LINK.send(Ended(ending, missing_name, kept, text.encode(errors="backslashreplace")))
        return kept

    def close(self) -> None:
        if self._loop:
            self._loop.close()

    def _prepare(self, job: Job, files: list[File]) -> None:
        self._jobs += 1
        CLOCK.start(job.clock)
        entropy.STREAM.start(job.seed)
        if self._jobs == 1:
            sys.modules["__main__"] = self._main
            loops.Task.numbers = itertools.count()
            entropy.seed_shared_generators()
        else:
            FOLDER.make_output()
        if files:
            FOLDER.write(files)
        tools.bind(self.variables, job.names, job.modules)

    def _run(self, job: Job) -> None:
        namespace = self.variables
        filename = "<script>" if self._jobs == 1 else f"<script {self._jobs}>"
        namespace["__file__"] = filename
        code = source.compile_script(job.body, filename)
        if source.awaits(code):
            # A session keeps its loop, to which its locks and queues are bound.
            if not self._loop or self._loop.is_closed():
                self._loop = asyncio.SelectorEventLoop()
            asyncio.set_event_loop(self._loop)
            loops.run_to_end(self._loop, eval(code, namespace), self._context)
        else:
            self._context.run(exec, code, namespace)
        value = source.take_last_value(namespace)
        if type(value) is CoroutineType:
            leftovers.report_unawaited([value])
        elif value is not None:
            print(value if type(value) is ToolResult else self._context.run(repr, value))

    def _account_for(self, error: BaseException, job: Job) -> tuple[Ending, str, str]:
        if isinstance(error, SystemExit):
            if error.code in (None, 0):
                return Ending.FINISHED, "", ""
            if isinstance(error.code, int):
                return Ending.RAISED, "", f"The script exited with status {error.code}."
            return Ending.RAISED, "", f"SystemExit: {error.code}"
        leaves = list(tracebacks.leaves(error))
        if any(isinstance(leaf, MemoryError) for leaf in leaves):
            cause = f"The script needed more than its {job.memory_mb} MB of memory."
            return Ending.OUT_OF_MEMORY, "", f"{tracebacks.render(error)}\n{cause}"
        missing_name = next(filter(None, map(hints.missing_name, leaves)), "")
        return Ending.RAISED, missing_name, tracebacks.render(error)

    def _wait_as_python_does(self) -> None:
        if _thread._count():
            threading._shutdown()  # type: ignore[attr-defined]
        if atexit._ncallbacks() != self._inherited_exit_functions:
            atexit._run_exitfuncs()

    def _free_variables(self) -> None:
        sys.modules["__main__"] = self._main = ModuleType("__main__")
        self.variables = {}
        gc.collect()
