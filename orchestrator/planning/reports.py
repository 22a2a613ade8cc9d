"""Tells the planner how its script did."""

from orchestrator.core.markup import as_json, clip, element
from orchestrator.ledger.samples import Difference, Sample
from orchestrator.planning.audit import Audit
from orchestrator.planning.prompts import patterns_text, sample_text
from orchestrator.planning.trial import Trial, Trials
from orchestrator.workers.agent.request import shown_failure
from orchestrator.workers.occurrences import candidate_text

MOST_PATTERNS = 20
MOST_DIFFERENCES = 10
LONGEST_PIECE = 1_500
REPAIR = 'Give the whole plan again, with the script mended. It may defer hard cases, or you may choose "agent".'
REVIEW = (
    "If any of this is wrong or incomplete, give the whole plan again, with a script that mends or defers it. "
    'If the script is right as it stands, answer with your strategy and "script_is_right": true.'
)
RESAMPLE = (
    "That is too many. Give the whole plan again, with a script that mends or defers such items. A new script is "
    "judged on other random items, so it gains nothing from naming these. The sub-agent's instructions stay as they "
    'are. If the work takes judgment that no script has, answer "agent".'
)


def report(trials: Trials, trial: Trial, audit: Audit, sample: Sample | None, room: int) -> str:
    differences = sample.differences[:MOST_DIFFERENCES] if sample else []
    pieces = len(trial.wrong_examples) + 3 * len(trial.failures) + 2 * len(audit.disagreements) + len(differences)
    size = min(LONGEST_PIECE, room // 2 // max(1, pieces))
    sections = [
        f"The script was tried on {trial.items:,} items, and nothing was applied: {trial.changed:,} done, "
        f"{trial.unchanged:,} unchanged, {trial.deferred:,} deferred, {trial.failed:,} failed."
    ]
    if trial.unchanged and not trial.changed:
        sections.append("It changes nothing at all.")
    sections += [f"{times:,} times {clip(reason, 200)}" for reason, times in trial.deferrals.most_common()]
    if trial.lost_newlines:
        sections.append(f"It drops the final newline of {trial.lost_newlines:,} files.")
    sections += [element("failure", clip(problem, size)) for problem in trial.wrong_examples]
    for failure in trial.failures:
        item = failure.attempt.item
        reason = failure.reason
        for given in trials.inputs([item.number]):
            sections.append(sample_text(trials.ledger.recipe, given, size))
            reason = shown_failure(given, reason, is_misfit=failure.is_misfit)
        made = f"The script gave:\n{clip(candidate_text(failure.proposal), size)}\n" if failure.proposal else ""
        sections.append(element("failure", made + clip(reason, size), {"of": item.name}))
    if trial.is_usable:
        sections.append(
            f"What it does, by shape, the rare ones first:\n{patterns_text(trial.patterns, MOST_PATTERNS, room // 3)}"
        )
    if audit.disagreements:
        sections.append(
            f"The sub-agent did {audit.compared} items by itself, and disagrees on {len(audit.disagreements)}. "
            "Either side may be wrong."
        )
    for found in audit.disagreements:
        for name, proposal in (("by_script", found.script), ("by_sub_agent", found.agent)):
            sections.append(element(name, clip(candidate_text(proposal), size), {"of": proposal.item.name}))
    if sample:
        sections.append(f"The sub-agent did {sample.size} random items, and disagrees on {sample.disagreed}.")
        sections += [_difference_text(each, size) for each in differences]
        return "\n\n".join([*sections, RESAMPLE])
    return "\n\n".join([*sections, REVIEW if trial.is_clean else REPAIR])


def _difference_text(difference: Difference, size: int) -> str:
    sides = f"by the script: {as_json(difference.script)}\nby the sub-agent: {as_json(difference.agent)}"
    return element("disagreement", clip(f"{difference.given}\n{sides}", size), {"of": difference.item})
