import html
import re

import pytest

from orchestrator.core.errors import ItemError
from orchestrator.core.text import decode
from orchestrator.diff.patch import patch_text
from orchestrator.ledger.ledger import Ledger
from tests.support.project import LABELS, REPLACE, each, items_in, replace_old
from tests.support.server import Calls

# In Shift-JIS the second byte of 表 is a backslash.
JAPANESE = "old 日本語の表\n"
PDF = b"%PDF-1.4\n1 0 obj\n(old)\nendobj\n%%EOF\n"
DOCUMENTS = {"a.pdf": PDF, "b.dat": b"junk\n" + PDF, "c.eps": b"%!PS-Adobe-3.0\n(old)\n", "d.rtf": rb"{\rtf1 old}"}


def said(finished):
    return " ".join(finished.text.split())


def test_files_read_as_windows_1252_are_named_even_if_they_do_not_match(project):
    project["a.txt"], project["b.txt"], project["c.txt"] = JAPANESE.encode("shift_jis"), b"caf\xe9\n", JAPANESE
    project["terms.md"] = JAPANESE.encode("shift_jis")
    project.recipe(items={"files": "*.txt", "matching": "old"}, script=REPLACE, context=["terms.md"])
    text = said(project.run())
    assert "read as Windows-1252: a.txt, b.txt. If that is wrong, set items.encoding." in text
    assert "context: terms.md is not UTF-8" in text
    assert (project.root / "a.txt").read_bytes() == JAPANESE.replace("old", "new").encode("shift_jis")


def test_the_model_and_every_view_get_the_text_and_edits_keep_the_encoding(project, serve):
    project["a.txt"], project["b.txt"] = JAPANESE.replace("\n", "\r\n").encode("shift_jis"), "old 日本語 UTF\n"
    project["c.txt"] = "old 英語\n".encode("shift_jis")
    project["terms.md"], project["guide.md"] = "用語集\n".encode("shift_jis"), "手引き\n"
    calls = Calls(("read_file", {"path": "c.txt"}), ("search", {"text": "英語"}))
    answer = each(lambda _: {"edits": [{"old": "old", "new": "新しい"}]})
    server = serve(lambda seen: answer(seen) if seen.tool_results else calls)
    items = {"files": "*.txt", "matching": "日本語", "encoding": "shift_jis"}
    project.agent_recipe(items=items, context=["terms.md", "guide.md"])
    assert "although items.encoding is shift_jis: b.txt." in said(project.run())
    seen = server.requests[-1]
    assert any(item.text == JAPANESE for request in server.requests for item in items_in(request))
    assert "用語集" in seen.text and "手引き" in seen.text
    assert seen.tool_results == ["old 英語\n", "c.txt:1: old 英語\n"]
    assert (project.root / "a.txt").read_bytes() == "新しい 日本語の表\r\n".encode("shift_jis")
    assert project["b.txt"] == "新しい 日本語 UTF\n"

    assert "+新しい 日本語の表".encode("shift_jis") in project.cli("diff").raw
    project.cli("report", "-o", project.outside / "report.html")
    page = html.unescape(re.sub("<[^>]*>", "", (project.outside / "report.html").read_text()))
    assert "日本語の表" in page and "\ufffd" not in page
    with Ledger(project.ledger_file().parent) as ledger:
        assert "+新しい 日本語の表" in patch_text(ledger.batches.outcomes(1)[0].changes)


def test_a_new_target_is_utf8_and_an_existing_one_keeps_its_encoding(project):
    for name in ("a.txt", "b.txt", "out/b.txt"):
        project[name] = JAPANESE.encode("shift_jis")
    project.recipe(items={"files": "*.txt", "target": "out/{name}", "encoding": "shift_jis"}, script=REPLACE)
    project.run()
    assert project["out/a.txt"] == "new 日本語の表\n"
    assert (project.root / "out/b.txt").read_bytes() == "new 日本語の表\n".encode("shift_jis")


