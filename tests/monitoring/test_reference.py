"""The metrics reference against the registry."""

import re

from prometheus_client.metrics import MetricWrapperBase

from sandgate import metrics
from tests.kubernetes.programs import CHART, ROOT


def registered():
    """Each metric's type and labels, by the name under which it is scraped."""
    return {
        family.name + "_total" * (family.type == "counter"): (family.type, list(metric._labelnames))
        for metric in vars(metrics).values()
        if isinstance(metric, MetricWrapperBase)
        for family in metric.describe()
    }


def test_the_reference_lists_exactly_the_registered_metrics():
    guide = (ROOT / "docs/monitoring.md").read_text()
    rows = re.findall(r"^\| `(sandgate_\w+)` \| (\w+) \|(.*?)\|", guide, re.MULTILINE)
    documented = {name: (kind, re.findall(r"`(\w+)`", labels)) for name, kind, labels in rows}
    assert documented == registered()


def test_alerts_and_dashboards_use_only_registered_metrics():
    for path in CHART / "files/alerts.yaml", *CHART.glob("dashboards/*.json"):
        names = re.findall(r"\bsandgate_\w+", path.read_text())
        assert {re.sub("_(bucket|count)$", "", name) for name in names} <= registered().keys()
