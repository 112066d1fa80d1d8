"""Spares a process needless work on its memory. Only Suffice's own processes call this."""

import atexit
import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_KEPT = 64 << 20  # bytes: a few batches' working arrays
_LARGEST = 32 << 20  # bytes: the most that glibc documents for one block on its heap
_YOUNG_OBJECTS = 20_000  # between collections, where Python's 700 suits small scripts


def reuse_freed_memory() -> None:
    """Call before polars is imported.

    Every page that returns to the system costs a fault when the next batch of rows needs it. On a
    virtual machine those faults can take longer than the arithmetic.
    """
    if sys.platform == "linux":
        os.environ.setdefault("POLARS_THP", "1")
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_TRIM_THRESHOLD, _KEPT)
            mallopt(_M_MMAP_THRESHOLD, _LARGEST)


def collect_less_garbage() -> None:
    """Imports make many objects that live on, and searching them for cycles at exit takes 0.2 s."""
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)
