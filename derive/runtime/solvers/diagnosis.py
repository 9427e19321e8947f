"""Why a fit failed: its likeliest cause, and the words for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Mask, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.jets import with_eta
from derive.runtime.numerics.linalg import norm
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.undefined_rows import name_rows
from derive.runtime.problem.variables import Variable
from derive.runtime.solvers.outcome import Failure, Outcome

BOTTOMLESS_LOSS = -1e100  # no loss with a lower bound gets here
SPIKE_LOSS = -300  # a density of 1e130 is a spike
# A parameter is on its way to a limit once it has moved so far on a link scale, or so many times its start.
FAR_ON_LINK_SCALE, FAR_FROM_START = 8.0, 1e3
EDGE_PROBE = 1e-6  # of eta's size; a solver that an edge has stopped is far nearer to it
NO_EFFECT = 1e-12  # a change in a row's loss that is rounding
NOTABLE_DRIFT = 0.2  # a variable is named if it moves by this fraction of the largest move,
NOTABLE_COLUMN = 0.1  # and a column by this fraction of its variable's
MOST_NAMED_COLUMNS = 8
DOMAIN_LIMITS = {"real": ("-infinity", "infinity"), "positive": ("0", "infinity"), "unit": ("0", "1")}


def diagnosed(problem: Problem, outcome: Outcome, start: Vector) -> Outcome:
    """Put a failure down to its likeliest cause, such as a parameter that has gone far from its start."""
    if outcome.failure is None and not np.isfinite(outcome.value):
        outcome = replace(outcome, failure=Failure.UNBOUNDED if outcome.value < 0 else Failure.STALLED)
    if outcome.failure and problem.has_others and (idle := _without_effect(problem, start)).any():
        # Rounding alone drives such a variable, often to a limit, so it is judged where it started.
        idle *= _without_effect(problem, np.where(idle, start, outcome.theta))
        if idle.any():
            return replace(outcome, failure=Failure.FLAT, drift=idle)
    if outcome.failure not in (Failure.BUDGET, Failure.STALLED, Failure.FLAT, Failure.UNBOUNDED):
        return outcome
    if problem.has_others and outcome.failure is Failure.UNBOUNDED and _rows_on_edge(problem, outcome.theta):
        return replace(outcome, failure=Failure.UNDEFINED, drift=None)
    is_stuck = outcome.failure in (Failure.STALLED, Failure.FLAT)
    if is_stuck and problem.structure.kinked and problem.structure.breakpoints is None:
        return replace(outcome, failure=Failure.HIDDEN_KINK, drift=None)
    if not problem.has_others:
        is_bottomless = outcome.value < BOTTOMLESS_LOSS
        return replace(outcome, failure=Failure.DIVERGENT, drift=None) if is_bottomless else outcome
    drift = _far_moves(problem, outcome.theta, start)
    if outcome.value < SPIKE_LOSS:
        return replace(outcome, failure=Failure.UNBOUNDED, drift=drift)
    if not drift.any():
        return outcome
    return replace(outcome, failure=Failure.ROUNDING if is_stuck else outcome.failure, drift=drift)


def _rows_on_edge(problem: Problem, theta: Vector) -> str | None:
    """Name the rows whose loss is undefined after a tiny move of eta. Their curvature mimics a spike's."""
    read = problem.reader(theta)
    move = EDGE_PROBE * problem.mean(theta, lambda block, values: [np.abs(values[0])])[0]

    def is_on_edge(block: Block) -> Mask:
        values = read(block)
        sides = [problem.terms(0, block, with_eta(values, values[0] + step)).value for step in (-move, move)]
        return np.isnan(sides[0]) != np.isnan(sides[1])

    return name_rows(problem.rows, is_on_edge) if problem.has_eta and not problem.loss.model.edges else None


def _without_effect(problem: Problem, theta: Vector) -> Vector:
    """Return 1 for each variable after eta on which no row's loss depends at theta, and 0 elsewhere."""
    point = problem.evaluate(theta, 2)
    idle = np.zeros(problem.size)
    rounding = NO_EFFECT * (1.0 if problem.likelihood else point.loss_size)
    for k, (variable, span) in list(enumerate(problem.placed()))[problem.has_eta :]:
        unit = 1.0 if variable.is_linked else max(norm(theta[span]), point.eta_size, 1.0)
        idle[span] = (point.slope_sizes[k] + point.curvature_sizes[k] * unit) * unit < rounding
    return idle


