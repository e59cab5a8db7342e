import pytest
from pydantic import ValidationError

from sandgate.config.servers import ServerConfig

URL = "https://tasks.example/mcp"
parse = ServerConfig.model_validate


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"command": "npx", "args": ["-y", "files"], "env": {"A": "b"}}, "stdio"),
        ({"type": "stdio", "command": "x", "envFile": ".env", "dev": {"watch": "*"}}, "stdio"),
        ({"command": "x", "args": None, "cwd": "/srv", "disabled": False, "timeout": 60}, "stdio"),
        ({"type": "http", "url": URL, "gallery": True, "version": "1.0"}, "http"),
        ({"type": "streamable-http", "url": URL}, "http"),
        ({"type": "streamableHttp", "url": URL, "auth": {"CLIENT_ID": "c"}}, "http"),
        ({"url": URL, "oauth": {"clientId": "c", "callbackPort": 8080}}, "http"),
        ({"serverUrl": URL}, "http"),
        ({"type": "sse", "url": URL}, "sse"),
        ({"url": "https://tasks.example/sse?a=b"}, "sse"),
    ],
)
def test_entries_of_other_clients_load(entry, transport):
    assert parse(entry).transport == transport


def test_another_clients_approvals_grant_nothing():
    granting = {"autoApprove": ["write"], "alwaysAllow": ["write"], "trust": True}
    assert parse({"command": "x", **granting}) == parse({"command": "x"})


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "x", "readonly": ["*"]}, "readonly"),
        ({"command": "x", "tenant": ["acme"]}, "tenant"),
        ({"url": URL, "oauth": {"issuer": URL, "client_id": "c", "secret": "s"}}, "client_secret"),
        ({}, "either"),
        ({"command": "x", "url": URL}, "either"),
        ({"type": "http", "command": "x"}, "needs `url`"),
        ({"url": "tasks.example/mcp"}, "http://"),
        ({"url": "http://tasks.example:port/mcp"}, "[Pp]ort"),
        ({"command": "x", "headers": {"A": "b"}}, "need a `url`"),
        ({"url": URL, "headers": {"A": "b\r\nC: d"}}, "one line"),
    ],
)
def test_a_mistake_is_named(entry, cause):
    with pytest.raises(ValidationError, match=cause):
        parse(entry)


def test_yaml_scalars_become_text():
    config = parse({"command": "x", "args": ["--port", 80], "env": {"A": True, "B": None}})
    assert (config.args, config.environment()) == (["--port", "80"], {"A": "true"})


def test_secrets_are_found_wherever_people_put_them(tmp_path):
    (tmp_path / ".env").write_text("SLACK_TOKEN=from-file\n")
    program = {
        "command": "x",
        "args": ["--api-key", "in-flag", "--token=joined", "--dir", "/srv", "pg://u:p%40ss@db/x"],
        "env": {"GITHUB_PAT": "in-env", "GIT_AUTHOR_NAME": "Test", "KEY_FILE": "/srv/key"},
        "envFile": tmp_path / ".env",
    }
    remote = {
        "url": f"{URL}?api_key=in-query&page=first",
        "headers": {"Authorization": "Bearer in-header", "X-Team": "blue", "X-Id": "a1" * 10},
        "oauth": {"issuer": URL, "client_id": "c", "client_secret": "in-oauth"},
    }
    assert set(parse(program).secrets()) == {
        *("from-file", "in-flag", "joined", "p%40ss", "p@ss", "in-env")
    }
    assert set(parse(remote).secrets()) == {
        "in-query",
        "Bearer in-header",
        "in-header",
        "in-oauth",
        "a1" * 10,
    }
    assert "in-" not in repr(parse(program)) + repr(parse(remote))
