"""The stages of ordered classes. A class is an interval of a latent value, whose ends are predictors.

Let L = -log P(low < eta + e <= high), and let l be the loss of an exact row. The ends enter L through the
ratios r = exp(L - l) at each: dL/dhigh = -r(high) and dL/dlow = r(low). The rest follows from L and l.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet
from derive.runtime.stages.chain import LOSS
from derive.runtime.stages.family import RowLoss
from derive.runtime.stages.numeric_mass import RowKernels
from derive.runtime.stages.tails import interval_loss


@dataclass(frozen=True, eq=False)
class IntervalStage:
    """-log P(low < latent value <= high), in the inputs of the latent value's loss and then in both ends.

    `ends` name those two predictors, and the columns that say which cut each is. No cut means no end.
    """

    latent: RowLoss
    ends: tuple[str, str]
    output: str = LOSS

    @property
    def inputs(self) -> Sequence[str]:
        return (*self.latent.inputs, *self.ends)

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        *own, low, high = values
        low = np.where(block.columns[self.ends[0]] < 0, -np.inf, low)
        high = np.where(block.columns[self.ends[1]] < 0, np.inf, high)
        kernels = RowKernels(self.latent.model, [own[0], *self.latent.others(block, own)])
        # A step that has passed one cut by another leaves a class no probability.
        flat = np.where(low < high, interval_loss(kernels, order, np.minimum(low, high), high), np.nan)
        inner = self.latent.of_free(order, flat)
        if order == 0:
            return inner
        r_low, low_slopes = self._at_end(kernels, low, inner.value)
        r_high, high_slopes = self._at_end(kernels, high, inner.value)
        first = [*inner.first, r_low, -r_high]
        if order == 1:
            return Jet(inner.value, first)
        second = []
        for j, slope in enumerate(inner.first):
            second += [inner.at(j, k) for k in range(j, len(own))]
            second += [r_low * (slope - low_slopes[j]), r_high * (high_slopes[j] - slope)]
        second += [r_low * (r_low + low_slopes[0]), -r_low * r_high, r_high * (r_high - high_slopes[0])]
        return Jet(inner.value, first, second)

    def _at_end(self, kernels: RowKernels, end: Vector, loss: Vector) -> tuple[Vector, Matrix]:
        """Return the density at one end over the interval's probability, and the slopes of its own loss."""
        exact = self.latent.of_free(1, kernels.exact(1, np.where(np.isfinite(end), end, 0.0)))
        ratio = np.where(np.isfinite(end) & np.isfinite(exact.value), np.exp(loss - exact.value), 0.0)
        return ratio, np.where(ratio > 0, exact.first, 0.0)


@dataclass(frozen=True)
class ScaleStage:
    """A quantity in units of a scale, from itself and the scale's logarithm."""

    output: str
    scale: str

    @property
    def inputs(self) -> Sequence[str]:
        return (self.output, self.scale)

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        shrinkage = np.exp(-values[1])
        scaled = values[0] * shrinkage
        return Jet(scaled, [shrinkage, -scaled], [0.0, -shrinkage, scaled])


@dataclass(frozen=True)
class DifferenceStage:
    """One loss less another, as that of a class less that of its being seen at all."""

    inputs: tuple[str, str]
    output = LOSS

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        return Jet(values[0] - values[1], [1.0, -1.0], [0.0, 0.0, 0.0])
