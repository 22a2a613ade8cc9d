"""Has the sub-agent write the target of a long document part by part, and joins the texts in order."""

from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.pages import PAGE_MARK
from orchestrator.models.conversation import Json
from orchestrator.workers.agent.parts.asking import NOTHING, Asker
from orchestrator.workers.agent.parts.breaks import PROSE
from orchestrator.workers.agent.parts.editing import take_text, with_own_text
from orchestrator.workers.agent.parts.reading import Part, PartReader
from orchestrator.workspace.workspace import Workspace

EXPLANATION = (
    "The document is too long for one request, so the item below is one part of it. As the target's text, give only "
    "what this part becomes. A program joins the parts' texts in order, so give what opens or closes the target, such "
    "as a title or a header row, only in the first or the last part. Do not complete or drop a sentence that is cut "
    f'off. Only if the part adds nothing to the target, answer "problem": "{NOTHING}".'
)


async def convert_in_parts(workspace: Workspace, given: Input, asker: Asker) -> Json:
    """Gives an entry for the whole document."""
    reader = PartReader(given, asker, EXPLANATION, overlaps=False)

    def read(part: Part, found: Json) -> tuple[str, Json]:
        others: Json = {"edits": [], "files": []}
        if not found:
            return "", others
        text = take_text(workspace, given.showing(shown := reader.text(part.span)), others, found)
        if text == shown and reader.pictures(part.span) and PAGE_MARK.search(text):
            raise ItemError("it only copies the part's text, without what its pictures show")
        return text, others

    # What is wrong with a text cannot be laid at one part's door, so another try asks about all.
    readings = await reader.read_all(read, ())
    if given.attempt.candidate:
        readings = await reader.read_all(read, {each.part.name for each in readings})
    texts = [text.strip("\n") for text, _ in (each.value for each in readings) if text.strip()]
    entry = {key: [change for each in readings for change in each.value[1][key]] for key in ("edits", "files")}
    gap = "\n\n" if (given.item.target or "").lower().endswith(PROSE) else "\n"
    return with_own_text({"id": given.item.id, **entry}, given, gap.join(texts) + "\n")
