import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.api.masking import Masker
from sandgate.config.root import Config
from sandgate.local_token import ensure_token

AWKWARD = 'pä"ss\\w/rd'


@pytest.fixture(scope="module")
def masker():
    values = [AWKWARD, "4242", "nightjar", "nightjar-two"]
    return Masker(Config(masking={"fields": ["password", "clé"], "values": values}))


def test_the_configurations_own_secrets_are_hidden(tmp_path):
    signing_key = "QUJD" * 8
    config = Config(
        data_dir=tmp_path,
        keys=[{"name": "a", "token": "token-of-a-key"}],
        servers={
            "a": {"command": "x", "env": {"API_KEY": "from-the-env", "USE_AUTH": "true"}},
            "b": {"url": "https://b.example", "headers": {"Authorization": "Bearer in-a-header"}},
        },
        webhooks=[{"url": "https://c.example", "secret": f"whsec_{signing_key}"}],
        database_url="postgresql://u:of%40database@db.example/d",
    )
    secrets = ["token-of-a-key", "from-the-env", "in-a-header", signing_key, "of@database"]
    text = " ".join([*secrets, ensure_token(tmp_path), "true"])
    assert Masker(config).text(text) == "[masked] " * 6 + "true"


@pytest.mark.parametrize("escaped", [True, False])
def test_a_secret_is_hidden_inside_json_and_inside_json_in_json(masker, escaped):
    once = json.dumps({"a": f"<{AWKWARD}>"}, ensure_ascii=escaped)
    assert masker.text(once) == masker.text(once.replace("/", "\\/")) == '{"a": "<[masked]>"}'
    assert masker.json(json.dumps(once)) == json.dumps('{"a": "<[masked]>"}')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nightjar-two, nightjar", "[masked], [masked]"),
        (
            '{"pin": 4242, "n": 1.50, "s": "x4242"}',
            '{"pin": "[masked]", "n": 1.50, "s": "x[masked]"}',
        ),
        ('["\\nightjar"]', '["[masked]"]'),
        ('{ "Password" :\n"a\\"b" , "n":1e3}', '{ "Password" :\n"[masked]" , "n":1e3}'),
        ('[{"a":{"password":{"x":["]}"]},"b":1}}]', '[{"a":{"password":"[masked]","b":1}}]'),
        ('{"password":-1.5,"cl\\u00e9":null}', '{"password":"[masked]","cl\\u00e9":"[masked]"}'),
        ('a " then {"password": "x"} more', 'a " then {"password": "[masked]"} more'),
        ('{"password": "cut o', '{"password": "[masked]"'),
        ('{"password": {"a": [1,', '{"password": "[masked]"'),
        ('{"c": "{\\"password\\": 1}"}', '{"c": "{\\"password\\": \\"[masked]\\"}"}'),
    ],
)
def test_only_what_is_secret_changes(masker, text, expected):
    assert masker.json(text) == expected


@pytest.mark.parametrize(
    "value",
    [
        {"passwords": 1, "note": "password", "old_password": 2},
        {'x"password': "shown"},
        {"sql": 'select 1 /* "password": [ */; drop table t'},
        {"sql": '{"password": "; drop table t'},
    ],
)
def test_a_script_cannot_hide_other_arguments_from_its_approver(masker, value):
    assert masker.json(json.dumps(value)) == json.dumps(value)


def without_passwords(value):
    if isinstance(value, dict):
        return {
            k: "[masked]" if k == "password" else without_passwords(v) for k, v in value.items()
        }
    return [without_passwords(item) for item in value] if isinstance(value, list) else value


TEXT = st.lists(st.sampled_from([*'"\\:{[]}, é', "password"]), max_size=4).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(st.just("password") | TEXT, inner),
    max_leaves=10,
)


@given(JSON, st.sampled_from([None, 1]))
def test_masking_the_text_equals_masking_the_value(masker, value, indent):
    masked = masker.json(json.dumps(value, indent=indent))
    assert masked == json.dumps(without_passwords(value), indent=indent)
