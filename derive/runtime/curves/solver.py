"""The course of a curve's fit: starts, a local method for each on a sample, then the best on all the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.curves.diagnosis import diagnose_curve
from derive.runtime.curves.least_squares import LevenbergMarquardt
from derive.runtime.curves.linearization import RepeatedLinearization
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.curves.starts import CurveStarts, Start
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.solvers import Solver, first_accepting
from derive.runtime.solvers.diagnosis import diagnosed
from derive.runtime.solvers.least_squares import square_terms
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.outcome import INNER_ITERATIONS, Budget, Failure, Outcome
from derive.runtime.solvers.smooth import newton_name
from derive.runtime.solvers.starts import starting_points

CURVE_SAMPLE_ROWS = 8000  # enough to tell starts apart, and bring the best near the optimum of all rows
SAMPLE_TOLERANCE = 1e-4  # well below the sampling error
SAME_OBJECTIVE = 1e-9  # relative; among descents that end so close, the first that converged is taken
DISTANT_ORIGIN = 5.0  # a column that lies so many times its range from 0 may be why a fit fails
KINK_PROBE = 1e-7  # the move of a kink, relative to its place, over which the objective must rise


class _Descent(NamedTuple):
    outcome: Outcome
    origin: Vector  # where the way to it began
    history: list[float]


@dataclass(frozen=True, eq=False)
class CurveSolver:
    """Minimizes over a curve."""

    problem: CurveProblem
    solvers: Sequence[Solver]  # of the family
    starts: CurveStarts

    @property
    def start(self) -> Mapping[str, float]:
        """The natural values that the user gave, by name, for any of the variables."""
        return self.starts.hint

    @property
    def is_nonsmooth(self) -> bool:
        """Whether the family's loss may have kinks or cusps."""
        structure = self.problem.family.structure
        return structure.kinked or structure.cusped

    @property
    def method(self) -> str:
        """The name under which a summary shows the local method."""
        if self.problem.is_quadratic and not self.problem.is_restricted:
            return "Levenberg-Marquardt"
        return "repeated linearization" if self.is_nonsmooth else newton_name(self.problem.joint)

    def solve(self, budget: Budget) -> Outcome:
        """Return the optimum that a full start leads to. With none, or if it leads to none, search."""
        if not self.problem.is_in_memory:
            return self._from_sample(budget)
        names = [parameter.name for parameter in self.problem.curve.free]
        descents = []
        if all(name in self.start for name in names):
            theta = self.problem.coordinates(np.array([self.start[name] for name in names]))
            theta = self.problem.joint.penalty.clipped(self.problem.joint.at_given_start(theta))
            descents.append(self._from_given(theta, budget))
        if not descents or (names and descents[0].outcome.failure):
            descents += self._search(budget)
        if not descents:
            self._refuse_distant_origin(budget)
            self._refuse_undefined()
        best = _best_descent(descents)
        if not np.isfinite(best.outcome.value) and best.outcome.failure is not Failure.UNBOUNDED:
            self._refuse_distant_origin(budget)
            self._check_defined(best.outcome.theta, "at the best coefficients that were found")
        for value in best.history:
            budget.record(value)
        return replace(best.outcome, twin=self._twin(best, descents))

    def _from_given(self, theta: Vector, budget: Budget) -> _Descent:
        """Descend from the user's start, or refuse it. The first pass of least squares is its own check."""
        problem = self.problem
        when = "at the start" if problem.curve.free else "at these coefficients"
        if not problem.is_quadratic:
            self._check_defined(theta, when)
        descent = self._descend(problem, self._completed(problem, theta), theta, budget)
        if not np.isfinite(descent.outcome.value):
            self._check_defined(theta, when)
        return descent

    def on(self, problem: CurveProblem) -> CurveSolver:
        """Return the solver of a sample's problem, with the same hints."""
        return (
            self
            if problem is self.problem
            else CurveSolver(problem, self.solvers, CurveStarts(problem, self.start))
        )

    def _from_sample(self, budget: Budget) -> Outcome:
        """Solve a sample where it is held, and go on from there by sums over all the rows."""
        limits = Budget(budget.tol, budget.max_iter)
        found: Outcome = self.problem.inspect(lambda sample: self.on(sample).solve(limits))
        outcome, _, history = self._descend(self.problem, found.theta, found.theta, budget)
        for value in history:
            budget.record(value)
        if outcome.failure and found.failure:  # the sample's descent was long enough to show what runs away
            return replace(outcome, failure=found.failure, drift=found.drift)
        return replace(outcome, twin=found.twin)

    def follow(self, theta: Vector, limits: Budget) -> Outcome:
        """Return the optimum that a start in all of theta leads to, or why there is none."""
        return self._descend(self.problem, theta, theta, limits).outcome

    def _search(self, limits: Budget) -> list[_Descent]:
        """Return descents on all the rows: from the search's starts, then from what the best has missed."""
        problem = self.problem
        sample = problem.on(problem.rows.sample(CURVE_SAMPLE_ROWS))
        is_whole = sample.rows is problem.rows
        budget = limits if is_whole else replace(limits, tol=max(limits.tol, SAMPLE_TOLERANCE))
        descents = self._descents(sample, [*self.starts.searched, *self.starts.within_bounds()], budget)
        if not descents:
            return []
        if not is_whole:
            best = _best_descent(descents)
            theta = self._completed(sample, best.origin) if best.outcome.failure else best.outcome.theta
            thetas = [each for each in (theta, self._twin(best, descents)) if each is not None]
            descents = [self._descend(problem, each, best.origin, limits) for each in thetas]
        for _ in range(problem.size):  # each round can place one more peak or wave
            best = _best_descent(descents)
            descents += self._descents(problem, self.starts.mended(best.outcome.theta), limits)
            if _best_descent(descents) is best:
                break
        best = _best_descent(descents)  # a long descent may have changed a sign; of equals, the first is kept
        if (relabelled := self.starts.relabelled(best.outcome.theta)) is not None:
            descents.insert(0, self._descend(problem, relabelled, best.origin, limits))
        return descents

    def _descents(self, problem: CurveProblem, starts: Sequence[Start], limits: Budget) -> list[_Descent]:
        descents: list[_Descent] = []
        for theta, origin, is_tied in starts:
            if is_tied and descents[-1].outcome.failure is Failure.DIVERGENT:  # it lies on the same plateau
                continue
            descent = self._descend(problem, self._completed(problem, theta), origin, limits)
            if descent.outcome.failure and not problem.is_quadratic:  # least squares may have run away
                descents.append(self._descend(problem, self._completed(problem, origin), origin, limits))
            descents.append(descent)
        return descents

    def _twin(self, best: _Descent, descents: Sequence[_Descent]) -> Vector | None:
        """Return another optimum that gives the curve of the best, and means something else."""
        if best.outcome.failure:
            return None
        others = [each.outcome.theta for each in descents if each is not best and not each.outcome.failure]
        return next((theta for theta in others if self.starts.is_twin(best.outcome.theta, theta)), None)

    def _completed(self, problem: CurveProblem, theta: Vector) -> Vector:
        """Return theta with a start for the family's parameters, which least squares has no need of."""
        if not problem.family.has_others or problem.is_quadratic:
            return theta
        held = problem.on(problem.rows.sample(CURVE_SAMPLE_ROWS)).holding_curve(theta)
        if held.loss.model.target is None:
            others = held.at_given_start(starting_points(held)[0])
        else:  # its own solver knows where to put the cuts
            others = (
                first_accepting(self.solvers, held)[1].solve(Budget(SAMPLE_TOLERANCE, INNER_ITERATIONS)).theta
            )
        return np.r_[theta[: problem.size], others]

    def _descend(self, problem: CurveProblem, theta: Vector, origin: Vector, limits: Budget) -> _Descent:
        budget = Budget(limits.tol, limits.max_iter)
        outcome = self._minimize(problem, theta, budget)
        if outcome.failure in (Failure.STALLED, Failure.BUDGET) and problem.curve.curve.kinks:
            outcome = self._at_kink(problem, outcome, limits)
        named = problem.inspect(lambda held: diagnose_curve(held, outcome, origin))
        if named.failure is outcome.failure and named.drift is None and not problem.is_quadratic:
            named = diagnosed(
                problem.joint, outcome, np.r_[outcome.theta[: problem.size], theta[problem.size :]]
            )
        return _Descent(named, origin, budget.history)

    def _minimize(self, problem: CurveProblem, theta: Vector, budget: Budget) -> Outcome:
        theta = problem.joint.penalty.clipped(theta)
        if problem.is_quadratic and not problem.is_restricted:
            return LevenbergMarquardt(problem, budget).run(theta)
        if not problem.joint.evaluate(theta).finite:
            return Outcome(theta, np.inf, Failure.STALLED)
        if self.is_nonsmooth:
            return RepeatedLinearization(problem, self.solvers, budget).run(theta)
        if problem.is_quadratic:
            squares = problem.at_curve(partial(square_terms, problem.family.loss))
            own = slice(problem.size)
            return solve_smooth(squares, theta[own], budget).within(theta, own)
        return solve_smooth(problem.joint, theta, budget)

    def _at_kink(self, problem: CurveProblem, stuck: Outcome, limits: Budget) -> Outcome:
        """A curve's corner may settle on a row, where no gradient vanishes. Hold it, and try either side."""
        kinks = problem.curve.curve.kinks

        def best_with_kinks_at(theta: Vector) -> Outcome:
            held, remaining = problem.holding(theta, kinks)
            found = self._minimize(held, theta[remaining], limits.inner())
            return Outcome(found.theta, found.value, found.failure).within(theta, remaining)

        found = best_with_kinks_at(stuck.theta)
        for at in np.flatnonzero(~problem.holding(stuck.theta, kinks)[1]):
            for side in (1, -1):
                theta = found.theta.copy()
                theta[at] += side * KINK_PROBE * (abs(theta[at]) or 1.0)
                if found.failure or best_with_kinks_at(theta).value < found.value:
                    return stuck
        return found

    def _check_defined(self, theta: Vector, when: str) -> None:
        """Refuse, by its number, the first row in which the curve, a slope or the loss is not finite."""
        problem = self.problem
        block = self.problem.rows.take(slice(None))
        eta, jacobian = problem.tangent(theta, block)
        predicts = problem.family.eta.parameter
        values = problem.joint.reader(theta)(block)
        demands = {
            "the curve is undefined": np.isfinite(eta),
            "the curve has no finite slope": np.isfinite(jacobian).all(axis=0),
            f"the curve leaves the {predicts.domain} domain of {predicts.name}": ~np.isnan(
                problem.curve.inside(eta)
            ),
        }
        if problem.curve.domain != "real":
            demands["the curve makes y impossible"] = problem.joint.terms(0, block, values).value != np.inf
        for fault, is_good in demands.items():
            if not is_good.all():
                raise ValueError(f"{fault} in {problem.describe_row(is_good.argmin())}, {when}")

    def distant_origin(self, value: float, limits: Budget) -> str | None:
        """Return advice for a fit that failed at this objective, if it succeeds with a column counted from 0.

        A coefficient that gives the curve at 0, as A does in A*exp(-k*t), overflows if the rows are far off.
        """
        problem = self.problem
        block = problem.rows.sample(CURVE_SAMPLE_ROWS).take(slice(None))
        for column, values in zip(problem.curve.curve.columns, problem.curve.columns(block), strict=True):
            if not 0 < DISTANT_ORIGIN * np.ptp(values) < np.abs(values).min():
                continue
            shifted = replace(block, columns={**block.columns, column.name: values - values.min()})
            nearer = problem.on(MemoryRows(shifted))
            descents = CurveSolver(nearer, self.solvers, CurveStarts(nearer, {}))._search(limits.inner())
            if any(not each.outcome.failure and each.outcome.value < value for each in descents):
                return (
                    f"{column.name} lies too far from 0, beside its range, for the curve's coefficients to "
                    f"be found. Shift it: subtract a value near its first, {values.min():.15g}"
                )
        return None

    def _refuse_distant_origin(self, limits: Budget) -> None:
        if advice := self.distant_origin(np.inf, limits):
            raise ValueError(advice)

    def _refuse_undefined(self) -> None:
        place = self.starts.undefined_row()
        if place is not None:
            row = self.problem.describe_row(place)
            raise ValueError(f"the curve is undefined in {row}, whatever its coefficients")
        predicts = self.problem.family.eta.parameter
        raise ValueError(
            f"no coefficients were found at which the curve is a {predicts.domain} value of {predicts.name} "
            "in every row: check the formula, or give `start`"
        )


def _best_descent(descents: Sequence[_Descent]) -> _Descent:
    """Return the lowest. A spike in the likelihood is no optimum, and counts only as a last resort."""
    sound = [descent for descent in descents if descent.outcome.failure is not Failure.UNBOUNDED] or descents
    if len(sound) == 1:
        return sound[0]
    values = np.nan_to_num([descent.outcome.value for descent in sound], nan=np.inf, posinf=np.inf)
    limit = values.min() + SAME_OBJECTIVE * abs(values.min())
    lowest = [descent for descent, value in zip(sound, values, strict=True) if not value > limit]
    return min(lowest, key=lambda descent: descent.outcome.failure is not None)
