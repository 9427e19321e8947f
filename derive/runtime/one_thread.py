"""Passes over the rows run on the caller's thread, and the BLAS keeps its own threads.

The bundler puts this module in the place of `blas_threads`, which needs threadpoolctl.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Yield how many threads the caller may run."""
    yield 1


@contextmanager
def mapped_in_threads(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """Yield the result for each item, in order."""
    yield map(task, items)
