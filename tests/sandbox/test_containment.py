"""What a script cannot reach, leave behind or use up, on every backend.

Each denial runs twice: in an ordinary interpreter, where it must succeed, and in the sandbox.
"""

import asyncio
import os
import socket
import textwrap
import uuid

import pyseccomp
import pytest
import pytest_asyncio

from sandgate_bridge import frames, landlock
from sandgate_bridge.messages import (
    Answer,
    Begin,
    Call,
    Ended,
    Ending,
    File,
    Outcome,
    Output,
    Ready,
)
from tests.sandbox.support import (
    BACKENDS,
    LIMITS,
    collect,
    held,
    job,
    pool_on,
    run,
    run_in,
    run_unconfined,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

SECRET = f"secret-{uuid.uuid4().hex}"


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    return request.param


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pool(backend):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SERVICE_TOKEN", SECRET)
        async with pool_on(backend, max_sandboxes=2) as pool:
            yield pool


def attempt(statements, **values):
    """A script that prints whether the statements were allowed."""
    return textwrap.dedent(f"""
        import ctypes, fcntl, mmap, os, resource, signal, socket, struct, subprocess, sys
        libc = ctypes.CDLL(None, use_errno=True)
        def check(result):
            if result < 0:
                raise OSError(ctypes.get_errno(), "failed")
            return result
        globals().update({values!r})
        try:
            {statements}
        except (OSError, ValueError):
            print("denied")
        else:
            print("allowed")
    """)


async def assert_denied(pool, source, cwd):
    assert run_unconfined(source, cwd) == "allowed"
    assert (await run(pool, source)).text == "denied"


async def assert_healthy(pool):
    assert (await run(pool, "print(6 * 7)")).text == "42"


# What a script can reach


async def test_ordinary_work_is_allowed(pool):
    source = """
        import asyncio, os, signal, socket, sqlite3, tempfile, zoneinfo
        with sqlite3.connect("rows.db") as database:
            database.execute("create table rows (n)")
        tempfile.TemporaryFile().write(b"x")
        assert __import__("pathlib").Path("rows.db").owner() == "nobody"
        left, right = socket.socketpair()
        left.send(b"x")
        signal.signal(signal.SIGUSR1, lambda *_: print("signal"))
        os.kill(os.getpid(), signal.SIGUSR1)
        signal.raise_signal(signal.SIGUSR1)
        print(right.recv(1), await asyncio.to_thread(zoneinfo.ZoneInfo, "Asia/Tokyo"))
        exit()
    """
    assert (await run(pool, source)).text.split() == ["signal", "signal", "b'x'", "Asia/Tokyo"]


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "abstract"])
async def test_no_network(pool, tmp_path, kind):
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    style = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
    addresses = {"unix": str(tmp_path / "s"), "abstract": f"\0{uuid.uuid4()}"}
    with socket.socket(family, style) as listener:
        listener.bind(addresses.get(kind, ("127.0.0.1", 0)))
        if kind != "udp":
            listener.listen()
        statements = f"s = socket.socket({family}, {style}); s.connect(address); s.send(b'x')"
        await assert_denied(pool, attempt(statements, address=listener.getsockname()), tmp_path)


def number(system_call):
    return pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, system_call)


DENIED_CALLS = {
    "IPv6 socket": "socket.socket(socket.AF_INET6)",
    "netlink socket": "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)",
    "datagram pair": "socket.socketpair(type=socket.SOCK_DGRAM)",
    "passing descriptors": "a, b = socket.socketpair(); socket.send_fds(a, [b'x'], [0])",
    "fork": "os.fork() or os._exit(0)",
    "subprocess": "subprocess.run([sys.executable, '-V'], capture_output=True)",
    "spawn": "os.waitpid(os.posix_spawn(sys.executable, ['python', '-Sc', ''], {}), 0)",
    "exec": "os.execv(sys.executable, ['python', '-Sc', 'print(\"allowed\")'])",
    "shared memory": "libc.shmctl(check(libc.shmget(0, 4096, 0o600)), 0, None)",
    "semaphore": "libc.semctl(check(libc.semget(0, 1, 0o600)), 0, 0)",
    "message queue": "libc.msgctl(check(libc.msgget(0, 0o600)), 0, None)",
    "POSIX queue": "check(libc.mq_open(name, 0o102, 0o600, None)); libc.mq_unlink(name)",
    "keyring": f"check(libc.syscall({number('keyctl')}, 0, -1, 1))",
    "io_uring": f"check(libc.syscall({number('io_uring_setup')}, 1, bytes(120)))",
    "extended attribute": "os.setxattr('.', 'system.posix_acl_default', struct.pack('I', 2))",
    "hiding memory in swap": "mmap.mmap(-1, 4096, mmap.MAP_PRIVATE).madvise(21)",
    "memfd": f"check(libc.syscall({number('memfd_create')}, b'm', 0))",
    "uncounted memory": "mmap.mmap(-1, 4096)",
    "inotify": "check(libc.inotify_init())",
    "timer with any signal": "check(libc.timer_create(0, None, ctypes.byref(ctypes.c_long())))",
    "becoming dumpable": "check(libc.prctl(4, 1, 0, 0, 0))",
    "new session": "os.setsid()",
    "file lease": "open('f', 'w').close(); fcntl.fcntl(open('f'), fcntl.F_SETLEASE, fcntl.F_RDLCK)",
    "memory limit": "r = resource.RLIMIT_DATA; resource.setrlimit(r, resource.getrlimit(r))",
}


