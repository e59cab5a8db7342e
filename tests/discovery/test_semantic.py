"""Search with the real embedding model, which comes from the Hugging Face hub."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import structlog

from sandgate.config.search import SearchConfig
from sandgate.errors import SetupError
from sandgate.tools.discovery import Discovery
from tests.discovery.catalogs import anyone, catalog_of, tool, wire_names
from tests.discovery.test_search import TOOLS

pytestmark = pytest.mark.onnxruntime

EVERYDAY = (
    *TOOLS,
    tool("meteo.get_forecast", "Rain, wind and temperature for a city"),
    tool("bank.convert_currency", "Exchange rates between currencies"),
    tool("kitchen.find_recipe", "Recipes by ingredient"),
)
PARAPHRASES = {
    "will I need an umbrella tomorrow": "meteo.get_forecast",
    "dollars in euros": "bank.convert_currency",
    "what to cook for dinner": "kitchen.find_recipe",
}


async def embedded(data_dir, **config):
    discovery = Discovery(SearchConfig(semantic=True, **config), data_dir)
    catalog = await discovery.catalog("acme", EVERYDAY, (tool("saved.payroll", "Monthly wages"),))
    await discovery.embedder.finished()
    return catalog


async def best(catalog, query, visible=anyone):
    return wire_names(await catalog.search(query, 1, False, visible))


@pytest.mark.thorough
async def test_meaning_finds_what_keywords_miss(tmp_path):
    plain, catalog = await catalog_of(*EVERYDAY), await embedded(tmp_path)
    for query, expected in PARAPHRASES.items():
        assert await best(plain, query) == []
        assert await best(catalog, query) == [expected]
    assert await best(catalog, "staff salaries") == ["saved.payroll"]
    assert await best(catalog, "火车票") == ["rail.tickets"]
    assert await best(catalog, "dollars in euros", lambda each: each.server == "ci") == []
    extended = catalog.extended([tool("caller.sku_stock", "Units on the shelf")])
    assert await best(extended, "sku stock") == ["caller.sku_stock"]


@pytest.mark.thorough
async def test_the_operators_folder_works_and_vectors_come_from_the_cache(tmp_path):
    from huggingface_hub import hf_hub_download

    from sandgate.tools.semantic import MODEL, MODEL_FILES

    folder = tmp_path / "model"
    (folder / "onnx").mkdir(parents=True)
    for name in MODEL_FILES:
        shutil.copy(hf_hub_download(MODEL, name), folder / name)
    query = "dollars in euros"
    assert await best(await embedded(tmp_path, model=folder), query) == [PARAPHRASES[query]]
    with closing(sqlite3.connect(tmp_path / "embeddings.db")) as cache, cache:
        cache.execute("UPDATE vectors SET vector = (SELECT vector FROM vectors WHERE rowid = 2)")
    assert await best(await embedded(tmp_path, model=folder), query) != [PARAPHRASES[query]]


async def test_keywords_answer_while_the_model_cannot_be_loaded(tmp_path):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "tokenizer.json").write_text("not a tokenizer")
    with pytest.raises(SetupError, match=r"does not hold onnx/model_quantized\.onnx"):
        Discovery(SearchConfig(semantic=True, model=tmp_path), tmp_path)
    (tmp_path / "onnx/model_quantized.onnx").touch()
    with structlog.testing.capture_logs() as logs:
        discovery = Discovery(SearchConfig(semantic=True, model=tmp_path), tmp_path)
        catalog = await discovery.catalog("acme", EVERYDAY, ())
        assert await best(catalog, "recipes") == ["kitchen.find_recipe"]
    assert "keywords alone" in logs[0]["event"]
