"""Reads the start of a GGUF file. The `gguf` package's reader takes seconds, as it parses the whole vocabulary."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

STRING, ARRAY = 8, 9
# Bytes in a value of each other type.
WIDTHS = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
LONGEST_KEY = 65_535


class Damaged(Exception):
    """Completes the sentence "The file cannot be loaded: ..."."""


def trained_window(path: Path) -> int:
    """Returns the number of tokens that the model was trained to attend to."""
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise Damaged("it is not a GGUF file")
            return _find_window(file)
    except OSError as error:
        raise Damaged(error.strerror) from error
    except (struct.error, KeyError, ValueError, OverflowError, RecursionError) as error:
        raise Damaged("its header is damaged or cut short") from error


def _find_window(file: BinaryIO) -> int:
    _version, _tensors, entries = _read(file, "<IQQ")
    for _ in range(entries):
        key = file.read(min(*_read(file, "<Q"), LONGEST_KEY))
        (kind,) = _read(file, "<I")
        if key.partition(b".")[2] == b"context_length":
            return int.from_bytes(file.read(WIDTHS[kind]), "little")
        _skip(file, kind, 1)
    raise Damaged("it states no context length, so it is not a language model or not the first part of one")


def _skip(file: BinaryIO, kind: int, count: int) -> None:
    if kind == STRING:
        for _ in range(count):
            _skip_bytes(file, *_read(file, "<Q"))
    elif kind == ARRAY:
        for _ in range(count):
            _skip(file, *_read(file, "<IQ"))
    else:
        _skip_bytes(file, WIDTHS[kind] * count)


def _skip_bytes(file: BinaryIO, size: int) -> None:
    file.seek(size, os.SEEK_CUR)


def _read(file: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))
