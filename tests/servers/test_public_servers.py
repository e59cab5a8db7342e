"""Scripts do real work with servers that others wrote, through the whole service."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from sandgate import Answer
from tests.harness import eventually, running
from tests.sandbox.support import prepare_backend

pytestmark = pytest.mark.thorough
INSTALLED = Path(__file__).parents[2] / ".tools/mcp-servers"  # by .ci/install.d/mcp-servers.sh


def node(name, *args, **settings):
    program = INSTALLED / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    return {"command": "node", "args": [str(program), *args], **settings}


def python(name, *args):
    return {"command": str(INSTALLED / f"python/bin/mcp-server-{name}"), "args": list(args)}


def git(folder, *args):
    command = ["git", "-C", folder, *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "prices.csv").write_text("tea,3\ncafé,4\n", encoding="utf-8")
    git(folder, "init")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.com")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add prices")
    return folder


@pytest.fixture(scope="module")
def client(folder, tmp_path_factory):
    home = tmp_path_factory.mktemp("service")
    servers = {
        "files": node("filesystem", str(folder)),
        "memory": node("memory", env={"MEMORY_FILE_PATH": str(home / "memory.jsonl")}),
        "everything": node("everything", "stdio"),
        "git": python("git", "--repository", str(folder)),
        "clock": python("time", "--local-timezone", "UTC"),
    }
    policy = [
        {"tool": "everything.gzip-file-as-resource", "action": "deny"},  # It fetches from the web.
        {"tool": "everything.trigger-elicitation-request", "action": "allow"},
        {"tool": "memory.*", "action": "allow"},
    ]
    with running(home, {"mcpServers": servers, "policy": policy}) as service:
        client = service.client()
        for server in servers:
            eventually(lambda: client.execute(f"import tools.{server}").state == "succeeded")  # noqa: B023
        yield client


def printed(run):
    assert run.state == "succeeded", run.error or run.stderr
    return json.loads(run.stdout)


def test_a_read_goes_through_and_a_write_waits_for_approval(client, folder):
    run = client.execute(f"""
text = await read_text_file(path="{folder}/prices.csv")
total = sum(int(line.split(",")[1]) for line in text.splitlines())
await write_file(path="{folder}/total.txt", content=str(total))
print(json.dumps([entry["name"] for entry in json.loads(
    await directory_tree(path="{folder}", excludePatterns=[".git"]))]))
""")
    (approval,) = run.approvals
    assert (run.state, approval.tool) == ("awaiting_approval", "files.write_file")
    assert not (folder / "total.txt").exists()
    client.approve(approval.id)
    assert printed(client.wait(run.id)) == ["prices.csv", "total.txt"]
    assert (folder / "total.txt").read_text() == "7"


@pytest.mark.parametrize(
    "backend",
    [
        "local",
        pytest.param("runc", marks=pytest.mark.docker),
        pytest.param("kubernetes", marks=pytest.mark.kubernetes),
    ],
)
def test_a_script_reads_from_three_servers_and_writes_on_each_backend(backend, folder, tmp_path):
    report = tmp_path / "report.txt"
    servers = {
        "files": node("filesystem", str(folder), str(tmp_path)),
        "git": python("git", "--repository", str(folder)),
        "clock": python("time", "--local-timezone", "UTC"),
    }
    with (
        prepare_backend(backend) as sandbox,
        running(tmp_path / "service", {"mcpServers": servers, "sandbox": sandbox}) as service,
    ):
        client = service.client()
        run = client.execute(f"""
import sys
prices, log, noon = await asyncio.gather(
    read_text_file(path="{folder}/prices.csv"),
    git_log(repo_path="{folder}"),
    convert_time(source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"))
facts = prices.split()[1], "Add prices" in log, noon.data["target"]["datetime"][11:16]
await write_file(path="{report}", content=" ".join(map(str, facts)))
print(json.dumps(sys.version_info[:2]))
""")
        assert (run.state, report.exists()) == ("awaiting_approval", False), run.error
        client.approve(run.approvals[0].id)
        assert printed(client.wait(run.id)) == list(sys.version_info[:2])
    assert report.read_text(encoding="utf-8") == "café,4 True 21:00"


def test_a_denied_write_and_a_refused_read_are_caught(client, folder):
    run = client.execute(f"""
errors = []
for call in (lambda: read_text_file(path="{folder}/absent"),
             lambda: write_file(path="{folder}/prices.csv", content="")):
    try:
        await call()
    except ToolError as error:
        errors.append([type(error).__name__, str(error)])
print(json.dumps(errors))
""")
    client.deny(run.approvals[0].id, reason="keep it")
    absent, denied = printed(client.wait(run.id))
    assert absent[0] == "ToolError" and "ENOENT" in absent[1]
    assert denied[0] == "ToolDenied" and "keep it" in denied[1]
    assert "café" in (folder / "prices.csv").read_text(encoding="utf-8")


def test_git_history_is_read_and_a_branch_is_made(client, folder):
    run = client.execute(f"""
log = await git_log(repo_path="{folder}")
await git_create_branch(repo_path="{folder}", branch_name="sale")
print(json.dumps("Add prices" in log))
""")
    assert "sale" not in git(folder, "branch")
    client.approve(run.approvals[0].id)
    assert printed(client.wait(run.id)) is True
    assert "sale" in git(folder, "branch")


def test_times_are_converted_in_parallel(client):
    run = client.execute("""
results = await asyncio.gather(*(
    convert_time(source_timezone="UTC", time="12:00", target_timezone=zone)
    for zone in ("Asia/Tokyo", "Asia/Kolkata")))
print(json.dumps([result.data["target"]["datetime"][11:16] for result in results]))
""")
    assert printed(run) == ["21:00", "17:30"]


def test_memory_gives_its_text_and_its_structure(client):
    run = client.execute("""
made = await create_entities(entities=[dict(name="tea", entityType="drink", observations=["hot"])])
found = await search_nodes(query="hot")
print(json.dumps([json.loads(made)[0]["name"], made.data["entities"][0]["name"],
                  json.loads(found)["entities"][0]["name"]]))
""")
    assert printed(run) == ["tea"] * 3


def test_every_kind_of_content_and_resources(client):
    run = client.execute("""
image = next(block for block in (await get_tiny_image()).content if block.type == "image")
listed = json.loads(await call_tool("everything.resources/list", {}))
document = await call_tool("everything.resources/read", {"uri": listed[0]["uri"]})
links = (await get_resource_links(count=2)).content
print(json.dumps({
    "sum": await get_sum(a=2, b=3),
    "image": image.data[1:4].decode(),
    "weather": sorted((await get_structured_content(location="Chicago")).data),
    "links": [block.type for block in links].count("resource_link"),
    "document": document[:1],
    "slow": "completed" in await trigger_long_running_operation(duration=0.2, steps=2),
}))
""")
    assert printed(run) == {
        "sum": "The sum of 2 and 3 is 5.",
        "image": "PNG",
        "weather": ["conditions", "humidity", "temperature"],
        "links": 2,
        "document": "#",
        "slow": True,
    }


def test_a_servers_question_reaches_the_caller(client):
    run = client.execute("print(json.dumps(await trigger_elicitation_request()))")
    (question,) = run.questions
    run = client.answer(run.id, Answer(question.id, {"name": "my answer"}))
    assert "my answer" in printed(run)