def _far_moves(problem: Problem, theta: Vector, start: Vector) -> Vector:
    """Return the direction of each variable after eta that has gone far, and 0 elsewhere."""
    drift = np.zeros(problem.size)
    for variable, span in problem.placed_others():
        moved = (theta - start)[span]
        if norm(moved) > (FAR_ON_LINK_SCALE if variable.is_linked else FAR_FROM_START * norm(start[span])):
            drift[span] = moved / norm(moved)
    return drift


def explain_failure(problem: Problem, outcome: Outcome) -> str:
    """Return the cause of a failure in the user's terms."""
    assert outcome.failure is not None
    cause = outcome.failure.value
    drift = outcome.drift
    if problem.has_others and outcome.failure is Failure.UNDEFINED:
        return f"{cause}, in {_rows_on_edge(problem, outcome.theta)}. A link can keep it inside"
    if outcome.failure is Failure.UNBOUNDED and not problem.likelihood:
        cause = cause.replace("the likelihood is unbounded", "the loss has no lower bound")
    if outcome.failure is Failure.UNBOUNDED and problem.loss.model.edges:
        cause += ", or an end of the support closes on a row where the density is infinite"
    if drift is None or not drift.any():
        return cause
    notable = NOTABLE_DRIFT * np.abs(drift).max()
    readers = {variable.block.name: (variable, span) for variable, span in problem.placed()}
    moving = [(v, drift[span]) for v, span in readers.values() if (np.abs(drift[span]) >= notable).any()]
    if (
        problem.has_others
        and outcome.failure is not Failure.FLAT
        and any(v.design is not None for v, _ in moving)
    ):
        moving = [(v, move) for v, move in moving if v.levels is None]  # cuts only follow the coefficients
    constants = [(v, move) for v, move in moving if v.design is None]
    growing = [
        _growing_part(v, move, notable, v.block.columns) + (_owner(problem, v) if problem.has_others else "")
        for v, move in moving
        if v.design is not None
    ]
    if len(growing) > MOST_NAMED_COLUMNS:
        growing[MOST_NAMED_COLUMNS:] = [f"those of {len(growing) - MOST_NAMED_COLUMNS} more predictors"]
    if outcome.failure is Failure.FLAT:
        names = [*growing, *(variable.parameter.name for variable, _ in constants)]
        return f"{cause}: {' and '.join(names)} can change with no effect"
    if problem.has_others and constants:
        limits = " and ".join(
            _limit_reached(variable, move[np.abs(move).argmax()]) for variable, move in constants
        )
        return f"{limits}; {'the likelihood is unbounded' if outcome.failure is Failure.UNBOUNDED else cause}"
    if outcome.failure is Failure.DIVERGENT:
        return (
            f"separation: the objective keeps falling with no bound on {' and '.join(growing)}, "
            "so no optimum exists. Drop or merge such columns, or add a penalty (l2)"
        )
    return f"{cause}; still moving: {' and '.join(growing)}"


def _limit_reached(variable: Variable, move: float) -> str:
    low, high = DOMAIN_LIMITS[variable.parameter.domain]
    return f"{variable.parameter.name} runs to its limit, {high if move > 0 else low}"


def _growing_part(variable: Variable, move: Vector, notable: float, columns: Sequence[str]) -> str:
    """Name the coefficients of a predictor that move most, or else its intercept."""
    moves = np.abs(variable.basis.on_columns(move)[1]) * variable.basis.spread
    chosen = np.flatnonzero(moves >= NOTABLE_COLUMN * max(moves.max(initial=0.0), notable))
    names = [columns[j] for j in chosen[:MOST_NAMED_COLUMNS]]
    if len(chosen) > MOST_NAMED_COLUMNS:
        names.append("...")
    return f"the coefficients of {', '.join(names)}" if names else "the intercept"


def _owner(problem: Problem, variable: Variable) -> str:
    is_main = variable.parameter == problem.loss.model.predicts and not problem.loss.model.outputs
    return "" if is_main else f" in the predictor of {variable.parameter.name}"
