"""Keeps a process from giving back memory that its next batch of rows will need.

Every page that returns to the system costs a fault when it is used again. On a virtual machine
those faults can take longer than the arithmetic. Only Suffice's own processes call this.
"""

import ctypes
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_KEPT = 64 << 20  # bytes: a few batches' working arrays
_LARGEST = 32 << 20  # bytes: the most that glibc documents for one block on its heap


def reuse_freed_memory() -> None:
    """Call before polars is imported."""
    if sys.platform == "linux":
        os.environ.setdefault("POLARS_THP", "1")
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_TRIM_THRESHOLD, _KEPT)
            mallopt(_M_MMAP_THRESHOLD, _LARGEST)
