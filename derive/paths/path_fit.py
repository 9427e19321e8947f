"""One fit that moves down a path, by proximal Newton steps on a working set of its coordinates."""

from typing import NamedTuple

import numpy as np

from derive.paths.tracing import IllConditioned
from derive.runtime.arrays import Mask, Matrix, Values, Vector
from derive.runtime.problem.objective import WIDE
from derive.runtime.solvers.gram_lasso import GRAM_DAMPING, TRUSTED_PIVOT
from derive.runtime.solvers.newton.curvature import DenseCurvature
from derive.runtime.solvers.newton.lasso import L1Term, lasso_minimum

SLOW_RATE = 0.1  # of a step over the one before; above it, a new Hessian costs less than the passes it saves
BEST_RATE = 0.01  # that is believed, since a first step may hide a slower part of the error
VALUE_ROUNDING = 1e-11  # of an objective's size; a smaller rise says nothing against a step
NEGLIGIBLE_SLOPE = 1e-3  # of the tolerance; such a subgradient is not worth a solve
GROWTH = 0.3  # of a working set at once; a larger one costs more in its Hessian than it saves in checks
FEWEST_CANDIDATES = 30  # that may join it all the same


class Net(NamedTuple):
    """rates @ |theta| + ridges @ theta**2 / 2, for low <= theta <= high."""

    rates: Vector
    ridges: Vector
    low: Vector
    high: Vector


class PathFit:
    """The fit of the rows outside `held`. Its coordinates are scaled so that the curvature is about 1.

    A caller evaluates the loss at `position`, the working coordinates, and passes it to `advance`.
    """

    def __init__(self, theta: Vector, held: slice, weights: Vector, share: float, tolerance: float) -> None:
        self.theta = theta.copy()
        self.held = held
        self.share = share  # in the objective, of a row of weight 1
        self.weights = share * weights
        self.tolerance = tolerance
        self.solutions: list[Vector] = []
        self.slopes = np.zeros(len(weights))  # weighted, of each row's loss in eta at the last evaluation
        self.curvature: DenseCurvature | None = None  # of the working coordinates; None asks for a new one
        self.working = np.arange(len(theta))

    def weighted(self, values: Values) -> Vector:
        """Return each row's part in the objective. It is 0 in a held-out row, even if that is not finite."""
        parts = self.weights * values
        parts[self.held] = 0.0
        return parts

    def extrapolate(self, reach: float, net: Net) -> None:
        """Start on the line through the last two solutions, `reach` of their distance past the last."""
        if len(self.solutions) > 1:
            before, last = self.solutions[-2:]
            moving = np.flatnonzero(last)
            ahead = last[moving] + reach * (last[moving] - before[moving])
            ahead[(ahead * last[moving] < 0) & (net.rates[moving] > 0)] = 0.0
            self.theta[moving] = np.clip(ahead, net.low[moving], net.high[moving])

    def choose(self, is_kept: Mask, excess: Vector) -> None:
        """Work on some coordinates, and on those others whose positive `excess` is greatest."""
        kept, wanting = np.flatnonzero(is_kept), np.flatnonzero((excess > 0) & ~is_kept)
        most = max(FEWEST_CANDIDATES, int(GROWTH * len(kept)))
        if len(wanting) > most:
            wanting = wanting[np.argpartition(-excess[wanting], most)[:most]]
        self.working = np.sort(np.concatenate([kept, wanting]))
        self.curvature = None
        if len(self.working) > WIDE:  # the ordinary solver then forms no Hessian
            raise IllConditioned

    def widen(self, excess: Vector) -> bool:
        """Add to the working set coordinates whose excess is positive, and tell whether there were any."""
        is_working = np.zeros(len(excess), bool)
        is_working[self.working] = True
        if not (excess[~is_working] > 0).any():
            return False
        self.choose(is_working, excess)
        return True

    def begin(self, net: Net) -> None:
        """Start a descent under a penalty on all the coordinates."""
        self.net = Net(*(part[self.working] for part in net))
        self.position = self.accepted = self.theta[self.working]
        self.value = np.inf
        self.last_step = 0.0

    def use_hessian(self, hessian: Matrix) -> None:
        """Take over a Hessian of the loss in the working coordinates."""
        hessian.flat[:: len(hessian) + 1] += self.net.ridges
        self.curvature = DenseCurvature(hessian, np.ones(len(hessian)))

    def advance(self, loss: float, gradient: Vector) -> bool:
        """Move on from `position`, where the loss and its gradient are these. Tell whether that is all."""
        net = self.net
        position = self.position
        curvature = self.curvature
        assert curvature is not None
        shrinkage = net.ridges * position
        gradient = gradient + shrinkage
        value = loss + float(net.rates @ np.abs(position) + shrinkage @ position / 2)
        if not (
            value <= self.value + VALUE_ROUNDING * (1 + abs(value)) and np.isfinite(value + gradient.sum())
        ):
            self.position = (position + self.accepted) / 2
            self.curvature = None
            self.last_step = 0.0
            return False
        term = L1Term(position, net.rates, net.low, net.high)
        if (
            self.last_step
            and np.abs(term.least_subgradient(gradient)).max() < NEGLIGIBLE_SLOPE * self.tolerance
        ):
            return self._finish(curvature)
        found = lasso_minimum(curvature, GRAM_DAMPING, gradient, term)
        if found is None:
            raise IllConditioned
        step = np.abs(found - position).max()
        rate = step / self.last_step if self.last_step else None
        self.accepted = position
        self.position = found
        self.value = value
        self.last_step = step
        if step * np.clip(rate or 1.0, BEST_RATE, 1.0) <= self.tolerance:  # about what the step leaves
            return self._finish(curvature)
        if rate is not None and rate > SLOW_RATE:
            self.curvature = None
        return False

    def _finish(self, curvature: DenseCurvature) -> bool:
        """Keep the position, unless its free coordinates are collinear, or flat as separated classes are."""
        net = self.net
        free = np.flatnonzero(L1Term(self.position, net.rates, net.low, net.high).is_smooth())
        is_definite = curvature.solve(np.zeros(len(free)), GRAM_DAMPING, free) is not None
        if not (is_definite and curvature.least_pivot() ** 2 > TRUSTED_PIVOT):
            raise IllConditioned
        self.theta[self.working] = self.position
        return True
