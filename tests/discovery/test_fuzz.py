"""Seeded property tests of schema-to-stub, arguments and result shapes, each short and long."""

import json

import jsonschema_rs
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sandgate.config.search import SearchConfig
from sandgate.tools.arguments import InvalidArguments, prepare_arguments
from sandgate.tools.catalog import Catalog
from sandgate.tools.search import Index
from sandgate.tools.shapes import MAX_NODES
from sandgate.tools.shelf import Shelf
from sandgate.tools.tool import Result, Tool
from sandgate_bridge.messages import Outcome
from tests.discovery.catalogs import anyone, inert_function

both_lengths = pytest.mark.parametrize(
    "examples", [100, pytest.param(2000, marks=pytest.mark.thorough)]
)

texts = st.sampled_from(
    ["a", "b", "a-b", "a_b", "from", "None", "more", "", '"""', "\\"]
) | st.text(max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
types = st.sampled_from(["object", "array", "string", "integer", "null", "nonsense"])
references = st.sampled_from(["#", "#/$defs/a", "#/$defs/b", "#/properties/a", "#/anyOf/0", "#x"])


def values(keys=texts, leaves=scalars):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=12,
    )


def keywords(inner):
    """Schemas in which a keyword mostly holds the right kind of value, and sometimes anything."""
    mapping, sequence = st.dictionaries(texts, inner, max_size=3), st.lists(inner, max_size=3)
    holds = {
        "type": types | st.lists(types, max_size=3),
        "properties": mapping,
        "$defs": mapping,
        "required": st.lists(texts, max_size=2),
        "items": inner | sequence,
        "additionalProperties": inner,
        "$ref": references,
        "enum": st.lists(scalars, max_size=3),
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], sequence),
        **dict.fromkeys(["const", "default", "description", "title", "pattern"], scalars),
    }
    pairs = [st.tuples(st.just(keyword), value) for keyword, value in holds.items()]
    pairs.append(st.tuples(st.sampled_from(list(holds)), values()))
    return st.lists(st.one_of(pairs), max_size=4).map(dict)


parts = st.recursive(st.fixed_dictionaries({"type": types}) | st.booleans(), keywords, max_leaves=8)
schemas = st.builds(
    lambda a, b, defined, rest: {"properties": a, "$defs": {"a": b, "b": defined}} | rest,
    st.dictionaries(texts, parts, max_size=3),
    parts,
    parts,
    keywords(parts),
)


def check(examples, *strategies):
    def run(test):
        limits = settings(max_examples=examples, suppress_health_check=list(HealthCheck))
        limits(given(*strategies)(test))()

    return run


@both_lengths
def test_any_schema_gives_inert_stubs_and_a_clear_verdict(examples):
    @check(examples, texts, texts, schemas, st.dictionaries(texts, values(), max_size=2))
    def _(name, description, schema, arguments):
        tool = Tool("server", name, description, schema, schema, direct=True)
        catalog = Catalog(SearchConfig(), [Shelf([tool])])
        function = inert_function(catalog.signature(tool))
        inert_function(catalog.describe([tool.wire_name], "full", anyone))
        assert catalog.resolve(f"tools.server.{function.name}", anyone) is tool
        assert catalog.prompt(anyone).tools[-1].input_schema["type"] == "object"
        assert Index([tool]).size == 1
        try:
            text, _ = prepare_arguments(catalog, tool, json.dumps(arguments).encode(), False)
        except InvalidArguments as error:
            assert str(error).count("\n") == 1
        else:
            assert text == json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))


field_names = st.sampled_from(["id", "name", "items", "type", "properties", "total", "next_page"])
data_keys = st.builds("{}secret{}".format, texts, st.sampled_from(["7", "@x.org", " 1", "/"]))
secrets = st.none() | st.booleans() | st.sampled_from(["secret", 424242, 424242.5])


@both_lengths
def test_a_shape_holds_no_data_and_fits_what_it_was_learned_from(examples):
    nested = values(field_names | data_keys, secrets).filter(lambda v: isinstance(v, dict | list))

    @check(examples, st.lists(nested, min_size=1, max_size=3))
    def _(results):
        tool = Tool("server", "fetch", "", {})
        catalog = Catalog(SearchConfig(), [Shelf([tool])])
        for data in results:
            catalog.observe(tool, Result(Outcome.RESULT, json.dumps(data).encode()))
        shape = catalog.entry(tool).observer.shape
        stubs = catalog.signature(tool), catalog.describe(["fetch"], "full", anyone)
        for text in json.dumps(shape), *stubs:
            assert "secret" not in text and "424242" not in text
        assert all(map(inert_function, stubs))
        assert jsonschema_rs.is_valid({"type": shape["type"]}, results[-1])


def test_a_shape_stays_bounded_however_results_vary():
    tool = Tool("server", "fetch", "", {})
    catalog = Catalog(SearchConfig(), [Shelf([tool])])
    words = ["id", "name", "user", "page", "item", "date", "file", "tag"]
    for first in words * 8:
        data = {f"{first}_{a}": {f"{a}_{b}": {"id": 1} for b in words} for a in words}
        catalog.observe(tool, Result(Outcome.RESULT, json.dumps(data).encode()))
    assert 50 < json.dumps(catalog.entry(tool).observer.shape).count('"type"') <= MAX_NODES
