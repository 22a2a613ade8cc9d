"""Reasoning that a server leaves in the reply's text is never taken for the answer."""

import json

import pytest

from orchestrator.models.json_text import REASONING_TAGS, find_object

DRAFT = json.dumps({"items": ["draft"]})
ANSWER = {"items": ['<think>a</think> </think> {"items": []} [THINK]']}
FINAL = json.dumps(ANSWER)


@pytest.mark.parametrize(("opening", "closing"), REASONING_TAGS.items())
def test_a_draft_is_no_answer_under_any_tag(opening, closing):
    for reasoning in (
        f"{opening}Say {DRAFT}.{closing}",
        f"Say {DRAFT}.\n{closing}\n",
        f"Well. {opening}{DRAFT}{closing}",
    ):
        assert find_object(f"{reasoning}I cannot.", ["items"]) is None
        assert find_object(f"{reasoning}{FINAL[:-1]}", ["items"]) is None
        assert find_object(f"{reasoning}```json\n{FINAL}\n```", ["items"]) == ANSWER
    assert find_object(f"{opening}Say {DRAFT}", ["items"]) is None


@pytest.mark.parametrize(
    "text",
    [
        f"<think>a</think><think>{DRAFT}</think>No.",
        f"<think>{FINAL} or {DRAFT}",
        f"<think>It ends in `</think>`. {DRAFT}",
        f"<thinking><reflection>a</reflection>{DRAFT}",
        f"```json\n{DRAFT}\n```</think>```json\nNo.\n```",
        f"{DRAFT}</THINK>No.",
        f"analysisSay {DRAFT}.assistantfinalNo.",
        f"{DRAFT} has `a`</think>`a` is wrong.",
        f"First {DRAFT}, or better {{'items': [1, ",
        f'First {DRAFT}, or better {{"note": 1, "items": [1, ',
        f'First {DRAFT}, or better {{"items": [1, ',
    ],
)
def test_what_only_looks_like_the_end_of_reasoning_lets_no_draft_through(text):
    assert find_object(text, ["items"]) is None


@pytest.mark.parametrize(
    "text",
    [
        FINAL,
        f"Here: {FINAL}",
        f"I drop the `<think>` tag: {FINAL} And `</think>` too.",
        f"<think>The item has <think> in it. {DRAFT}</think>{FINAL}",
        pytest.param("<think>" + '{"id": 1} {"id": ...} ' * 500 + f"</think>{FINAL}", id="long"),
    ],
)
def test_an_answer_may_speak_of_the_tags(text):
    assert find_object(text, ["items"]) == ANSWER
