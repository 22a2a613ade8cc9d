import pytest

from orchestrator.models.endpoint import Endpoint
from orchestrator.models.faults import retry_after, sort_error

ENDPOINT = Endpoint("compatible/small", "", "a-key-of-its-own", "COMPATIBLE_BASE_URL", "COMPATIBLE_API_KEY")


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"details": {"error_code": "organization_on_hold"}}, "fatal"),
        (400, {"message": "You have reached your specified API usage limits."}, "fatal"),
        (400, {"message": "This model requires 30-day data retention."}, "fatal"),
        (402, {"type": "billing_error"}, "fatal"),
        (403, {"type": "permission_error"}, "fatal"),
        (403, {"message": "Your input was flagged by moderation."}, "rejected"),
        (404, "model 'x' not found", "fatal"),
        (429, {"details": {"error_code": "contract_spend_limit_reached"}}, "fatal"),
        (429, {"code": "credit_balance_exhausted"}, "fatal"),
        (429, {"code": "organization_usage_limit_exceeded"}, "fatal"),
        (
            429,
            {"details": {"error_code": "ramp_limit_exceeded"}, "message": "Ask for a higher spend limit."},
            "rate_limit",
        ),
        (429, {"code": "rate_limit_exceeded", "message": "Request too large on tokens per min."}, "overflow"),
        (429, {"message": "Too many tokens, please wait."}, "rate_limit"),
        (200, {"code": 429, "message": "Busy."}, "rate_limit"),
        (413, None, "overflow"),
        (500, {"type": "exceed_context_size_error"}, "overflow"),
        (400, {"message": "This model's maximum context length is 4096 tokens."}, "overflow"),
        (400, {"message": "The block is bound to a different conversation."}, "rejected"),
        (408, None, "passing"),
        (409, [], "passing"),
        (503, {"message": "Loading model"}, "passing"),
    ],
)
def test_errors_are_sorted_by_what_they_say(status, error, kind):
    assert sort_error(ENDPOINT, status, {"error": error}, {}).kind == kind


def test_a_long_message_is_cut_only_after_the_key_is_hidden():
    message = str(sort_error(ENDPOINT, 500, "x" * 390 + ENDPOINT.key + "y" * 9000, {}))
    assert "a-key" not in message
    assert len(message) < 500


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
    assert retry_after(headers) == seconds


def test_no_secret_part_of_an_address_is_quoted_in_any_spelling():
    endpoint = Endpoint("compatible/x", "http://host/gw/tok9f8e7d6c5b4a/v1?code=se%2Bcret77==", "", "URL", "KEY")
    said = "Cannot POST /gw/tok9f8e7d6c5b4a/v1?code=se%2Bcret77%3D%3D, or se%2Bcret77== or se+cret77=="
    assert endpoint.quote(said) == "Cannot POST /gw/[key]/v1?code=[key], or [key] or [key]"
