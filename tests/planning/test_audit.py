"""Which items the audit takes, and what a contradiction keeps from the script."""

from types import SimpleNamespace

from orchestrator.planning.audit import Disagreement, choose, disputed_in
from orchestrator.planning.trial import Trial
from tests.review.test_pattern_names import NAMES, patterns_of

ROUTINE = [("a = u'a'\n", "a = 'a'\n")] * 200


def trial_of(pairs):
    return Trial(changed=len(pairs), patterns=patterns_of(pairs), sizes=dict.fromkeys(range(len(pairs)), 1))


def test_one_off_edits_of_one_kind_leave_room_for_another_kind():
    one_offs = [(f"{name}()\n", f"new_{name}()\n") for name in NAMES[:15]]
    assert 0 in choose(trial_of([("# u'a'\n", "# 'a'\n"), *one_offs, *ROUTINE]))


def test_a_contradiction_holds_back_the_like_edits_that_were_not_audited():
    trial = trial_of([*((f"a = {n}\n", f"a = 1{n}\n") for n in range(3)), *ROUTINE])
    proposal = SimpleNamespace(item=SimpleNamespace(number=0, name="m.py"))
    disputed = disputed_in(trial, [Disagreement(proposal, proposal, ["replaces `0` with `10`"])], agreed=[1, 3])
    assert disputed == ["replaces `0` with `10`", "replaces `2` with `12`"]
