"""Opens a Word or PowerPoint file, which is a zip archive of XML parts."""

import io
import zipfile

from pptx.opc.package import OpcPackage

from orchestrator.core.errors import ItemError
from orchestrator.sources.documents import image
from orchestrator.sources.documents.conversion import (
    ENCRYPTED,
    LARGEST_UNPACKED,
    LARGEST_XML,
    SPLIT_IT,
    Conversion,
    damaged,
)
from orchestrator.sources.documents.office_xml import related
from orchestrator.sources.documents.slides import convert_slides
from orchestrator.sources.documents.word import convert_word


def convert(data: bytes) -> Conversion:
    # Both formats are packaged alike, so python-pptx opens either.
    package = OpcPackage.open(_checked(data))
    if not (main := related(package._rels, "officeDocument")):
        raise damaged("it is a zip archive with no Word or PowerPoint document in it")
    kind = main[0].content_type.lower()
    if "word" in kind:
        return convert_word(main[0])
    if "presentation" in kind or "powerpoint" in kind:
        return convert_slides(main[0])
    raise ItemError("it is neither a Word nor a PowerPoint file; name a workbook under items.rows, or save it as PDF")


def draw(data: bytes, place: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return image.draw(archive.read(place.split(" ", 2)[2]), place)


def _checked(data: bytes) -> io.BytesIO:
    """No member is unpacked beyond the size that the archive states for it."""
    try:
        with zipfile.ZipFile(stream := io.BytesIO(data)) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise damaged("it is not a whole Word or PowerPoint file" if data else "it is empty") from None
    if any(member.flag_bits & 1 for member in members):
        raise ItemError(ENCRYPTED)
    if sum(member.file_size for member in members) > LARGEST_UNPACKED:
        raise ItemError(f"it unpacks to more than {LARGEST_UNPACKED // 2**20} MiB; {SPLIT_IT}")
    if any(member.file_size > LARGEST_XML for member in members if member.filename.endswith(".xml")):
        raise ItemError(f"its text and formatting unpack to more than {LARGEST_XML // 2**20} MiB; {SPLIT_IT}")
    if not any(member.filename == "[Content_Types].xml" for member in members):
        raise damaged("it is a zip archive with no Word or PowerPoint document in it")
    return stream
