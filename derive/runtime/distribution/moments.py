"""The mean and the variance of each row: in closed form, or else by the rules that give its tails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from derive.runtime.arrays import Indices, Matrix, Values, Vector
from derive.runtime.distribution.interpolation import across_rows
from derive.runtime.distribution.law import RowLaw
from derive.runtime.stages.numeric_mass import RowKernels, numeric_interval_loss

# A tail's power is read between these multiples of the row's size: past any bulk, and short of overflow.
_FAR_DISTANCES = (1e30, 1e50)
_NO_DECAY = 1e-9  # a smaller rate, per unit of log(y), cannot be told from none
_SLOW_DECAY = 0.5  # at a smaller rate, the taper removes enough to show


@dataclass(frozen=True, eq=False)
class _PowerKernels(RowKernels):
    """The density times d^power exp(-d/far), as a loss, for the distance d from an origin."""

    origins: Vector
    power: int

    def take(self, index: Indices) -> _PowerKernels:
        return replace(self, arguments=super().take(index).arguments, origins=self.origins[index])

    def exact(self, order: int, y: Values) -> Matrix:
        distances = np.abs(y - self.origins)
        far = _FAR_DISTANCES[1] * (1 + np.abs(self.origins))
        return super().exact(order, y) - self.power * np.log(distances) + distances / far


def _partial_moment(law: RowLaw, origins: Vector, power: int, side: int) -> Vector:
    """Return the mean of |Y - origin|^power over one side of the origin, which may be infinite.

    A tail that falls as a power reaches past the floats, so it is tapered, and what that removes is added.
    """
    weighted = _PowerKernels(law.kernels.model, law.kernels.arguments, origins, power)
    near, far = (distance * (1 + np.abs(origins)) for distance in _FAR_DISTANCES)
    inner, outer = (law.log_density(origins + side * d) + (power + 1) * np.log(d) for d in (near, far))
    rate = (inner - outer) / np.log(far / near)
    # The density itself must fall, so a rate below -power is only the rounding of its formula.
    is_slow = (rate < _SLOW_DECAY) & (rate > -power - _SLOW_DECAY)
    moment = np.where(
        is_slow, np.where(rate > _NO_DECAY, np.exp(outer) * special.gamma(1 - rate) / rate, np.inf), 0.0
    )
    low, high = law.ends()
    has_room = origins < high if side > 0 else origins > low
    rows = np.flatnonzero(has_room & np.isfinite(moment))
    limits = np.sort([origins, origins + side * np.inf], axis=0)
    moment[rows] += np.exp(-numeric_interval_loss(weighted.take(rows), 0, *limits[:, rows])[0])
    return moment


def numeric_means(law: RowLaw) -> Vector:
    """Return the means from the density alone: infinite if one tail is too heavy, and NaN if both are."""
    is_shifted = law.kernels.model.structure.location
    origins = np.clip(law.kernels.centres(law.count) if is_shifted else 0.0, *law.ends())
    return origins + (_partial_moment(law, origins, 1, 1) - _partial_moment(law, origins, 1, -1))


def numeric_variances(law: RowLaw) -> Vector:
    """Return the variances from the density alone. Without a finite mean, they are not finite either."""
    variances = numeric_means(law)
    rows = np.flatnonzero(np.isfinite(variances))
    variances[rows] = sum(_partial_moment(law.take(rows), variances[rows], 2, side) for side in (-1, 1))
    return np.abs(variances)


def closed_or_numeric(
    law: RowLaw, closed: Callable[..., Values] | None, numeric: Callable[[RowLaw], Vector]
) -> Vector:
    """Return a moment of each row: by its closed form where that is finite, and else numerically."""
    values = law.closed_form(closed)
    if len(rows := np.flatnonzero(~np.isfinite(values))):
        values[rows] = across_rows(numeric, law.take(rows))
    return values
