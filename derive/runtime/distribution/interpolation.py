"""A costly function of many distributions, from its values at a few."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.distribution.law import RowLaw
from derive.runtime.stages.interpolation import interpolated
from derive.runtime.stages.numeric_mass import RowKernels


def across_rows(
    function: Callable[..., Vector], law: RowLaw, given: Sequence[Vector] = (), slack: float = 0.0
) -> Vector:
    """Return function(law, *given), to ten digits or to within `slack`. The columns must be finite."""

    def of_kernels(kernels: RowKernels, count: int, *columns: Vector) -> Matrix:
        return function(replace(law, kernels=kernels, count=count), *columns)[np.newaxis]

    return interpolated(of_kernels, law.kernels, law.count, given, slack)[0]
