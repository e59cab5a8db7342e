"""The test cluster, for a process that runs under `.ci/kube-cluster exec`."""

import json
import secrets
import tempfile
from contextlib import contextmanager
from functools import cache

from tests.kubernetes.programs import ROOT, run
from tests.sandbox.engines import runner_image

# Where pods reach a server that a test starts.
NODE_IP = "10.240.0.1"


def kubectl(*arguments, **options):
    return run("kubectl", *arguments, **options)


def apply(*objects):
    listing = {"apiVersion": "v1", "kind": "List", "items": objects}
    kubectl("apply", "--filename=-", input=json.dumps(listing))


def pods(namespace, *options):
    listing = kubectl("get", "pods", f"--namespace={namespace}", "--output=json", *options)
    return json.loads(listing)["items"]


@cache
def load(image):
    """Copies a Docker image to the node, and returns its name there."""
    digest = run("docker", "inspect", "--format={{.Id}}", image).removeprefix("sha256:")[:12]
    name = f"localhost/sandgate-test:{digest}"
    # The node lists its images too late to be asked, so a ConfigMap records each one.
    if not kubectl("get", "configmap", f"image-{digest}", "--ignore-not-found"):
        run("docker", "tag", image, name)
        with tempfile.NamedTemporaryFile() as archive:
            run("docker", "save", f"--output={archive.name}", name)
            run(ROOT / ".ci/kube-cluster", "load", archive.name)
        run("docker", "rmi", name)
        kubectl("create", "configmap", f"image-{digest}")
    return name


@contextmanager
def namespace():
    """A new namespace that enforces the `restricted` Pod Security Standard."""
    name = f"test-{secrets.token_hex(3)}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    owner = {"name": "sandgate-sandboxes", "namespace": name}
    apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": owner},
    )
    try:
        yield name
    finally:
        kubectl("delete", "namespace", name, "--wait=false")


def sandbox_settings(namespace, **kubernetes):
    """The `sandbox` section that puts runner pods in a namespace made by `namespace()`."""
    return {
        "backend": "kubernetes",
        "image": load(runner_image()),
        "kubernetes": {"namespace": namespace, "cpu_request": "10m"} | kubernetes,
    }
