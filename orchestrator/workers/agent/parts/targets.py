"""Has the sub-agent write the target of a long document, row or aggregate part by part."""

from collections.abc import Collection

from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.pages import PAGE_MARK
from orchestrator.models.conversation import Json
from orchestrator.workers.agent.parts.asking import NOTHING, Asker, nothing_found
from orchestrator.workers.agent.parts.editing import take_text, with_own_text
from orchestrator.workers.agent.parts.fields import FieldPath, Values
from orchestrator.workers.agent.parts.merging import Merger, PartialResult
from orchestrator.workers.agent.parts.reading import Part, PartReader
from orchestrator.workers.agent.parts.target_text import is_json, join_texts
from orchestrator.workspace.workspace import Workspace

OPENING = "The item is too long for one request, so below is one part of it. As the target's text, give "
JOINED = (
    "only what this part becomes. A program joins the parts' texts in order, so give what opens or closes the target, "
    "such as a title or a header row, only in the first or the last part. Do not complete or drop a sentence that is "
    "cut off."
)
JOINED_JSON = "only what this part becomes, as whole JSON. If that is a list, a program joins the parts' lists."
MERGED = "what the task asks for these rows alone. The parts' texts are merged afterwards, so keep counts exact."
IF_NOTHING = f' Only if the part adds nothing to the target, answer "problem": "{NOTHING}".'
MERGE = (
    "The rows were too many for one request, and were done in parts. Below, in their place, is a line with the text "
    "that was written for each part or run of parts, in order. As the target's text, write the one text that the task "
    "would give for all the rows that they cover, and add up counts and totals."
)
TEXT: FieldPath = ("text",)


async def target_in_parts(workspace: Workspace, given: Input, asker: Asker) -> Json:
    """Gives an entry for the whole item. The texts of an aggregate's parts are merged, and any others are joined."""
    target, has_rows = given.item.target or "", given.rows is not None
    wanted = MERGED if has_rows else JOINED_JSON if is_json(target) else JOINED
    reader = PartReader(given, asker, OPENING + wanted + IF_NOTHING, overlaps=False)

    def read(part: Part, found: Json) -> tuple[str, Json]:
        others: Json = {"edits": [], "files": []}
        if not found:
            return "", others
        shown = reader.text(part.span)
        text = take_text(workspace, given if given.text is None else given.showing(shown), others, found)
        if text == shown and reader.pictures(part.span) and PAGE_MARK.search(text):
            raise ItemError("it only copies the part's text, without what its pictures show")
        return text, others

    readings = await reader.read_all(read, ())
    if given.attempt.candidate:
        # There is no telling which part made the text fail, so another try asks about all of them.
        readings = await reader.read_all(read, {each.part.name for each in readings})
    entry = {key: [change for each in readings for change in each.value[1][key]] for key in ("edits", "files")}
    if not (texts := {each.part: each.value[0] for each in readings if each.value[0].strip()}):
        raise nothing_found(len(reader.parts))
    if has_rows:
        results = [
            PartialResult(part.name, part.name, {TEXT: text}, len(part.span), {}) for part, text in texts.items()
        ]
        text = (await TextMerger(workspace, given, asker).merge(results))[TEXT]
    else:
        text = join_texts(list(texts.values()), target)
    return with_own_text({"id": given.item.id, **entry}, given, text)


class TextMerger(Merger):
    def __init__(self, workspace: Workspace, given: Input, asker: Asker) -> None:
        super().__init__(given, asker, MERGE)
        self._workspace = workspace

    def _values(self, entry: Json, wanted: Collection[FieldPath], *, is_last: bool) -> Values:
        if not (text := take_text(self._workspace, self._given, {"edits": [], "files": []}, entry)).strip():
            raise ItemError("its text is empty")
        return {TEXT: text}
