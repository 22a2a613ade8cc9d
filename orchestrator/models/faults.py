"""Sorts a server's error into a `Fault`. One table serves all protocols, since gateways pass on each other's errors."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from orchestrator.models.endpoint import Endpoint
from orchestrator.models.json_text import decode_body
from orchestrator.models.provider import Fault, FaultKind, Usage

NO_MONEY = re.compile(
    r"insufficient_quota|billing_error|credit_balance_exhausted|credit balance is too low|organization_on_hold"
    r"|spend_limit|usage_limit_exceeded|spend(ing)? limit|api usage limits|exceeded your current quota"
)
TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|string_above_max_length|(prompt|input) is too long"
    r"|maximum context length|maximum model length|exceeds? (the )?(available |model's )?context"
    r"|context (size|length|window) (has been |was )?exceeded|request too large|too many (input )?tokens"
)
WINDOW = re.compile(r"maximum (?:context|model) length (?:is|of) (\d{3,9})\b")
NO_MODEL = re.compile(r"model_not_found|invalid model|unknown model|no such model|model \S+ (is )?not found")
NO_ACCESS = re.compile(r"invalid_api_key|authentication_error|api key not valid|data retention|zero retention")
# Some gateways answer 403 to a single prompt that their filter dislikes.
FLAGGED = re.compile(r"moderation|flagged|content.(filter|policy)|guardrail")
RATE_LIMITED = re.compile(r"rate_limit|slow_down|throttlingException")
# A gateway that gave up may have left the model working, and billing.
MAYBE_BILLED = (200, 502, 504, 520, 524)
# Some servers answer 500, or put an error in an ordinary reply, where others refuse.
UNCLEAR = (200, 500)
TIMEOUTS = (408, 504, 524)


class Unavailable(Fault):
    """A passing fault that is surely not the request's doing: the server is down or overloaded."""


class TimedOut(Fault):
    """The reply took too long, for us or for a gateway."""


class BadRequest(Fault):
    """The server refused the request. Only probes can tell whether its items are the cause."""

    @property
    def may_be_chance(self) -> bool:
        """Gateways refuse the odd request for no reason. One that gives a cause, or has been retried, is believed."""
        return self.kind is FaultKind.REJECTED and self.status not in UNCLEAR


class TooDense(Fault):
    """The refused prompt has more tokens for its bytes than was reckoned, and so passes the context budget."""


class TooManyBytes(Fault):
    """The server refused a request with pictures for its bytes, which no context budget counts."""


class CutPrompt(Fault):
    """The server has shortened the prompt, or would."""


class PictureFault(Fault):
    """A picture cannot be read, or the model cannot see it."""


class EmptyReply(Fault):
    has_reasoning = False


def sort_error(endpoint: Endpoint, status: int, body: object, headers: Mapping[str, str]) -> Fault:
    """`body` is the reply's JSON, or its text. Status 200 stands for an error inside an ordinary reply."""
    message, codes, inner_status = _read_error(body)
    usage = None if status in MAYBE_BILLED else Usage()
    if status == 200:
        status = inner_status or status
    said = f"{codes} {message}".lower()
    cause = f"{endpoint.name} answered {status}: {endpoint.quote(message or codes).rstrip('.') or 'no reason given'}."
    fix = _fix(endpoint, status, codes.lower(), said)
    # A gateway also answers 404 when none of its servers takes some option.
    is_fatal = fix is not None and (status != 404 or NO_MODEL.search(said) is not None)
    fault_class, kind = (Fault, FaultKind.FATAL) if is_fatal else _kind(status, codes, said)
    text = f"{cause} {fix}" if fix else cause
    return fault_class(kind, text, usage=usage, retry_after=retry_after(headers), status=status)


def _kind(status: int, codes: str, said: str) -> tuple[type[Fault], FaultKind]:
    # OpenAI answers 429 to a request that alone is larger than a minute's allowance; waiting cannot help it.
    if status == 413 or ("request too large" in said if status == 429 else TOO_LONG.search(said)):
        return BadRequest, FaultKind.OVERFLOW
    if status == 429 or RATE_LIMITED.search(codes):
        return Fault, FaultKind.RATE_LIMIT
    if status in (502, 503, 529) or (status == 200 and "overloaded" in codes):
        return Unavailable, FaultKind.PASSING
    if status in (200, 408, 409, 425, 499) or status >= 500:
        return TimedOut if status in TIMEOUTS else Fault, FaultKind.PASSING
    return BadRequest, FaultKind.REJECTED


def stated_window(fault: Fault) -> int | None:
    """Returns the model's window, if an overflow names it as vLLM's does."""
    found = WINDOW.search(str(fault)) if fault.kind is FaultKind.OVERFLOW else None
    return int(found[1]) if found else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, if the server says."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if not (value := headers.get(name)):
            continue
        try:
            seconds = float(value) * unit
        except ValueError:
            try:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None


def _fix(endpoint: Endpoint, status: int, codes: str, said: str) -> str | None:
    """Says what the user must do, if no request can succeed until then."""
    # The text of a rate limit often advertises a higher spend limit, so there only the codes count.
    if status == 402 or NO_MONEY.search(codes if status == 429 else said):
        return "Add credit or raise the account's spending limit."
    if status == 401:
        is_variable = endpoint.key_variable.isupper()
        return f"Set {endpoint.key_variable} to a valid key." if is_variable else f"Check {endpoint.key_variable}."
    if (status == 403 and not FLAGGED.search(said)) or (status < 500 and NO_ACCESS.search(said)):
        return f"Check that the account behind {endpoint.key_variable} may use this model."
    if status in (404, 405, 410, 501) or 300 <= status < 400 or NO_MODEL.search(said):
        return f"Check the model's name and {endpoint.url_variable}."
    if status == 407:
        return "Check the proxy's settings."
    return None


def _read_error(body: object) -> tuple[str, str, int | None]:
    """Returns the message, the codes, and the status that some gateways give as a code."""
    if isinstance(body, list) and body:
        body = body[0]
    error = body.get("error") or body if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return str(error or ""), "", None
    details, code = error.get("details"), error.get("code")
    codes = [error.get("type"), code, details.get("error_code") if isinstance(details, dict) else None]
    message = str(error.get("message") or error.get("detail") or "")
    status = code if isinstance(code, int) and 400 <= code < 600 else None
    # OpenRouter passes on the words of the server behind it, often as a string of JSON.
    if isinstance(metadata := error.get("metadata"), dict) and (raw := metadata.get("raw")):
        inner = decode_body(raw.encode(errors="replace")) if isinstance(raw, str) else None
        cause, inner_codes, _ = _read_error(inner or raw)
        message, codes = f"{message.rstrip('.')}: {cause or raw}", [*codes, inner_codes]
    return message, " ".join(code for code in codes if isinstance(code, str)), status
