import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from orchestrator.core.errors import InputError
from orchestrator.recipe.json_schema import recipe_schema
from orchestrator.recipe.load import parse_steps

CHECKOUT = Path(__file__).parents[2]
SCHEMA = recipe_schema()
FILES = "task: t\nitems: {files: a}\n"


def errors(text):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(yaml.safe_load(text))]


def test_the_published_schema_is_the_printed_one(project):
    Draft7Validator.check_schema(SCHEMA)
    published = (CHECKOUT / "docs/recipe.schema.json").read_text()
    assert published == project.cli("schema").out, "run: orchestrator schema > docs/recipe.schema.json"


def test_every_key_is_described_and_in_the_reference():
    page = (CHECKOUT / "docs/recipes.md").read_text()
    for section in (SCHEMA, *SCHEMA["definitions"].values()):
        for key, value in section["properties"].items():
            assert value.get("description"), f"describe {key} in json_schema.py"
            assert re.search(rf"[`.]{key}[`:.]", page), f"describe {key} in docs/recipes.md"


def test_the_shipped_recipes_and_those_in_the_docs_pass():
    texts = [file.read_text() for file in CHECKOUT.glob("recipes/**/*.yaml")]
    for page in (CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")):
        blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text())
        # A block of a few keys has only those judged.
        texts += [yaml.safe_dump(yaml.safe_load(FILES) | yaml.safe_load(block)) for block in blocks]
    assert {text: found for text in texts if (found := errors(text))} == {}


@pytest.mark.parametrize(
    "text",
    [
        FILES
        + "facts: one\ncontext: a.md\nexamples: {before: a, after: b}\ncheck: true\nverify: {run: x, timeout: 1.5}",
        FILES + "facts:\nbatch:\nbudget: {tokens: '2,000', usd: '0.5'}\ndistil: 'no'",
        FILES + "params: {n: 3, how: agent}\nstrategy: ${how}\nbatch:\n  size: ${n}",
        "task: 1.10\nitems: {list: [no, 1.10], files: , for_each: {lang: de}}\nwritable: '*'",
    ],
)
def test_a_shorthand_that_loads_passes(text):
    parse_steps(text, "recipe", {})
    assert errors(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "task: t",
        "task: t\nitems: {}",
        "task: t\nitems: {files: a, command: b}",
        "task: t\nitems: {files: a, exlude: b}",
        *(FILES + line for line in ("chek: x", "strategy: fast", "version: 2", "check: {timeout: 3}", "distil: maybe")),
        *(FILES + line for line in ("batch: {size: 0}", "budget: {usd: lots}", "output: {path: a.csv}")),
    ],
)
def test_a_slip_that_is_refused_fails(text):
    with pytest.raises(InputError):
        parse_steps(text, "recipe", {})
    assert errors(text)