def test_the_syntax_check_reads_the_encoding(project):
    project["a.json"] = '{"old": "表"}'.encode("shift_jis")
    script = "def transform(item):\n    return item.text.replace('}', '')\n"
    project.recipe(items={"files": "*.json", "encoding": "shift_jis"}, script=script)
    assert "not valid JSON" in said(project.run(code=1))


def test_a_file_that_does_not_fit_the_encoding_fails_by_name(project):
    project["a.txt"], project["b.txt"] = b"old caf\xe9\n", JAPANESE.encode("shift_jis")
    project.recipe(items={"files": "*.txt", "encoding": "shift_jis"}, script=REPLACE)
    assert re.search(r"a\.txt.{0,9} it is not valid shift_jis", said(project.run(code=1)))
    assert project.counts() == {"done": 1, "failed": 1}


@pytest.mark.parametrize("encoding", ["shift_jis", "iso2022_jp", "utf-16-le", "utf-32-be", "gb18030"])
@pytest.mark.parametrize("text", [JAPANESE, "old\n"])
def test_text_that_is_added_is_in_the_recipes_encoding(encoding, text):
    file = decode(text.encode(encoding), encoding)
    assert file.text == text and file.encode(text + "語") == (text + "語").encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-16-le", "cp037", "latin-1"])
@pytest.mark.parametrize("data", [b"ab", "é".encode(), "é".encode("utf-16")])
def test_utf8_and_marked_files_are_read_as_they_are_under_any_encoding(encoding, data):
    assert decode(data, encoding).text == decode(data).text


def test_a_file_that_would_not_get_its_bytes_back_can_be_read_but_not_edited():
    file = decode(b"\xfb\xfc old", "cp932")
    assert file.text == "髙 old"
    with pytest.raises(ItemError, match="would change bytes outside the edit"):
        file.encode("髙 new")


@pytest.mark.parametrize("encoding", [None, "shift_jis"])
def test_the_source_of_a_document_is_never_sent(project, serve, encoding):
    for name, data in {**DOCUMENTS, "e.tex": b"%!TEX old\n", "f.md": b"An old file starts with %PDF-1.4.\n"}.items():
        project[name] = data
    server = serve(each(lambda _: {"result": {"label": "odd"}}))
    project.agent_recipe(items={"files": "*", "encoding": encoding}, output={"path": "out.jsonl", "schema": LABELS})
    project.run(code=1)
    errors = {row["path"]: row["_error"] for row in project.results() if "_error" in row}
    assert list(errors) == list(DOCUMENTS) and "damaged" in errors.pop("a.pdf")
    assert all("not plain text" in error for error in errors.values())
    assert project.counts() == {"done": 2, "failed": 4}
    assert not any("endobj" in seen.text for seen in server.requests)


def test_a_context_glob_may_have_only_braces(project):
    project["a.txt"] = project["style.md"] = project["terms.md"] = "old\n"
    project.agent_recipe(context=["{style,terms}.md"])
    assert "is valid" in project.cli("validate", project.recipe_file).out


def test_a_damaged_document_is_no_context(project):
    project["a.txt"], project["guide.pdf"] = "old\n", PDF
    project.agent_recipe(context=["guide.pdf"])
    assert "guide.pdf cannot be used: it is damaged" in said(project.cli("validate", project.recipe_file, code=2))


def test_a_document_is_text_for_a_recipe_that_names_its_ending_and_an_encoding(project, serve):
    project["d.rtf"] = DOCUMENTS["d.rtf"]
    serve(each(replace_old))
    project.agent_recipe(items={"files": "*.rtf"})
    assert "set items.encoding" in said(project.run(code=1))
    project.agent_recipe(items={"files": "*.{ps,rtf}", "encoding": "latin-1"})
    project.run()
    assert project["d.rtf"] == r"{\rtf1 new}"
