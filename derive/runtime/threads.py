"""Threads for passes over the rows, with the same result for any number of them.

A pass takes over the threads that NumPy's BLAS may use, and holds the BLAS to one meanwhile. So whatever
limits the BLAS limits us: OMP_NUM_THREADS, threadpoolctl, joblib and Dask. threadpoolctl itself cannot serve
here, since a built file imports only NumPy and SciPy. No thread outlives its pass, so forking is safe.
"""

from __future__ import annotations

import ctypes
import math
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, reduce
from importlib import import_module
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8  # more would only queue for the interpreter's lock
MOST_GROUPS = 32  # of blocks in a pass: enough to balance the threads, with little overhead
# The getter and the setter of the thread count: OpenBLAS in NumPy's and SciPy's wheels, elsewhere, and MKL.
BLAS_THREAD_CONTROLS = (
    ("scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"),
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
)
# Each wheel has a BLAS of its own, whose idle threads spin and slow the other's.
BLAS_CALLERS = ("numpy._core._multiarray_umath", "scipy.linalg.cython_blas")


@cache
def _blas_controls(caller: str) -> tuple[Callable[[], int], Callable[[int], object]]:
    """Return the getter and the setter. A BLAS that has none keeps its threads, and lends us no more."""
    library = ctypes.CDLL(import_module(caller).__file__)
    for getter, setter in BLAS_THREAD_CONTROLS:
        if hasattr(library, getter):
            return getattr(library, getter), getattr(library, setter)
    return lambda: 1, lambda count: None


def _set_blas_threads(counts: Iterable[int]) -> None:
    for caller, count in zip(BLAS_CALLERS, counts, strict=True):
        _blas_controls(caller)[1](count)


class _BlasThreads:
    """The BLAS's thread count is global, so the first borrower saves it and the last restores it."""

    def __init__(self) -> None:
        self.lock, self.counts = threading.Lock(), [1] * len(BLAS_CALLERS)
        self.borrowers: Counter[int] = Counter()  # how often each thread has borrowed
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_other_threads)

    def _forget_other_threads(self) -> None:
        own = threading.get_ident()
        if self.borrowers and own not in self.borrowers:
            _set_blas_threads(self.counts)
        self.lock, self.borrowers = threading.Lock(), +Counter({own: self.borrowers[own]})

    def borrow(self) -> int:
        with self.lock:
            if not self.borrowers:
                self.counts = [_blas_controls(caller)[0]() for caller in BLAS_CALLERS]
                _set_blas_threads([1] * len(BLAS_CALLERS))
            self.borrowers[threading.get_ident()] += 1
            return min(self.counts[0], MOST_THREADS) if len(self.borrowers) == 1 else 1

    def give_back(self) -> None:
        own = threading.get_ident()
        with self.lock:
            self.borrowers[own] -= 1
            if not self.borrowers[own]:
                del self.borrowers[own]
            if not self.borrowers:
                _set_blas_threads(self.counts)


_BLAS_THREADS = _BlasThreads()


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Hold the BLAS to one thread, and yield how many the caller may run: one, if others are at work."""
    count = _BLAS_THREADS.borrow()
    try:
        yield count
    finally:
        _BLAS_THREADS.give_back()


@contextmanager
def _mapped(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """Yield the results in order, each as soon as it is ready."""
    with borrowed_threads() as count:
        if min(count, len(items)) < 2:
            yield map(task, items)
            return
        contexts = [copy_context() for _ in items]  # np.errstate lives in the caller's context
        with ThreadPoolExecutor(count, "derive") as pool:
            yield pool.map(lambda context, item: context.run(task, item), contexts, items)


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return the result for each item, in order. Of several errors, the first item's is raised."""
    with _mapped(task, items) as results:
        return list(results)


def parallel_reduce(merge: Callable[[Any, Any], Any], task: Callable[[int], Any], count: int) -> Any:
    """Merge the results for 0 to count - 1, in groups that depend on the count alone."""

    def merged(numbers: Iterable[int]) -> Any:
        return reduce(merge, map(task, numbers))

    size = math.ceil(count / MOST_GROUPS)
    with _mapped(merged, [range(count)[at : at + size] for at in range(0, count, size)]) as results:
        return reduce(merge, results)
