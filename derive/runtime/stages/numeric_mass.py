"""The probability of an interval from the density alone, with its derivatives in every variable.

For a row's loss l, let L = -log of the integral, or the sum, of exp(-l). Under the density cut down to the
interval, dL is the mean of dl, and d2L is the mean of d2l less the covariance of dl.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from derive.runtime.arrays import Indices, Matrix, Values, Vector
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.numerics.row_quadrature import RowNodes, adaptive_nodes, log_sums_by_row
from derive.runtime.numerics.row_sums import summation_nodes

_ROWS_AT_ONCE = 512  # each has some hundred nodes
_LOG_NEGLIGIBLE = -45.0  # a node with this share of the mass adds nothing to a moment
# A piece is integrated in u, where sinh(u) is the log of a distance from its ends. The first panels:
_STRETCHED_EDGES = np.array([-10.0, -3.5, -1.5, 0.0, 1.5, 3.5, 10.0])
# Nearer than this to an end of the support, floats are too coarse, and the density is continued as a power.
_NEAR_END, _NEAR_ZERO, _POWER_RATIO = 2.0**-32, 2.0**-900, 4.0
_DIFFERENCE_STEP = 1e-5  # in standard deviations of the score: truncation and quadrature errors balance there


@dataclass(frozen=True, eq=False)
class RowKernels:
    """A model at each row's values of eta and of `*others`. Results are (outputs of a kernel, rows)."""

    model: Model
    arguments: Sequence[Values]  # each is one number, or has one for each row

    @property
    def variable_places(self) -> list[int]:
        """Where the variables lie among the arguments."""
        return [0, *(place for place, p in enumerate(self.model.parameters, 1) if p.value is None)]

    @property
    def has_kinks(self) -> bool:
        """Whether a score may jump, or be steep without bound, between two values of y."""
        structure = self.model.structure
        return (structure.kinked or structure.cusped) and not self.model.support.whole

    def outputs(self, order: int) -> int:
        """Return the length of a kernel's result."""
        count = len(self.variable_places)
        return (1, 1 + count, 1 + count + count * (count + 1) // 2)[order]

    def take(self, index: Any) -> RowKernels:
        """Return these for some of the rows."""
        return RowKernels(self.model, [a[index] if np.ndim(a) else a for a in self.arguments])

    def unnormalized(self) -> RowKernels:
        """Return these for the formula that a model's `Normalizer` divides by its mass."""
        return replace(self, model=self.model.unnormalized())

    def call(self, kernel: Any, order: int, y: Values) -> Matrix:
        """Return a kernel's result as one array."""
        result = np.empty((self.outputs(order), *np.shape(y)))
        for place, values in enumerate(kernel(order, y, *self.arguments)):
            result[place] = values
        return result

    def exact(self, order: int, y: Values) -> Matrix:
        """Return the whole loss of exact rows, with its derivatives."""
        result = self.call(self.model.exact, order, y)
        if self.model.constant is not None:
            result[0] += self.model.constant(y, *self.arguments[1:])
        if self.model.support.signed:
            result[0][y == 0] = np.inf
        return result

    def density_ends(self) -> tuple[Values, Values]:
        """Return where the continuous part begins and ends: for all rows, or for each."""
        low: Values = self.model.support.low
        high: Values = self.model.support.high
        for edge in self.model.edges:
            end, rise = edge.end(*self.arguments)
            low, high = (
                np.where(rise > 0, np.maximum(low, end), low),
                np.where(rise < 0, np.minimum(high, end), high),
            )
        return low, high

    def atoms(self) -> Sequence[Values]:
        """Return the places of any point masses."""
        return self.model.atoms(*self.arguments) if self.model.atoms else ()

    def centres(self, count: int) -> Vector:
        """Return the regressed parameter, near which the mass or a kink often lies."""
        return np.broadcast_to(LINKS[self.model.predicts.link].inverse(self.arguments[0]), count)


class _Points(NamedTuple):
    """Values of y, each as a step from an origin, so that its distance from an end is not rounded."""

    origins: Values
    steps: Values
    log_distances: Values  # of the steps, which may underflow
    log_slopes: Values  # of y in u


# place(low, high, u) maps u to the values of y in a piece.
_Placement: TypeAlias = Callable[[Values, Values, Values], _Points]


def _evenly(low: Values, high: Values, u: Values) -> _Points:
    steps = (high - low) * u
    return _Points(low, steps, np.log(steps), np.log(high - low))


def _between(low: Values, high: Values, u: Values) -> _Points:
    t = np.sinh(u)
    log_far = special.log_expit(np.abs(t))
    log_distances = np.log(high - low) + log_far - np.abs(t)
    steps = np.copysign(np.exp(log_distances), -t)
    origins = np.where(np.signbit(t), low, high)
    return _Points(origins, steps, log_distances, log_distances + log_far + np.log(np.cosh(u)))


def _beyond(low: Values, high: Values, u: Values) -> _Points:
    origins, signs = np.where(np.isinf(high), low, high), np.where(np.isinf(high), 1.0, -1.0)
    log_distances = np.sinh(u) + np.log(np.where(origins == 0, 1.0, np.abs(origins)))
    return _Points(origins, signs * np.exp(log_distances), log_distances, log_distances + np.log(np.cosh(u)))


def _exact_at(kernels: RowKernels, rows: Indices, order: int, points: _Points) -> Matrix:
    """Return the whole loss at some points, which may lie nearer to an end than floats do."""
    y = points.origins + points.steps
    of_rows = kernels.take(rows)
    result = of_rows.exact(order, y)
    for end, inward in zip(of_rows.density_ends(), (1.0, -1.0), strict=True):
        if np.all(np.isinf(end)):
            continue
        nearest = np.maximum(np.abs(end) * _NEAR_END, _NEAR_ZERO)
        distances = np.abs(points.origins - end + points.steps)
        if not (near := distances < nearest).any():
            continue
        is_from_end = np.broadcast_to(points.origins == end, y.shape)[near]
        log_distances = np.where(is_from_end, points.log_distances[near], np.log(distances[near]))
        own = kernels.take(np.broadcast_to(rows, y.shape)[near])
        end, nearest = (np.broadcast_to(values, y.shape)[near] for values in (end, nearest))
        first, second = (own.exact(order, end + inward * nearest * ratio) for ratio in (1.0, _POWER_RATIO))
        result[:, near] = first + (second - first) * (log_distances - np.log(nearest)) / np.log(_POWER_RATIO)
    return result


def exact_from_end(
    kernels: RowKernels, count: int, end: float, direction: int, log_distance: float
) -> Vector:
    """Return each row's whole loss at a distance from an end, even one too small to change its float."""
    log_distances = np.full(count, log_distance)
    points = _Points(end, direction * np.exp(log_distances), log_distances, 0.0)
    return _exact_at(kernels, np.arange(count), 0, points)[0]


def log_height(losses: Values) -> Values:
    """Return the log-density. A formula that overflows, or has no value, has no mass there."""
    return np.where(np.isfinite(losses), -losses, -np.inf)


class _Rule(NamedTuple):
    """The nodes of some rows, and a function from an order and some of the nodes to the loss there."""

    nodes: RowNodes
    terms: Callable[[int, Any], Matrix]


def _piece_rule(
    kernels: RowKernels, place: _Placement, rows: Indices, low: Vector, high: Vector, units: Matrix | None
) -> _Rule:
    """With `units`, the size of each score by row, the panels also close in on any jump of a score."""

    def tilt(pieces: Indices, terms: Matrix) -> Values:
        if units is None:
            return 0.0
        return np.nan_to_num(np.arctan(terms[1:] / units[:, rows[pieces]])).sum(axis=0) / np.pi

    def log_integrand(pieces: Indices, u: Matrix) -> Matrix:
        points = place(low[pieces], high[pieces], u)
        terms = _exact_at(kernels, rows[pieces], 0 if units is None else 1, points)
        return log_height(terms[0]) + points.log_slopes + tilt(pieces, terms)

    edges = np.array([0.0, 1.0]) if place is _evenly else _STRETCHED_EDGES
    nodes = adaptive_nodes(log_integrand, len(rows), edges)

    def terms(order: int, index: Any) -> Matrix:
        pieces = nodes.rows[index]
        return _exact_at(kernels, rows[pieces], order, place(low[pieces], high[pieces], nodes.points[index]))

    log_masses = nodes.log_masses - (0.0 if units is None else tilt(nodes.rows, terms(1, slice(None))))
    return _Rule(RowNodes(rows[nodes.rows], nodes.points, log_masses), terms)


def _atom_rule(kernels: RowKernels, low: Vector, high: Vector) -> _Rule:
    """Return a node for each point mass within a row's interval."""
    places = np.reshape([np.broadcast_to(place, len(low)) for place in kernels.atoms()], (-1, len(low)))
    is_within = (low < places) & (places <= high)
    rows = np.nonzero(is_within)[1]
    points = places[is_within]

    def terms(order: int, index: Any) -> Matrix:
        if not len(rows):
            return np.empty((kernels.outputs(order), 0))
        return kernels.take(rows[index]).exact(order, points[index])

    return _Rule(RowNodes(rows, points, log_height(terms(0, slice(None))[0])), terms)


def _pieces(low: Vector, high: Vector, cuts: Matrix) -> tuple[Any, Vector, Vector]:
    """Return the row and the ends of each piece of the intervals, for cuts of the shape (cuts, rows)."""
    inner = np.where((low < cuts) & (cuts < high), cuts, high)
    ends = np.vstack([low, np.sort(inner, axis=0), high])
    is_piece = ends[:-1] < ends[1:]
    return np.nonzero(is_piece)[1], ends[:-1][is_piece], ends[1:][is_piece]


def _integral_rules(
    kernels: RowKernels, low: Vector, high: Vector, modes: Matrix, units: Matrix | None
) -> list[_Rule]:
    """Cut each interval at its centre and modes, and integrate each piece in a variable that suits it."""
    centres = kernels.centres(len(low))
    atoms = _atom_rule(kernels, low, high)
    first, last = (np.broadcast_to(end, len(low)) for end in kernels.density_ends())
    low = np.maximum(low, first)
    high = np.minimum(high, last)
    is_cut = (low < centres) & (centres < high)
    rows, low, high = _pieces(low, high, np.vstack([centres, modes]))
    is_endless = np.isinf(high - low)
    is_inner = high - low < np.minimum(low - first[rows], last[rows] - high)  # far from any singular end
    is_inner &= ~(is_cut[rows] & kernels.has_kinks)  # a node on the kink would have the slope of one side
    kinds = ((_beyond, is_endless), (_evenly, is_inner), (_between, ~is_endless & ~is_inner))
    return [atoms] + [
        _piece_rule(kernels, place, rows[own], low[own], high[own], units)
        for place, own in kinds
        if own.any()
    ]


def _sum_rules(kernels: RowKernels, low: Vector, high: Vector, modes: Matrix) -> list[_Rule]:
    """Sum each piece between two modes on its own, since a sum ends once its terms are negligible."""
    support = kernels.model.support
    before = np.maximum(np.floor(low), support.low - 1)
    last = np.minimum(np.floor(high), support.high)
    rows, before, last = _pieces(before, last, modes)
    pieces, points, log_masses = summation_nodes(
        lambda pieces, y: log_height(kernels.take(rows[pieces]).exact(0, y)[0]), before + 1, last
    )
    nodes = RowNodes(rows[pieces], points, log_masses)
    return [_Rule(nodes, lambda order, at: kernels.take(nodes.rows[at]).exact(order, points[at]))]


def _rules(
    kernels: RowKernels, low: Vector, high: Vector, modes: Matrix, units: Matrix | None
) -> list[_Rule]:
    if kernels.model.support.whole:
        return _sum_rules(kernels, low, high, modes)
    return _integral_rules(kernels, low, high, modes, units)


def _log_totals(rules: Sequence[_Rule], count: int) -> Vector:
    return np.logaddexp.reduce([log_sums_by_row(r.nodes.rows, r.nodes.log_masses, count) for r in rules])


def loss_between_cuts(kernels: RowKernels, low: Vector, high: Vector, modes: Matrix) -> Vector:
    """Return -log P(low < Y <= high), given modes of the shape (modes, rows), in which NaN is none."""
    return -_log_totals(_rules(kernels, low, high, modes, None), len(low))


def _moments(
    kernels: RowKernels, order: int, low: Vector, high: Vector, units: Matrix | None = None
) -> tuple[Matrix, Matrix]:
    """Return -log of the mass with its derivatives, and the mean square of each variable's score."""
    count, variables = len(low), len(kernels.variable_places)
    modes = kernels.model.modes(kernels, count) if kernels.model.modes else np.empty((0, count))
    rules = _rules(kernels, low, high, modes, units)
    totals = _log_totals(rules, count)
    if order == 0:
        return -totals[np.newaxis], np.empty((0, count))
    parts = []
    for nodes, terms in rules:
        log_shares = nodes.log_masses - totals[nodes.rows]
        index = np.flatnonzero(log_shares > _LOG_NEGLIGIBLE)
        parts.append((nodes.rows[index], np.exp(log_shares[index]), terms(order, index)[1:]))
    rows, shares, derivatives = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    shares /= np.bincount(rows, shares, count)[rows]  # far out, the logarithms are rounded

    def means(values: Matrix) -> Matrix:
        return np.array([np.bincount(rows, shares * each, count) for each in values], float).reshape(
            -1, count
        )

    first = means(derivatives[:variables])
    if order == 1:
        return np.vstack([-totals, first]), means(derivatives[:variables] ** 2)
    centred = derivatives[:variables] - first[:, rows]
    j, k = np.triu_indices(variables)
    second = means(derivatives[variables:] - centred[j] * centred[k])
    return np.vstack([-totals, first, second]), np.empty((0, count))


def _across_kinks(kernels: RowKernels, order: int, low: Vector, high: Vector) -> Matrix:
    """Resolve the scores too, and difference the gradient: a kink puts a point mass into d2l."""
    squares = _moments(kernels, 1, low, high)[1]
    units = np.sqrt(np.where(squares > 0, squares, 1.0))
    result = _moments(kernels, 1, low, high, units)[0]
    if order == 1:
        return result
    columns = []
    for place, unit in zip(kernels.variable_places, units, strict=True):
        step = _DIFFERENCE_STEP / unit
        slopes = []
        if (kernels.model.predicts, *kernels.model.parameters)[place].link in ("log", "logit"):
            step = np.minimum(step, _DIFFERENCE_STEP)
        for side in (1, -1):
            moved = list(kernels.arguments)
            moved[place] = moved[place] + side * step
            slopes.append(_moments(replace(kernels, arguments=moved), 1, low, high, units)[0][1:])
        columns.append((slopes[0] - slopes[1]) / (2 * step))
    return np.vstack([result, np.array(columns)[np.triu_indices(len(columns))]])


def distinct_rows(columns: Sequence[Vector]) -> tuple[Any, Any]:
    """Return one row of each kind, and each row's place among those."""
    order = np.lexsort(columns)
    is_new = np.r_[True, np.any([column[order][1:] != column[order][:-1] for column in columns], axis=0)]
    places = np.empty(len(order), np.intp)
    places[order] = np.cumsum(is_new) - 1
    return order[is_new], places


def numeric_interval_loss(kernels: RowKernels, order: int, low: Vector, high: Vector) -> Matrix:
    """Return -log P(low < Y <= high) with its derivatives, by quadrature or summation."""
    if not len(low):
        return np.empty((kernels.outputs(order), 0))
    if kernels.model.normalizer is not None:  # Z is the same at every node of a row, so it is found once
        log_mass = kernels.model.normalizer.log_mass(order, *kernels.arguments)
        return numeric_interval_loss(kernels.unnormalized(), order, low, high) + log_mass.reshape(
            len(log_mass), -1
        )
    distinct, places = distinct_rows([low, high, *filter(np.ndim, kernels.arguments)])
    parts = []
    for start in range(0, len(distinct), _ROWS_AT_ONCE):
        rows = distinct[start : start + _ROWS_AT_ONCE]
        if order and kernels.has_kinks:
            parts.append(_across_kinks(kernels.take(rows), order, low[rows], high[rows]))
        else:
            parts.append(_moments(kernels.take(rows), order, low[rows], high[rows])[0])
    return np.hstack(parts)[:, places]
