"""Reads, awaits and deletes single pods."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import cast

import httpx2
import structlog
from lightkube import ApiError, AsyncClient
from lightkube.resources.core_v1 import Pod

from sandgate.errors import Unavailable
from sandgate.sandbox.kubernetes import status
from sandgate.sandbox.kubernetes.manifest import CONTAINER
from sandgate_bridge.listen import ANNOUNCEMENT

log = structlog.get_logger()


class Pods:
    """The pods of one namespace."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client

    async def get(self, name: str) -> Pod | None:
        try:
            return await self._client.get(Pod, name)
        except ApiError as error:
            if error.status.code == 404:
                return None
            raise

    async def until(self, name: str, settled: Callable[[Pod], object]) -> Pod | None:
        """The pod as it is once it has ended or `settled` holds, or None if it is gone."""
        pod = await self.get(name)
        if pod is None or status.ending(pod) or settled(pod):
            return pod
        assert pod.metadata
        events = self._client.watch(
            Pod, fields={"metadata.name": name}, resource_version=pod.metadata.resourceVersion
        )
        async with aclosing(cast(AsyncGenerator[tuple[str, Pod]], events)):
            async for kind, pod in events:
                if status.ending(pod) or settled(pod):
                    return pod
                if kind == "DELETED":
                    break
        return None

    async def announcement(self, name: str) -> str:
        """The digest that the pod prints once it listens."""
        line = "nothing"
        # Not `follow`: lightkube leaves such a response open, and cannot report its errors.
        while True:
            async for line in self._client.log(name, container=CONTAINER, newlines=False):
                if line.startswith(ANNOUNCEMENT):
                    return line.removeprefix(ANNOUNCEMENT)
            pod = await self.get(name)
            if cause := status.ending(pod) if pod else "it was deleted":
                raise Unavailable(f"pod {name} ended at start: {cause}. It last printed: {line}")
            await asyncio.sleep(0.2)

    async def delete(self, name: str) -> None:
        """Never raises: a pod that stays behind ends by itself, and a sweep removes it."""
        try:
            await self._client.delete(Pod, name)
        except httpx2.HTTPError as error:
            if not (isinstance(error, ApiError) and error.status.code == 404):
                log.warning("could not delete a pod", pod=name, error=repr(error))
