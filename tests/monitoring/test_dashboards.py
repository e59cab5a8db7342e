"""The dashboards against Grafana's own SDK."""

import json
import runpy

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import prometheus
from grafana_foundation_sdk.models.dashboard import Dashboard

from tests.kubernetes.programs import CHART, ROOT

FILES = {path.name: path.read_text() for path in sorted(CHART.glob("dashboards/*.json"))}


def through_the_sdk(document):
    """The document as Grafana's models understand it. They drop what they do not know."""
    register_default_plugins()
    return json.loads(JSONEncoder().encode(Dashboard.from_json(document)))


def test_the_files_are_what_the_generator_builds():
    built = runpy.run_path(ROOT / "helm/dashboards.py")["files"]()
    assert built == FILES, "run python helm/dashboards.py"


@pytest.mark.parametrize("name", FILES)
def test_grafanas_models_know_every_field(name):
    document = json.loads(FILES[name])
    assert through_the_sdk(document) == document
    for panel in Dashboard.from_json(document).panels:
        assert all(isinstance(target, prometheus.Dataquery) for target in panel.targets)

    document["panels"][0]["targets"][0]["expression"] = "a misspelt field"
    assert through_the_sdk(document) != document
