"""The pages over HTTP: tenants, roles, paging, downloads and bad input."""

import html
import re
from urllib.parse import urljoin

import pytest

WRITE = "print(await save(note='private'))"


def links(response, pattern):
    return [html.unescape(link) for link in re.findall(f'href="({pattern})"', response.text)]


def test_another_tenant_sees_and_decides_nothing(visit, client):
    run = client.execute(f"await echo(text='private'); {WRITE}")
    owner, stranger = visit("owner"), visit("stranger")
    for tail in "", "/pending", "/calls/1", "/calls/1/result.txt", "/file?name=/stdout":
        assert owner.get(f"/runs/{run.id}{tail}").status_code == 200
        assert stranger.get(f"/runs/{run.id}{tail}").status_code == 404
    for path, sign in ("/", run.id), ("/runs", run.id), ("/tools", "desk.save"):
        assert sign in owner.get(path).text
        assert sign not in stranger.get(path).text
    assert "private" in owner.submit("/", runs=run.id).text
    assert "private" not in stranger.submit("/", runs=run.id).text
    assert stranger.approve(run).status_code == 404
    assert owner.approve(run).json()["message"] == "1 call approved."


@pytest.mark.parametrize(
    ("name", "statuses"),
    [
        ("agent", [303, 403, 200, 200]),
        ("supervisor", [200, 403, 200, 403]),
        ("auditor", [200, 200, 200, 403]),
    ],
)
def test_each_page_needs_its_role(visit, name, statuses):
    visitor = visit(name)
    assert [visitor.get(path).status_code for path in ("/", "/runs", "/tools", "/try")] == statuses


def test_each_action_needs_its_role(visit, client):
    run = client.execute(WRITE)
    for name in "agent", "auditor":
        assert visit(name).approve(run).status_code == 403
    assert visit("supervisor").approve(run).status_code == 200
    assert visit("supervisor").submit("/try", code="print(6 * 7)").status_code == 403
    assert '"42' in visit("agent").submit("/try", code="print(6 * 7)").text


def test_a_late_decision_reports_the_one_that_stands(visit, client):
    run = client.execute(WRITE)
    client.deny(run.approvals[0].id)
    assert visit("supervisor").approve(run).json() == {
        "message": "1 call had already been denied by owner.",
        "tone": "warn",
    }


def test_a_decision_without_ids_decides_nothing(visit, client):
    run = client.execute(WRITE)
    assert visit("owner").submit("/decide", decision="approve", run_id=run.id).status_code == 400
    assert len(client.approvals()) == 1


def test_further_calls_can_be_allowed(visit, client):
    run = client.execute("for n in range(3): await save(note=n)")
    visit("owner").approve(run, allow_next=2)
    assert client.wait(run.id).state == "succeeded"


def test_files_download_and_never_render(visit, client):
    name = 'é "a";.html'
    run = client.execute(f"open({'output/' + name!r}, 'w').write('<script>1</script>')")
    owner = visit("owner")
    (link,) = links(owner.get(f"/runs/{run.id}"), r'[^"]*/file\?[^"]*')
    response = owner.get(link.removeprefix(".."))
    assert response.text == "<script>1</script>"
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["x-content-type-options"] == "nosniff"
    disposition = "attachment; filename*=UTF-8''%C3%A9%20%22a%22%3B.html"
    assert response.headers["content-disposition"] == disposition


def test_what_is_cut_says_so_and_can_be_had_whole(visit, client):
    run = client.execute(
        "text = await echo(text='x' * 300_000); print(text)\nawait save(note=text, amount=9001)"
    )
    owner = visit("owner")
    page = owner.get(f"/runs/{run.id}").text
    for notice in "280,000 more characters not shown", "Only the beginning of", "middle of the":
        assert notice in page
    assert ">9001<" in page
    assert "x" * 300_000 in owner.get(f"/runs/{run.id}/pending").text
    client.cancel(run.id)
    for tail in "calls/1/result.txt", "calls/1/arguments.json", "file?name=/stdout":
        assert "x" * 300_000 in owner.get(f"/runs/{run.id}/{tail}").text


def test_code_after_a_carriage_return_is_not_shown_as_a_comment(visit, client):
    run = client.execute("# harmless\rprint('ran')")
    assert run.stdout == "ran\n"
    assert '<span class="nb">print</span>' in visit("owner").get(f"/runs/{run.id}").text


