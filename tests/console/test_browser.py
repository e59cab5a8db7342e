"""The console as people use it, in Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys
from datetime import timedelta, timezone

import pytest
from playwright.sync_api import expect, sync_playwright

from sandgate.demo import warehouse
from tests.console.setting import OFFLINE, token
from tests.harness import eventually

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

HOSTILE = "<img src=x id=injected>\u202egpj.exe\x1b[2J\u200b"
AS_TEXT = r"<img src=x id=injected>\u202egpj.exe\x1b[2J\u200b"


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def page(chromium, service):
    """Fails a test whose page throws, breaks its policy or loads anything from elsewhere."""
    faults = []
    with chromium.new_context(base_url=service.http) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(service.http) or faults.append(sent))
        yield page
    assert not faults


def enter(page, name="supervisor", path="/"):
    page.goto(path)
    page.get_by_label("Access token").fill(token(name))
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()


def button(within, name):
    return within.get_by_role("button", name=name)


def states(client, run):
    return [call.state for call in client.calls(run.id)]


def test_a_webhook_s_link_leads_through_sign_in_to_an_approved_plan(page, client):
    run = client.execute(warehouse.SCRIPT, user="shift-lead", preview=True)
    enter(page, path=f"/runs/{run.id}")
    card = page.locator(".request")
    for text in "A plan of 13 calls", "shift-lead", "Assign an open task", "W-17", "in 24 hours":
        expect(card).to_contain_text(text)
    expect(card.locator("tbody tr")).to_have_count(13)
    button(card, "Approve 13").click()
    expect(card.get_by_role("status")).to_have_text("13 calls approved.")
    expect(page.locator("h1")).to_contain_text("Succeeded")
    expect(page.locator("#output")).to_contain_text("Assigned 13 of 37")
    expect(page.locator("#summary")).to_contain_text("stayed out of the model")
    assert {call.decided_by for call in client.calls(run.id) if call.write} == {"supervisor"}


@pytest.mark.thorough
def test_updates_neither_move_a_button_nor_wipe_a_reason_nor_widen_a_decision(page, client):
    earlier = client.execute("await save(note='earlier')")
    run = client.execute(
        "async def later():\n"
        "    await save(note='opener')\n"
        "    await save(note='late')\n"
        "await asyncio.gather(later(), save(note='shown'))"
    )
    enter(page)
    cards = page.locator(".request")
    approve, reason = button(cards.nth(1), "Approve"), cards.nth(1).get_by_label("Reason")
    reason.fill("half a thou")
    place = approve.bounding_box()

    client.deny(earlier.approvals[0].id)
    client.approve(*(a.id for a in run.approvals if a.arguments == {"note": "opener"}))
    expect(cards.nth(0)).to_contain_text("No longer waiting")
    expect(cards.nth(2).locator(".shared")).to_contain_text("late")
    expect(approve).to_have_text("Approve 1")
    assert approve.bounding_box() == place
    expect(reason).to_have_value("half a thou")
    expect(reason).to_be_focused()

    approve.click()
    expect(cards.nth(1).get_by_role("status")).to_have_text("1 call approved.")
    assert [approval.arguments for approval in client.approvals()] == [{"note": "late"}]


@pytest.mark.thorough
def test_denying_by_keyboard_gives_the_script_the_reason(page, client):
    run = client.execute("try: await save(note=1)\nexcept ToolDenied as denial: print(denial)")
    enter(page)
    expect(button(page, "Deny")).to_be_enabled()
    page.get_by_label("Reason").focus()
    page.keyboard.type("wrong shelf")
    for key in "Enter", "Tab", "Enter":  # The first must not decide.
        page.keyboard.press(key)
    expect(page.locator(".outcome")).to_have_text("1 call denied.")
    assert "wrong shelf" in client.wait(run.id).stdout


@pytest.mark.thorough
def test_a_call_that_is_unticked_comes_back_on_its_own(page, client):
    run = client.execute("await asyncio.gather(*(save(note=n) for n in range(3)))")
    enter(page)
    page.locator("[name=id]").nth(1).uncheck()
    button(page, "Approve 2").click()
    button(page.locator(".request").nth(1), "Deny").click()
    client.wait(run.id, past_approvals=True)
    assert states(client, run)[:2] == ["succeeded", "denied"]


@pytest.mark.thorough
def test_a_plan_of_500_calls_is_one_decision_on_a_phone(page, client):
    page.set_viewport_size({"width": 360, "height": 740})
    enter(page)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    run = client.execute("for n in range(500): await save(note='a' * 90, amount=n)", preview=True)
    expect(page.locator("tbody tr")).to_have_count(500)
    expect(page.get_by_text("Nothing is waiting")).to_be_hidden()
    assert page.locator(".request").bounding_box()["height"] < 1200
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    button(page, "Approve 500").click()
    assert client.wait(run.id, past_approvals=True).state == "succeeded"
    assert states(client, run) == ["succeeded"] * 500


@pytest.mark.thorough
def test_a_failed_decision_says_so_and_can_be_repeated(page, client):
    client.execute("await save(note=1)")
    enter(page)
    page.context.set_offline(True)
    button(page, "Approve").click()
    expect(page.locator(".toast")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    button(page, "Approve").click()
    expect(page.locator(".outcome")).to_have_text("1 call approved.")


def test_hostile_text_stays_text_on_every_page(page, client):
    run = client.execute(
        f"x = {HOSTILE!a}  # {HOSTILE}\nprint(await echo(text=x))\nawait save(note={{x: x}})",
        user="<img src=x id=injected>\u202e",
    )
    enter(page, "owner")
    here = f"/runs/{run.id}"
    shown = {
        "/": [".shared dd dt", ".shared dd dd", ".code"],
        here: ["#output", "#call-1 pre"],
        f"{here}/calls/1": ["pre"],
        "/runs": [],
        "/tools?q=save a note": [],
        '/runs?user="><img src=x id=injected>': [],
    }
    for path, places in shown.items():
        page.goto(path)
        for place in places:
            expect(page.locator(place)).to_contain_text(AS_TEXT)
        expect(page.locator("#injected")).to_have_count(0)
        assert not re.search("[\u202e\x1b\u200b]", page.content())


def test_another_tenant_and_a_missing_role(page, client):
    run = client.execute("await save(note=1)")
    enter(page, "stranger", f"/runs/{run.id}")
    expect(page.locator("h1")).to_have_text("Not found")
    button(page, "Sign out").click()
    enter(page, "auditor", f"/runs/{run.id}")
    expect(page.locator(".request")).to_contain_text("Waiting for someone")
    expect(button(page, "Approve")).to_have_count(0)
    expect(page.get_by_role("link", name="Try it")).to_have_count(0)
    page.goto("/try")
    expect(page.locator("h1")).to_have_text("Not allowed")


@pytest.mark.thorough
def test_a_typed_script_is_watched_as_it_runs(page, client):
    enter(page, "owner", "/try")
    page.get_by_label("Python script").fill(f"print({HOSTILE!a})\nawait asyncio.sleep(100)")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#printed")).to_contain_text(AS_TEXT)
    expect(page.locator("#result .badge")).to_have_text("Running")
    client.cancel(page.locator("#result a").get_attribute("href").split("/")[-1])
    expect(page.locator("#result .badge")).to_have_text("Cancelled")


@pytest.mark.thorough
def test_a_day_in_the_filter_is_the_reader_s_own(chromium, service, client):
    run = client.execute("pass", user="traveller")
    # These zones are 25 hours apart, so they never share a date.
    day = run.created_at.astimezone(timezone(timedelta(hours=14))).date()
    for zone, matches in ("Pacific/Kiritimati", 1), ("Pacific/Pago_Pago", 0):
        with chromium.new_context(base_url=service.http, timezone_id=zone) as context:
            page = context.new_page()
            enter(page, "auditor", "/runs")
            for label, value in ("User", "traveller"), ("From", day), ("To", day):
                page.get_by_label(label, exact=True).fill(str(value))
            button(page, "Filter").click()
            page.wait_for_url(re.compile("until="))
            expect(page.locator("tbody tr")).to_have_count(matches)


@pytest.mark.thorough
def test_the_demo_opens_on_a_waiting_plan(chromium, tmp_path):
    opened, opener = tmp_path / "opened", tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    opener.chmod(0o755)
    command = [sys.executable, "-m", "sandgate", "demo", "--console"]
    variables = os.environ | {"BROWSER": str(opener)}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as demo:
        try:
            address = eventually(lambda: opened.exists() and opened.read_text().strip(), 90)
            with chromium.new_page() as page:
                page.goto(address)
                button(page, "Approve 13").click()
                assert "token" not in page.url
                page.get_by_role("link", name="Open the run").click()
                expect(page.locator("h1")).to_contain_text("Succeeded")
        finally:
            demo.send_signal(signal.SIGINT)
        assert address in demo.stdout.read()
    assert demo.returncode == 0
