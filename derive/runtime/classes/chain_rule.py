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
from derive.runtime.classes.probabilities import ClassOdds, class_odds, slopes_through_odds, softmax_parts
from derive.runtime.data.blocks import Block
from derive.runtime.model import Model
from derive.runtime.problem.row_loss import Derivatives, RowLoss
from derive.runtime.problem.shared_design import LowRank, Outer

LARGEST_UNSHIFTED_SCORE = 300.0  # the exponentials of such scores, and their ratios, are normal doubles


def class_derivatives(
    model: Model, order: int, places: Vector, scores: Matrix, others: Sequence[Values]
) -> Derivatives:
    """Return each row's loss and its derivatives, given the place of its class and the model's keywords."""
    count = len(scores)
    y, arguments = indicators(places, count), (*others, np.float64(count))
    if model.structure.log_linear is not None:
        weights = np.broadcast_to(model.structure.log_linear(y, *arguments), y.shape)
        return cross_entropy_derivatives(order, weights, scores)
    odds = class_odds(scores)
    term = [np.broadcast_to(part, y.shape) for part in model.exact(order, y, odds.log_odds, *arguments)]
    first: Any = slopes_through_odds(odds, term[1]) if order else ()
    return Derivatives(term[0].sum(axis=0), first, _through_odds(odds, *term[1:]) if order == 2 else ())


def indicators(places: Vector, count: int) -> Matrix:
    """Return 1 for each row's class, and 0 for the others."""
    return (np.arange(float(count))[:, np.newaxis] == places).astype(float)


def cross_entropy_derivatives(order: int, weights: Matrix, scores: Matrix) -> Derivatives:
    """Differentiate -sum(weights * log p), whose terms have no curvature in log p."""
    log_p, p, complement = softmax_parts(scores)
    value, total = -np.einsum("ji,ji->i", weights, log_p), weights.sum(axis=0)
    first: Any = (total - weights) * p - weights * complement if order else ()  # total * p - weights
    second = LowRank(total * p * complement, (Outer(-total, p, p),)) if order == 2 else ()
    return Derivatives(value, first, second)


def own_class_slopes(places: Vector, scores: Matrix, has_baseline: bool) -> tuple[Vector, Any]:
    """Return -log p of each row's own class, and its slopes, for scores that need no shift before exp.

    The other classes are summed apart from the row's own, so both p and 1 - p keep their digits.
    """
    first, count = 1 if has_baseline else 0, len(places)
    powers = np.empty((first + len(scores), count))
    powers[:first] = 1.0
    np.exp(scores, out=powers[first:])
    cells, own_cells = powers.ravel(), places.astype(np.intp) * count + np.arange(count)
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
    p, is_top, r = odds.p, odds.is_top, odds.among_others
    complement = np.where(is_top, np.where(is_top, 0.0, p).sum(axis=0), 1 - p)
    divisor = np.where(is_top, 1.0, complement)
    u = np.where(is_top, 0.0, slopes) / divisor
    v = np.where(is_top, 0.0, curvatures + slopes * p) / divisor**2
    top_slope, top_curvature = (np.where(is_top, part, 0.0).sum(axis=0) for part in (slopes, curvatures))
    u_sum, v_sum, along_top = u.sum(axis=0), v.sum(axis=0), is_top - r
    diagonal = v * complement**2 + (v_sum - v) * p**2 - u_sum * p * complement
    diagonal += top_curvature * along_top**2 - top_slope * r * (1 - r)
    products = (
        Outer(1.0, (u_sum + v_sum) * p - 2 * v, p),
        Outer(top_curvature, along_top, along_top),
        Outer(top_slope, r, r),
    )
    return LowRank(diagonal, products)


@dataclass(frozen=True, eq=False)
class ScoreTerms:
    """`Terms` in the classes' scores. No loss can tell a shift of all the scores, so a fit must settle it."""

    loss: RowLoss
    has_baseline: bool  # the first class's score is 0, and no variable
    # Adds half the square of a row's mean score. A ridge penalty makes that 0 at the optimum, so it moves
    # nothing, but it gives the shift a curvature that a weak penalty would lose in rounding.
    is_centred: bool = False
    as_cross_entropy: bool = False  # in place of the model's own loss, for a start

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Derivatives:
        scores = np.asarray(values)
        terms = self._own_class_terms(block, scores) if order == 1 else None
        if terms is None:
            terms = self._all_terms(order, block, scores)
        return _with_mean_score(terms, scores, order) if self.is_centred else terms

    def _own_class_terms(self, block: Block, scores: Matrix) -> Derivatives | None:
        """Return the loss and its slopes in less time, where it is a multiple of the own class's log p."""
        weight = 1.0 if self.as_cross_entropy else self._own_class_weight(block, len(scores))
        is_moderate = scores.size and max(scores.max(), -scores.min()) < LARGEST_UNSHIFTED_SCORE
        if weight is None or not is_moderate:
            return None
        value, slopes = own_class_slopes(block.y, scores, self.has_baseline)
        if np.ndim(weight) or weight != 1:
            value, slopes = weight * value, weight * slopes
        return Derivatives(value, slopes)

    def _own_class_weight(self, block: Block, variables: int) -> Values | None:
        log_linear = self.loss.model.structure.log_linear
        if log_linear is None:
            return None
        arguments = (*self.loss.others(block), np.float64(variables + 1 if self.has_baseline else variables))
        of_others, of_own = (log_linear(np.float64(y), *arguments) for y in (0, 1))
        return None if np.any(of_others) else of_own

    def _all_terms(self, order: int, block: Block, scores: Matrix) -> Derivatives:
        if self.has_baseline:
            scores = np.vstack([np.zeros(block.count), scores])
        if self.as_cross_entropy:
            terms = cross_entropy_derivatives(order, indicators(block.y, len(scores)), scores)
        else:
            terms = class_derivatives(self.loss.model, order, block.y, scores, self.loss.others(block))
        if not self.has_baseline:
            return terms
        second = terms.second.of_variables(slice(1, None)) if isinstance(terms.second, LowRank) else ()
        return Derivatives(terms.value, terms.first[1:], second)


def _with_mean_score(terms: Derivatives, scores: Matrix, order: int) -> Derivatives:
    mean, share, second = scores.mean(axis=0), 1 / len(scores), terms.second
    if isinstance(second, LowRank):
        ones = np.broadcast_to(1.0, scores.shape)
        second = LowRank(second.diagonal + share**2, (*second.products, Outer(share**2, ones, ones)))
    return Derivatives(terms.value + mean**2 / 2, terms.first + share * mean if order else (), second)
