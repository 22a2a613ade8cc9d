"""Run by test_fenced_in.py: the SDKs' cloud clients, with made-up credentials, against the loopback server."""

import json
import os

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.namespaces import raise_loopback
from tests.support.project import each, parity
from tests.support.server import Calls, Error
from tests.support.server_clouds import CLOUD_KEY, cloud_env

AZURE, FOUNDRY = "azure/gpt-6-luna", "foundry/claude-haiku-5-5"
BEDROCK, VERTEX = "bedrock/us.anthropic.claude-haiku-5-5-v1:0", "vertex/claude-haiku-5-5"
label = each(parity)


@pytest.fixture
def cloud(project, serve, monkeypatch):
    raise_loopback()
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "CLOUD"))]:
        monkeypatch.delenv(name)
    server = serve(label)
    project.env |= cloud_env(server.url) | {"HOME": str(project.outside), "AWS_EC2_METADATA_DISABLED": "true"}
    project.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(project.outside / "account.json")
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "made-up@example.invalid", "private_key": key.decode()}
    (project.outside / "account.json").write_text(json.dumps(account | {"token_uri": f"{server.url}/token"}))
    project.fill_rows(4)
    project.rows_recipe(batch={"size": 2, "concurrency": 1})
    return server


@pytest.mark.parametrize(
    ("model", "env"),
    [
        (AZURE, {}),
        (AZURE, {"AZURE_OPENAI_API_KEY": "", "AZURE_OPENAI_AD_TOKEN": CLOUD_KEY}),
        (BEDROCK, {}),
        (BEDROCK, {"AWS_BEARER_TOKEN_BEDROCK": CLOUD_KEY}),
        (VERTEX, {}),
        (FOUNDRY, {}),
    ],
)
def test_a_job_runs_streamed_and_whole_and_no_other_key_is_sent(project, cloud, model, env):
    project["guide.md"] = "A job of labels has tools only if there is a file to read."
    first = [Calls(("list_files", {}))]
    cloud.respond = lambda seen: first.pop() if first else label(seen)
    project.env |= env
    project.run("--model", model)
    assert [row["label"] for row in project.results()] == ["odd", "even"] * 2
    assert {seen.address.split("/")[1] for seen in cloud.requests} == {model.split("/")[0]}
    assert {bool(seen.body.get("stream")) for seen in cloud.requests} == {True, False}
    sent = str([seen.headers for seen in cloud.requests])
    assert project.env["ANTHROPIC_API_KEY"] not in sent and project.env["OPENAI_API_KEY"] not in sent


def test_azure_takes_the_address_that_its_portal_shows(project, cloud):
    project.env["AZURE_OPENAI_ENDPOINT"] += "/openai/responses?api-version=2026-11-01"
    del project.env["OPENAI_API_VERSION"]
    project.run("--model", AZURE)
    assert cloud.requests[0].address == "/azure/openai/responses?api-version=2026-11-01"


@pytest.mark.parametrize(
    ("model", "variable"),
    [(AZURE, "OPENAI_API_VERSION"), (VERTEX, "CLOUD_ML_REGION"), (FOUNDRY, "ANTHROPIC_FOUNDRY_API_KEY")],
)
def test_a_missing_setting_is_named(project, cloud, model, variable):
    del project.env[variable]
    assert variable in project.run("--model", model, code=2).err and not cloud.requests


@pytest.mark.parametrize("model", [BEDROCK, VERTEX])
def test_credentials_that_cannot_be_used_pause_the_run(project, cloud, model):
    del project.env["AWS_SECRET_ACCESS_KEY"]
    (project.outside / "account.json").write_text("{}")
    assert "Check your cloud credentials" in " ".join(project.run("--model", model, code=3).err.split())
    assert project.counts() == {"pending": 4}


def test_credentials_that_are_refused_pause_the_run(project, cloud):
    cloud.respond = lambda _: Error("key")
    assert "cloud credentials" in " ".join(project.run("--model", BEDROCK, code=3).err.split())


def test_the_batch_engine_is_refused(project, cloud):
    assert "anthropic/ or openai/" in project.run("--model", BEDROCK, "--engine", "batch", code=2).err
