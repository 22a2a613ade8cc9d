import subprocess
import sys

import pytest

from orchestrator.core.errors import InputError
from orchestrator.models.catalog import DEFAULTS, ModelNames, choose_models, make_provider
from orchestrator.models.prices import price_of
from orchestrator.models.provider import Usage
from orchestrator.models.vendors import endpoint_of
from orchestrator.recipe.schema import Models

ANTHROPIC, OPENAI = DEFAULTS["anthropic"], DEFAULTS["openai"]


@pytest.mark.parametrize(
    ("recipe", "model", "planner", "expected"),
    [
        (Models(planner="openai/a", worker="openai/b"), None, None, ("openai/a", "openai/b")),
        (Models(planner="openai/a", worker="openai/b"), "local", None, ("local", "local")),
        (Models(planner="openai/a", worker="openai/b"), None, "local", ("local", "openai/b")),
        (Models(), "anthropic/a", None, ("anthropic/a", "anthropic/a")),
        (Models(), "local", "openai/a", ("openai/a", "local")),
        (Models(worker="anthropic/a"), None, None, (ANTHROPIC.planner, "anthropic/a")),
        (Models(), None, "openai/a", ("openai/a", OPENAI.worker)),
        (Models(worker="compatible/org/a"), None, None, ("compatible/org/a", "compatible/org/a")),
    ],
)
def test_flags_beat_the_recipe_and_defaults_fill_in(recipe, model, planner, expected):
    assert choose_models(recipe, model, planner) == ModelNames(*expected)


def test_with_no_name_the_key_decides(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", " ")
    with pytest.raises(InputError, match="--model local"):
        choose_models(Models(), None, None)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    assert choose_models(Models(), None, None) == OPENAI
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    assert choose_models(Models(), None, None) == ANTHROPIC


def test_every_default_has_a_price():
    assert all(price_of(name, {}) for names in (ANTHROPIC, OPENAI) for name in (names.planner, names.worker))


@pytest.mark.parametrize(
    ("name", "env", "fix"),
    [
        ("claude-haiku-5-5", {}, "Write anthropic/claude-haiku-5-5"),
        ("vllm/x", {}, "compatible/ID"),
        ("gemini-3-flash", {}, "Write gemini/gemini-3-flash"),
        ("openrouter/x", {}, "Set OPENROUTER_API_KEY"),
        ("ollama/x", {"OLLAMA_CUSTOM_HEADERS": "no colon"}, "one `Name: value` on each line"),
        ("openai/", {}, "openai/ID"),
        ("localhost", {}, "not a model name"),
        ("anthropic/x", {}, "Set ANTHROPIC_API_KEY"),
        ("openai/x", {"OPENAI_API_KEY": "k\u2026y"}, "Copy the key again"),
        ("compatible/x", {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": "key"}, "Set COMPATIBLE_BASE_URL"),
        ("compatible/x", {"COMPATIBLE_API_KEY": "key"}, "Set COMPATIBLE_BASE_URL"),
        ("compatible/x", {"COMPATIBLE_BASE_URL": "no-scheme/v1"}, "is not an address"),
        ("compatible/x", {"COMPATIBLE_BASE_URL": "http://127.0.0.1:port"}, "is not an address"),
    ],
)
def test_a_provider_that_cannot_be_made_names_the_fix(monkeypatch, name, env, fix):
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=fix):
        make_provider(name, notice=print)


def test_nothing_heavy_is_imported_until_it_is_used():
    code = "import sys; from orchestrator.models import catalog, retries, prices, compatible; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"anthropic", "openai", "genai_prices"} & set(loaded)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":8000", "http://127.0.0.1:8000/v1"),
        ("box:8000/", "http://box:8000/v1"),
        ("https://box/v1", "https://box/v1"),
    ],
)
def test_ollama_s_own_variable_gives_its_address(monkeypatch, host, url):
    monkeypatch.delenv("OLLAMA_BASE_URL")
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert endpoint_of("ollama/small").base_url == url


@pytest.mark.parametrize(
    "name",
    [
        "openrouter/openai/gpt-4o-mini",
        "gemini/gemini-2.5-flash",
        "azure/gpt-4.1",
        "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "vertex/claude-haiku-4-5@20251001",
        "foundry/claude-haiku-4-5",
    ],
)
def test_presets_and_clouds_have_the_listed_prices(name):
    assert 0.1 < price_of(name, {}).cost(Usage(input=1_000_000)) < 5


def test_ollama_is_free_but_for_its_cloud_and_an_unlisted_model_has_no_price():
    assert price_of("ollama/small", {}).cost(Usage(input=1_000_000, output=1_000_000)) == 0
    assert price_of("ollama/large:cloud", {}) is price_of("openrouter/some/unlisted", {}) is None
