"""Notices a change that breaks a file which parsed before."""

import configparser
import json
import posixpath
import symtable
import tomllib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from xml.parsers import expat

import yaml

from orchestrator.core.changes import FileChange, pair_renames
from orchestrator.core.frozen import frozen
from orchestrator.core.proposal import Proposal, Rejected, reject
from orchestrator.core.protocols import Check
from orchestrator.core.text import split_lines, text_of


def _python(text: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Twice as fast as ast.parse, which builds Python objects for the tree.
        symtable.symtable(text, "<item>", "exec")


def _yaml(text: str) -> None:
    # Events only: no tag is looked up and no alias expanded.
    for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        pass


def _json_lines(text: str) -> None:
    for number, line in enumerate(split_lines(text), 1):
        try:
            if line.strip():
                json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"{error.msg}: line {number} column {error.pos + 1}") from None


def _xml(text: str) -> None:
    parser = expat.ParserCreate()
    # With a default handler, no entity in the text is expanded.
    parser.DefaultHandler = lambda _: None
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        rest = text.encode()[parser.ErrorByteIndex :].decode(errors="replace")
        if expat.ErrorString(error.code) != expat.errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT or rest[:1] != "<":
            raise
        # A file that others include may be a list of elements with no root. The line ends keep errors' numbers right.
        expat.ParserCreate().Parse("\n" * (error.lineno - 1) + f"<list>{rest}</list>", True)


def _ini(text: str) -> None:
    configparser.RawConfigParser().read_string(text, "the file")


@frozen
class Language:
    name: str
    parse: Callable[[str], object]
    files: str
    """Suffixes, and whole names where a suffix says too little."""


LANGUAGES = (
    Language("Python", _python, ".py .pyi .pyw"),
    Language(
        "JSON",
        json.loads,
        ".json .ipynb .geojson .topojson .jsonld .webmanifest .har .avsc .gltf .arb .sarif .tfstate .xcstrings "
        "composer.lock flake.lock pipfile.lock",
    ),
    Language("JSON Lines", _json_lines, ".jsonl .ndjson"),
    Language("YAML", _yaml, ".yaml .yml"),
    Language("TOML", tomllib.loads, ".toml pipfile cargo.lock poetry.lock uv.lock"),
    Language(
        "XML",
        _xml,
        ".xml .svg .xhtml .xsd .xsl .xslt .wsdl .rss .atom .kml .gpx .plist .xlf .xliff .resx .xaml .csproj .vbproj "
        ".fsproj .vcxproj .props .targets .storyboard .xib",
    ),
    # INI has many dialects. These files are known to be in Python's.
    Language("INI", _ini, "setup.cfg tox.ini pytest.ini mypy.ini alembic.ini .flake8 .coveragerc"),
)
PARSERS = {name: language for language in LANGUAGES for name in language.files.split()}


class SyntaxCheck(Check):
    def __init__(self) -> None:
        self._parsed = set[int]()

    async def check(self, proposals: Sequence[Proposal]) -> list[Proposal | Rejected]:
        errors = (broken_syntax(_changes_to_parse(proposal), self._parsed) for proposal in proposals)
        return [reject(each, error) if error else each for each, error in zip(proposals, errors, strict=True)]


def _changes_to_parse(proposal: Proposal) -> list[FileChange]:
    """A new target in its source's language counts as a change to the source."""
    item = proposal.item
    if not (item.path and item.target and _language(item.path) is _language(item.target)):
        return list(proposal.changes)
    original = proposal.input.basis.get(item.path)
    return [
        replace(each, before=each.before or original) if each.path == item.target else each for each in proposal.changes
    ]


def broken_syntax(changes: Sequence[FileChange], parsed: set[int] | None = None) -> str | None:
    """Says which file these changes break, if any.

    `parsed` remembers the texts that have parsed, since the run meets again what its trial has seen.
    """
    parsed = set() if parsed is None else parsed
    for change in pair_renames(changes):
        old_path = change.renamed_from or change.path
        if not (change.before and change.after and _language(old_path)):
            continue
        if (seen := hash((change.path, change.after.data))) in parsed:
            continue
        if not (error := _error(change.path, text_of(change.after))):
            parsed.add(seen)
        elif not _error(old_path, text_of(change.before)):
            return f"{change.path} parsed before the change, and is now {error}"
    return None


def _language(path: str) -> Language | None:
    name = path.rpartition("/")[2].lower()
    return PARSERS.get(name) or PARSERS.get(posixpath.splitext(name)[1])


def _error(path: str, text: str) -> str | None:
    if (language := _language(path)) is None:
        return None
    try:
        language.parse(text)
    except SyntaxError as error:
        return f"not valid {language.name}: {error.msg} at line {error.lineno}: {(error.text or '').strip()[:200]}"
    except (ValueError, yaml.YAMLError, expat.ExpatError, configparser.Error, RecursionError, MemoryError) as error:
        return f"not valid {language.name}: {error}"
    return None
