import pytest

from orchestrator.core.errors import ItemError
from orchestrator.core.text import decode


@pytest.mark.parametrize(
    ("head", "encoding"),
    [
        ("# -*- coding: latin-1 -*-\n", "latin-1"),
        ("#!/usr/bin/env python\r\n# coding=cp1252\r\n", "cp1252"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>\n', "latin-1"),
        ('<?xml version="1.0" encoding="utf-16"?>\n', "utf-8"),
        ('text = open(name, encoding="latin-1")\n', "utf-8"),
        ("import os\n# coding: latin-1\n", "utf-8"),
        ("# coding: klingon\n", "utf-8"),
    ],
)
def test_an_ascii_file_gains_text_in_the_encoding_that_it_declares(head, encoding):
    file = decode(f"{head}cafe".encode())
    assert file.encode(file.text.replace("cafe", "café")) == f"{head}café".encode(encoding)


def test_a_declared_encoding_refuses_what_it_cannot_hold():
    file = decode(b"# coding: latin-1\n")
    with pytest.raises(ItemError, match="latin-1, cannot hold"):
        file.encode(file.text + "日本")


def test_an_edit_that_removes_the_declaration_is_written_as_utf8():
    assert decode(b"# coding: latin-1\ncafe").encode("café") == "café".encode()
