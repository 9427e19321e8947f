"""From one class's term to a row's loss, and its derivatives in the scores. Arrays are (classes, rows).

A model's kernel gives the term, as a function of y, 0 or 1, and of the class's log odds. Its last argument
is the number of classes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet
from derive.runtime.stages.chain import LOSS
from derive.runtime.stages.family import RowLoss
from derive.runtime.stages.low_rank import LowRank, Outer
from derive.runtime.stages.probabilities import ClassOdds, class_odds, slopes_through_odds, softmax_parts

LARGEST_UNSHIFTED_SCORE = 300.0  # the exponentials of such scores, and their ratios, are normal doubles


def class_derivatives(
    loss: RowLoss, order: int, places: Vector, scores: Matrix, others: Sequence[Values]
) -> Jet:
    """Return each row's loss, as a jet in the scores and then in the other variables of the loss.

    `places` has each row's class, and `others` the parameters and the data as kernels take them.
    """
    model = loss.model
    count = len(scores)
    y = indicators(places, count)
    arguments = (*others, np.float64(count))
    if model.structure.log_linear is not None and len(loss.variables) == 1:
        weights = np.broadcast_to(model.structure.log_linear(y, *arguments), y.shape)
        return cross_entropy_derivatives(order, weights, scores)
    odds = class_odds(scores)
    flat = model.exact(order, y, odds.log_odds, *arguments)
    term = loss.of_free(order, [np.broadcast_to(part, y.shape) for part in flat])
    value = term.value.sum(axis=0)
    if order == 0:
        return Jet(value)
    first: Any = np.vstack(
        [slopes_through_odds(odds, term.first[0]), *(s.sum(axis=0) for s in term.first[1:])]
    )
    if order == 1:
        return Jet(value, first)
    return Jet(value, first, _with_parameters(_through_odds(odds, term.first[0], term.at(0, 0)), odds, term))


def _with_parameters(scores: LowRank, odds: ClassOdds, term: Jet) -> LowRank:
    """Return the Hessian in the scores, bordered by a row and a column for each other variable of a term."""
    extra = range(1, len(term.first))
    if not extra:
        return scores
    count = len(scores.diagonal)
    zeros = np.zeros((len(extra), scores.diagonal.shape[1]))
    products = [
        Outer(weight, np.vstack([a, zeros]), np.vstack([b, zeros])) for weight, a, b in scores.products
    ]
    for k in extra:
        border = [term.at(j, k).sum(axis=0) if j < k else zeros[0] for j in extra]
        mixed = np.vstack([slopes_through_odds(odds, term.at(0, k)), *border])
        unit = np.zeros_like(mixed)
        unit[count + k - 1] = 1.0
        products.append(Outer(2.0, mixed, unit))
    return LowRank(np.vstack([scores.diagonal, *(term.at(k, k).sum(axis=0) for k in extra)]), tuple(products))


def indicators(places: Vector, count: int) -> Matrix:
    """Return 1 for each row's class, and 0 for the others."""
    return (np.arange(float(count))[:, np.newaxis] == places).astype(float)


def cross_entropy_derivatives(order: int, weights: Matrix, scores: Matrix) -> Jet:
    """Differentiate -sum(weights * log p), whose terms have no curvature in log p."""
    log_p, p, complement = softmax_parts(scores)
    value = -np.einsum("ji,ji->i", weights, log_p)
    total = weights.sum(axis=0)
    first: Any = (total - weights) * p - weights * complement if order else ()  # total * p - weights
    second = LowRank(total * p * complement, (Outer(-total, p, p),)) if order == 2 else ()
    return Jet(value, first, second)


def own_class_slopes(places: Vector, scores: Matrix, has_baseline: bool) -> tuple[Vector, Any]:
    """Return -log p of each row's own class, and its slopes, for scores that need no shift before exp.

    The other classes are summed apart from the row's own, so both p and 1 - p keep their digits.
    """
    first = 1 if has_baseline else 0
    count = len(places)
    powers = np.empty((first + len(scores), count))
    powers[:first] = 1.0
    np.exp(scores, out=powers[first:])
    cells = powers.ravel()
    own_cells = places.astype(np.intp) * count + np.arange(count)
    own = cells[own_cells]
    cells[own_cells] = 0.0
    rest = powers.sum(axis=0)
    cells[own_cells] = -rest
    slopes = powers[first:]
    slopes *= 1 / (own + rest)
    return np.log1p(rest / own), slopes


