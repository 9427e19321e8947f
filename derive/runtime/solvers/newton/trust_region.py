"""A step within a trust region, by Levenberg-Marquardt damping of the Hessian.

See Nocedal and Wright (2006), chapter 4. The damping is raised until the step fits; it is not solved for.
"""

from __future__ import annotations

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.numerics.linalg import norm
from derive.runtime.solvers.newton.curvature import Curvature, DenseCurvature
from derive.runtime.solvers.newton.lasso import L1Term, lasso_step

# These two are relative to the typical curvature.
L1_DAMPING = 1e-11  # lets the l1 penalty pick a point where the Hessian is singular, as in wide data
LEAST_DAMPING = 1e-12  # less would be lost in the rounding of a factorization
# |gradient| / radius is always enough. The search starts at a fraction of it: lower where solves are cheap.
CHEAP_DAMPING_START, COSTLY_DAMPING_START = 1e-6, 1e-2
DAMPING_GROWTH = 4
MOST_DAMPING_TRIALS = 100


def trust_region_step(
    curvature: Curvature, gradient: Vector, radius: float, l1: L1Term | None = None
) -> tuple[Vector, bool]:
    """Return a step downhill within about `radius`, and whether it is Newton's own, with no damping."""
    is_dense = isinstance(curvature, DenseCurvature)
    typical = curvature.typical.min()
    slope = norm(gradient if l1 is None else l1.least_subgradient(gradient))
    share = CHEAP_DAMPING_START if is_dense and l1 is None else COSTLY_DAMPING_START
    first_damping = share * slope / radius
    damping = undamped = 0.0 if l1 is None else L1_DAMPING * typical
    for _ in range(MOST_DAMPING_TRIALS):
        if l1 is None:
            step = curvature.solve(-gradient, damping)
        else:
            step = lasso_step(curvature, damping, gradient, l1)
        if step is not None and norm(step) <= radius:
            return step, damping == undamped
        if step is not None and not is_dense:  # another solve would cost many passes
            return step * (radius / norm(step)), False
        damping = max(DAMPING_GROWTH * damping, first_damping, LEAST_DAMPING * typical)
    return np.zeros_like(gradient), False
