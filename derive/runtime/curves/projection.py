"""Least squares for many candidates at once, with the linear coefficients solved for at every trial.

This is variable projection (Golub and Pereyra, 1973) with Kaufman's (1975) Jacobian. Candidates are the rows
of a matrix, with a column, or place, for each free coefficient on its natural scale.

A regressed coefficient has a place for each column of its design: its values at so many rows, the anchors.
With groups, that is its value in each group. So every place has the units and the domain of its coefficient,
and can be drawn like one that is not regressed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from derive.runtime.arrays import Array, Indices, Matrix, Values, Vector
from derive.runtime.links import LINKS, Link
from derive.runtime.model import Parameter
from derive.runtime.stages.formula import CurveStage

BATCH_CELLS = 16384  # candidates times rows at once, so that the kernel's temporaries stay in cache
PROJECTION_RIDGE = 1e-13  # on a unit diagonal; it lets collinear columns be solved
EXPLAINED_COLUMN = 1e-12  # if the linear columns leave less of one, its step would be all rounding
BACK_INSIDE = 0.01  # a linear coefficient that leaves its domain is put this fraction as far inside
# The damping of Levenberg and Marquardt, relative to the largest curvature met: its start, its factors after
# a success and a failure, and the value at which a candidate is given up.
FIRST_BATCH_DAMPING, BATCH_RELAXING, BATCH_TIGHTENING, MOST_BATCH_DAMPING = 1e-2, 0.2, 8.0, 1e6
# A relative gain below the first ends a descent, and one below the second if the gains are falling.
SETTLED_COST, SETTLING_COST = 1e-8, 1e-6
LONGEST_LINKED_STEP = 3.0  # on a log or logit scale, where a longer one lands on a plateau
REWEIGHTINGS = 4  # of the linear solve, where the weights depend on the residuals


@dataclass(frozen=True, eq=False)
class Projection:
    """The weighted fit of a curve to a target."""

    curve: CurveStage
    columns: Sequence[Vector]
    target: Vector
    weight: Vector
    corner: float | None = None  # if given, the loss is Cauchy's with this scale, so outliers count little
    sides: Vector | None = None  # 1 or -1 where the target is only a lower or an upper bound, and else 0
    # By the name of a regressed coefficient, the share of each anchor in its linked value: (anchors, rows).
    shares: Mapping[str, Matrix] = field(default_factory=dict)

    def take(self, rows: Any) -> Projection:
        """Return the fit of some of the rows."""
        return replace(
            self,
            columns=[column[rows] for column in self.columns],
            target=self.target[rows],
            weight=self.weight[rows],
            sides=None if self.sides is None else self.sides[rows],
            shares={name: shares[:, rows] for name, shares in self.shares.items()},
        )

    @cached_property
    def owners(self) -> list[int]:
        """For each place, the number of its coefficient among the curve's free ones."""
        counts = [len(self.shares.get(parameter.name, [1])) for parameter in self.curve.free]
        return [j for j, count in enumerate(counts) for _ in range(count)]

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The coefficient at each place."""
        return [self.curve.free[j] for j in self.owners]

    @cached_property
    def anchored(self) -> Indices:
        """The place of each free coefficient at each anchor: (anchors, coefficients)."""
        counts = np.bincount(self.owners)
        return np.cumsum(counts) - counts + np.arange(counts.max())[:, None] % counts

    @cached_property
    def linear(self) -> list[int]:
        """The places of the coefficients that are solved for."""
        return [
            j
            for j, p in enumerate(self.parameters)
            if p.name in self.curve.curve.linear and (p.link == "identity" or p.name not in self.shares)
        ]

    @cached_property
    def nonlinear(self) -> list[int]:
        """The places of those that are searched for."""
        return [j for j in range(len(self.owners)) if j not in self.linear]

    def project(self, candidates: Matrix) -> tuple[Matrix, Vector]:
        """Return the candidates with their best linear coefficients, and their costs."""
        found = []
        size = max(BATCH_CELLS // len(self.target), 1)
        is_reweighted = self.corner is not None or self.sides is not None
        for first in range(0, max(len(candidates), 1), size):
            batch = candidates[first : first + size]
            base, columns = self._linear_parts(batch)
            residual = self.target - np.median(self.target) if is_reweighted else self.target
            for _ in range(REWEIGHTINGS if is_reweighted else 1):
                batch, residual = self._solve(batch, base, columns, self._weights(residual))
            found.append((batch, self._costs(residual)))
        solved, costs = map(np.concatenate, zip(*found, strict=True))
        return solved, costs

    def polish(self, candidates: Matrix, iterations: int) -> tuple[Matrix, Vector, Any]:
        """Return the candidates after Levenberg-Marquardt steps, their costs, and which have settled.

        One that slows down is left where it is, once the steps that remain could not bring it to the lowest.
        """
        candidates = candidates.copy()
        residual = self.target - self.curve.inside(self.derivatives(candidates, [])[0])
        costs = self._costs(residual)
        damping = np.full(len(candidates), FIRST_BATCH_DAMPING)
        sizes, gains = np.zeros((len(candidates), len(self.nonlinear))), np.zeros(len(candidates))
        is_settled = np.zeros(len(candidates), bool)
        moving = np.flatnonzero(np.isfinite(costs))
        for remaining in range(iterations if self.nonlinear else 0, 0, -1):
            if not len(moving):
                break
            weights = self._weights(residual[moving])
            trial, sizes[moving] = self._step(candidates[moving], weights, damping[moving], sizes[moving])
            trial, trial_residual = self._solve(trial, *self._linear_parts(trial), weights)
            trial_costs = self._costs(trial_residual)
            gain = 1 - trial_costs / costs[moving]
            is_better = gain > 0
            better = moving[is_better]
            candidates[better] = trial[is_better]
            residual[better] = trial_residual[is_better]
            costs[better] = trial_costs[is_better]
            damping[moving] *= np.where(is_better, BATCH_RELAXING, BATCH_TIGHTENING)
            is_slowing = is_better & (gain < gains[moving])
            gains[better] = gain[is_better]
            is_slight = np.abs(gain) < np.where(is_slowing, SETTLING_COST, SETTLED_COST)
            is_settled[moving] = is_slight | (damping[moving] > MOST_BATCH_DAMPING)
            is_behind = is_slowing & (gain * remaining < 1 - costs.min() / costs[moving])
            moving = moving[~(is_settled[moving] | is_behind)]
        return candidates, costs, is_settled

    def derivatives(self, candidates: Matrix, places: Sequence[int]) -> tuple[Matrix, Any]:
        """Return the curves (candidates, rows), and their slopes (candidates, places, rows)."""
        values, rates = self._coefficients_by_row(candidates)
        found = self.curve.natural(1 if places else 0, self.columns, values)
        slopes = np.empty((len(candidates), len(places), len(self.target)))
        for at, place in enumerate(places):
            owner = self.owners[place]
            parameter = self.parameters[place]
            slopes[:, at] = found.first[owner]
            if owner in rates:
                link = LINKS[parameter.link]
                own_rate = link.slope(link.link(candidates[:, [place]]))
                slopes[:, at] *= rates[owner] * self.share_of(place) / own_rate
        shape = len(candidates), len(self.target)
        return found.value if np.shape(found.value) == shape else np.broadcast_to(found.value, shape), slopes

    def _coefficients_by_row(self, candidates: Matrix) -> tuple[list[Values], dict[int, Values]]:
        """Return each coefficient (candidates, rows or 1), and the inverse link's slope if regressed."""
        if not self.shares:
            return list(candidates.T[:, :, None]), {}
        values: list[Values] = list(candidates.T[self.anchored[0], :, None])
        rates = {}
        for j, parameter in enumerate(self.curve.free):
            if parameter.name in self.shares:
                link = LINKS[parameter.link]
                linked = link.link(candidates[:, np.equal(self.owners, j)]) @ self.shares[parameter.name]
                values[j] = link.inverse(linked)
                rates[j] = link.slope(linked)
        return values, rates

    def share_of(self, place: int) -> Values:
        """Return the share of a place in its coefficient, at each row."""
        name = self.parameters[place].name
        return self.shares[name][place - self.anchored[0, self.owners[place]]] if name in self.shares else 1.0

    def errors(self, coefficients: Vector) -> Vector:
        """Return the residuals of one candidate, with 0 where the target is a bound that the curve keeps."""
        errors = np.empty(len(self.target))
        for first in range(0, len(errors), BATCH_CELLS):
            rows = slice(first, first + BATCH_CELLS)
            some = self.take(rows)
            errors[rows] = some._violations(some.target - some.derivatives(coefficients[None], [])[0][0])
        return errors

    def squares(self, values: Vector) -> float:
        """Return the weighted sum of the squares of a value for each row."""
        return float(np.einsum("i,i,i->", values, values, self.weight))

    def _violations(self, residual: Matrix) -> Matrix:
        return residual if self.sides is None else np.where(self.sides * residual < 0, 0.0, residual)

    def _weights(self, residual: Values) -> Values:
        weights = self.weight if self.sides is None else self.weight * (self.sides * residual >= 0)
        return weights if self.corner is None else weights / (1 + (residual / self.corner) ** 2)

    def _costs(self, residual: Matrix) -> Vector:
        terms = self._violations(residual) ** 2
        if self.corner is not None:
            terms = self.corner**2 * np.log1p(terms / self.corner**2)
        costs = terms @ self.weight
        return np.where(np.isnan(costs), np.inf, costs)

    def _linear_parts(self, candidates: Matrix) -> tuple[Matrix, Any]:
        """Return the curves with their linear coefficients at 0, and the columns that those multiply."""
        candidates = candidates.copy()
        candidates[:, self.linear] = 0.0
        return self.derivatives(candidates, self.linear)

    def _solve(
        self, candidates: Matrix, base: Matrix, columns: Array, weights: Values
    ) -> tuple[Matrix, Matrix]:
        """Return the candidates with their linear coefficients solved for, and their residuals."""
        if not self.linear:
            return candidates, self.target - self.curve.inside(base)
        gram, right, norms = _unit_normal_equations(columns, self.target - base, weights)
        candidates = candidates.copy()
        candidates[:, self.linear] = _solve_each(gram, right[:, :, None])[:, :, 0] / norms
        for j in self.linear:
            if (domain := self.parameters[j].domain) != "real":
                candidates[:, j] = _back_inside(candidates[:, j], domain)
        fitted = base + (candidates[:, None, self.linear] @ columns)[:, 0]
        return candidates, self.target - self.curve.inside(fitted)

    def _step(
        self, candidates: Matrix, weights: Values, damping: Vector, sizes: Matrix
    ) -> tuple[Matrix, Matrix]:
        """Return the candidates after a damped step, and the largest size yet of each projected column."""
        fitted, slopes = self.derivatives(candidates, self.linear + self.nonlinear)
        gram, right, norms = _unit_normal_equations(slopes, self.target - fitted, weights)
        split = len(self.linear)
        explained = _solve_each(gram[:, :split, :split], gram[:, :split, split:])
        reduced = gram[:, split:, split:] - gram[:, split:, :split] @ explained
        linked = candidates[:, self.nonlinear]
        norms = norms[:, split:]
        diagonal = _diagonals(reduced)
        for at, link in self._links:
            linked[:, at] = link.link(linked[:, at])
            norms[:, at] *= link.slope(linked[:, at])
        # As in Moré (1978), the damping follows the largest size, so that no step leaps along a plateau.
        sizes = np.fmax(sizes, np.sqrt(np.abs(diagonal)) * norms)
        right[:, split:][diagonal < EXPLAINED_COLUMN] = 0.0
        diagonal += damping[:, None] * (sizes / norms) ** 2
        steps = _solve_each(reduced, right[:, split:, None])[:, :, 0] / norms
        ends = linked + steps
        moved = candidates.copy()
        for at, link in self._links:
            step = steps[:, at].clip(-LONGEST_LINKED_STEP, LONGEST_LINKED_STEP)
            ends[:, at] = link.inverse(linked[:, at] + step)
        moved[:, self.nonlinear] = ends
        return moved, sizes

    @cached_property
    def _links(self) -> list[tuple[int, Link]]:
        """The links that are not the identity, each with its place among the nonlinear ones."""
        names = [self.parameters[j].link for j in self.nonlinear]
        return [(at, LINKS[name]) for at, name in enumerate(names) if name != "identity"]


