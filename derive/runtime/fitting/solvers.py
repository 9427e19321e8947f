"""The solvers by name. An emitted module lists those that its model can reach, and carries no others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from derive.runtime.covariance.least_squares import least_squares_covariance
from derive.runtime.covariance.nonsmooth import nonsmooth_covariance
from derive.runtime.covariance.outcome import Covariance, CovarianceRequest
from derive.runtime.covariance.smooth import smooth_covariance
from derive.runtime.fitting.precision import with_precision_weights
from derive.runtime.fitting.reporting import estimate_fields
from derive.runtime.problem.objective import Problem
from derive.runtime.result import Fit
from derive.runtime.solvers.iterative import prepare_iterative
from derive.runtime.solvers.least_squares import prepare_least_squares
from derive.runtime.solvers.nonsmooth.method import prepare_nonsmooth
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.solution import PreparedProblem, Solution


@dataclass(frozen=True)
class Solver:
    """A way to minimize, with the covariance that suits it. A fit takes the first that accepts it."""

    prepare: Callable[[Problem], PreparedProblem | None]  # None: the facts that it needs are not established
    covariance: Callable[[Solution, CovarianceRequest], Covariance]
    # Reads a solution's weights as precisions, where the solver can.
    precision: Callable[[PreparedProblem, Solution, Budget], Solution] | None = None
    # The fields of the result that hold the estimates, and its type.
    estimates: Callable[..., dict[str, Any]] = estimate_fields
    result: type[Fit] = Fit


LEAST_SQUARES = Solver(prepare_least_squares, least_squares_covariance, with_precision_weights)
NONSMOOTH = Solver(prepare_nonsmooth, nonsmooth_covariance)
NEWTON = Solver(prepare_iterative, smooth_covariance)
