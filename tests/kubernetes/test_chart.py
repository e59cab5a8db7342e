"""What the chart renders and what it refuses. No cluster is needed."""

import json
import subprocess
from importlib.metadata import version

import pytest
import yaml

from sandgate.config.load import load_config
from sandgate.config.root import Config
from sandgate.sandbox.kubernetes.manifest import OWNER_LABEL
from sandgate_bridge.listen import PORT
from tests.kubernetes.programs import CHART, HELM

pytestmark = pytest.mark.thorough

POSTGRES = {"database": {"existingSecret": "journal"}}
EVERYTHING = POSTGRES | {
    "autoscaling": {"enabled": True},
    "tls": {"existingSecret": "certificate"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True, "runbookUrl": "https://wiki.example/monitoring"},
    "dashboards": {"enabled": True},
}


def template(values, release="gate"):
    return subprocess.run(
        [HELM, "template", release, CHART, "--namespace=agents", "--values=-"],
        input=json.dumps({"image": {"repository": "registry.example/sandgate"}} | values),
        capture_output=True,
        text=True,
    )


def render(values, release="gate"):
    """Each object by its kind and name, less the name that they all start with."""
    result = template(values, release)
    assert result.returncode == 0, result.stderr
    return {
        each["kind"] + each["metadata"]["name"].removeprefix("gate-sandgate"): each
        for each in yaml.safe_load_all(result.stdout)
        if each
    }


@pytest.fixture
def configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("POD_IP", "10.1.2.3")
    monkeypatch.setenv("SANDGATE_TOKEN", "the-generated-token")

    def load(values):
        path = tmp_path / "sandgate.json"
        path.write_text(render(values)["ConfigMap"]["data"]["sandgate.json"])
        return load_config(path)

    return load


def test_the_chart_passes_lint_and_has_the_packages_version():
    subprocess.run([HELM, "lint", "--strict", CHART, "--set=image.repository=x"], check=True)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("sandgate")


def test_the_charts_defaults_are_the_services(configuration):
    config, defaults = configuration({}), Config()
    named = {"namespace", "owner", "labels"}
    assert config.sandbox.kubernetes.model_dump(
        exclude=named
    ) == defaults.sandbox.kubernetes.model_dump(exclude=named)
    assert config.shutdown_seconds == defaults.shutdown_seconds
    assert config.sandbox.image == f"registry.example/sandgate-runner:{version('sandgate')}"
    assert config.listen.advertise == "10.1.2.3:7420"


def test_values_reach_the_service_as_they_were_written(configuration):
    config = configuration(
        {
            "config": {
                "mcpServers": {"a": {"command": "x", "args": ["{{ .Release }}", "no", "<&>\n"]}},
                "keys": [{"name": "backend", "token": "another-token"}],
                "limits": {"calls": 20_000_000},
                "sandbox": {"warm": 0},
            },
            "sandbox": {
                "runtimeClassName": "gvisor",
                "nodeSelector": {"sandboxes": "true"},
                "tolerations": [{"key": "sandboxes", "operator": "Exists"}],
                "cpuRequest": 1,
            },
        }
    )
    assert list(config.servers["a"].args) == ["{{ .Release }}", "no", "<&>\n"]
    assert [key.name for key in config.keys] == ["helm", "backend"]
    assert (config.limits.calls, config.sandbox.warm) == (20_000_000, 0)
    pods = config.sandbox.kubernetes
    assert (pods.runtime_class_name, pods.cpu_request) == ("gvisor", "1")
    assert pods.node_selector == {"sandboxes": "true"}
    assert pods.tolerations == [{"key": "sandboxes", "operator": "Exists"}]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"replicas": 2}, "needs PostgreSQL"),
        ({"autoscaling": {"enabled": True}}, "needs PostgreSQL"),
        ({"image": {"repository": ""}}, "Set image.repository"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"sandbox": {"runtimeClass": "gvisor"}}, "runtimeClass"),
        ({"config": {"polcy": []}}, "polcy"),
        ({"config": {"database_url": "postgresql://a:secret@b/c"}}, "database_url"),
        ({"config": {"sandbox": {"backend": "local"}}}, "backend"),
        ({"token": {"enabled": False}}, "config.keys or config.oidc"),
        ({"tls": {"requireClientCertificate": True}}, "tls.existingSecret"),
        ({"service": {"type": "LoadBalancer"}}, "networkPolicy.from"),
        ({"sandbox": {"namespace": {"name": "agents"}}}, "sandbox.namespace.create=false"),
    ],
)
def test_a_mistake_is_refused_with_the_reason(values, reason):
    result = template(values)
    assert result.returncode != 0
    assert reason in result.stderr


