"""A real Prometheus, with the chart's rules, and the dashboards' queries to put to it."""

import json
from contextlib import contextmanager

import httpx2

from tests.harness import free_port
from tests.kubernetes.programs import CHART, eventually, serving

VARIABLES = {"$job": "sandgate", "$__rate_interval": "5m", "$__range": "1h"}


def dashboard_queries():
    for path in CHART.glob("dashboards/*.json"):
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                query = target["expr"]
                for name, value in VARIABLES.items():
                    query = query.replace(name, value)
                yield query


class Prometheus:
    def __init__(self, client):
        self._client = client

    def get(self, path, **parameters):
        return (
            self._client.get(f"/api/v1/{path}", params=parameters).raise_for_status().json()["data"]
        )

    def values(self, query):
        """The numbers that the query gives now. A quantile of nothing is not one."""
        samples = (each["value"][1] for each in self.get("query", query=query)["result"])
        return [float(sample) for sample in samples if sample != "NaN"]


@contextmanager
def scraping(folder, discovery):
    """`discovery` is the part of a scrape configuration that finds the replicas."""
    configuration = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(CHART / "files/alerts.yaml")],
        "scrape_configs": [{"job_name": "sandgate"} | discovery],
    }
    (folder / "prometheus.yml").write_text(json.dumps(configuration))
    port = free_port("127.0.0.1")
    options = (
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{port}",
        "--log.level=error",
    )
    with (
        serving("127.0.0.1", port, "prometheus", *options),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        eventually(lambda: client.get("/-/ready").is_success)
        yield Prometheus(client)