@pytest.mark.parametrize("name", DENIED_CALLS)
async def test_system_call_is_denied(pool, tmp_path, name):
    source = attempt(DENIED_CALLS[name], name=f"/{uuid.uuid4()}".encode())
    await assert_denied(pool, source, tmp_path)


MEDDLING = {
    "signal": "os.kill(pid, signal.SIGCONT)",
    "thread signal": "check(libc.tgkill(pid, pid, signal.SIGCONT))",
    "queued signal": "check(libc.sigqueue(pid, signal.SIGCONT, 0))",
    "pidfd": f"check(libc.syscall({number('pidfd_open')}, pid, 0))",
    "limits": "resource.prlimit(pid, resource.RLIMIT_NOFILE, (50, 50))",
    "priority": "os.setpriority(os.PRIO_PROCESS, pid, 19)",
    "disk priority": f"check(libc.syscall({number('ioprio_set')}, 1, pid, 3 << 13))",
    "affinity": "os.sched_setaffinity(pid, os.sched_getaffinity(0))",
    "scheduler": "os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))",
    "signal on input": "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
    "the same by ioctl": "fcntl.ioctl(socket.socketpair()[0], 0x8901, struct.pack('i', pid))",
    "ptrace": "check(libc.ptrace(0x4206, pid, None, None))",
    "memory": "open(f'/proc/{pid}/mem', 'r+b', buffering=0)",
    "out-of-memory score": "os.write(os.open(f'/proc/{pid}/oom_score_adj', os.O_WRONLY), b'1000')",
}


@pytest.mark.parametrize("name", MEDDLING)
async def test_other_processes_are_out_of_reach(pool, tmp_path, name):
    own_child = "other = subprocess.Popen(['cat'], stdin=subprocess.PIPE); pid = other.pid"
    assert run_unconfined(attempt(f"{own_child}; {MEDDLING[name]}"), tmp_path) == "allowed"
    for relay_or_template in ("1", "os.getppid()"):
        source = attempt(f"pid = {relay_or_template}; {MEDDLING[name]}")
        assert (await run(pool, source)).text == "denied"


@pytest.mark.parametrize("descriptor", [0, 1, 2])
async def test_the_stream_to_the_host_cannot_be_opened(pool, descriptor):
    statements = (
        "libc.chmod(path, 0o666); libc.fchmodat(-100, path, 0o666, 0); "
        "libc.fchmod(libc.open(path, os.O_PATH), 0o666); os.open(path, os.O_WRONLY)"
    )
    own, relays = b"/proc/self/fd/2", b"/proc/1/fd/%d" % descriptor
    assert (await run(pool, attempt(statements, path=own))).text == "allowed"
    assert (await run(pool, attempt(statements, path=relays))).text == "denied"


async def test_no_host_files(pool, tmp_path):
    (tmp_path / "secret").write_text(SECRET)
    # The checkout holds the virtual environment and the bridge, and is still not to be seen.
    for path in (tmp_path / "secret", __file__, f"/proc/self/root{__file__}", f"/../..{__file__}"):
        await assert_denied(pool, attempt("open(path).read()", path=str(path)), tmp_path)


async def test_only_the_scratch_is_writable(pool):
    source = """
        import os, sys, sandgate_bridge
        for folder in ["/tmp", ".", "/", "/dev", "/usr", *sys.path[1:], *sandgate_bridge.__path__]:
            if os.access(folder, os.W_OK):
                print(folder)
    """
    assert (await run(pool, source)).text.split() == ["/tmp", "."]


