import json
import signal

import pytest

FLAG = 'print((await flag_employee(employee_id="E001", reason=str({}))).data["reason"], "sent")'


def test_output_is_exact_in_a_pipe_and_never_cut(remote):
    done = remote("run", "-", script=r"print('\x1b[1m[red]x'); print('y' * 200_000)")
    assert (done.stdout, done.stderr) == ("\x1b[1m[red]x\n" + "y" * 200_000 + "\n", "")


def test_a_failure_exits_1_with_its_traceback_once(remote):
    done = remote("run", "-", script="print('so far'); 1 / 0", code=1)
    assert (done.stdout, done.stderr.count("ZeroDivisionError")) == ("so far\n", 1)


def test_files_json_and_a_script_saved_on_windows(remote):
    script = "open('output/loud.txt', 'w').write(open('in.txt').read().upper())\r\nprint('é')\r\n"
    (remote.folder / "job.py").write_bytes(script.encode("utf-8-sig"))
    (remote.folder / "in.txt").write_text("quiet")
    run = json.loads(remote("run", "job.py", "-f", "in.txt", "-o", "saved", "--json").stdout)
    assert (run["state"], run["stdout"], run["files"][0]["name"]) == (
        "succeeded",
        "é\n",
        "loud.txt",
    )
    assert (remote.folder / "saved" / "loud.txt").read_text() == "QUIET"


def test_without_a_terminal_a_write_is_denied_with_advice(remote):
    done = remote("run", "-", script=FLAG.format(1), code=1)
    assert "sent" not in done.stdout
    assert 'policy: [{tool: "expenses.flag_employee", action: allow}]' in done.stderr


def test_the_prompt_shows_everything_and_obeys_nothing(remote):
    hostile = r'"\x1b[2J\u202e[bold]" + "z" * 3000 + "END"'
    script = f"await list_employees()\nprint('before')\n{FLAG.format(hostile)}  # \x1b[1A\n"
    with remote.at_terminal(script, "--user u1") as terminal:
        terminal.sendline("y")  # typed ahead, so it must not count
        terminal.expect_exact("Send expenses.flag_employee?")
        shown = terminal.before
        terminal.sendline("y")
        rest = terminal.read()
        assert terminal.wait() == 0
    for expected in (
        "await list_employees()",
        "u1",
        " s ago",
        r"\u202e[bold]" + "z" * 3000 + "END",
    ):
        assert expected in shown
    assert "END sent" in rest
    assert (shown + rest).count("before\r\n") == 1
    assert not {"\x1b", "\u202e"} & set(shown + rest)


def test_enter_denies_and_always_allows_the_rest(remote):
    script = f"for n in range(4):\n  try: {FLAG.format('n')}\n  except ToolDenied: print(n, 'no')"
    with remote.at_terminal(script) as terminal:
        for typed, printed in (("", "0 no"), ("a", "1 sent\r\n2 sent\r\n3 sent")):
            terminal.expect_exact("in this run:")
            terminal.sendline(typed)
            terminal.expect_exact(printed)


def test_a_preview_asks_once(remote, client):
    script = "for n in range(3): await flag_employee(employee_id='E002', reason=f'r{n}')"
    with remote.at_terminal(script, "--preview") as terminal:
        terminal.expect_exact("Send all 3 calls?")
        assert all(f'"reason":"r{n}"' in terminal.before for n in range(3))
        terminal.sendline("yes")
        terminal.expect(r"Run (\S+): succeeded")
    assert [call.state for call in client.calls(terminal.match[1])] == ["succeeded"] * 3


@pytest.mark.thorough
def test_a_decision_elsewhere_ends_the_question(remote, client):
    with remote.at_terminal(FLAG.format(7)) as terminal:
        terminal.expect(r"run +(\w+)\r\n")
        run_id = terminal.match[1]
        terminal.expect_exact("in this run:")
        client.approve_all(run_id)
        terminal.expect_exact("7 sent")


@pytest.mark.thorough
def test_without_the_role_someone_else_decides(remote, client):
    with remote.at_terminal(FLAG.format(8), f"--token {'b' * 32}") as terminal:
        terminal.expect_exact("in this run:")
        terminal.sendline("y")
        terminal.expect(r"approve --run (\S+)\r")
        client.approve_all(terminal.match[1])
        terminal.expect_exact("8 sent")


def test_output_is_live_after_an_approval_and_ctrl_c_cancels(remote, client):
    with remote.at_terminal(FLAG.format(9) + "\nawait asyncio.sleep(100)") as terminal:
        terminal.expect_exact("in this run:")
        terminal.sendline("y")
        terminal.expect_exact("9 sent")
        terminal.send("\x03")
        terminal.expect(r"Run (\S+): cancelled")
        assert terminal.wait() == 130
    assert client.get(terminal.match[1]).state == "cancelled"


@pytest.mark.thorough
def test_sigterm_cancels_too(remote):
    (remote.folder / "slow.py").write_text("print('begun'); await asyncio.sleep(100)")
    with remote.start("run", "slow.py") as process:
        assert process.stdout.readline() == "begun\n"
        process.terminate()
        assert ": cancelled" in process.communicate()[1]
    assert process.returncode == 143


@pytest.mark.thorough
def test_a_private_service_runs_cancels_and_keeps_the_journal(alone):
    assert alone("run", "-", script="print(len((await list_employees()).data))").stdout == "20\n"
    (alone.folder / "slow.py").write_text("print('begun'); await asyncio.sleep(100)")
    with alone.start("run", "slow.py") as process:
        assert process.stdout.readline() == "begun\n"
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    plan = alone("run", "-", "--preview", script=FLAG.format(1))
    assert "expenses.flag_employee" in plan.stdout
    states = [run["state"] for run in json.loads(alone("runs", "--json").stdout)]
    assert states == ["cancelled", "cancelled", "succeeded"]
