"""Signs, in the rows' scores and curvatures, that no estimator can be trusted."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from derive.runtime.arrays import Values
from derive.runtime.covariance.curvature import CONCAVE_SHARE
from derive.runtime.covariance.effective_rows import RowBalance
from derive.runtime.covariance.expansion import Expansion
from derive.runtime.covariance.outcome import WarningOfErrors, WarningOfEstimates
from derive.runtime.data.blocks import Block
from derive.runtime.jets import with_eta
from derive.runtime.numerics.linalg import norm

# The limits come from tests/calibration.
LOPSIDED_SHARE = 0.2  # rows on one side of the fit are few only if they are also under this share of all
TAIL_ROWS, TAIL_ROWS_PER_COEFFICIENT = 5, 3  # added up: what a quantile needs beyond it
OUT_OF_SCALE_SHARE = 0.1  # Huber's loss bends in so few rows when delta is an eighth of the noise
REDESCENDING_SHARE = 0.3  # a loss that is concave in places has rival optima if it bends in fewer,
REDESCENDING_ROWS_PER_COEFFICIENT = 25  # unless there are so many of them
# If curvature grows by the factor exp(g) over one spread of the residuals, its mean needs about
# STEEP_ROWS * exp(STEEP_EXPONENT * g^2) rows.
STEEP_ROWS, STEEP_EXPONENT = 15, 1.6
LEAST_GROWTH = 0.5  # with less, even a small sample shows the rows that matter
AMPLE_STEEP_ROWS = 10_000  # so many show for themselves that a few of them carry the curvature
RESIDUAL_ROUNDING = 1e-13  # of the coefficients' size; the signs of smaller residuals mean nothing


def lopsided_scores(expansion: Expansion, balance: RowBalance) -> Iterator[WarningOfErrors]:
    """Warn of a fit that has almost all rows on one side, as a far quantile has, or on neither."""
    problem = expansion.problem
    count = balance.rarer_side * expansion.size
    needed = TAIL_ROWS + TAIL_ROWS_PER_COEFFICIENT * problem.eta.basis.size
    rounding = RESIDUAL_ROUNDING * balance.curvature * norm(expansion.theta)
    if not (
        balance.score_variance**0.5 > rounding and balance.rarer_side < LOPSIDED_SHARE and count < needed
    ):
        return
    size_of_y = problem.rows.reduce(lambda block: (block.total(np.abs(block.y)),))[0] / problem.rows.total
    if balance.score_variance**0.5 < RESIDUAL_ROUNDING * balance.curvature * size_of_y:
        yield WarningOfErrors(
            "every row that the loss does not reject is fitted exactly, so none shows any noise"
        )
    else:
        yield WarningOfErrors(
            f"only {count:.0f} of {expansion.size:.0f} rows lie on one side of the fit, and about {needed} "
            "are needed, as when a quantile is too far out for the data"
        )


def steep_tail(expansion: Expansion, balance: RowBalance) -> Iterator[WarningOfErrors]:
    """Warn of a loss that steepens as exp(e) does, so that rows too rare to be seen decide its optimum."""
    problem, theta = expansion.problem, expansion.theta
    if not problem.structure.location or problem.structure.cusped or expansion.size > AMPLE_STEEP_ROWS:
        return
    [centre] = problem.mean(theta, lambda block, values: [block.y - values[0]])
    [deviation] = problem.mean(theta, lambda block, values: [np.abs(block.y - values[0] - centre)])
    spread = deviation * np.sqrt(np.pi / 2)  # as for normal noise

    def beside(block: Block, values: list[Values]) -> list[Values]:
        return [
            problem.terms(2, block, with_eta(values, values[0] + move)).at(0, 0) for move in (-spread, spread)
        ]

    growth = np.log(max(*problem.mean(theta, beside), balance.curvature) / balance.curvature)
    if growth > LEAST_GROWTH and expansion.size < STEEP_ROWS * np.exp(STEEP_EXPONENT * growth**2):
        yield WarningOfErrors(
            "the loss rises so steeply that the estimates depend on residuals larger than so few rows show, "
            "and are biased. A gentler loss, or more rows, would mend that"
        )


def concentrated_curvature(
    expansion: Expansion, balance: RowBalance, is_widened: bool, is_scaled: bool
) -> Iterator[WarningOfErrors]:
    """Warn of a smooth loss that bends in few rows, and name settings that may be in other units than y."""
    problem = expansion.problem
    share = balance.curved_share
    is_few = share * expansion.size < REDESCENDING_ROWS_PER_COEFFICIENT * problem.eta.basis.size
    has_rivals = balance.concave_share > CONCAVE_SHARE and share < REDESCENDING_SHARE and is_few
    parameters = [p for p in problem.loss.model.parameters if p.value is not None]
    settings = ", ".join(p.name for p in parameters)
    # Averaging mends the errors, but a setting in the wrong units still gives another fit than was meant.
    is_out_of_scale = share < OUT_OF_SCALE_SHARE and bool(
        settings if is_widened else problem.structure.location
    )
    if problem.structure.cusped or not (has_rivals or is_out_of_scale):  # a cusp is alike at any scale
        return
    if not settings:
        remedy = "rescale y"
    elif is_scaled:
        remedy = f"set a larger {settings}, with `fixed`"
    elif any(p.unit for p in parameters):
        remedy = f"set {settings} in the units of y, or leave it out of `fixed`"
    else:  # the setting may be a pure number, as a power is
        remedy = f'set {settings} in the units of y with `fixed`, or declare unit = "scale", if it is a scale'
    yield WarningOfEstimates(
        f"the loss is out of scale with the residuals, so that {share:.1%} of the rows carry its "
        f"curvature. To use them all, {remedy}"
    )
