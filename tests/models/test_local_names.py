"""What a model name stands for, and which of a repository's files is taken."""

import pytest

from orchestrator.core.errors import InputError
from orchestrator.models.local.hub import gguf_files
from orchestrator.models.local.store import DEFAULT_REPO, HubModel, models_folder, parse_source

PARTS = ["big/m-Q8_0-00001-of-00002.gguf", "big/m-Q8_0-00002-of-00002.gguf"]
FILES = ["README.md", "mmproj-Q4_K_M.gguf", "m-BF16.gguf", "m-F16.gguf", "m-Q4_K_M.gguf", *PARTS]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("local", HubModel(DEFAULT_REPO)),
        ("local/acme/tiny", HubModel("acme/tiny")),
        ("local/acme/tiny:q8_0", HubModel("acme/tiny", quant="Q8_0")),
        ("local/acme/tiny/big/m.gguf", HubModel("acme/tiny", file="big/m.gguf")),
    ],
)
def test_hub_names(name, expected):
    assert parse_source(name) == expected


def test_a_file_is_found_by_a_relative_or_an_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.gguf").touch()
    assert parse_source("local/m.gguf") == parse_source(f"local/{tmp_path}/m.gguf") == tmp_path / "m.gguf"


@pytest.mark.parametrize(
    ("name", "message"),
    [("local/gone.gguf", "no model file"), ("local/tiny", "OWNER/REPO"), ("local/../up", "OWNER/REPO")],
)
def test_bad_names(name, message):
    with pytest.raises(InputError, match=message):
        parse_source(name)


def test_the_cache_can_be_moved(fenced_off, monkeypatch, tmp_path):
    monkeypatch.delenv("ORCHESTRATOR_MODELS", raising=False)
    assert models_folder() == fenced_off / "cache/orchestrator/models"
    monkeypatch.setenv("ORCHESTRATOR_MODELS", str(tmp_path))
    assert models_folder() == tmp_path


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({}, ["m-Q4_K_M.gguf"]),
        ({"quant": "F16"}, ["m-F16.gguf"]),
        ({"quant": "Q8_0"}, PARTS),
        ({"file": PARTS[1]}, PARTS),
    ],
)
def test_choice_of_file(choice, expected):
    assert gguf_files(HubModel("acme/tiny", **choice), FILES) == expected


def test_a_missing_quantisation_lists_those_on_offer():
    with pytest.raises(InputError, match=r"no Q2_K.*m-Q4_K_M\.gguf"):
        gguf_files(HubModel("acme/tiny", quant="Q2_K"), FILES)


def test_a_split_model_must_be_whole():
    with pytest.raises(InputError, match="1 of the 2 parts"):
        gguf_files(HubModel("acme/tiny"), PARTS[:1])
