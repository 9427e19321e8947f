"""The loss of censored and truncated rows, which only the file of a likelihood carries."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from derive.runtime.arrays import Matrix, Values
from derive.runtime.data.blocks import Block
from derive.runtime.data.ranges import HIGH_END, LOW_END, SEEN_ABOVE, SEEN_UP_TO, range_columns
from derive.runtime.model import Censoring, Model
from derive.runtime.stages.numeric_mass import RowKernels
from derive.runtime.stages.tails import interval_loss

_LARGEST_TRUNCATION_LOSS = 1e8  # a row that is less likely to be seen keeps under eight digits of its loss


def censored_terms(model: Model, order: int, block: Block, arguments: Sequence[Values]) -> Matrix:
    """Return a kernel's result for each row: its density or its range, over the chance of seeing it."""
    kernels = RowKernels(model, arguments)
    columns = block.columns
    result = np.empty((kernels.outputs(order), block.count))
    exact, censored = np.flatnonzero(block.censoring == 0), np.flatnonzero(block.censoring)
    if len(exact):
        result[:, exact] = kernels.take(exact).call(model.exact, order, block.y[exact])
    if len(censored):
        low = columns[LOW_END][censored]
        high = columns[HIGH_END][censored]
        result[:, censored] = interval_loss(kernels.take(censored), order, low, high)
    if SEEN_ABOVE in columns:
        seen = interval_loss(kernels, order, columns[SEEN_ABOVE], columns[SEEN_UP_TO])
        # Far from the data both terms are huge, and their difference is rounding that a solver would follow.
        seen[0, seen[0] > _LARGEST_TRUNCATION_LOSS] = np.nan
        result -= seen
    return result


CENSORED_ROWS = Censoring(range_columns, censored_terms)
