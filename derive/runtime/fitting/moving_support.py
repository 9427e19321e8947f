"""The solvers for a model whose support moves with the estimates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from derive.runtime.covariance.outcome import Covariance, CovarianceRequest, Doubt
from derive.runtime.fitting.solvers import NEWTON, NONSMOOTH
from derive.runtime.problem.moving_support import abrupt_edges, support_constraints
from derive.runtime.solvers.constrained.method import prepare_constrained
from derive.runtime.solvers.nonsmooth.smoothing import softened
from derive.runtime.solvers.solution import Solution


def _doubting_edges(
    estimator: Callable[[Solution, CovarianceRequest], Covariance],
    solution: Solution,
    request: CovarianceRequest,
) -> Covariance:
    found = estimator(solution, request)
    reason = (
        "the density falls to 0 too abruptly at {}, an end that is estimated, for the usual theory to hold"
    )
    doubts = (Doubt(reason.format(edge.text)) for edge in abrupt_edges(solution.problem, solution.theta))
    return replace(found, doubts=(*found.doubts, *doubts))


NEWTON_WITHIN_SUPPORT = replace(
    NEWTON,
    prepare=partial(prepare_constrained, NEWTON.prepare, source=support_constraints),
    covariance=partial(_doubting_edges, NEWTON.covariance),
)
NONSMOOTH_WITHIN_SUPPORT = replace(
    NONSMOOTH,
    prepare=partial(prepare_constrained, NONSMOOTH.prepare, source=support_constraints, soften=softened),
    covariance=partial(_doubting_edges, NONSMOOTH.covariance),
)
