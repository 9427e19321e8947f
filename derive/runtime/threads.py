"""Threads for passes over the rows, with the same result for any number of them.

A pass takes over the threads that the BLAS may use, and holds the BLAS to one meanwhile. So whatever limits
the BLAS limits us: OMP_NUM_THREADS, threadpoolctl, joblib and Dask. No thread outlives its pass, so forking
is safe. This needs threadpoolctl, so a standalone file has `one_thread` in its place.
"""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, reduce
from importlib import import_module
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8  # more would only queue for the interpreter's lock
MOST_GROUPS = 32  # of blocks in a pass: enough to balance the threads, with little overhead

_LENT = ContextVar("lent", default=1)  # the threads that an enclosing `borrowed_threads` took from the BLAS
# Without the lock, two threads could each save the other's limit of 1, and restore that. A process has its
# own, since a forked child may inherit one that is held.
_lock_of = cache(lambda process: threading.Lock())


@cache
def _blas() -> Any:
    """Return the controller of NumPy's BLAS and of SciPy's, whose idle threads would slow each other."""
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # a controller sees only the libraries that are loaded
    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> int:
    return max((library.num_threads or 1 for library in _blas().lib_controllers), default=1)


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Hold the BLAS to one thread, and yield how many threads the caller may run in its place.

    The limit is the whole process's in some libraries, and the calling thread's in others. Both are served
    if only a thread that lowered it restores it. A BLAS whose limit cannot be lowered lends no threads.
    """
    with ExitStack() as stack:
        with _lock_of(os.getpid()):
            if (count := _blas_threads()) > 1:
                stack.enter_context(_blas().limit(limits=1))
                lent = min(count, MOST_THREADS) if _blas_threads() == 1 else 1
                stack.callback(_LENT.reset, _LENT.set(lent))
        yield _LENT.get()


@contextmanager
def _mapped_in_threads(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """Yield the result for each item, in order, each as soon as it is ready."""

    def in_worker(item: Item) -> Result:
        with borrowed_threads():
            _LENT.set(1)  # a pass inside a task starts no threads
            return task(item)

    with borrowed_threads() as count:
        if min(count, len(items)) > 1:
            contexts = [copy_context() for _ in items]  # np.errstate lives in the caller's context
            with ThreadPoolExecutor(count, "derive") as pool:
                try:
                    results = pool.map(lambda context, item: context.run(in_worker, item), contexts, items)
                except RuntimeError:  # Python starts no pool once the main thread has ended
                    pass
                else:
                    yield results
                    return
        yield map(task, items)


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return the result for each item, in order. Of several errors, the first item's is raised."""
    with _mapped_in_threads(task, items) as results:
        return list(results)


def parallel_reduce(
    merge: Callable[[Result, Result], Result], task: Callable[[int], Result], count: int
) -> Result:
    """Merge the results for 0 to count - 1, in groups that depend on the count alone."""

    def merged(numbers: Iterable[int]) -> Result:
        return reduce(merge, map(task, numbers))

    size = math.ceil(count / MOST_GROUPS)
    with _mapped_in_threads(
        merged, [range(count)[at : at + size] for at in range(0, count, size)]
    ) as results:
        return reduce(merge, results)