def test_an_unknown_outcome_is_flagged_from_any_page_of_calls(visit, client):
    run = client.execute("for n in range(120): await echo(text=str(n))\nawait vanish()")
    owner = visit("owner")
    assert "may or may not" not in owner.get(f"/runs/{run.id}").text
    owner.approve(run)
    client.wait(run.id)
    first = owner.get(f"/runs/{run.id}")
    assert "1 change may or may not have happened" in first.text
    assert first.text.count('class="event"') == 100
    (which,) = links(first, r'\?state=[^"]*')
    assert re.findall(r'id="call-(\d+)"', owner.get(f"/runs/{run.id}{which}").text) == ["121"]
    later = links(first, r'\?after=[^"]*')[0]
    assert owner.get(f"/runs/{run.id}{later}").text.count('class="event"') == 21


def test_runs_are_filtered_and_paged(visit, client):
    runs = [client.call_tool("desk.echo", {"text": "a"}, user="pager") for _ in range(51)]
    failed = client.execute("1 / 0", user="pager")
    auditor = visit("auditor")

    def listed(query):
        return [link.split("/")[-1] for link in links(auditor.get(f"/runs{query}"), r"\./runs/\S+")]

    query = "?user=pager&tool=desk.echo"
    (older,) = links(auditor.get(f"/runs{query}"), r'\?[^"]*page=[^"]*')
    assert listed(query) + listed(older) == [run.id for run in reversed(runs)]
    assert listed("?user=pager&state=5") == [failed.id]
    day = failed.created_at.date()
    assert listed(f"?user=pager&state=5&since={day}&until={day}") == [failed.id]
    assert listed("?until=2001-01-01&until_zone=%2B0530") == []


def test_tools_show_health_stub_and_policy(visit):
    supervisor = visit("supervisor")
    found = supervisor.get("/tools?q=assign a task").text
    assert '<span class="nf">assign_task</span>' in found
    assert "Needs approval" in found
    assert "Ready" in found
    assert "cancel_task" not in supervisor.get("/tools?q=cancel a task").text
    listed = supervisor.get("/tools?server=warehouse").text
    assert "warehouse.cancel_task" in listed
    assert "desk.save" not in listed


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/runs?state=99", 400),
        ("/runs?state=-1", 400),
        ("/runs?since=yesterday", 400),
        ("/runs?until=9999-12-31", 400),
        ("/runs?user=%00%ff", 200),
        ("/runs/%00", 400),
        ("/runs/RUN?after=99999999999", 400),
        ("/runs/RUN?after=40000000", 200),
        ("/runs/RUN/calls/0", 404),
        ("/runs/RUN/calls/1/other", 404),
        ("/runs/RUN/file?name=../x", 404),
        ("/tools?after=500", 200),
        ("/static/../app.py", 404),
    ],
)
def test_an_odd_address_gets_a_clear_answer(visit, client, path, status):
    run = client.call_tool("desk.echo", {"text": "a"})
    assert visit("owner").get(path.replace("RUN", run.id)).status_code == status


def test_every_address_is_relative_so_a_proxy_can_add_a_path(visit, client):
    run, owner = client.execute(WRITE), visit("owner")
    for path in "/", "/runs", f"/runs/{run.id}", f"/runs/{run.id}/calls/1", "/tools", "/try":
        page = owner.get(path)
        for address in re.findall(r'(?:href|src|action)="([^"]*)"', page.text):
            reached = urljoin(f"http://proxy/below{path}", html.unescape(address))
            assert reached.startswith("http://proxy/below/")
            assert owner.get(reached.removeprefix("http://proxy/below")).status_code in (200, 405)


@pytest.mark.thorough
def test_a_large_plan_hides_no_later_request(visit, client):
    client.execute("for n in range(1100): await save(note=n)", preview=True)
    later = [client.call_tool("desk.save", {"note": n}).id for n in range(20)]
    supervisor = visit("supervisor")
    news = supervisor.submit("/").json()
    assert re.findall(r'data-run="(\w+)"', news["cards"])[1:] == later[:19]
    assert news["more"]
    client.cancel(later[0])
    news = supervisor.submit("/").json()
    assert (later[-1] in news["cards"], news["more"]) == (True, False)
