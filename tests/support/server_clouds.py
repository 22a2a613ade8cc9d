"""The clouds' addresses and ways to sign in. Behind each is one of the providers' own protocols."""

import json
import re
from dataclasses import dataclass
from urllib.parse import unquote

from tests.support.server_records import require

CLOUD_KEY, AWS_KEY_ID, GOOGLE_TOKEN = "test-cloud-key-1", "AKIDMADEUP", "test-google-token-1"
BEDROCK = re.compile(r"/bedrock/model/([^/]+)/invoke(-with-response-stream)?")
VERTEX = re.compile(r"/vertex/v1/projects/made-up/locations/global/publishers/anthropic/models/([^/]+):(\w+)")
AWS_SIGNATURE = re.compile(
    rf"AWS4-HMAC-SHA256 Credential={AWS_KEY_ID}/\d+/us-east-1/bedrock/aws4_request, .*Signature="
)


@dataclass(frozen=True)
class Unwrapped:
    protocol: str
    raw: bytes


def cloud_env(url):
    return {
        "AZURE_OPENAI_ENDPOINT": f"{url}/azure",
        "AZURE_OPENAI_API_KEY": CLOUD_KEY,
        "OPENAI_API_VERSION": "2026-10-01",
        "ANTHROPIC_FOUNDRY_BASE_URL": f"{url}/foundry/anthropic",
        "ANTHROPIC_FOUNDRY_API_KEY": CLOUD_KEY,
        "ANTHROPIC_BEDROCK_BASE_URL": f"{url}/bedrock",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": AWS_KEY_ID,
        "AWS_SECRET_ACCESS_KEY": "made-up-secret-1",
        "ANTHROPIC_VERTEX_BASE_URL": f"{url}/vertex/v1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "made-up",
        "CLOUD_ML_REGION": "global",
    }


def unwrap(path, query, headers, raw):
    """None if the path is no cloud's. Raises `Refused`."""
    signed = headers.get("authorization", "")
    if path == "/azure/openai/responses":
        require(query.get("api-version"), "api-version is required")
        require(headers.get("api-key") == CLOUD_KEY or signed == f"Bearer {CLOUD_KEY}", "the Azure key is wrong")
        return Unwrapped("responses", raw)
    if path == "/foundry/anthropic/v1/messages":
        require(headers.get("x-api-key") == CLOUD_KEY, "the Foundry key is wrong")
        return Unwrapped("messages", raw)
    if found := BEDROCK.fullmatch(path):
        require(AWS_SIGNATURE.match(signed) or signed == f"Bearer {CLOUD_KEY}", "the request is not signed")
        return _with_model(raw, found[1], {"stream": True} if found[2] else {})
    if found := VERTEX.fullmatch(path):
        require(signed == f"Bearer {GOOGLE_TOKEN}", "the access token is wrong")
        require(found[2] == ("streamRawPredict" if json.loads(raw).get("stream") else "rawPredict"), "wrong method")
        return _with_model(raw, found[1], {})
    return None


def _with_model(raw, model, more):
    body = json.loads(raw)
    require(body.pop("anthropic_version", None) and "model" not in body, "the version goes in, and the model does not")
    return Unwrapped("messages", json.dumps(body | more | {"model": unquote(model)}).encode())
