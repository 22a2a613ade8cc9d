import os
import signal
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.core.errors import ItemError
from orchestrator.sources.documents import reader
from orchestrator.sources.documents.parsers import Document, Parsers, shared_parsers
from tests.support.documents import SCAN, line, pdf


def test_a_parser_that_hangs_or_dies_fails_no_other_document():
    parsers, good = Parsers(seconds=1), Document("pdf", "good", lambda: pdf(line("fine")))
    slow = pdf(zlib.compress(b"/H gs " + b"0 0 m 612 792 l 612 0 l 0 792 l B* " * 200_000))
    with pytest.raises(ItemError, match="more than 1 seconds"):
        parsers.convert(Document("pdf", "slow", lambda: slow))
    parsers._seconds = 60
    assert "fine" in parsers.convert(good).text
    os.kill(parsers._process.pid, signal.SIGSEGV)
    assert "fine" in parsers.convert(good).text
    parsers.close()


def test_a_document_is_converted_once_while_it_is_remembered(read, monkeypatch):
    converted, convert = [], shared_parsers().convert
    monkeypatch.setattr(shared_parsers(), "convert", lambda document: converted.append(1) or convert(document))
    monkeypatch.setattr(reader, "MOST_REMEMBERED", 2_500)
    counts = [read(f"{name}.pdf", pdf(line(name))) and len(converted) for name in "aabacab"]
    assert counts == [1, 1, 2, 2, 3, 3, 4]


def test_a_page_is_not_drawn_from_a_file_that_has_changed(read):
    picture = read("a.pdf", pdf(SCAN)).pictures[0]
    read("a.pdf", pdf(SCAN, SCAN))
    with pytest.raises(ItemError, match="changed"):
        picture.read()


@pytest.mark.skipif(not os.path.exists("/proc/self/environ"), reason="there is no /proc")
def test_the_parsers_get_no_key(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-0123456789abcdef")
    monkeypatch.setenv("NO_SECRET", "passed-on")
    with closing(Parsers()) as parsers:
        parsers.convert(Document("pdf", "good", lambda: pdf(line("fine"))))
        environment = Path(f"/proc/{parsers._process.pid}/environ").read_bytes()
    assert (b"passed-on" in environment, b"sk-or-" in environment) == (True, False)