def test_the_schema_knows_each_key_of_the_configuration():
    schema = json.loads((CHART / "values.schema.json").read_text())
    the_charts_own = {"tls", "data_dir", "database_url", "shutdown_seconds"}
    keys = {field.alias or name for name, field in Config.model_fields.items()}
    assert set(schema["properties"]["config"]["properties"]) == keys - the_charts_own


def test_only_a_change_of_configuration_rolls_the_pods():
    def pod(values):
        return render(values)["Deployment"]["spec"]["template"]

    assert pod({}) == pod({"dashboards": {"enabled": True}})
    assert pod({}) != pod({"config": {"log_level": "debug"}})


def test_sqlite_never_has_two_writers_and_postgresql_never_has_no_replica():
    single, several = render({}), render(POSTGRES | {"replicas": 2})
    assert single["Deployment"]["spec"]["strategy"] == {"type": "Recreate"}
    assert "PersistentVolumeClaim" in single and "PodDisruptionBudget" not in single
    assert several["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert "PersistentVolumeClaim" not in several and "PodDisruptionBudget" in several


def test_an_existing_secret_replaces_the_generated_token():
    objects = render({"token": {"existingSecret": "mine", "secretKey": "bearer"}})
    assert "Secret" not in objects
    for spec in objects["Deployment"]["spec"]["template"]["spec"], objects["Pod-test"]["spec"]:
        [token] = (e for e in spec["containers"][0]["env"] if e["name"] == "SANDGATE_TOKEN")
        assert token["valueFrom"] == {"secretKeyRef": {"name": "mine", "key": "bearer"}}


def test_network_policies_select_the_pods_that_they_are_meant_for(configuration):
    objects = render({})
    runners = objects["NetworkPolicy-sandboxes"]["spec"]
    service_labels = objects["Deployment"]["spec"]["template"]["metadata"]["labels"]

    assert runners["podSelector"]["matchLabels"] == configuration({}).sandbox.kubernetes.labels
    assert "Egress" in runners["policyTypes"] and "egress" not in runners
    [rule] = runners["ingress"]
    assert rule["ports"] == [{"port": PORT}]
    assert [peer["podSelector"]["matchLabels"] for peer in rule["from"]] == [service_labels]

    clients, replicas = objects["NetworkPolicy"]["spec"]["ingress"]
    assert clients["from"][0]["podSelector"]["matchExpressions"][0]["key"] == OWNER_LABEL
    assert {"podSelector": {"matchLabels": service_labels}} in replicas["from"]


def test_monitoring_objects_agree_with_each_other():
    objects = render(EVERYTHING)
    monitor = objects["ServiceMonitor"]
    [endpoint] = monitor["spec"]["endpoints"]
    job = endpoint["relabelings"][0]["replacement"]

    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    selector = monitor["spec"]["selector"]["matchLabels"]
    assert selector.items() <= objects["Service"]["metadata"]["labels"].items()
    assert endpoint["tlsConfig"]["serverName"] == "gate-sandgate.agents.svc"
    [group] = objects["PrometheusRule"]["spec"]["groups"]
    for rule in group["rules"]:
        assert f'job="{job}"' in rule["expr"] and 'job="sandgate"' not in rule["expr"]
        assert rule["annotations"]["runbook_url"].endswith("#" + rule["alert"].lower())
    assert {
        name: json.loads(text) for name, text in objects["ConfigMap-dashboards"]["data"].items()
    } == {path.name: json.loads(path.read_text()) for path in CHART.glob("dashboards/*.json")}


def test_the_longest_release_name_still_gives_valid_names():
    for each in render(EVERYTHING, release="r" * 53).values():
        assert len(each["metadata"]["name"]) <= 63
