import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandgate.config.document import read_document
from sandgate.config.explain import sections_in
from sandgate.config.load import load_config
from sandgate.config.reference import with_reference
from sandgate.config.root import Config
from sandgate.errors import SetupError

DOCS = Path(__file__).parents[2] / "docs"


def test_without_a_path_the_variable_wins_over_the_nearby_file(tmp_path, monkeypatch):
    assert load_config(None) == Config()
    (tmp_path / "sandgate.yaml").write_text("log_level: WARNING")
    assert load_config(None).log_level == "warning"
    (tmp_path / "other.yaml").write_text("log_level: error")
    monkeypatch.setenv("SANDGATE_CONFIG", "other.yaml")
    assert load_config(None).log_level == "error"
    monkeypatch.setenv("SANDGATE_CONFIG", "absent.yaml")
    with pytest.raises(SetupError, match=r"absent\.yaml: cannot be read"):
        load_config(None)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "{}", "mcpServers:\npolicy:\nlimits:\n"])
def test_an_empty_file_gives_the_defaults(load, text):
    assert load(text) == Config()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("polcy: []", "polcy: unknown key; did you mean `policy`?"),
        ('{"polcy": []}', "did you mean `policy`?"),
        ('{"mcpservers": {}}', "did you mean `mcpServers`?"),
        ('{"rules": [{"tool": "*", "action": "deny"}]}', "rules: unknown key"),
        ('{"git": {"command": "x"}}', "a server belongs under `mcpServers`"),
        ('{"memory_mb": 5}', "it belongs under `limits`"),
        ("limits: {policy: []}", "it belongs at the top level"),
        ("limits: {memory_mb: 1GB}", "limits.memory_mb: must be a whole number, without a unit"),
        ("limits: {calls: 0}", "limits.calls: must be greater than 0"),
        (
            "mcpServers: {a: {comand: x}}",
            "mcpServers.a.comand: unknown key; did you mean `command`",
        ),
        ("policy: [{tool: x, action: block}]", "action: must be 'allow', 'ask' or 'deny'"),
        ("policy: [{tool: x}]", "policy[0].action: is missing"),
        ("policy: {tool: x}", "policy: must be a list"),
        ("policy: [{tool: x, action: allow, when: }]", "policy[0].when: has no value"),
        ("policy:\n- tool: *\n  action: deny", "put quotes around"),
        ("keys: [{name: a, token: ${T}}]", "put quotes around"),
        ("limits:\n\tcalls: 1", "spaces, not tabs"),
        ("policy: []\nlimits: {}\npolicy: []", "policy: appears twice"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "a: appears twice"),
        ('{"servers": {}, "mcpServers": {}}', "keep one of the two"),
        ('{\n// note\n"data_dir": "C:\\Users"}', "line 3, column 16"),
        ("listen: {grpc: 7420}", "listen.grpc: must be HOST:PORT"),
        ("tls: {cert: absent.pem, key: absent.pem}", "tls.cert: is not a file"),
        ("keys: [{name: a, token: t}, {name: b, token: t}]", "a and b have the same token"),
        ("keys: [{name: a, token: ''}]", "keys[0].token: must be ASCII without spaces, and not"),
        ("oidc: {issuer: 'http://id.example', audience: a}", "must start with https://"),
        ("webhooks: [{url: 'https://a.example', secret: abc}]", "openssl rand"),
        ("```yaml\npolicy: []\n```", "remove the ``` lines"),
        ("limits:\n  calls:\xa01\n  files: 2", "no-break spaces"),
        ('{"data_dir": \u201ca\u201d}', "curly quotes"),
        ("- a", "must hold keys and values"),
        ("policy: &a [*a]", "an alias refers to itself"),
        ("policy: &a [*a, *a, {b: *a}]", "an alias refers to itself"),
        pytest.param("policy: " + "[" * 50_000, "nested more than 100 levels", id="deep YAML"),
        pytest.param('{"policy": ' + "[" * 50_000, "nested more than 100 levels", id="deep JSON"),
        ("log_level: info".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_an_error_names_the_key_and_the_fix(refusal, text, expected):
    assert expected in refusal(text)


def test_every_mistake_is_reported_at_once(refusal):
    lines = refusal("polcy: []\nlimits: {calls: '${UNSET_A}', files: many}").splitlines()
    assert [line.split(": ")[1] for line in lines] == ["limits.calls", "limits.files", "polcy"]


@pytest.mark.parametrize(
    "text",
    [
        "keys: [{name: a, token:hunter2}]",
        "keys: [{name: a, token: abc,hunter2}]",
        "keys: [{name: a, tokn: hunter2}]",
        "keys: [{name: a, token: hunter2 x}]",
        "keys: [{name: a, token: *hunter2}]",
        "keys: [{name: a, token: !hunter2 }]",
        "keys: [{name: a, token: 'hunter2}]",
        "keys: [hunter2]",
        "keys: [{token: hunter2}]",
        '{"keys": [{"token": "hunter2" "name": "a"}]}',
        "mcpServers: {a: {url: 'ftp://u:hunter2@a'}}",
        "mcpServers: {a: {url: 'http://[hunter2]/'}}",
        "mcpServers: {a: {command: x, env: [KEY=hunter2]}}",
        "oidc: {issuer: 'http://[hunter2]/', audience: a}",
        "database_url: ['postgresql://u:hunter2@a/b']",
        "limits: {calls: '${SECRET}'}",
    ],
)
def test_an_error_shows_no_secret(refusal, monkeypatch, text):
    monkeypatch.setenv("SECRET", "hunter2")
    assert "hunter2" not in refusal(text)


def test_variables(load, tmp_path, monkeypatch):
    monkeypatch.setenv("SET", "one")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("NESTED", "${SET}")
    expected = {
        "${SET}-${env:SET}": "one-one",
        "${UNSET:-two} ${EMPTY:-two} ${SET:-two} ${UNSET:-}": "two two one ",
        "${UNSET:-${SET}/x}": "one/x",
        "<${EMPTY}>": "<>",
        "${NESTED}": "${SET}",
        "$${SET} $SET ${1} $$": "${SET} $SET ${1} $$",
        "${userHome}${/}a": f"{tmp_path}/home/a",
        "${workspaceFolder}": str(tmp_path),
    }
    config = load(json.dumps({"mcpServers": {"a": {"command": "x", "args": list(expected)}}}))
    assert config.servers["a"].args == list(expected.values())


def test_an_unset_variable_is_an_error_except_in_a_disabled_server(load, refusal):
    text = "mcpServers: {a: {command: x, env: {K: '${UNSET}'}, disabled: %s}}"
    assert "mcpServers.a.env.K: the environment variable UNSET is not" in refusal(text % "false")
    assert load(text % "true").servers == {}


def test_a_variable_cannot_add_structure(load, monkeypatch):
    monkeypatch.setenv("NAME", name := 'a", roles: [approve], x: "\npolicy: []')
    monkeypatch.setenv("CALLS", "7")
    config = load('keys: [{name: "${NAME}", token: t}]\nlimits: {calls: "${CALLS}"}')
    assert (config.keys[0].name, config.keys[0].roles, config.limits.calls) == (name, {"run"}, 7)


def test_yaml_leaves_words_as_typed(load):
    words = ["no", "007", "1.10", "12:30", "2026-01-01", "0x1f", "8080", "true", "1e3", "0.5"]
    config = load(
        f"mcpServers: {{a: {{command: x, args: [{', '.join(words)}], trust_annotations: no}}}}\n"
        "keys: [{name: 007, token: 123456, tenant: no}]\nlimits: {calls: 1_000, cpu_seconds: 1.50}"
    )
    assert config.servers["a"].args == words
    assert config.servers["a"].trust_annotations is False
    key = config.keys[0]
    assert (key.name, key.token.get_secret_value(), key.tenant) == ("007", "123456", "no")
    assert (config.limits.calls, config.limits.cpu_seconds) == (1000, 1.5)


def test_anchors_can_be_merged_and_overridden(load):
    config = load("x-base: &b {command: x, args: [1]}\nmcpServers: {a: {<<: *b, args: [2]}}")
    assert (config.servers["a"].command, config.servers["a"].args) == ("x", ["2"])


def test_paths_follow_the_file(load, tmp_path):
    config = load(
        "data_dir: data\nsearch: {model: ~/model}\n"
        "mcpServers: {a: {command: x}, b: {command: x, cwd: sub, envFile: .env}}",
        "etc/sandgate.yaml",
    )
    folder = tmp_path / "etc"
    assert (config.data_dir, config.search.model) == (folder / "data", tmp_path / "home/model")
    assert config.servers["a"].cwd == folder
    assert (config.servers["b"].cwd, config.servers["b"].env_file) == (
        folder / "sub",
        folder / ".env",
    )


VS_CODE = """\ufeff// Shared with the team\r
{\r
\t"inputs": [\r
\t\t{"type": "promptString", "id": "api-key", "password": true},\r
\t\t{"type": "pickString", "id": "region", "default": "eu"},\r
\t],\r
\t/* "servers": {}, */\r
\t"servers": {\r
\t\t"io.github.acme/files": {\r
\t\t\t"type": "stdio", "command": "npx", // the usual\r
\t\t\t"args": ["${workspaceFolder}/a,]", "${input:region}", "/* kept */",],\r
\t\t},\r
\t\t"My Tasks": {"type": "http", "url": "https://tasks.example//mcp",\r
\t\t\t"headers": {"Authorization": "Bearer ${input:api-key}"}},\r
\t},\r
\t"sandbox": {"network": {"allowedDomains": []}},\r
}"""


def test_a_vs_code_file(load, refusal, tmp_path, monkeypatch):
    assert "SANDGATE_INPUT_API_KEY is not set" in refusal(VS_CODE, ".vscode/mcp.json")
    monkeypatch.setenv("SANDGATE_INPUT_API_KEY", "k")
    servers = load(VS_CODE, ".vscode/mcp.json").servers
    files, tasks = servers["io_github_acme/files"], servers["My Tasks"]
    assert (files.args, files.cwd) == ([f"{tmp_path}/a,]", "eu", "/* kept */"], tmp_path)
    assert (tasks.url, tasks.headers) == (
        "https://tasks.example//mcp",
        {"Authorization": "Bearer k"},
    )


SERVERS = {"time": {"command": "uvx", "args": ["mcp-server-time"]}}


@pytest.mark.parametrize(
    "document",
    [
        {"globalShortcut": "", "preferences": {"a": "${UNSET}"}, "mcpServers": SERVERS},
        {"numStartups": 3, "tipsHistory": {}, "userID": "a", "projects": {}, "mcpServers": SERVERS},
        {"editor.fontSize": 12, "search.exclude": {}, "mcp": {"inputs": [], "servers": SERVERS}},
        {"$schema": "x", "mcpServers": SERVERS},
    ],
)
def test_other_clients_keys_are_ignored(load, document):
    assert load(json.dumps(document), "client.json").servers["time"].command == "uvx"


def test_sandgates_own_entry_is_left_out(load, tmp_path):
    servers = {
        "own": {"command": "/bin/sandgate", "args": ["mcp", "--config", f"{tmp_path}/mcp.json"]},
        "own too": {"command": "uvx", "args": ["sandgate@0.1", "mcp", "--config=mcp.json"]},
        "another": {"command": "sandgate", "args": ["mcp", "--config", "other.json"]},
    }
    assert list(load(json.dumps({"mcpServers": servers}), "mcp.json").servers) == ["another"]


def test_servers_are_renamed_only_where_that_is_unambiguous(load, refusal):
    servers = "mcpServers: {a.b: {command: x}, saved: {command: x}}\n"
    assert set(load(servers + "policy: [{tool: a_b.*, action: deny}]").servers) == {
        "a_b",
        "saved_server",
    }
    assert "is called `a_b` here" in refusal(servers + "policy: [{tool: a.b.*, action: deny}]")
    assert "`saved_server`" in refusal(servers + "policy: [{tool: [saved.x], action: deny}]")
    assert "rename one" in refusal("mcpServers: {a.b: {command: x}, a_b: {command: x}}")


@settings(max_examples=50)
@given(st.dictionaries(text := st.text('/*,]}"\\\n a'), st.lists(text), min_size=1))
def test_plain_json_is_read_unchanged(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps(document, indent="\t"))
    assert read_document(path) == (document, True)


def test_the_reference_is_current():
    page = (DOCS / "configuration.md").read_text()
    assert page == with_reference(page), (
        "run: python -m sandgate.config.reference docs/configuration.md"
    )


def test_every_key_is_described():
    models = [Config]
    for model in models:
        for name, field in model.model_fields.items():
            assert field.description, f"{model.__name__}.{name}"
            models += sections_in(field.annotation)


@pytest.mark.parametrize("page", ["configuration.md", "policy.md", "identity.md"])
def test_the_examples_in_the_docs_load(load, monkeypatch, page):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        for name in re.findall(r"\$\{(\w+)\}", example):
            monkeypatch.setenv(name, name.replace("_", "").ljust(44, "A"))
        assert load(example) != Config()
