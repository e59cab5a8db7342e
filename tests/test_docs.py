"""The docs name only files and tests that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_each_promise_names_tests_that_exist():
    promises = re.findall(r"^\| [1-6] \|.*", (ROOT / "docs/security.md").read_text(), re.MULTILINE)
    assert len(promises) == 6
    for promise in promises:
        files = re.findall(r"\(\.\./(tests/\S+)\): ([^;|]+)", promise)
        assert files
        for path, names in files:
            for name in re.findall(r"`(\w+)`", names):
                assert f"def {name}(" in (ROOT / path).read_text()
