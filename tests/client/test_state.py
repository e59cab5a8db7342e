"""Sessions, files and saved scripts, as a user meets them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgate import errors


@pytest.fixture
def client(service):
    with service.client() as client:
        yield client


def test_a_session_keeps_variables_imports_and_files_through_an_exception(client):
    with client.session(user="u1") as session:
        code = "import math; x = 16; open('kept', 'w').write('!'); 1 / 0"
        assert client.execute(code, session=session).state == "failed"
        code = "print(math.sqrt(x), open('kept').read())"
        run = client.execute(code, session=session)
        assert (run.stdout, run.user) == ("4.0 !\n", "u1")
        assert client.execute(code).state == "failed"
        with pytest.raises((errors.NotFound, errors.Forbidden)):
            client.execute(code, session=session, user="u2")
    with pytest.raises(errors.NotFound):
        client.execute(code, session=session)


def test_a_second_script_waits_for_the_one_that_awaits_approval(client):
    with client.session() as session, ThreadPoolExecutor() as threads:
        code = "x = await flag_employee(employee_id='E001', reason='r')"
        first = client.execute(code, session=session)
        second = threads.submit(client.execute, "print(x.data['reason'])", session=session)
        client.approve_all(first.id)
        assert second.result().stdout == "r\n"


def test_a_limit_that_destroys_a_session_says_so(client):
    with client.session() as session:
        run = client.execute("while True: pass", session=session, timeout_seconds=0.2)
        assert (run.state, run.session_lost) == ("timed_out", True)


def test_files_go_both_ways_unchanged(client, tmp_path):
    data = bytes(range(256)) * 20_000  # above gRPC's usual 4 MiB
    (tmp_path / "raw.bin").write_bytes(data)
    code = """
import os, shutil
os.makedirs("output/sub")
shutil.copy("raw.bin", "output/sub/copy.bin")
shutil.copy("in/倉庫.txt", "output/倉庫.txt")"""
    run = client.execute(code, files={"raw.bin": tmp_path / "raw.bin", "in/倉庫.txt": "é"})
    assert {file.name: file.size for file in run.files} == {
        "sub/copy.bin": len(data),
        "倉庫.txt": 2,
    }
    assert client.read_file(run.id, "sub/copy.bin") == data


@pytest.mark.parametrize("name", ["../up.txt", "/absolute.txt", ""])
def test_an_input_file_stays_in_the_working_directory(client, name):
    assert client.execute("1", files={"plain.txt": "x"}).state == "succeeded"
    with pytest.raises(errors.InvalidRequest):
        client.execute("1", files={name: "x"})


@pytest.mark.thorough
def test_a_chart_comes_back_as_a_png(client):
    run = client.execute(
        "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('output/c')"
    )
    assert [(file.name, file.media_type) for file in run.files] == [("c.png", "image/png")], (
        run.error
    )
    assert client.read_file(run.id, "c.png").startswith(b"\x89PNG")


def test_cut_output_can_be_fetched_whole(client):
    run = client.execute("print(json.dumps(list(range(9999))))", output_kb=1)
    assert run.output_cut
    assert client.output(run.id) == f"{list(range(9999))}\n"
    with pytest.raises(errors.Conflict, match="cut"):
        _ = run.data


def test_a_saved_script_is_a_tool_whose_writes_still_ask(client):
    schema = {"type": "object", "properties": {"who": {"type": "string"}}, "required": ["who"]}
    code = "(await flag_employee(employee_id=who, reason='saved')).data"
    tool = client.save_script("escalate", code, description="Escalates.", parameters=schema)
    assert client.search_tools("escalate")[0].tool == tool == "saved.escalate"

    run = client.execute("print((await escalate(who='E004')).data['employee_id'])")
    assert [approval.tool for approval in run.approvals] == ["expenses.flag_employee"]
    client.approve_all(run.id)
    assert client.wait(run.id).stdout == "E004\n"
    assert "who" in client.execute("await escalate()").error

    client.delete_script("escalate")
    assert "NameError" in client.execute("await escalate(who='E004')").error


def test_a_direct_call_returns_a_long_result_whole(client):
    client.save_script("numbers", "list(range(50_000))")
    run = client.call_tool("saved.numbers")
    assert run.data == list(range(50_000))
    assert len(run.text) < len(run.stdout)
    client.delete_script("numbers")
