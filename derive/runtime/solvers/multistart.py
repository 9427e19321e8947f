"""The search among local optima, on rows in memory: runs from several starts, then hops from the best.

Hopping is the monotonic basin hopping of Leary (2000). It is kept for losses that prove to be rugged.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.rows import MemoryRows
from derive.runtime.problem.objective import Problem
from derive.runtime.solvers.bumps import bump_starts
from derive.runtime.solvers.diagnosis import diagnosed
from derive.runtime.solvers.iterative import Starts
from derive.runtime.solvers.locations import placed_starts
from derive.runtime.solvers.outcome import Budget, Failure, Outcome
from derive.runtime.solvers.smooth import SmoothMethod, screening_budget
from derive.runtime.solvers.start_search import is_on_plateau, losses_after, tuned_start
from derive.runtime.solvers.starts import quick_start, residual_spread, starting_points, starts_in_units
from derive.runtime.solvers.trimmed_start import trimmed_starts

DISTINCT_LOSS, DISTINCT_LOSS_ON_SAMPLE = 0.1, 5.0  # optima whose summed losses differ by less count as one
MANY_OPTIMA, RARE_HITS = 4, 0.25  # the best of so many is in doubt if a smaller share of the runs reach it
QUICK_ITERATIONS = 8  # a rough start that needs more is given up for a searched one
CONFIRMING_HITS = 3  # if so many starts among the data reach one optimum, no others are tried
HOP_LENGTHS = (0.1, 0.3, 1.0)  # taken in turn, in residuals or on a link scale
FRUITLESS_HOPS, MOST_HOPS = 12, 60  # the search ends after so many in a row, or in all
HOP_CELLS = 3e5  # rows times coordinates, summed over the hops
LEAP_LENGTH = 4.0  # on a link scale: past any ridge between an optimum and a limit
SCAN_MOVES = np.linspace(-1.0, 1.0, 41)  # of eta's intercept, in residuals
SCANNED_ROWS = 3000  # with more, local optima are too shallow for the scan to show
SCAN_NOISE = 1e-10  # relative to the range of the scanned losses

# choose(problem, sample, theta) -> the method for a problem, as its sample shows it to be around theta
MethodChoice: TypeAlias = Callable[[Problem, MemoryRows, Vector], SmoothMethod]


class Optima(NamedTuple):
    """What a search from several starts has met."""

    distinct: int = 1  # local optima
    runs: int = 1  # that reached any
    hits: int = 1  # that reached the best

    def warnings(self) -> tuple[str, ...]:
        """Return a warning if a longer search might well find a better optimum."""
        if self.distinct < MANY_OPTIMA or self.hits >= RARE_HITS * self.runs:
            return ()
        found = f"{self.runs} runs found {self.distinct}, and only {self.hits} reached the best"
        return (f"the loss has many local optima: {found}, which is returned. A better one may exist",)


class Run(NamedTuple):
    """Where a start led."""

    start: Vector
    outcome: Outcome
    history: list[float]

    @property
    def is_settled(self) -> bool:
        """Whether it reached an optimum or a plateau. A bold start easily finds a spike instead."""
        return self.outcome.failure in (None, Failure.DIVERGENT, Failure.FLAT)

    def rank(self) -> tuple[bool, float]:
        """Return a key by which the better run is the smaller."""
        is_unsound = self.outcome.failure in (
            Failure.UNBOUNDED,
            Failure.UNDEFINED,
            Failure.STALLED,
            Failure.ROUNDING,
        )
        return is_unsound, np.nan_to_num(self.outcome.value, nan=np.inf)


def may_have_several_optima(problem: Problem) -> bool:
    """Tell whether to search widely. A loss that is convex in eta may not be so in two more variables."""
    return not problem.structure.convex or len(problem.variables) > 2


@dataclass(eq=False)
class Multistart:
    """One search. `is_whole` tells whether the problem has all the rows, or a sample."""

    problem: Problem
    method: SmoothMethod
    limits: Budget
    is_whole: bool
    runs: list[Run] = field(default_factory=list)

    def search(self, starts: list[Vector]) -> Run:
        """Return the best run from these starts, the most robust first, and from any that a search adds."""
        problem = self.problem
        is_wide = may_have_several_optima(self.problem)
        if is_wide and (placed := placed_starts(problem, starts[0])):
            return self._search_mixture(placed, starts)
        usual = [self._follow(start) for start in starts]
        # If the most robust start finds the likelihood unbounded, that stands, whatever local optima exist.
        if usual[0].outcome.failure is Failure.UNBOUNDED:
            return usual[0]
        best = min(usual, key=Run.rank)
        if not is_wide:
            return best
        if not problem.structure.convex:
            for start in trimmed_starts(problem, best.outcome.theta):
                best = self._better(best, self._follow(start))
        if best.outcome.failure or not self._is_rugged(best):
            return best
        return self._leap(self._hop(best))

    def with_bump(self, best: Run) -> Run:
        """Return the better of a run and one that starts with a peak where it leaves an excess of rows."""
        for start in bump_starts(self.problem, best.outcome.theta):
            best = self._better(best, self._follow(start))
        return best

    def unstuck(self, best: Run) -> Run:
        """Return the best of a run and, if it is stuck, those from starts in the units of y."""
        is_regular = best.outcome.failure is not Failure.UNBOUNDED and not self.problem.structure.location
        for start in starts_in_units(self.problem) if is_regular and self._is_stuck(best) else ():
            best = self._better(best, self._follow(start))
        return best

    def optima(self, best: Run) -> Optima:
        """Count the distinct optima that were met, and the runs that ended at the best."""
        values = np.sort([run.outcome.value for run in self.runs if not run.outcome.failure])
        if best.outcome.failure or len(values) < 2:
            return Optima()
        gap = self._distinct_gap(best)
        count = 0
        last = -np.inf
        for value in values:
            if value > last + gap:
                count = count + 1
                last = value
        return Optima(count, len(values), int(np.count_nonzero(values <= best.outcome.value + gap)))

    def _search_mixture(self, placed: list[Vector], usual: list[Vector]) -> Run:
        """A mixture is unbounded where a component shrinks onto a row, so a local optimum is its answer."""
        for starts in (placed, usual):
            for start in starts:
                self._follow(start)
            best = min([run for run in self.runs if run.is_settled] or self.runs, key=Run.rank)
            if self.optima(best).hits >= CONFIRMING_HITS:
                break
        return best

    def _follow(self, start: Vector) -> Run:
        budget = screening_budget(self.limits, self.problem.rows, self.is_whole)
        outcome = diagnosed(self.problem, self.method.minimize(self.problem, start, budget), start)
        self.runs.append(Run(start, outcome, budget.history))
        return self.runs[-1]

    def _better(self, best: Run, other: Run) -> Run:
        return other if other.is_settled and other.rank() < best.rank() else best

    def _distinct_gap(self, best: Run) -> float:
        unit = 1.0 if self.problem.likelihood else abs(best.outcome.value)
        return (DISTINCT_LOSS if self.is_whole else DISTINCT_LOSS_ON_SAMPLE) * unit / self.problem.rows.count

    def _is_stuck(self, run: Run) -> bool:
        """Tell whether a run failed, or ended where some variable does not matter."""
        end = run.outcome
        return bool(end.failure) or is_on_plateau(self.problem, self.problem.evaluate(end.theta, 2))

    def _has_rival(self, best: Run) -> bool:
        """Tell whether a run found another optimum. Once the best is confirmed, a plateau counts as none."""
        optima = self.optima(best)
        if optima.distinct == 1 or optima.hits < CONFIRMING_HITS or not self.problem.likelihood:
            return optima.distinct > 1
        level = best.outcome.value + self._distinct_gap(best)
        return not all(self._is_stuck(run) for run in self.runs if run.outcome.value > level)

    def _is_rugged(self, best: Run) -> bool:
        """Tell whether runs disagree, the loss is sharp, or it has several minima along eta's intercept."""
        problem = self.problem
        theta = best.outcome.theta
        is_rugged = problem.structure.kinked or problem.structure.cusped or self._has_rival(best)
        if is_rugged or not problem.structure.location or problem.rows.count > SCANNED_ROWS:
            return is_rugged
        moves = np.outer(SCAN_MOVES * residual_spread(problem, theta), np.eye(len(problem.variables))[0])
        faults, losses = losses_after(problem, theta, moves)
        rises = np.diff(losses[faults == 0])
        signs = np.sign(rises[np.abs(rises) > SCAN_NOISE * np.ptp(losses)])
        return bool(np.count_nonzero(np.diff(signs)) > 1)

    @property
    def _affordable_runs(self) -> int:
        return int(HOP_CELLS / (self.problem.rows.count * self.problem.size))

    def _leap(self, best: Run) -> Run:
        """Run from far up each linked variable, whose limit may be better than any optimum."""
        problem = self.problem
        shapes = [k for k, variable in enumerate(problem.variables) if k > 0 and variable.is_linked]
        for k in shapes[: self._affordable_runs] if len(shapes) > 1 else []:  # one alone is a scale
            start = best.outcome.theta.copy()
            start[problem.spans[k].start] += LEAP_LENGTH
            run = self._follow(tuned_start(problem, start, residual_spread(problem, start), held=[k]))
            is_lower = -np.inf < run.outcome.value < best.outcome.value - self._distinct_gap(best)
            if is_lower and run.outcome.failure is not Failure.CUSP:  # which any exact fit of a row makes
                best = run
        return best

    def _hop(self, best: Run) -> Run:
        """Run again from random points around the best, for as long as that finds better optima."""
        problem = self.problem
        random = np.random.default_rng(0)
        fruitless = 0
        for hop in range(min(MOST_HOPS, self._affordable_runs)):
            theta = best.outcome.theta
            spread = residual_spread(problem, theta)
            units = [
                np.full(v.basis.size, (1.0 if v.is_linked else spread) / np.sqrt(max(v.basis.size, 1)))
                for v in problem.variables
            ]
            length = HOP_LENGTHS[hop % len(HOP_LENGTHS)]
            start = theta + length * np.concatenate(units) * random.standard_normal(problem.size)
            if not np.isfinite(problem.evaluate(start).value):
                start = tuned_start(problem, start, spread)
            last = best
            best = self._better(best, self._follow(start))
            is_fruitful = best.outcome.value < last.outcome.value - self._distinct_gap(last)
            fruitless = 0 if is_fruitful else fruitless + 1
            if fruitless >= FRUITLESS_HOPS:
                break
        return best


