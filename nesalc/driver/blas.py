"""Cores are shared out by `--jobs`, so no numeric library may start threads of its own."""

import os
import sys

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def use_one_thread() -> None:
    """For the rest of this process. It costs nothing before NumPy is imported, or a second time."""
    if all(os.environ.get(name) == value for name, value in _ONE_THREAD.items()):
        return
    os.environ.update(_ONE_THREAD)
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(1)