def _diagonals(matrices: Array) -> Matrix:
    """Return the diagonal of each of a stack of matrices, as a view that may be written to."""
    return np.einsum("bii->bi", matrices)


def _unit_normal_equations(columns: Array, residual: Matrix, weights: Values) -> tuple[Any, Matrix, Matrix]:
    """Return each candidate's normal equations in columns of unit length, and the columns' lengths."""
    sums = np.abs(columns) @ np.ones(columns.shape[2])  # divided out, since exp(k*x) may not be squarable
    sums[sums == 0] = 1.0
    scaled = columns / sums[:, :, None]
    weighted = scaled * weights[..., None, :]
    gram = weighted @ scaled.transpose(0, 2, 1)
    right = (weighted @ residual[:, :, None])[:, :, 0]
    norms = np.sqrt(gram.diagonal(0, 1, 2))
    norms[norms == 0] = 1.0
    return gram / norms[:, :, None] / norms[:, None, :], right / norms, norms * sums


def _solve_each(matrices: Array, right: Array) -> Any:
    """Solve a stack of positive semidefinite systems. One that has a NaN gets NaN."""
    if matrices.shape[1] < 2:
        return right / (matrices + PROJECTION_RIDGE) if matrices.size else right
    lifted = matrices + PROJECTION_RIDGE * np.eye(matrices.shape[1])
    try:
        return np.linalg.solve(lifted, right)
    except np.linalg.LinAlgError:  # rounding has cancelled the ridge
        is_finite = np.isfinite(lifted).all(axis=(1, 2), keepdims=True)
        return np.where(is_finite, np.linalg.pinv(np.where(is_finite, lifted, 0.0)) @ right, np.nan)


def _back_inside(values: Vector, domain: str) -> Vector:
    if domain == "unit":
        return np.clip(values, BACK_INSIDE, 1 - BACK_INSIDE)
    return np.where(values > 0, values, -BACK_INSIDE * values)
