"""Passes over the rows run on the caller's thread, and the BLAS keeps its own threads.

The bundler puts this module in the place of `threads`, which needs threadpoolctl.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Yield how many threads the caller may run."""
    yield 1


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return the result for each item, in order."""
    return list(map(task, items))


def parallel_reduce(merge: Callable[[Item, Item], Item], task: Callable[[int], Item], count: int) -> Item:
    """Merge the results for 0 to count - 1, in order."""
    return reduce(merge, map(task, range(count)))
