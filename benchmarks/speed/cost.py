"""Tokens and dollars for one labelling job, done four ways against the tests' simulation of Anthropic's cache.

Every way is run, and billed by the simulator at four bytes a token; dollars are those tokens at the list price.
"""

import json
import re
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from itertools import accumulate

from benchmarks.speed import ours, tickets
from benchmarks.speed.guide import GUIDE
from benchmarks.speed.place import fresh_place
from benchmarks.speed.table import Line, markdown
from benchmarks.speed.tickets import Spoiled
from orchestrator.models.prices import price_of
from tests.support.answers import answer_for
from tests.support.project import is_planner, items_in
from tests.support.server import ModelServer

MODEL = "anthropic/claude-sonnet-5-5"
# Conversations get as many items a turn as we do a request. At one a turn they would cost far more.
SIZE, PLANNED_SIZE = 20, 100
COMPACT_AT_TOKENS, SUMMARY_TOKENS = 16_000, 400
SUMMARISE = "Summarise the work so far, so that it can go on from your summary alone."
OURS, FRESH, COMPACTED = "orchestrator", "one fresh cached call per item", "one compacted conversation"
PLANNED, COMPACTED_AS_PLANNED = f"{OURS}, planned at {PLANNED_SIZE}", f"{COMPACTED} at {PLANNED_SIZE}"
PLAN = {"strategy": "agent", "instructions": "Follow the facts, and give one label.", "batch_size": PLANNED_SIZE}
TICKET = re.compile(r"Ticket (\d+):")
MANY = {
    "type": "object",
    "properties": {"labels": {"type": "array", "items": tickets.SCHEMA["properties"]["label"]}},
    "required": ["labels"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Bill:
    points: list[tuple[int, float]]
    """Items done and dollars spent, after each request."""
    usages: list

    @property
    def usd(self):
        return self.points[-1][1]


def labels_in(text):
    return [tickets.label_of(int(number)) for number in TICKET.findall(text)]


def respond(seen):
    if seen.last_user == SUMMARISE:
        return "word" * SUMMARY_TOKENS
    if is_planner(seen):
        return PLAN
    if items := items_in(seen):
        return answer_for(seen, {item.id: {"label": labels_in(item.text)[0]} for item in items})
    labels = labels_in(seen.last_user)
    return {"labels": labels} if seen.schema == MANY else {"label": labels[0]}


def block(text, marked=False):
    return {"type": "text", "text": text} | ({"cache_control": {"type": "ephemeral"}} if marked else {})


def ask(server, turns, schema, briefing=f"{tickets.TASK}\n{GUIDE}"):
    """`turns` are blocks, the user's and the model's by turns. Gives the reply's text and the prompt's tokens."""
    body = {
        "model": MODEL.partition("/")[2],
        "max_tokens": 2000,
        "system": [block(briefing, marked=True)],
        "messages": [{"role": ("user", "assistant")[n % 2], "content": [turn]} for n, turn in enumerate(turns)],
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
    }
    key = server.env["ANTHROPIC_API_KEY"]
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json", "anthropic-version": "2026-10-21"}
    connection = HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    try:
        connection.request("POST", "/v1/messages", json.dumps(body), headers)
        reply = json.load(connection.getresponse())
    finally:
        connection.close()
    if "content" not in reply:
        raise Spoiled(f"the simulated provider refused a request: {reply}")
    return reply["content"][-1]["text"], server.requests[-1].usage.prompt


def with_orchestrator(server, count, **keys):
    with fresh_place() as place:
        place.env |= server.env
        ours.write_labelling(place.work, count, None, models={"worker": MODEL, "planner": MODEL}, **keys)
        place.measure(ours.RUN)
        tickets.check_output(place.work, count)
        return [json.loads(line)["label"] for line in (place.work / tickets.OUTPUT).read_text().splitlines()]


def with_fresh_calls(server, count):
    replies = (ask(server, [block(tickets.text_of(number))], tickets.SCHEMA)[0] for number in range(count))
    return [json.loads(reply)["label"] for reply in replies]


def in_conversation(server, count, compact_at=None, size=SIZE):
    history, labels, prompt_tokens = [], [], 0

    def say(text, keep):
        # A mark on the user's last turn reads what the last request wrote, and one on this turn writes the rest.
        turns = [block(said, marked=n == len(history) - 2) for n, said in enumerate(history)]
        return ask(server, [*turns, block(text, marked=keep)], MANY)

    for first in range(0, count, size):
        if compact_at and prompt_tokens > compact_at:
            history[:] = [f"The work so far: {say(SUMMARISE, keep=False)[0]}", "Go on."]
        asked = "\n".join(map(tickets.text_of, range(first, min(count, first + size))))
        answer, prompt_tokens = say(asked, keep=True)
        history += [asked, answer]
        labels += json.loads(answer)["labels"]
    return labels


WAYS = {
    OURS: partial(with_orchestrator, instructions=GUIDE),
    FRESH: with_fresh_calls,
    COMPACTED: partial(in_conversation, compact_at=COMPACT_AT_TOKENS),
    "one growing conversation": in_conversation,
    # The simulated planner writes no script, so it is not asked for one during the run.
    PLANNED: partial(with_orchestrator, instructions=None, facts=[GUIDE], distil=False),
    COMPACTED_AS_PLANNED: partial(in_conversation, compact_at=COMPACT_AT_TOKENS, size=PLANNED_SIZE),
}
CHARTED = [name for name in WAYS if name not in (PLANNED, COMPACTED_AS_PLANNED)]
COMPARED = [*((OURS, name) for name in CHARTED if name != OURS), (PLANNED, COMPACTED_AS_PLANNED)]


def bill(name, count):
    with ModelServer(respond) as server:
        if WAYS[name](server, count) != [tickets.label_of(number) for number in range(count)]:
            raise Spoiled(f"{name} gave wrong labels")
    pricing, usages = price_of(MODEL, {}), [seen.usage for seen in server.requests]
    done = accumulate(0 if is_planner(seen) else len(labels_in(seen.last_user)) for seen in server.requests)
    return Bill(list(zip(done, accumulate(map(pricing.cost, usages)), strict=True)), usages)


def measure(effort):
    """Once, since nothing in it depends on the clock."""
    return {name: bill(name, effort.size(2000, 600)) for name in WAYS}


def lines(bills):
    work = f"Dollars for {bills[OURS].points[-1][0]:,} items, against"
    sums = [(name, bills[own].usd, bills[name].usd) for own, name in COMPARED]
    return [
        Line(f"{work} {name}", [own / rival], detail=f"${own:.3f} against ${rival:.3f}") for name, own, rival in sums
    ]


def details(bills):
    count = bills[OURS].points[-1][0]
    stops = [count // 10, count // 2, count]
    head = ["Way", "Requests", "Input", "Cache read", "Cache write", "Output", "Largest prompt"]
    rows = []
    for name, found in bills.items():
        kinds = ("input", "cache_read", "cache_write", "output")
        tokens = [sum(getattr(usage, kind) for usage in found.usages) for kind in kinds]
        counts = [len(found.usages), *tokens, max(usage.prompt for usage in found.usages)]
        spent = [next(usd for done, usd in found.points if done >= stop) for stop in stops]
        rows.append([name, *(f"{each:,}" for each in counts), *(f"${usd:.3f}" for usd in spent)])
    method = (
        f"All ways were run against a simulation of Anthropic's cache that counts four bytes as a token. Dollars "
        f"are computed from those tokens at the list price of {MODEL}, with no thinking. We and the conversations take "
        f"{SIZE} items a request, or {PLANNED_SIZE} where it says so; the planned run also pays for its planner. We "
        f"answer with pairs of an id and a label, and the conversations with a bare list of labels. Compaction is "
        f"assumed to start at {COMPACT_AT_TOKENS:,} tokens and to leave {SUMMARY_TOKENS}."
    )
    return f"{markdown([*head, *(f'{stop:,} items' for stop in stops)], rows)}\n\n{method}"
