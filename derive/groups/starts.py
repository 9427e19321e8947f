"""Starts for a curve in every group: one set of candidates, ranked for all groups by matrix products.

Each candidate's curve is computed once, at points that all the groups share. A group's sums of weights and
of targets at those points then give its least squares under every candidate, with the linear coefficients
solved for.
"""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import spatial

from derive.groups.algebra import backward, cholesky, forward
from derive.groups.stack import Stack
from derive.runtime.arrays import Indices, Matrix, Vector
from derive.runtime.curves.projection import Projection
from derive.runtime.curves.search import FEW_COEFFICIENTS, CurveSearch
from derive.runtime.data.blocks import OFFSET
from derive.runtime.links import DOMAIN_ENDS, LINKS

MOST_POINTS = 64  # with more distinct rows, each is ranked at the nearest of so many
CANDIDATES_PER_PAIR = 64  # times the square of the number of coefficients that are drawn
MOST_DRAWN = 3  # more coefficients, like waves, have too many minima for shared candidates
RANKED_CELLS = 32_000  # groups times candidates at once, so that their costs stay in cache
LEAST_PIVOT = 1e-10  # of a candidate's linear columns, relatively; below it, its cost is rounding


class SharedSearch:
    """The candidates of one stack."""

    def __init__(self, stack: Stack) -> None:
        assert stack.curve is not None
        target, curvature, _ = stack.parabolas()
        target = target - stack.columns.get(OFFSET, 0.0)
        weight = stack.weight * curvature
        points, nearest = _shared_points(np.reshape(stack.curve.columns(stack.block), (-1, weight.size)).T)
        cells = (nearest.reshape(weight.shape) + len(points) * np.arange(stack.count)).ravel()

        def summed(values: Matrix) -> Any:
            return np.bincount(cells, values.ravel(), stack.count * len(points)).reshape(stack.count, -1)

        self.weights = summed(weight)  # (g, points)
        self.targets = summed(weight * target)
        totals = self.weights.sum(axis=0)
        means = np.nan_to_num(self.targets.sum(axis=0) / totals)
        self.pooled = Projection(stack.curve, list(points.T), means, totals)
        self.search = CurveSearch(self.pooled, len(weight), {})
        self.links = [LINKS[p.link] for p in stack.curve.free]

    @property
    def is_feasible(self) -> bool:
        """Whether shared candidates can be trusted to reach the best minimum of this curve."""
        kinds = self.search.kinds.values()
        return len(kinds) <= MOST_DRAWN and not {"frequency", "phase"} & set(kinds)

    @property
    def is_simple(self) -> bool:
        """Whether a minimum that fits a group closely, and is well determined, can have no rival."""
        return len(self.search.kinds) <= FEW_COEFFICIENTS and not self.search.may_miss

    @cached_property
    def _candidates(self) -> tuple[Matrix, Matrix, Any]:
        """The candidates (k, p), their curves (k, points) less the linear part, and its columns."""
        count = CANDIDATES_PER_PAIR * max(len(self.search.kinds), 1) ** 2
        candidates = self.search.candidates({}, self.search.some_rows(count))
        candidates[:, self.pooled.linear] = 0.0
        base, columns = self.pooled.derivatives(candidates, self.pooled.linear)
        return candidates, base, np.ascontiguousarray(columns.transpose(1, 0, 2))

    @cached_property
    def _products(self) -> tuple[list[list[Matrix]], Any, Matrix]:
        """At each point, the columns times each other and times the base, and the base's square."""
        _, base, columns = self._candidates
        pairs = [[one * other for other in columns[: j + 1]] for j, one in enumerate(columns)]
        return pairs, columns * base, base**2

    def starts(self, groups: Indices, ranks: list[int]) -> Matrix:
        """Return theta (p, groups * ranks): for each group in turn, its candidates of these ranks."""
        width = max(RANKED_CELLS // len(self._candidates[0]), 1)
        weights = self.weights[groups]
        shared = self._normal_equations(weights[:1]) if (weights == weights[0]).all() else None
        natural = [
            self._ranked(piece, ranks, shared or self._normal_equations(self.weights[piece]))
            for piece in np.split(groups, range(width, len(groups), width))
        ]
        return self._linked(np.vstack(natural).T)

    def _normal_equations(self, weights: Matrix) -> tuple[Any, Any, Matrix]:
        """Return what a cost has that is free of the target. Each entry is (groups, candidates).

        Those are the factor of the columns' Gram matrix, their products with the base, and its own square.
        """
        pairs, overlaps, squares = self._products
        gram = [[weights @ pair.T for pair in row] for row in pairs]
        factor = cholesky(gram)
        square = weights @ squares.T
        for j, row in enumerate(factor):
            square[~(row[j] ** 2 > LEAST_PIVOT * gram[j][j])] = np.inf
        return factor, [weights @ overlap.T for overlap in overlaps], square

    def _ranked(self, groups: Indices, ranks: list[int], equations: tuple[Any, Any, Matrix]) -> Matrix:
        candidates, base, columns = self._candidates
        factor, overlaps, square = equations
        targets = self.targets[groups]
        right = [targets @ column.T - overlap for column, overlap in zip(columns, overlaps, strict=True)]
        explained = forward(factor, right)
        costs = square - 2 * targets @ base.T - sum(part**2 for part in explained)
        costs[~np.isfinite(costs)] = np.inf
        linear = dict(zip(self.pooled.linear, backward(factor, explained), strict=True))
        for place, values in linear.items():
            if (domain := self.pooled.parameters[place].domain) != "real":
                costs[(values <= DOMAIN_ENDS[domain][0]) | (values >= DOMAIN_ENDS[domain][1])] = np.inf
        chosen = costs.argmin(axis=1)[:, None] if ranks == [0] else costs.argsort(axis=1)[:, ranks]
        starts = candidates[chosen.ravel()]
        for place, values in linear.items():
            starts[:, place] = np.take_along_axis(values, chosen, axis=1).ravel()
        return starts

    def labelled(self, theta: Matrix) -> Matrix:
        """Return the same curves in the coefficients that `fit` would choose, where several give one curve.

        That choice goes by their signs and their order, so one group answers for all that share these.
        """
        natural = np.array([link.inverse(row) for link, row in zip(self.links, theta, strict=True)])
        kinds = self.search.kinds
        orders = [natural[j] < natural[k] for j, k in combinations(kinds, 2) if kinds[j] == kinds[k]]
        signs = np.array([*(natural < 0), *orders])
        patterns = 2 ** np.arange(len(signs)) @ signs
        theta = theta.copy()
        for pattern in np.unique(patterns):
            members = np.flatnonzero(patterns == pattern)
            first = natural[:, members[0]]
            chosen = self.search.labelled(first)
            if not np.allclose(chosen[list(kinds)], first[list(kinds)], atol=0):
                theta[:, members] = self._linked(self._changed_alike(natural[:, members], chosen))
        return theta

    def _changed_alike(self, natural: Matrix, chosen: Vector) -> Matrix:
        """Give all of `natural`, (p, g), the exchanges and signs that turn its first column into `chosen`.

        Only nonlinear coefficients change so. The linear ones are solved for, so that each curve is kept.
        """
        drawn = np.array(list(self.search.kinds))
        linear = self.pooled.linear
        distances = np.abs(np.abs(chosen[drawn, None]) - np.abs(natural[drawn, 0]))
        sources = drawn[distances.argmin(axis=1)]
        changed = np.zeros_like(natural)
        changed[drawn] = np.sign(chosen[drawn] * natural[sources, 0])[:, None] * natural[sources]
        curves = self.pooled.derivatives(natural.T, [])[0]
        base, columns = self.pooled.derivatives(changed.T, linear)
        changed[linear] = np.einsum("gm,gmk->kg", curves - base, np.linalg.pinv(np.nan_to_num(columns)))
        return changed

    def _linked(self, natural: Matrix) -> Matrix:
        return np.array([link.link(row) for link, row in zip(self.links, natural, strict=True)])


def _shared_points(rows: Matrix) -> tuple[Matrix, Any]:
    """Return some of the rows (n, columns), and for each row the place of the nearest among them."""
    codes = np.zeros(len(rows), np.intp)
    for column in rows.T:
        own, values = pd.factorize(column)
        codes = pd.factorize(codes * len(values) + own)[0]
    distinct = np.empty((codes.max() + 1, rows.shape[1]))
    distinct[codes] = rows
    if len(distinct) <= MOST_POINTS:
        return distinct, codes
    order = np.argsort(distinct[:, 0])
    kept = order[np.linspace(0, len(order) - 1, MOST_POINTS).astype(np.intp)]
    if rows.shape[1] == 1:  # a search in order takes a tenth of the time of a tree
        points = distinct[kept, 0]
        return distinct[kept], np.searchsorted((points[1:] + points[:-1]) / 2, rows[:, 0])
    scaled = distinct / np.maximum(np.ptp(distinct, axis=0), np.finfo(float).tiny)
    return distinct[kept], spatial.KDTree(scaled[kept]).query(scaled)[1][codes]
