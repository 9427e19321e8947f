"""What every iterative solver shares: its budget, its outcome, its units, and the words for why it failed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.problem.standardize import EPSILON
from derive.runtime.solvers.trust_region import length


@dataclass(eq=False)
class Budget:
    """When to stop, and the record of the iterations made."""

    tol: float
    max_iter: int
    callback: Callable[[int, float], object] | None = None
    gain: float = 0.0  # a rough solve stops once a step promises less than this share of the loss
    constant: float = 0.0  # the part of the objective that solvers do not see
    history: list[float] = field(default_factory=list)

    @property
    def spent(self) -> bool:
        """Whether no iteration is left."""
        return len(self.history) >= self.max_iter

    def inner(self) -> Budget:
        """Return the budget of a solve that is one part of an iteration."""
        return Budget(self.tol, 200)

    def record(self, objective: float) -> None:
        """Count an iteration."""
        self.history.append(float(objective + self.constant))
        if self.callback is not None:
            self.callback(len(self.history), self.history[-1])


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where a solver stopped. `failure` is None at an optimum, and otherwise a key of `FAILURES`."""

    theta: Vector
    value: float
    failure: str | None = None
    drift: Vector | None = None  # the direction in which it ran away or is flat, in natural units

    def within(self, theta: Vector, place: Any) -> Outcome:
        """Return this outcome for some coordinates as one for all of theta."""
        theta, drift = theta.copy(), np.zeros(len(theta))
        theta[place], drift[place] = self.theta, 0.0 if self.drift is None else self.drift
        return Outcome(theta, self.value, self.failure, drift)


FAILURES = {
    "budget": "the iteration budget, max_iter, was spent before the optimum was reached",
    "runaway": "the objective keeps falling, so no optimum exists",
    "unbounded": "the likelihood is unbounded: the model fits some rows exactly, and its spread runs to zero",
    "flat": "the objective is flat here, so the estimates are not identified",
    "stalled": "no step lowers the objective, though its gradient is not zero; it may be kinked there, "
    "at the edge of its domain, or lost in rounding",
    "lost": "the objective can no longer be told from rounding there",
    "hidden kink": "the loss may have a kink that cannot be solved for eta, and so cannot be fitted exactly",
    "cusp": "the loss has a sharp cusp, which makes a local optimum wherever enough rows are fitted exactly",
    "moving kink": "the loss has a kink that moves with an estimated parameter, which this solver cannot "
    "follow; hold that parameter with `fixed`",
}


@dataclass(frozen=True, eq=False)
class Units:
    """The change in each coordinate that matters to the fit, such as the spread of the noise."""

    each: Vector
    typical: Vector  # the ordinary curvature of each coordinate, in these units
    rounding: float  # the length of a step that is only rounding

    def size(self, step: Vector) -> float:
        """Return the largest coordinate of a step, in these units."""
        return float(np.abs(step / self.each).max(initial=0.0))


def natural_units(problem: Problem, point: Point, eta_unit: float | None = None) -> Units:
    """Return for each variable the mean |slope| over the mean |curvature|, within plausible bounds."""
    each, typical, rounding = np.empty(problem.size), np.empty(problem.size), 0.0
    for k, (parameter, _, _, span) in enumerate(problem.variables()):
        if span.start == span.stop:
            continue
        size = length(point.theta[span]) + (point.level if k == 0 else 0.0)
        widest = 1.0 if parameter.link != "identity" else max(size, 1.0)
        unit = point.pull[k] / point.bend[k] if point.pull[k] < widest * point.bend[k] else widest
        grain = 8 * EPSILON * (size + (parameter.link != "identity"))
        each[span] = unit = max(eta_unit if k == 0 and eta_unit else unit, grain) or widest
        typical[span] = max(point.pull[k] * unit, 0.0 if eta_unit else point.bend[k] * unit * unit, 1e-290)
        rounding = max(rounding, grain / unit)
    return Units(each, typical, rounding)


def explain_failure(problem: Problem, outcome: Outcome, columns: list[tuple[str, ...]]) -> str:
    """Return the cause of a failure in the user's terms. `columns` are the names of each design's columns."""
    assert outcome.failure is not None
    cause, drift = FAILURES[outcome.failure], outcome.drift
    if drift is None or not drift.any():
        return cause
    limits, growing, involved = [], [], []
    for parameter, frame, source, span in problem.variables():
        part, notable = drift[span], 0.2 * np.abs(drift).max()
        if not (np.abs(part) >= notable).any():
            continue
        if source is None:
            ends = {"real": ("-infinity", "infinity"), "positive": ("0", "infinity"), "unit": ("0", "1")}
            limits.append(f"{parameter.name} runs to its limit, {ends[parameter.domain][int(part[0] > 0)]}")
            involved.append(parameter.name)
            continue
        moves = np.abs(frame.on_columns(part)[1]) * frame.spread
        chosen = np.flatnonzero(moves >= 0.1 * max(moves.max(initial=0.0), notable))
        names = ", ".join([columns[source][j] for j in chosen[:8]] + ["..."] * (len(chosen) > 8))
        owner = "" if source == 0 else f" in the predictor of {parameter.name}"
        growing.append((f"the coefficients of {names}" if names else "the intercept") + owner)
    if outcome.failure == "flat":
        return f"{cause}: {' and '.join(growing + involved)} can change with no effect"
    if limits:
        steep = "; the likelihood is unbounded" if outcome.failure == "unbounded" else ""
        return " and ".join(limits) + (steep or f"; {cause}")
    if outcome.failure == "runaway":
        return (
            f"separation: the objective keeps falling with no bound on {' and '.join(growing)}, "
            "so no optimum exists. Drop or merge such columns, or add a penalty (l2)"
        )
    return f"{cause}; still moving: {' and '.join(growing)}"
