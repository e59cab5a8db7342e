"""Where and how the Kubernetes backend runs its pods."""

from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from sandgate.config.section import Section


class KubernetesConfig(Section):
    """Runner pods, for `backend: kubernetes`. The Helm chart fills this in from its values."""

    namespace: str | None = None
    """Where pods run. By default, the namespace of the service account or of the kubeconfig."""
    owner: str = "sandgate-sandboxes"
    """A ConfigMap in that namespace, which must exist. It owns the pods: they go when it does."""
    runtime_class_name: str | None = None
    """A RuntimeClass, such as one for gVisor or Kata Containers."""
    priority_class_name: str | None = None
    """A PriorityClass."""
    node_selector: dict[str, str] = {}
    """Labels that a node must have."""
    tolerations: list[dict[str, Any]] = []
    """Tolerations, as in a pod's spec."""
    affinity: dict[str, Any] = {}
    """Affinity, as in a pod's spec."""
    labels: dict[str, str] = {}
    """More labels for each pod."""
    annotations: dict[str, str] = {}
    """Annotations for each pod."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    """When a node pulls the runner image."""
    image_pull_secrets: list[str] = []
    """Secrets in the pods' namespace with which to pull it."""
    cpu_request: str = "50m"
    """The CPU that the scheduler reserves for each pod."""
    cpu_limit: str | None = None
    """The most CPU that each pod may use at once. By default, whatever its node has free."""
    memory_request_mb: PositiveInt = 128
    """The memory that the scheduler reserves for each pod. Its limit follows from `limits`."""
    start_seconds: PositiveFloat = 180
    """How long a pod may take to be placed, to pull its image and to start."""
    deadline_seconds: PositiveInt = 86_400
    """The age at which the node ends a pod, whatever it is doing. No session lasts longer."""
