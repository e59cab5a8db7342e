"""The chart, installed on the test cluster."""

import base64
import json

from sandgate import Client
from tests.kubernetes import cluster
from tests.kubernetes.cluster import kubectl
from tests.kubernetes.images import service_image
from tests.kubernetes.programs import CHART, HELM, eventually, run
from tests.sandbox.engines import runner_image


class Release:
    def __init__(self, namespace):
        self.namespace = namespace
        self.sandbox_namespace = f"{namespace}-sandgate-sandboxes"
        self.host = f"sandgate.{namespace}.svc"

    def helm(self, verb, *arguments, **options):
        return run(HELM, verb, f"--namespace={self.namespace}", "sandgate", *arguments, **options)

    def kubectl(self, *arguments):
        return kubectl(f"--namespace={self.namespace}", *arguments)

    def deploy(self, values):
        """Installs or upgrades, waits until only the new pods are left, and returns the notes."""
        repository, tag = cluster.load(service_image()).split(":")
        images = f"image.repository={repository},image.tag={tag}"
        repository, tag = cluster.load(runner_image()).split(":")
        images += f",sandbox.image.repository={repository},sandbox.image.tag={tag}"
        options = "--install", "--values=-", f"--set-string={images}"
        notes = self.helm("upgrade", CHART, *options, input=json.dumps(values))
        try:
            self.kubectl("rollout", "status", "deployment/sandgate", "--timeout=100s")
        except AssertionError:
            print(self.kubectl("describe", "pods"), self.logs())
            raise
        eventually(lambda: len(self.replicas()) == values.get("replicas", 1))
        return notes

    def replicas(self):
        """The address of each of the service's pods, by name."""
        pods = cluster.pods(self.namespace, "--selector=app.kubernetes.io/component=service")
        return {pod["metadata"]["name"]: pod["status"].get("podIP") for pod in pods}

    def logs(self):
        return self.kubectl("logs", "--selector=app.kubernetes.io/component=service", "--tail=50")

    def token(self):
        encoded = self.kubectl("get", "secret/sandgate", "--output=jsonpath={.data.token}")
        return base64.b64decode(encoded).decode()

    def client(self, host=None, **options):
        return Client(f"{host or self.host}:7420", token=self.token(), **options)

    def uninstall(self):
        self.helm("uninstall", "--ignore-not-found")
