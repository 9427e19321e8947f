"""Kinks in several outputs, as the interval score has: each output takes its turn in eta's place.

The methods for a kinked loss see only the first variable. So a problem is shown to them with another output
first, and all else held. That is exact in one round where no kink moves with another output, and the terms
that join the outputs are linear.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.rows import MemoryRows, Rows
from derive.runtime.jets import Jet, variable_pairs
from derive.runtime.model import Kernel, Structure
from derive.runtime.problem.objective import Point, Problem
from derive.runtime.solvers.newton.method import Newton
from derive.runtime.solvers.newton.stopping import VALUE_NOISE
from derive.runtime.solvers.nonsmooth.breakpoints import Sharpness, rests_on_moving_breakpoint
from derive.runtime.solvers.nonsmooth.method import NonsmoothMethod, method_by_breakpoints
from derive.runtime.solvers.outcome import Budget, Failure, Outcome
from derive.runtime.solvers.smooth import SmoothMethod
from derive.runtime.solvers.solution import Solution

# By the name of an output after the first: find(y, eta, *others) -> its own values at which a case changes.
LaterBreakpoints = Mapping[str, Callable[..., tuple[Values, ...]]]


def _exchanged(items: tuple[Values, ...], place: int) -> list[Values]:
    order = list(items)
    order[0], order[place] = order[place], order[0]
    return order


def _exchanged_kernel(kernel: Kernel, k: int, count: int, order: int, y: Values, *values: Values) -> Values:
    """Return the result of a kernel in `count` variables, with the first and the k-th changing places."""
    jet = Jet.from_flat(kernel(order, y, *_exchanged(values, k)), count)
    places = _exchanged(tuple(range(count)), k)
    first = [jet.first[j] for j in places] if order else []
    pairs = variable_pairs(count) if order == 2 else []
    return jet.value, *first, *(jet.at(*sorted((places[i], places[j]))) for i, j in pairs)


def output_first(problem: Problem, k: int, later: LaterBreakpoints) -> Problem:
    """Return the same problem with its k-th output in eta's place. Outputs lead the model's parameters."""
    if k == 0:
        return problem
    model = problem.loss.model
    predicts, *parameters = _exchanged((model.predicts, *model.parameters), k)
    count = 1 + sum(parameter.value is None for parameter in model.parameters)

    def breakpoints(y: Values, *others: Values) -> tuple[Values, ...]:
        return later[predicts.name](y, *_exchanged((0.0, *others), k))

    model = replace(
        model,
        predicts=predicts,
        parameters=tuple(parameters),
        exact=partial(_exchanged_kernel, model.exact, k, count),
        structure=Structure(breakpoints=breakpoints, kinked=True),
    )
    loss = replace(problem.loss, model=model)
    return replace(problem, loss=loss, terms=loss, variables=tuple(_exchanged(problem.variables, k)))


def in_order_of(view: Problem, problem: Problem, theta: Vector) -> Vector:
    """Return a problem's theta as that of a view with the same blocks in another order."""
    spans = dict(zip((block.name for block in problem.blocks), problem.block_spans, strict=True))
    return np.concatenate([theta[spans[block.name]] for block in view.blocks])


@dataclass(frozen=True, eq=False)
class TurnsSolution(Solution):
    """The solution for a loss with kinks in several outputs."""

    method_of_turns: TakingTurns


@dataclass(frozen=True, eq=False)
class TakingTurns(SmoothMethod):
    """The exact method for each output that has kinks, and then Newton's for all the other variables."""

    methods: Mapping[int, NonsmoothMethod]  # by the place of the output
    later: LaterBreakpoints
    gains_from_sample = False

    def minimize(self, problem: Problem, theta: Vector, budget: Budget) -> Outcome:
        """Go round the outputs until a round gains nothing."""
        value = problem.evaluate(theta).value
        smooth = [k for k in range(len(problem.variables)) if k not in self.methods]
        while not budget.spent:
            for k, method in self.methods.items():
                view = output_first(problem, k, self.later)
                alone = _of_variables(view, in_order_of(view, problem, theta), [0])[0]
                found = method.minimize(alone, theta[problem.spans[k]], budget.inner())
                outcome = found.within(theta, problem.spans[k])
                if outcome.failure not in (None, Failure.MOVING_KINK):  # which another turn may undo
                    return outcome
                theta = outcome.theta
            rest, free = _of_variables(problem, theta, smooth)
            outcome = Newton(rest, budget.inner()).run(theta[free]).within(theta, free)
            theta = outcome.theta
            before = value
            value = problem.evaluate(theta).value
            budget.record(value)
            if outcome.failure or not before - value > VALUE_NOISE * abs(value):
                return replace(outcome, value=value, failure=outcome.failure or self._caveat(problem, theta))
        return Outcome(theta, value, Failure.BUDGET)

    def _caveat(self, problem: Problem, theta: Vector) -> Failure | None:
        """Taking turns can stop short on a kink that moves with another variable."""
        for k, method in self.methods.items():
            view = output_first(problem, k, self.later)
            if rests_on_moving_breakpoint(view, in_order_of(view, problem, theta), method.breakpoints.unit):
                return Failure.MOVING_KINK
        return None

    def solve(self, problem: Problem, start: Point, budget: Budget, sample: Rows | None) -> Solution:
        """Find the optimum of all the rows, from the best start."""
        outcome = self.minimize(problem, start.theta, budget)
        return TurnsSolution(problem, outcome, "interior point, for each output in turn", self)


def _of_variables(problem: Problem, theta: Vector, places: list[int]) -> tuple[Problem, Values]:
    """Return the problem of some variables, with the rest held as in theta, and which coordinates remain."""
    free = np.zeros(problem.size, bool)
    variables = []
    for k, (variable, span) in enumerate(problem.placed()):
        free[span] = k in places
        variables.append(variable if k in places else variable.held_at(theta[span]))
    return replace(problem, variables=tuple(variables)), free


def method_for_outputs(
    later: LaterBreakpoints, problem: Problem, sample: MemoryRows, theta: Vector
) -> SmoothMethod:
    """Take turns if the slope jumps in an output after the first, and otherwise leave it to the first."""
    first = method_by_breakpoints(problem, sample, theta)
    methods = {}
    for k, name in enumerate(problem.loss.model.outputs):
        if name in later and problem.terms is problem.loss:
            view = output_first(problem, k, later)
            method = method_by_breakpoints(view, sample, in_order_of(view, problem, theta))
            if isinstance(method, NonsmoothMethod) and method.breakpoints.sharpness is Sharpness.KINK:
                methods[k] = method
    if not methods:
        return first
    return TakingTurns({0: first, **methods} if isinstance(first, NonsmoothMethod) else methods, later)
