"""Why Newton's method stopped, where it was not at a plain optimum."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.problem.objective import WIDE, Point, Problem
from derive.runtime.solvers.convergence import Outcome, Units
from derive.runtime.solvers.line_search import never_rises
from derive.runtime.solvers.trust_region import length


def judge_stationary(problem: Problem, point: Point, units: Units, start: Vector) -> Outcome | Point:
    """Judge a stationary point whose Hessian is not definite, or return a lower point beside a saddle."""
    model, is_alone = problem.loss.model, len(problem.frames) == 1
    optimum = Outcome(point.theta, point.value)
    # A convex loss with cases can have a flat floor, all of whose points are optima.
    if problem.size > WIDE or problem.l1 or (model.convex and is_alone and model.breakpoints is not None):
        return optimum if model.convex else Outcome(point.theta, point.value, "flat")
    hessian = point.hessian * units.each * units.each[:, None]
    norms = np.sqrt(np.maximum(np.abs(hessian.diagonal()), units.typical))
    values, vectors = np.linalg.eigh(hessian / norms / norms[:, None])
    flat = np.linalg.qr(vectors[:, : max((values < 1e-11).sum(), 1)] * (norms.max() / norms[:, None]))[0]
    noise = 1e-12 * point.magnitude
    for share in (1.0, -1.0, 0.1, -0.1, 0.01, -0.01) if values[0] < -1e-8 else ():
        trial = problem.evaluate(point.theta + share * flat[:, 0] * units.each)
        if trial.finite and trial.value < point.value - noise:
            return trial
    # Curvature can underflow on the way to infinity, which then lies further along the way that we came.
    for origin in () if is_alone and model.residual and not model.convex else (start, 0.0):
        came = flat @ (flat.T @ ((point.theta - origin) / units.each))
        behind, ahead = (never_rises(problem, point, k * came * units.each, noise, noise) for k in (-1, 30))
        if ahead and not behind:
            return Outcome(point.theta, point.value, "runaway", came)
    # The Hessian also vanishes at the bottom of a bowl such as e**4.
    around = (problem.evaluate(point.theta + move * units.each) for move in (*flat.T, *-flat.T))
    if is_alone and (model.convex or all(other.value > point.value + noise for other in around)):
        return optimum
    return Outcome(point.theta, point.value, "flat", np.abs(flat).max(axis=1))


def explained(problem: Problem, outcome: Outcome, start: Vector) -> Outcome:
    """Put a failure down to its likeliest cause, such as a parameter that has gone far from its start."""
    model = problem.loss.model
    if outcome.failure not in ("budget", "stalled", "flat", "unbounded"):
        return outcome
    if model.kinked and model.breakpoints is None and outcome.failure in ("stalled", "flat"):
        return replace(outcome, failure="hidden kink", drift=None)
    if not problem.loss.free:
        return replace(outcome, failure="runaway", drift=None) if outcome.value < -1e100 else outcome
    drift = np.zeros(problem.size)
    for parameter, _, _, span in list(problem.variables())[1:]:
        moved = (outcome.theta - start)[span]
        far = 8.0 if parameter.link != "identity" else 1e3 * length(start[span])
        drift[span] = moved / length(moved) if length(moved) > far else 0.0
    if outcome.value < -300:  # a density of 1e130 is a spike
        return replace(outcome, failure="unbounded", drift=drift)
    if not drift.any():
        return outcome
    failure = "lost" if outcome.failure in ("stalled", "flat") else outcome.failure
    return replace(outcome, failure=failure, drift=drift)
