"""The alerts, their tests and their runbook."""

import re
from pathlib import Path

import pytest
import yaml

from tests.kubernetes.programs import CHART, ROOT, run

RULES = CHART / "files/alerts.yaml"
CASES = Path(__file__).with_name("alerts_test.yaml")
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]


@pytest.mark.thorough
def test_promtool_accepts_the_rules_and_passes_their_cases():
    run("promtool", "check", "rules", "--lint-fatal", RULES)
    run("promtool", "test", "rules", CASES)


def test_each_alert_has_a_case_in_which_it_fires_and_one_in_which_it_is_quiet():
    shown = {
        (check["alertname"], "exp_alerts" in check)
        for case in yaml.safe_load(CASES.read_text())["tests"]
        for check in case["alert_rule_test"]
    }
    assert shown == {(alert, fires) for alert in ALERTS for fires in (True, False)}


def test_each_alert_has_a_runbook_entry():
    guide = (ROOT / "docs/monitoring.md").read_text()
    assert re.findall(r"^### (Sandgate\w+)$", guide, re.MULTILINE) == ALERTS
