"""What the service holds over time, and whether that levels off."""

import statistics
import urllib.request
from contextlib import suppress

import psutil

MIB = 1 << 20
# By how much the last quarter of a soak may stand above the second: a share, and an amount.
SLACK = {
    "memory_mb": (0.05, 2),
    "python_blocks": (0.02, 20_000),
    "descriptors": (0.1, 10),
    "tasks": (0.1, 20),
    "threads": (0, 4),
    "sandboxes": (0, 3),
    "sandbox_mb": (0.2, 2),
    "journal_mb": (0.25, 4),
}


def metrics(rig):
    with urllib.request.urlopen(f"{rig.service.http}/metrics", timeout=10) as page:
        lines = [line.rpartition(" ") for line in page.read().decode().splitlines()]
    return {name: float(value) for name, _, value in lines if not name.startswith("#")}


def sample(rig):
    service, inside, sandboxes = rig.process(), metrics(rig), rig.sandboxes()
    sizes = []
    for relay in filter(None, sandboxes):
        with suppress(psutil.NoSuchProcess):
            sizes.append(sum(each.memory_info().rss for each in (relay, *relay.children())))
    return {
        "memory_mb": service.memory_info().rss / MIB,
        "python_blocks": inside["load_blocks"],
        "descriptors": service.num_fds(),
        "tasks": inside["load_tasks"],
        "threads": service.num_threads(),
        "sandboxes": len(sandboxes),
        "sandbox_mb": statistics.median(sizes or [0]) / MIB,
        "journal_mb": rig.journal_bytes() / MIB,
    }


def quarters(samples):
    """For each quantity, its median in each quarter of the samples."""
    count = len(samples)
    parts = [samples[count * n // 4 : count * (n + 1) // 4] for n in range(4)]
    return {name: [statistics.median(s[name] for s in part) for part in parts] for name in SLACK}


def still_growing(levels):
    """The first quarter is for warming up."""
    return [
        f"{name} does not level off: {', '.join(f'{level:,.0f}' for level in levels[name])}"
        for name, (share, amount) in SLACK.items()
        if levels[name][3] > levels[name][1] * (1 + share) + amount
    ]
