"""Puts the service together, and takes it apart in the right order."""

import asyncio
import fcntl
import hashlib
import os
import secrets
import signal
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import structlog
from pydantic import SecretStr

from sandgate import tracing
from sandgate.api.auth import Authenticator
from sandgate.api.grpc import GrpcServer
from sandgate.api.masking import Masker
from sandgate.api.operations import Operations
from sandgate.api.views import Views
from sandgate.config.access import DEFAULT_TENANT, Key
from sandgate.config.root import Config, Tls
from sandgate.errors import SetupError, Unavailable
from sandgate.garbage_collection import resume_collection
from sandgate.gate.webhook import open_webhooks
from sandgate.identity import Caller, Role
from sandgate.journal import ownership
from sandgate.journal.database import open_database
from sandgate.journal.writer import Writer
from sandgate.runs import telemetry
from sandgate.runs.approvals import Approvals
from sandgate.runs.live import LiveRuns
from sandgate.runs.membership import Membership
from sandgate.runs.service import Runs
from sandgate.runs.sessions import Sessions
from sandgate.runs.toolbox import Toolbox
from sandgate.runs.upkeep import Upkeep
from sandgate.sandbox.pool import open_pool
from sandgate.tools.servers import open_servers

log = structlog.get_logger()


@dataclass
class App:
    operations: Operations
    address: str
    backend_name: str
    why_unready: Callable[[], str | None]
    # Turns new work away, and returns when the runs under way have finished or been parked.
    drain: Callable[[float], Awaitable[None]]
    http_address: str = ""


@dataclass
class Embedded:
    operations: Operations
    address: str
    backend_name: str
    token: str
    caller: Caller


async def serve(config: Config, on_ready: Callable[[App], Awaitable[None]] | None = None) -> None:
    """Runs until SIGTERM or SIGINT."""
    from sandgate.api import http  # an embedded service has no use for all that this imports

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with AsyncExitStack() as stack:
        if config.tls:
            _check_certificates(config.tls)
        listener = stack.enter_context(http.listen(config.listen.http))
        if not config.database_url:
            stack.enter_context(_sole_service(config.data_dir))
        auth = Authenticator(config)
        app = await stack.enter_async_context(_running(config, auth, realm="", scripts=True))
        await stack.enter_async_context(
            http.serve_http(listener, config, app.operations, auth, app.why_unready)
        )
        app.http_address = f"{config.listen.http.rpartition(':')[0]}:{listener.getsockname()[1]}"
        log.info("ready", grpc=app.address, http=app.http_address, backend=app.backend_name)
        if on_ready:
            await on_ready(app)
        await stopping.wait()
        log.info("shutting down")
        await app.drain(config.shutdown_seconds)


@asynccontextmanager
async def embedded(config: Config, scripts: bool = True) -> AsyncIterator[Embedded]:
    """A service for this process alone. Without `scripts` it has no sandbox and resumes no run."""
    tenants = {key.tenant for key in config.keys}
    tenant = tenants.pop() if len(tenants) == 1 else DEFAULT_TENANT
    caller, token = Caller("local", tenant, frozenset(get_args(Role))), secrets.token_urlsafe()
    key = Key(name=caller.name, token=SecretStr(token), tenant=tenant, roles=caller.roles)
    auth = Authenticator(config.model_copy(update={"keys": [key], "oidc": None}))
    servers = repr(sorted(config.servers.items())) if scripts else token
    with tempfile.TemporaryDirectory(prefix="sandgate-") as folder:
        private = {
            "tls": None,
            "listen": config.listen.model_copy(update={"grpc": f"unix:{folder}/grpc"}),
            "sandbox": config.sandbox.model_copy(update={"warm": 0}),
        }
        realm = hashlib.sha256(servers.encode()).hexdigest()[:16]
        async with _running(config.model_copy(update=private), auth, realm, scripts) as app:
            yield Embedded(app.operations, app.address, app.backend_name, token, caller)


@asynccontextmanager
async def _running(
    config: Config, auth: Authenticator, realm: str, scripts: bool
) -> AsyncIterator[App]:
    replica = os.urandom(8).hex()
    url = config.database_url and config.database_url.get_secret_value()
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        if config.tracing.endpoint:
            stack.enter_context(tracing.exporting_to(config.tracing.endpoint))
        grpc = GrpcServer(config.listen.grpc, config.tls)
        ahead = auth.tenants if scripts else []
        servers = await enter(open_servers(config.servers, config.limits, ahead))
        database = await enter(open_database(url or None, config.data_dir))
        pool = await enter(open_pool(config.sandbox, config.limits)) if scripts else None
        if pool:
            pool.single_tenant = len(auth.tenants) == 1 and not config.oidc
        webhooks = await enter(open_webhooks(config))

        membership = Membership(
            database, replica, "" if realm else _advertised(config, grpc.address)
        )
        await membership.beat()
        stack.push_async_callback(_leave, membership)
        writer = Writer(database, replica)
        await enter(_in_background(writer.write_forever()))
        await enter(_in_background(writer.checkpoints.forever()))
        toolbox = Toolbox(config, servers, database)
        live = LiveRuns(config, database, writer, toolbox, pool, realm)
        sessions = Sessions(config, pool, database, replica)
        stack.callback(sessions.close_all)
        approvals = Approvals(database, live, webhooks)
        writer.on_asked = approvals.announce
        upkeep = Upkeep(database, replica, membership, live, approvals, toolbox, config)
        await enter(_in_background(upkeep.forever()))
        if pool and not realm:
            await enter(_in_background(toolbox.report_idle_rules(auth.tenants)))
            await enter(
                _in_background(telemetry.keep_gauges_current(config, live.runs, pool, servers))
            )

        operations = Operations(
            await database.read(ownership.shared_secret),
            config.limits,
            database,
            Runs(config, database, toolbox, live, sessions),
            approvals,
            sessions,
            toolbox,
            membership,
            Views(Masker(config)),
        )

        async def drain(seconds: float) -> None:
            stopping = asyncio.create_task(grpc.stop(seconds + 2))
            await live.drain(seconds)
            await stopping

        def why_unready() -> str | None:
            return "shutting down" if live.draining else writer.failure

        await grpc.start(operations, auth)
        stack.push_async_callback(drain, 0)
        resume_collection()
        yield App(operations, grpc.address, pool.backend_name if pool else "", why_unready, drain)


@asynccontextmanager
async def _in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _leave(membership: Membership) -> None:
    with suppress(Unavailable):  # then the lease runs out instead
        await membership.leave()


def _advertised(config: Config, bound: str) -> str:
    host, _, port = bound.rpartition(":")
    everywhere = host in ("0.0.0.0", "[::]")
    return config.listen.advertise or (f"{socket.gethostname()}:{port}" if everywhere else bound)


@contextmanager
def _sole_service(data_dir: Path) -> Iterator[None]:
    """Two services with different servers would resume each other's runs."""
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data_dir / "service.lock").open("w")
    except OSError as error:
        raise SetupError(f"cannot use {data_dir}: {error.strerror}. Change `data_dir`") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"another service is using {data_dir}. Give this one its own `data_dir`, or give "
                "both a `database_url` to make them replicas"
            ) from None
        yield


def _check_certificates(tls: Tls) -> None:
    """gRPC would report a bad certificate as a port that cannot be bound."""
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls.cert, tls.key, password="")
        if tls.client_ca:
            context.load_verify_locations(tls.client_ca)
    except OSError as error:
        raise SetupError(
            f"the files under `tls` must be PEM, with a key that fits the certificate and has no "
            f"password: {error}"
        ) from None