def _through_odds(odds: ClassOdds, slopes: Matrix, curvatures: Matrix) -> LowRank:
    """Return the Hessian in the scores. As for the slopes, all terms but the top's are taken in log p.

    The gradient of log p_k is e_k - p, and its Hessian is p p' - diag(p). The top's log odds have the
    gradient e_top - r and the Hessian r r' - diag(r), where r is `among_others`.
    """
    p = odds.p
    is_top = odds.is_top
    r = odds.among_others
    complement = np.where(is_top, np.where(is_top, 0.0, p).sum(axis=0), 1 - p)
    divisor = np.where(is_top, 1.0, complement)
    u = np.where(is_top, 0.0, slopes) / divisor
    v = np.where(is_top, 0.0, curvatures + slopes * p) / divisor**2
    top_slope, top_curvature = (np.where(is_top, part, 0.0).sum(axis=0) for part in (slopes, curvatures))
    u_sum = u.sum(axis=0)
    v_sum = v.sum(axis=0)
    along_top = is_top - r
    diagonal = v * complement**2 + (v_sum - v) * p**2 - u_sum * p * complement
    diagonal += top_curvature * along_top**2 - top_slope * r * (1 - r)
    products = (
        Outer(1.0, (u_sum + v_sum) * p - 2 * v, p),
        Outer(top_curvature, along_top, along_top),
        Outer(top_slope, r, r),
    )
    return LowRank(diagonal, products)


@dataclass(frozen=True, eq=False)
class SoftmaxStage:
    """The loss as a function of the classes' scores, and then of its other variables.

    No loss can tell a shift of all the scores, so a fit must settle it, in one of the two ways below.
    """

    loss: RowLoss
    scores: tuple[str, ...]  # the names of their predictors
    has_baseline: bool  # the first class's score is 0, and no predictor
    # Adds half the square of a row's mean score. A ridge penalty makes that 0 at the optimum, so it moves
    # nothing, but it gives the shift a curvature that a weak penalty would lose in rounding.
    is_centred: bool = False
    as_cross_entropy: bool = False  # in place of the model's own loss, for a start
    output = LOSS

    @property
    def inputs(self) -> Sequence[str]:
        return (*self.scores, *self.loss.inputs[1:])

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        scores = np.asarray(values[: len(self.scores)])
        if scores.ndim == 1:  # with no columns, a score may be one number for all the rows
            scores = np.repeat(scores[:, np.newaxis], block.count, axis=1)
        others = self.loss.others(block, values[len(self.scores) - 1 :])
        terms = self._own_class_terms(block, scores, others) if order == 1 else None
        if terms is None:
            terms = self._all_terms(order, block, scores, others)
        return _with_mean_score(terms, scores, order) if self.is_centred else terms

    def _own_class_terms(self, block: Block, scores: Matrix, others: Sequence[Values]) -> Jet | None:
        """Return the loss and its slopes in less time, where it is a multiple of the own class's log p."""
        weight = 1.0 if self.as_cross_entropy else self._own_class_weight(others)
        is_moderate = scores.size and max(scores.max(), -scores.min()) < LARGEST_UNSHIFTED_SCORE
        if weight is None or not is_moderate:
            return None
        value, slopes = own_class_slopes(block.y, scores, self.has_baseline)
        if np.ndim(weight) or weight != 1:
            value, slopes = weight * value, weight * slopes
        return Jet(value, slopes)

    def _own_class_weight(self, others: Sequence[Values]) -> Values | None:
        log_linear = self.loss.model.structure.log_linear
        if log_linear is None or len(self.loss.variables) > 1:
            return None
        count = np.float64(len(self.scores) + self.has_baseline)
        of_others, of_own = (log_linear(np.float64(y), *others, count) for y in (0, 1))
        return None if np.any(of_others) else of_own

    def _all_terms(self, order: int, block: Block, scores: Matrix, others: Sequence[Values]) -> Jet:
        if self.has_baseline:
            scores = np.vstack([np.zeros(block.count), scores])
        if self.as_cross_entropy:
            terms = cross_entropy_derivatives(order, indicators(block.y, len(scores)), scores)
        else:
            terms = class_derivatives(self.loss, order, block.y, scores, others)
        if not self.has_baseline:
            return terms
        second = terms.second.of_variables(slice(1, None)) if isinstance(terms.second, LowRank) else ()
        return Jet(terms.value, terms.first[1:], second)


def _with_mean_score(terms: Jet, scores: Matrix, order: int) -> Jet:
    """Add half the square of each row's mean score to a jet whose first variables are the scores."""
    mean = scores.mean(axis=0)
    second = terms.second
    shares = (np.arange(len(terms.first)) < len(scores))[:, np.newaxis] / len(scores)  # the mean's slopes
    if isinstance(second, LowRank):
        along = np.broadcast_to(shares, second.diagonal.shape)
        second = LowRank(second.diagonal + shares**2, (*second.products, Outer(1.0, along, along)))
    return Jet(terms.value + mean**2 / 2, terms.first + shares * mean if order else (), second)