async def test_landlock_confines_files_where_the_kernel_has_it(pool, backend):
    has_landlock = backend != "gvisor" and landlock.version() > 0
    result = await run(pool, attempt("open('/dev/urandom', 'wb')"))
    assert result.text == ("denied" if has_landlock else "allowed")


async def test_no_privileges(pool):
    source = "import os; print(os.getuid(), open('/proc/self/status').read())"
    user, status = (await run(pool, source)).text.split(maxsplit=1)
    assert user != "0"
    assert "CapEff:\t0000000000000000" in status


# Looks in every writable page for a text, of which it holds only the two halves.
SEARCH_MEMORY = """
    import ctypes
    first, second = {halves!r}
    found = 0
    for line in open("/proc/self/maps").readlines():
        span, rights = line.split()[:2]
        if rights.startswith("rw"):
            start, end = (int(part, 16) for part in span.split("-"))
            memory = (ctypes.c_char * (end - start)).from_address(start)
            for match in __import__("re").finditer(first, memory):
                found += memory[match.end() : match.end() + len(second)] == second
    print(bool(found))
"""


def search_memory(text):
    return SEARCH_MEMORY.format(halves=(text[:20].encode(), text[20:].encode()))


async def test_no_variable_of_the_service(pool, tmp_path):
    assert run_unconfined(search_memory(SECRET), tmp_path) == "True"
    assert (await run(pool, search_memory(SECRET))).text == "False"


# What passes from one run to the next

LEAVE_TRACES = """
    import json, os, resource, signal, sys, threading, time
    def attempt(action, *arguments):
        try:
            action(*arguments)
        except OSError:
            pass
    for folder in (".", "/tmp", "/dev/shm", "/dev/mqueue"):
        attempt(os.makedirs, f"{folder}/locked/inner")
        attempt(os.chmod, f"{folder}/locked", 0)
        attempt(os.symlink, "/", f"{folder}/link")
        attempt(lambda: open(f"{folder}/.trace", "w").write("x"))
        attempt(os.setxattr, folder, "user.trace", b"x")
        attempt(os.utime, folder, (7, 7))
    attempt(lambda: open("/dev/termination-log", "w").write("x"))
    attempt(os.chmod, "/tmp", 0o755)
    attempt(os.nice, 19)  # beyond what the relay gives a slow script
    os.umask(0o777)
    os.environ["TRACE"] = "x"
    json.trace = True
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    os.set_blocking(0, False)
    threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
"""

DESCRIBE_STATE = """
    import json, os, resource, signal, threading
    for place in (".", "/tmp", "/dev/shm", "/dev/mqueue", "/dev/termination-log"):
        try:
            status = os.stat(place)
            print(place, status.st_mode, status.st_mtime == 7, status.st_atime == 7)
            print(sorted(os.listdir(place)) if os.path.isdir(place) else status.st_size)
            print(os.listxattr(place))
        except OSError as error:
            print(place, error.errno)
    print(os.umask(0o22), os.getpriority(os.PRIO_PROCESS, 0) == 19, "TRACE" in os.environ)
    print(hasattr(json, "trace"), signal.getsignal(signal.SIGUSR2), threading.active_count())
    print(resource.getrlimit(resource.RLIMIT_NOFILE))
    print("processes", sum(name.isdigit() for name in os.listdir("/proc")))
    print("blocking input", os.get_blocking(0))
"""


async def test_nothing_passes_to_the_next_run(pool):
    async with held(pool) as sandbox:
        before = (await run_in(sandbox, DESCRIBE_STATE)).text
        assert (await run_in(sandbox, LEAVE_TRACES)).text == ""
        assert (await run_in(sandbox, DESCRIBE_STATE)).text == before
        # The control: where the process is kept, the same traces show.
        await run_in(sandbox, LEAVE_TRACES, session=True)
        assert (await run_in(sandbox, DESCRIBE_STATE, session=True)).text != before
    assert pool.carried_over == []


async def test_no_bytes_of_a_run_are_inherited(pool):
    text = f"earlier-{uuid.uuid4().hex}"
    source = f"held = {text!r}; open('/tmp/{text}', 'w'); print(held); raise ValueError(held)"
    async with held(pool) as sandbox:
        await run_in(sandbox, source, files={"input": text.encode()})
        assert (await run_in(sandbox, search_memory(text))).text == "False"
        await run_in(sandbox, source, session=True)
        assert (await run_in(sandbox, search_memory(text), session=True)).text == "True"


