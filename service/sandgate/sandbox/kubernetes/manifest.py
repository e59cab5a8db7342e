"""The runner pod. No I/O happens here."""

import msgspec
from lightkube.resources.core_v1 import Pod

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.sandbox.launch import USER_ID, container_memory_mb, relay_command
from sandgate_bridge import listen
from sandgate_bridge.settings import SCRATCH

CONTAINER = "runner"
OWNER_LABEL = "sandgate/owner"


def runner_pod(
    name: str, config: SandboxConfig, limits: Limits, owner_uid: str, certificate: str
) -> Pod:
    settings = config.kubernetes
    memory_mb = container_memory_mb(limits)
    cpu_limit = {"cpu": settings.cpu_limit} if settings.cpu_limit else {}
    container = {
        "name": CONTAINER,
        "image": config.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": [*relay_command(config, limits, module=listen.__name__), certificate],
        "ports": [{"name": "relay", "containerPort": listen.PORT}],
        "resources": {
            "requests": {
                "cpu": settings.cpu_request,
                "memory": f"{min(settings.memory_request_mb, memory_mb)}Mi",
            },
            "limits": {"memory": f"{memory_mb}Mi"} | cpu_limit,
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        # Runtimes add three places that anyone may write to, where one run could leave something
        # for the next. Two are covered, and the third is put where only root can reach it.
        "volumeMounts": [
            {"name": "scratch", "mountPath": SCRATCH},
            {"name": "nothing", "mountPath": "/dev/shm", "readOnly": True},
            {"name": "nothing", "mountPath": "/dev/mqueue", "readOnly": True},
        ],
        "terminationMessagePath": "/root/termination-log",
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": settings.owner, "uid": owner_uid}
    metadata = {
        "name": name,
        "labels": settings.labels | {OWNER_LABEL: owner_uid},
        # A mesh's sidecar would bring a network identity into the sandbox.
        "annotations": {"sidecar.istio.io/inject": "false", "linkerd.io/inject": "disabled"}
        | settings.annotations,
        # `kubectl drain` refuses to evict a pod that has no controller.
        "ownerReferences": [owner | {"controller": True}],
    }
    spec = {
        "containers": [container],
        "restartPolicy": "Never",
        "activeDeadlineSeconds": settings.deadline_seconds,
        # With none, an evicted pod would be gone before the service could read why.
        "terminationGracePeriodSeconds": 2,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "sandbox",
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER_ID,
            "runAsGroup": USER_ID,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumes": [
            {
                "name": "scratch",
                "emptyDir": {"medium": "Memory", "sizeLimit": f"{limits.scratch_mb}Mi"},
            },
            {"name": "nothing", "emptyDir": {}},
        ],
        "imagePullSecrets": [{"name": secret} for secret in settings.image_pull_secrets],
        "runtimeClassName": settings.runtime_class_name,
        "priorityClassName": settings.priority_class_name,
        "nodeSelector": settings.node_selector,
        "tolerations": settings.tolerations,
        "affinity": settings.affinity,
    }
    return msgspec.convert({"metadata": metadata, "spec": spec}, Pod)
