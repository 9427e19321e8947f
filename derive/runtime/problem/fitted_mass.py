"""Whether a typed density still has mass 1 at the estimates, which no build can try in advance."""

from __future__ import annotations

import numpy as np

from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts
from derive.runtime.problem.objective import Problem
from derive.runtime.stages.modes import modes_and_masses
from derive.runtime.stages.numeric_mass import RowKernels

_TOLERANCE = 1e-4  # far above the error of quadrature; a smaller miss moves an estimate by about as little


def mass_warnings(problem: Problem, theta: Vector) -> list[FitWarning]:
    """Test the rows of each block in which a variable or a data column is least or greatest."""
    read = problem.reader(theta)

    def worst_miss(block: Block) -> Parts:
        if not block.count:
            return 0, 0.0
        values = read(block)
        kernels = RowKernels(problem.loss.model, [values[0], *problem.loss.others(block, values)])
        varying = [argument for argument in kernels.arguments if np.ndim(argument)]
        rows = np.unique([pick(argument) for argument in varying for pick in (np.argmin, np.argmax)])
        masses = modes_and_masses(kernels.take(rows), len(rows))[1]
        misses = np.nan_to_num(np.abs(masses - 1))  # a mass that cannot be computed shows nothing
        return (1, masses[np.argmax(misses)]) if misses.max() > _TOLERANCE else (0, 0.0)

    blocks, total = problem.rows.reduce(worst_miss)
    if not blocks:
        return []
    return [
        FitWarning(
            f"the formula is not a density at these estimates: its mass is {total / blocks:.5g}, not 1, so "
            "they and the log-likelihood are wrong. Check the normalizing constant and `support`"
        )
    ]