async def test_random_state_is_new(pool):
    source = "import os, random, ssl; print(random.random(), os.urandom(8), ssl.RAND_bytes(8))"
    async with held(pool) as sandbox:
        first, second = [(await run_in(sandbox, source)).text.split(" b") for _ in range(2)]
    assert all(a != b for a, b in zip(first, second, strict=False))


async def test_unread_frames_and_late_output_are_dropped(pool):
    late = frames.encode(Ended(Ending.FINISHED)) + frames.encode(Call(9, "late", False, [], b"{}"))
    source = f"import os, time\nos.write(3, {late!r})\ntime.sleep(0.2)\nprint('late')"
    async with held(pool) as sandbox:
        sandbox.start(job(source), {})
        sandbox.answer(Answer(0, Outcome.RESULT, 0, b"for the earlier run" * 50_000))
        assert (await collect(sandbox)).others == []
        result = await run_in(sandbox, "import select; print(select.select([3], [], [], 0.3)[0])")
    assert (result.text, result.others) == ("[]", [])


# Rubbish and forgery

FORGERIES = {
    "rubbish": b"\xff" * 64,
    "huge frame": frames.HEADER.pack(frames.KINDS.index(File), 2, 1 << 31),
    "ready": frames.encode(Ready()),
    "new limits": frames.encode(Begin(1e9, 1 << 20, False, False)),
    "output": frames.encode(Output(1, b"forged")),
    "blame": frames.encode(Ended(Ending.LOST)),
    "session": frames.encode(Ended(Ending.FINISHED, session_kept=True)),
    "wrong types": frames.encode(Call("1", ["tool"], None, 0, b"{}")),
    "half a character": frames.encode(Call(1, "\ud800", False, [], b"{}")),
}


@pytest.mark.parametrize("name", FORGERIES)
async def test_forged_frames_end_only_their_run(pool, name):
    source = f"import os, time\nprint('before')\nos.write(3, {FORGERIES[name]!r})\ntime.sleep(60)"
    result = await run(pool, source)
    assert (result.ended.ending, result.stdout, result.others) == (Ending.CRASHED, b"before\n", [])
    await assert_healthy(pool)


async def test_a_script_has_only_its_own_descriptors(pool):
    frame = frames.encode(Ready())
    source = f"""
        import os, stat
        os.write(1, {frame!r})
        for descriptor in range(4, 256):
            try:
                os.fstat(descriptor)
            except OSError:
                continue
            print(os.readlink(f"/proc/self/fd/{{descriptor}}"), file=__import__("sys").stderr)
    """
    result = await run(pool, source)
    assert (result.stdout, result.stderr) == (frame, b"")


# Limits

GREED = {
    "CPU in C code": ("sum(range(10**12))", Ending.OUT_OF_CPU, "s of CPU time"),
    "memory at once": ("held = b'x' * (160 << 20)", Ending.OUT_OF_MEMORY, ""),
    "memory made read-only": (
        """
        import ctypes, mmap
        libc, held = ctypes.CDLL(None), []
        for _ in range(20):
            held.append(block := mmap.mmap(-1, 8 << 20, mmap.MAP_PRIVATE))
            address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(block)))
            ctypes.memset(address, 1, len(block))
            libc.mprotect(address, len(block), mmap.PROT_READ)
        """,
        Ending.OUT_OF_MEMORY,
        "64 MB of memory",
    ),
    "threads": (
        f"""
        import ctypes
        libc = ctypes.CDLL(None)
        for _ in range({LIMITS.threads}):
            libc.pthread_create(ctypes.byref(ctypes.c_long()), None, libc.pause, None)
        """,
        Ending.CRASHED,
        f"more than {LIMITS.threads} threads",
    ),
    "scratch": (
        f"for n in range({LIMITS.scratch_mb + 1}): open(str(n), 'wb').write(bytes(1 << 20))",
        Ending.RAISED,
        "No space left",
    ),
    "segmentation fault": ("import ctypes; ctypes.string_at(0)", Ending.CRASHED, "signal 11"),
    "exit without a word": ("os._exit(3)", Ending.CRASHED, "status 3"),
}


@pytest.mark.parametrize("name", GREED)
async def test_each_limit_says_so_and_keeps_the_output(pool, backend, name):
    statements, ending, words = GREED[name]
    source = f"import os, time\nprint('before')\n{textwrap.dedent(statements)}\ntime.sleep(20)"
    brief = 3 if backend == "gvisor" else 0.3  # there a process's own start can take a second
    cpu_seconds = brief if ending == Ending.OUT_OF_CPU else 30
    memory_mb = 64 if ending == Ending.OUT_OF_MEMORY else LIMITS.memory_mb
    result = await run(pool, source, cpu_seconds=cpu_seconds, memory_mb=memory_mb)
    assert (result.ended.ending, result.stdout) == (ending, b"before\n")
    assert words in result.ended.body.decode()
    await assert_healthy(pool)


