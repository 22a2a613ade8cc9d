"""Gives freed memory back to the system."""

import ctypes


def release_freed() -> None:
    """glibc keeps what large arrays have freed, which can be a fifth of the process. Other systems need no call."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
