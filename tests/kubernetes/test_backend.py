"""Runner pods on a real cluster, and what becomes of those that fail."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import pytest

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SetupError, Unavailable
from sandgate.sandbox.kubernetes import manifest, open_backend
from sandgate.sandbox.pool import open_pool
from sandgate_bridge import frames
from sandgate_bridge.messages import Ended, Ending, Heartbeat, Job, Output
from tests.kubernetes import cluster
from tests.kubernetes.cluster import kubectl, pods
from tests.kubernetes.programs import eventually

pytestmark = pytest.mark.kubernetes


@pytest.fixture
def namespace():
    with cluster.namespace() as name:
        yield name


def settings(namespace, **kubernetes):
    return SandboxConfig(**cluster.sandbox_settings(namespace, **kubernetes), warm=0)


@asynccontextmanager
async def backend_for(config):
    backend = await open_backend(config, Limits())
    try:
        yield backend
    finally:
        await backend.close()


def job(source):
    return Job({}, {}, "seed", False, 30, 512, [], source.encode())


async def finish(sandbox):
    output = b""
    while not isinstance(message := await sandbox.receive(), Ended):
        if isinstance(message, Output):
            output += message.body
    return output.decode(), message


async def execute(pool, source):
    sandbox = await pool.acquire("tenant", "")
    sandbox.start(job(source), {})
    try:
        return await finish(sandbox)
    finally:
        pool.release(sandbox)


def names(namespace):
    return {pod["metadata"]["name"] for pod in pods(namespace)}


def evict(namespace, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{namespace}/pods/{name}/eviction"
    kubectl("create", f"--raw={path}", "--filename=-", input=json.dumps(eviction))


async def test_a_pod_is_as_configured_holds_no_secret_and_goes_with_its_owner(namespace):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    cluster.apply(runtime | {"metadata": {"name": "plain"}})
    toleration = {"key": "sandboxes", "operator": "Exists"}
    config = settings(
        namespace, runtime_class_name="plain", tolerations=[toleration], cpu_limit="1"
    )

    async with open_pool(config, Limits()) as pool:
        assert pool.carried_over == []
        output, _ = await execute(pool, "import os; print(list(os.environ), os.listdir('/run'))")
        assert "KUBERNETES" not in output and "secrets" not in output

        [pod] = pods(namespace)
        spec = pod["spec"]
        assert (spec["runtimeClassName"], spec["restartPolicy"]) == ("plain", "Never")
        assert spec["containers"][0]["resources"]["limits"]["cpu"] == "1"
        assert toleration in spec["tolerations"]
        assert all("emptyDir" in volume for volume in spec["volumes"])
        assert not {"env", "envFrom"} & spec["containers"][0].keys()
        assert "PRIVATE KEY" not in json.dumps(pod)

        kubectl("delete", "configmap", config.kubernetes.owner, f"--namespace={namespace}")
        await asyncio.to_thread(eventually, lambda: not pods(namespace))

    with pytest.raises(SetupError, match=f"ConfigMap {namespace}/sandgate-sandboxes"):
        await open_backend(config, Limits())


async def test_a_pod_that_the_api_refuses_gives_the_apis_reason(namespace):
    with pytest.raises(SetupError, match='RuntimeClass "absent" not found'):
        async with open_pool(settings(namespace, runtime_class_name="absent"), Limits()):
            pass


async def test_an_image_that_cannot_be_pulled_is_named(namespace):
    config = settings(namespace).model_copy(update={"image": "localhost/missing:1"})
    with pytest.raises(SetupError, match=r"(ErrImagePull|ImagePullBackOff).*localhost/missing"):
        async with open_pool(config, Limits()):
            pass
    eventually(lambda: not pods(namespace))


async def test_an_evicted_then_unschedulable_pool_says_why_and_recovers(namespace):
    kubectl("label", "node/node", f"{namespace}=yes")
    config = settings(namespace, node_selector={namespace: "yes"})

    async with open_pool(config, Limits()) as pool:
        sandbox = await pool.acquire("tenant", "")
        sandbox.start(job("import time; print('so far'); time.sleep(100)"), {})
        assert (await sandbox.receive()).body.startswith(b"so far")
        kubectl("label", "node/node", f"{namespace}-")
        evict(namespace, *names(namespace))
        _, ended = await finish(sandbox)
        pool.release(sandbox)
        assert ended.ending == Ending.LOST and b"EvictionByEvictionAPI" in ended.body

        with pytest.raises(Unavailable, match=r"cannot be scheduled.*node affinity/selector"):
            await pool.acquire("tenant", "")
        # The pod stays pending, as a cluster autoscaler needs, and is the one that serves next.
        [pending] = pods(namespace, "--field-selector=status.phase=Pending")
        kubectl("label", "node/node", f"{namespace}=yes")
        assert (await execute(pool, "print(1)"))[0] == "1\n"
        assert names(namespace) == {pending["metadata"]["name"]}


async def test_a_script_that_the_kernel_kills_for_memory_is_reported_so(namespace, monkeypatch):
    # Pods are sized so that the relay's own watchdog comes first. This one is too small for that.
    monkeypatch.setattr(manifest, "container_memory_mb", lambda limits: 100)
    async with open_pool(settings(namespace), Limits()) as pool:
        output, ended = await execute(pool, "print('so far'); block = b'x' * (300 << 20)")
        assert (output, ended.ending) == ("so far\n", Ending.OUT_OF_MEMORY)
        assert (await execute(pool, "print(len(b'x' * (20 << 20)))"))[0] == f"{20 << 20}\n"


async def test_a_whole_pod_that_is_killed_for_memory_is_reported_so(namespace, monkeypatch):
    monkeypatch.setattr(manifest, "container_memory_mb", lambda limits: 100)
    async with backend_for(settings(namespace)) as backend:
        pod = await backend.create()
        # The relay keeps this frame whole, which makes it the largest process.
        pod.writer.write(frames.encode(Heartbeat(body=bytes(150 << 20))))
        with suppress(OSError):
            await pod.reader.read()
        out_of_memory, account = await pod.cause_of_death()
        await pod.destroy()
    assert out_of_memory and "OOMKilled" in account


async def test_a_pod_ends_at_its_deadline(namespace):
    async with backend_for(settings(namespace)) as backend:
        pod = await backend.create()
        assert pods(namespace)[0]["spec"]["activeDeadlineSeconds"] == 86_400
        sooner = json.dumps({"spec": {"activeDeadlineSeconds": 1}})
        kubectl("patch", "pod", pod.name, f"--namespace={namespace}", f"--patch={sooner}")
        with suppress(OSError):
            await pod.reader.read()
        out_of_memory, account = await pod.cause_of_death()
        await pod.destroy()
    assert not out_of_memory and "DeadlineExceeded" in account


async def test_a_sweep_takes_a_dead_services_pod_and_leaves_a_live_ones(namespace):
    config = settings(namespace)
    async with backend_for(config) as dead, backend_for(config) as live:
        orphan, kept = await asyncio.gather(dead.create(), live.create())
        orphan.writer.transport.abort()
        ended = "--field-selector=status.phase=Succeeded"
        await asyncio.to_thread(eventually, lambda: pods(namespace, ended))

        await dead.sweep()
        eventually(lambda: names(namespace) == {kept.name})
        await orphan.destroy()
        await kept.destroy()