async def test_work_just_within_the_limits_finishes(pool):
    source = f"""
        import threading, time
        for _ in range({LIMITS.threads - 1}):
            threading.Thread(target=time.sleep, args=(0.1,)).start()
        held = b"x" * (200 << 20)
        open("file", "wb").write(memoryview(held)[: {LIMITS.scratch_mb - 1} << 20])
        time.sleep(0.1)
        print("done")
    """
    assert (await run(pool, source)).text == "done"


async def test_stop_ends_a_script_that_ignores_signals(pool):
    source = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        print("before", end="")
        sum(range(10**12))
    """
    async with held(pool) as sandbox:
        sandbox.start(job(source), {})
        assert await sandbox.receive() == Output(1, b"before")
        sandbox.stop()
        sandbox.stop()
        assert await sandbox.receive() == Ended(Ending.STOPPED)
    await assert_healthy(pool)


async def test_short_jobs_of_a_session_cannot_pile_up_memory(pool):
    source = """
        import ctypes, mmap
        globals().setdefault("held", []).append(block := mmap.mmap(-1, 2 << 20, mmap.MAP_PRIVATE))
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(block)))
        ctypes.memset(address, 1, len(block))
        ctypes.CDLL(None).mprotect(address, len(block), mmap.PROT_READ)
    """
    async with held(pool) as sandbox:
        runs = [await run_in(sandbox, source, session=True, memory_mb=16) for _ in range(30)]
    assert runs[0].ended.ending == Ending.FINISHED
    assert Ending.OUT_OF_MEMORY in [result.ended.ending for result in runs]


async def test_a_session_rests_between_jobs(pool):
    source = """
        import os, threading
        threading.Thread(target=lambda: sum(iter(lambda: 0, 1)), daemon=True).start()
        used = sum(os.times()[:2])
    """
    async with held(pool) as sandbox:
        assert (await run_in(sandbox, source, session=True)).ended.session_kept
        await asyncio.sleep(0.6)
        result = await run_in(sandbox, "print(sum(os.times()[:2]) - used)", session=True)
    assert float(result.text) < 0.3
    assert (await run(pool, "print('used' in dir())")).text == "False"


async def test_only_a_script_that_computes_for_long_gives_way(pool, backend):
    source = """
        import os, time
        def nicer():
            return os.getpriority(os.PRIO_PROCESS, 0) - os.getpriority(os.PRIO_PROCESS, 1)
        while not nicer() and time.process_time() < {}: pass
        print(nicer())
    """
    assert (await run(pool, source.format(5))).text == "5"
    if backend != "gvisor":  # where setting a process up can take that long
        assert (await run(pool, source.format(0))).text == "0"


# Carrying data


async def test_large_and_binary_data_pass_whole(pool):
    block = os.urandom(3 << 20)
    source = """
        import sys
        sys.stdout.buffer.write(open("input", "rb").read())
        print(len(await call_tool("files.read", {"padding": "x" * 3_000_000})), file=sys.stderr)
    """
    async with held(pool) as sandbox:
        sandbox.start(job(source), {"input": block})
        output = bytearray()
        while isinstance(message := await sandbox.receive(), Output):
            output += message.body
        assert output == block
        assert len(message.body) > 3_000_000
        sandbox.answer(Answer(message.id, Outcome.RESULT, 0, b"y" * (16 << 20)))
        assert int((await collect(sandbox)).stderr) == 16 << 20


@pytest.mark.thorough
async def test_data_libraries_are_preloaded_on_first_need(pool):
    source = """
        import sys
        preloaded = "pandas" in sys.modules
        import numpy, pandas
        print(preloaded, pandas.Series([1, 2]).sum(), numpy.random.rand())
    """
    async with held(pool) as sandbox:
        first, second = [(await run_in(sandbox, source)).text.split() for _ in range(2)]
        chart = "import matplotlib.pyplot as p; p.plot([1]); p.title('x'); p.savefig('/tmp/a.png')"
        drawn = await run_in(sandbox, chart)
    assert first[:2] == second[:2] == ["True", "3"]
    assert first[2] != second[2]
    assert (drawn.ended.ending, drawn.stderr) == (Ending.FINISHED, b"")
