"""Creates, follows and deletes runner pods."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import httpx2
import structlog
from lightkube import ApiError, AsyncClient, ConfigError
from lightkube.operators import not_equal
from lightkube.resources.core_v1 import ConfigMap, Pod

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SetupError, Unavailable
from sandgate.sandbox.kubernetes import status
from sandgate.sandbox.kubernetes.link import Dialer
from sandgate.sandbox.kubernetes.manifest import OWNER_LABEL, runner_pod
from sandgate.sandbox.kubernetes.pods import Pods
from sandgate_bridge.listen import PORT

PLACEMENT_SECONDS = 5
CONNECT_SECONDS = 10
AUTOPSY_SECONDS = 4
SWEEP_EVERY_SECONDS = 60

log = structlog.get_logger()


class Unplaced(Unavailable):
    """No node has room for the pod at present."""


@contextmanager
def _api_errors() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise Unavailable(f"Kubernetes refused a request: {error}") from error
    except httpx2.HTTPError as error:
        raise Unavailable(f"the Kubernetes API does not answer: {error!r}") from error


@dataclass
class RunnerPod:
    name: str
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    pods: Pods

    async def cause_of_death(self) -> tuple[bool, str]:
        try:
            async with asyncio.timeout(AUTOPSY_SECONDS):
                pod = await self.pods.until(self.name, status.ending)
        except TimeoutError, httpx2.HTTPError:
            return False, f"the connection to pod {self.name} was lost"
        if pod is None:
            return False, f"pod {self.name} ended: it was deleted"
        return status.out_of_memory(pod), f"pod {self.name} ended: {status.ending(pod)}"

    async def destroy(self) -> None:
        self.writer.transport.abort()
        await self.pods.delete(self.name)


class KubernetesBackend:
    name = "kubernetes"

    def __init__(
        self, config: SandboxConfig, limits: Limits, client: AsyncClient, owner_uid: str
    ) -> None:
        self._config = config
        self._limits = limits
        self._client = client
        self._owner_uid = owner_uid
        self._pods = Pods(client)
        self._dialer = Dialer()
        # Pods that found no node stay for the next attempt: a cluster grows only for pending pods.
        self._unplaced: list[str] = []
        # A service that fails its first start exits, so that one waits for a node to be added.
        self._placement_seconds = config.kubernetes.start_seconds
        # A dead replica's pods may end after its successor's first sweep.
        self._sweeper = asyncio.create_task(self._keep_sweeping())

    @classmethod
    async def open(cls, config: SandboxConfig, limits: Limits) -> Self:
        try:
            client = AsyncClient(namespace=config.kubernetes.namespace)
        except ConfigError as error:
            raise SetupError(f"found no Kubernetes credentials: {error}") from error
        try:
            with _api_errors():
                owner = await client.get(ConfigMap, config.kubernetes.owner)
        except Unavailable as error:
            await client.close()
            raise SetupError(
                f"cannot read the ConfigMap {client.namespace}/{config.kubernetes.owner}, which is "
                f"to own the runner pods (sandbox.kubernetes.owner): {error}"
            ) from error
        assert owner.metadata and owner.metadata.uid
        return cls(config, limits, client, owner.metadata.uid)

    async def sweep(self) -> None:
        now, start_seconds = datetime.now(UTC), self._config.kubernetes.start_seconds
        with _api_errors():
            async for pod in self._client.list(
                Pod,
                labels={OWNER_LABEL: self._owner_uid},
                fields={"status.phase": not_equal("Running")},
            ):
                if pod.metadata and pod.metadata.name and status.abandoned(pod, now, start_seconds):
                    await self._pods.delete(pod.metadata.name)

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_EVERY_SECONDS)
            try:
                await self.sweep()
            except Unavailable as error:
                log.warning("could not sweep pods", error=str(error))

    async def create(self) -> RunnerPod:
        start_seconds = self._config.kubernetes.start_seconds
        name = self._unplaced.pop() if self._unplaced else None
        try:
            with _api_errors():
                async with asyncio.timeout(start_seconds + PLACEMENT_SECONDS):
                    pod = await self._pods.get(name) if name else None
                    if name is None or pod is None or status.ending(pod):
                        name = f"sandgate-runner-{secrets.token_hex(6)}"
                        await self._submit(name)
                    return await self._attach(name)
        except BaseException as error:
            if name and isinstance(error, Unplaced):
                self._unplaced.append(name)
            elif name:
                await asyncio.shield(self._pods.delete(name))
            if isinstance(error, TimeoutError):
                raise Unavailable(
                    f"pod {name} did not start within {start_seconds:g} s: "
                    f"see `kubectl events --namespace {self._client.namespace}`"
                ) from error
            raise

    async def _submit(self, name: str) -> None:
        certificate = self._dialer.certificate
        manifest = runner_pod(name, self._config, self._limits, self._owner_uid, certificate)
        await self._client.create(manifest)

    async def _attach(self, name: str) -> RunnerPod:
        await self._await_placement(name)
        pod = await self._pods.until(name, lambda pod: status.address(pod) or status.stuck(pod))
        if pod and (cause := status.stuck(pod)):
            raise Unavailable(f"pod {name} cannot start: {cause}")
        if pod is None or (address := status.address(pod)) is None:
            cause = status.ending(pod) if pod else "it was deleted"
            raise Unavailable(f"pod {name} ended at start: {cause}")
        digest = await self._pods.announcement(name)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                reader, writer = await self._dialer.dial(address, PORT, digest)
        except OSError as error:
            raise Unavailable(
                f"cannot connect to pod {name} at {address}, port {PORT}: {error!r}. "
                "The service must run on the cluster's network, and NetworkPolicies must let it in."
            ) from error
        self._placement_seconds = min(self._placement_seconds, PLACEMENT_SECONDS)
        return RunnerPod(name, reader, writer, self._pods)

    async def _await_placement(self, name: str) -> None:
        pod = await self._pods.until(name, lambda pod: status.placed(pod) or status.unplaced(pod))
        if pod is None or (cause := status.unplaced(pod)) is None:
            return
        log.warning("a pod waits for a node", pod=name, cause=cause)
        try:
            async with asyncio.timeout(self._placement_seconds):
                await self._pods.until(name, status.placed)
        except TimeoutError:
            raise Unplaced(f"pod {name} cannot be scheduled: {cause}") from None

    async def close(self) -> None:
        self._sweeper.cancel()
        with suppress(asyncio.CancelledError):
            await self._sweeper
        await asyncio.gather(*map(self._pods.delete, self._unplaced))
        await self._client.close()
