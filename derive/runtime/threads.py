"""Mapping and reducing over independent tasks, in an order that does not depend on the threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from derive.runtime.blas_threads import Item, Result, borrowed_threads, mapped_in_threads

__all__ = ["borrowed_threads", "parallel_map", "parallel_reduce"]

MOST_GROUPS = 32  # of blocks in a pass: enough to balance the threads, with little overhead


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return the result for each item, in order. Of several errors, the first item's is raised."""
    with mapped_in_threads(task, items) as results:
        return list(results)


def parallel_reduce(
    merge: Callable[[Result, Result], Result], task: Callable[[int], Result], count: int
) -> Result:
    """Merge the results for 0 to count - 1, in groups that depend on the count alone."""

    def merged(numbers: Iterable[int]) -> Result:
        return reduce(merge, map(task, numbers))

    size = math.ceil(count / MOST_GROUPS)
    with mapped_in_threads(merged, [range(count)[at : at + size] for at in range(0, count, size)]) as results:
        return reduce(merge, results)
