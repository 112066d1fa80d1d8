"""Keeps numerical libraries from fighting over the cores."""

import os

_BLAS = "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"


def limit_blas(threads: int = 1) -> None:
    """Call before NumPy is imported. What the user has set stands.

    Idle BLAS threads spin, which starves other processes, and a coordinator's matrices are small.
    """
    for variable in _BLAS:
        os.environ.setdefault(variable, str(threads))
