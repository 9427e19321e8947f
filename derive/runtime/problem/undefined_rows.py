"""Refusing data by the first row that a model cannot account for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows, Parts, Rows
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.row_loss import RowLoss


class NoStartError(ValueError):
    """No point was found at which every row's loss is finite."""


def name_rows(rows: Rows, select: Callable[[Block], Any]) -> str | None:
    """Return words for the rows that `select` marks in each block, or None if there are none."""

    def task(block: Block) -> Parts:
        index = np.flatnonzero(np.broadcast_to(select(block), block.count))
        return len(index), [(block.start + at, block.y[at]) for at in index[:1]]

    count, firsts = rows.reduce(task)
    if not count:
        return None
    (place, y), name = firsts[0], "a row"  # distributed rows have no numbers
    if isinstance(rows, MemoryRows):
        name = f"row {place if rows.used is None else rows.used[place]}"
    return f"{name} (y = {y:.10g})" + (f" and {count - 1} more" if count > 1 else "")


def _fault(problem: Problem) -> str:
    return "the probability is zero or undefined" if problem.likelihood else "the loss is undefined"


def _summed_constant(loss: RowLoss, block: Block) -> float:
    """Sum over a block. Counts take few values, so a costly log(y!) is found once for each."""
    model = loss.model
    is_count = model.support.whole and model.support.low >= 0 and not model.data and block.censoring is None
    if is_count and block.y.max(initial=0) < block.count:
        tally = np.bincount(block.y.astype(np.intp), block.weight).astype(float)
        seen = np.flatnonzero(tally)
        block = Block((), {"y": seen.astype(float)}, tally[seen])
    return block.total(loss.constant(block))


def mean_constant(problem: Problem) -> float:
    """Return the mean of the terms that kernels leave out, and refuse a row in which they are not finite."""
    loss, rows = problem.loss, problem.rows
    if loss.model.constant is None:
        return 0.0
    mean = rows.reduce(lambda block: (_summed_constant(loss, block),))[0] / rows.total
    if np.isfinite(mean):
        return mean
    where = name_rows(rows, lambda block: ~np.isfinite(loss.constant(block))) or "the sum over the rows"
    raise ValueError(f"{_fault(problem)} in {where}, whatever the estimates: check y against the formula")


def no_start_error(problem: Problem, theta: Vector) -> NoStartError:
    """Return the error for a problem that is not finite even at its best start."""
    read = problem.reader(theta)

    def is_undefined(block: Block) -> Any:
        terms = problem.terms(1, block, read(block))
        return ~np.isfinite(terms.value + sum(terms.first))

    where = name_rows(problem.rows, is_undefined) or "the sum over the rows"
    return NoStartError(
        "no starting values were found at which the loss and its gradient are finite in every row: "
        f"at the best, {_fault(problem)} in {where}. Check that y lies where the formula is defined"
    )