def _always_smooth(problem: Problem, sample: MemoryRows, theta: Vector) -> SmoothMethod:
    return SmoothMethod()


def _from_quick_start(problem: Problem, limits: Budget, is_whole: bool) -> Starts | None:
    """Return where a rough start leads, if there is only one optimum to find and it is reached."""
    is_hinted = any(block.start is not None for block in problem.blocks)
    start = None if is_hinted or may_have_several_optima(problem) else quick_start(problem)
    if start is None:
        return None
    budget = replace(
        screening_budget(limits, problem.rows, is_whole), max_iter=min(limits.max_iter - 1, QUICK_ITERATIONS)
    )
    outcome = SmoothMethod().minimize(problem, start, budget)
    return (
        None
        if outcome.failure
        else Starts([outcome.theta, start], history=budget.history if is_whole else [])
    )


def searched_starts(
    problem: Problem,
    limits: Budget,
    given: Vector | None,
    sample: MemoryRows,
    choose: MethodChoice = _always_smooth,
) -> Starts:
    """Find starts on a sample, and follow each far enough to tell which is the best.

    A `start` of the user's is one more of them; or, if it names every estimate, takes their place.
    """
    small = replace(problem, rows=sample)
    is_whole = sample.count == problem.rows.count
    if given is None and problem.has_whole_start:
        given = problem.at_given_start(np.zeros(problem.size))
    if given is None and (found := _from_quick_start(small, limits, is_whole)):
        return found
    starts = starting_points(small) if given is None else [given]
    if given is None and (hinted := problem.at_given_start(starts[0])) is not starts[0]:
        starts = [hinted, *starts] if small.evaluate(hinted).finite else starts
    method = choose(problem, sample, starts[0])
    is_searched = given is None and may_have_several_optima(problem)
    if (
        len(starts) == 1
        and not is_searched
        and (is_whole or given is not None or not method.gains_from_sample)
    ):
        return Starts(starts, method)

    search = Multistart(small, method, limits, is_whole)
    best = search.search(starts)
    if problem.loss.model.right is not None and is_searched:  # a hazard is then cheap to try
        best = search.unstuck(best)
    if problem.loss.model.modes is not None and is_searched:
        best = search.with_bump(best)
    if is_whole and best.outcome.failure:
        return Starts([best.start], method)  # the way there is needed to tell the cause
    history = best.history if is_whole else []
    optima = search.optima(best)
    return Starts([best.outcome.theta, best.start], method, history, optima.distinct, optima.warnings())
