"""Runs every Python example in the docs as it stands."""

import re
from pathlib import Path

import pytest

from sandgate.demo import expenses
from tests.client.scripted_model import scripted_model

DOCS = Path(__file__).parents[2] / "docs"
SPENT = [item for item in expenses.expenses("E002", "2026-Q3") if item["status"] == "approved"]
BUDGET = expenses.budget("E001", "2026-Q3")["travel_cents"]
TOTAL = sum(item["amount_cents"] for item in expenses.expenses("E001", "2026-Q3"))
# What each example of a page must print, in order.
PRINTS = {
    "client": ["succeeded 20", "0\n1\n2\n", f"{BUDGET}\n", '"reason": "over budget"}'],
    "approvals": ['"reason": "over budget"}', "3 calls planned\nsucceeded", "succeeded ['expenses"],
    "../README": ["20 checked\n"],
    "scripts": ["{'E001': "],
    "sessions": [f"\n{TOTAL}\n"],
    "own-tools": ["0.92", '{"sku":"A-1","units":7}'],
    "files": ["budgets.json application/json b'[{", " 588890\n"],
    "saved-scripts": [f"\n{sum(item['amount_cents'] for item in SPENT)}\n"],
    "models": [expenses.direct_answer().strip()] * 3,
}
TURNS = [
    ("search_tools", {"query": "travel budget"}),
    ("describe_tools", {"names": ["get_expenses"]}),
    ("run_python", {"code": expenses.SCRIPT}),
]


def examples():
    for page, outputs in PRINTS.items():
        blocks = re.findall(
            r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.M | re.S
        )
        for number, (code, output) in enumerate(zip(blocks, outputs, strict=True), 1):
            marks = [pytest.mark.thorough] if page == "models" else []  # the SDKs load slowly
            yield pytest.param(code, output, id=f"{page}-{number}", marks=marks)


@pytest.mark.parametrize(("code", "output"), list(examples()))
def test_example(code, output, service, monkeypatch, capsys):
    assert len([line for line in code.splitlines() if line.strip()]) <= 10
    with scripted_model(TURNS) as environment:
        environment |= {"SANDGATE_SERVER": service.grpc, "SANDGATE_TOKEN": service.token}
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        exec(code, {"__name__": "__main__"})
    assert output in capsys.readouterr().out


def test_no_page_has_examples_that_are_not_run():
    with_examples = {page.stem for page in DOCS.glob("*.md") if "```python" in page.read_text()}
    assert with_examples <= set(PRINTS)
