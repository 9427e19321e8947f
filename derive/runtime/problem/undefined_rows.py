"""Refusing data by the first row that a model cannot account for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from derive.runtime.arrays import Mask, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows, Parts, Rows
from derive.runtime.problem.objective import Problem
from derive.runtime.stages.family import RowLoss

_PROBES = (0.0, -1.0, 1.0, -1e-6, 1e-6, -1e-100, 1e-100)  # of eta; the last are inside any margin of y
_PROBED_ROWS = 1000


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
    return block.total(loss.constant_terms(block))


def mean_constant(problem: Problem) -> float:
    """Return the mean of the terms that kernels leave out, and refuse a row in which they are not finite."""
    loss, rows = problem.loss, problem.rows
    if loss.model.constant is None:
        return 0.0
    mean = rows.reduce(lambda block: (_summed_constant(loss, block),))[0] / rows.total
    if np.isfinite(mean):
        return mean
    where = name_rows(rows, lambda block: ~np.isfinite(loss.constant_terms(block))) or "the sum over the rows"
    raise ValueError(f"{_fault(problem)} in {where}, whatever the estimates: check y against the formula")


def refuse_minimum_at_zero(problem: Problem) -> None:
    """Refuse a loss that every row minimizes at eta = 0, whatever its y, as the perceptron's does."""
    if not problem.has_eta or problem.has_others or problem.eta.has_offsets:
        return

    def is_least_at_zero(sample: MemoryRows) -> bool:
        block = sample.take(slice(None))
        at_zero, *elsewhere = (problem.terms(0, block, [np.full(block.count, eta)]).value for eta in _PROBES)
        rises = any(np.any(at_zero < value) for value in elsewhere)  # beside a vast y, all probes round alike
        return bool(np.ptp(block.y) > 0 and rises and all(np.all(at_zero <= value) for value in elsewhere))

    if problem.rows.on_sample(_PROBED_ROWS, is_least_at_zero):
        raise ValueError(
            "the minimum is W = 0 and b = 0, whatever the data: the loss of every row is least at a "
            "prediction of 0. Give it a margin, as max(0, 1 - y*mu) has"
        )


def no_start_error(problem: Problem, theta: Vector) -> NoStartError:
    """Return the error for a problem that is not finite even at its best start."""
    read = problem.reader(theta)

    def is_undefined(block: Block) -> Mask:
        terms = problem.terms(1, block, read(block))
        return ~np.isfinite(terms.value + sum(terms.first))

    where = name_rows(problem.rows, is_undefined) or "the sum over the rows"
    return NoStartError(
        "no starting values were found at which the loss and its gradient are finite in every row: "
        f"at the best, {_fault(problem)} in {where}. Check that y lies where the formula is defined"
    )
