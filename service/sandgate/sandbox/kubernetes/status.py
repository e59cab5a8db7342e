"""What a pod's status means for the pool. No I/O happens here."""

from datetime import datetime, timedelta

from lightkube.models.core_v1 import ContainerState, PodCondition
from lightkube.resources.core_v1 import Pod

# A container that waits for any other reason, such as ErrImagePull, needs an operator.
_ON_ITS_WAY = (None, "ContainerCreating", "PodInitializing")


def _state(pod: Pod) -> ContainerState:
    statuses = pod.status and pod.status.containerStatuses
    return (statuses[0].state if statuses else None) or ContainerState()


def _condition(pod: Pod, kind: str, value: str) -> PodCondition | None:
    conditions = (pod.status and pod.status.conditions) or []
    return next((each for each in conditions if (each.type, each.status) == (kind, value)), None)


def _explain(reason: str | None, message: str | None) -> str:
    return ": ".join(filter(None, (reason, message)))


def address(pod: Pod) -> str | None:
    """Where to connect, once the container runs."""
    return pod.status.podIP if pod.status and _state(pod).running else None


def placed(pod: Pod) -> bool:
    return bool(pod.spec and pod.spec.nodeName)


def unplaced(pod: Pod) -> str | None:
    """Why the scheduler finds no node for it."""
    condition = _condition(pod, "PodScheduled", "False")
    return _explain(condition.reason, condition.message) if condition else None


def stuck(pod: Pod) -> str | None:
    """Why its node cannot start the container."""
    waiting = _state(pod).waiting
    if waiting and waiting.reason not in _ON_ITS_WAY:
        return _explain(waiting.reason, waiting.message)
    return None


def out_of_memory(pod: Pod) -> bool:
    ended = _state(pod).terminated
    return ended is not None and ended.reason == "OOMKilled"


def ending(pod: Pod) -> str | None:
    """Why it has ended or is about to. What was done to the pod explains more than an exit code."""
    if disruption := _condition(pod, "DisruptionTarget", "True"):
        return _explain(disruption.reason, disruption.message)
    if pod.status and pod.status.phase == "Failed" and pod.status.reason:
        return _explain(pod.status.reason, pod.status.message)
    if pod.metadata and pod.metadata.deletionTimestamp:
        return "it was deleted"
    if ended := _state(pod).terminated:
        return _explain(f"{ended.reason} (exit code {ended.exitCode})", ended.message)
    return None


def abandoned(pod: Pod, now: datetime, start_seconds: float) -> bool:
    """Whether no live service can have a use for it. A running pod ends without its service."""
    phase = pod.status and pod.status.phase
    if phase == "Pending" and pod.metadata and pod.metadata.creationTimestamp:
        return now - pod.metadata.creationTimestamp > timedelta(seconds=2 * start_seconds)
    return phase in ("Succeeded", "Failed")
