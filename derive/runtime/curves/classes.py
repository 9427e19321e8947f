"""Unordered classes with a curve for each score: the log odds of a class against the first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.covariance.joint import joint_covariance
from derive.runtime.curves.new_rows import CurveAtRows
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.curves.solver import CurveSolver
from derive.runtime.curves.starts import CurveStarts
from derive.runtime.curves.wiring import curve_predictors
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.layout import Layout, Wiring
from derive.runtime.fitting.solvers import Solver
from derive.runtime.jets import Jet
from derive.runtime.model import Structure
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.variables import Variable
from derive.runtime.results.rows import NewRows
from derive.runtime.solvers.iterative import Starts, prepare_iterative
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.start_search import tuned_start
from derive.runtime.stages.chain import ETA, LOSS, Chain
from derive.runtime.stages.formula import CurveStage, LossAtCurve
from derive.runtime.stages.softmax import SoftmaxStage

_IS_OWN = "<is of the class>"


@dataclass(frozen=True, eq=False)
class ClassCurveStage(CurveStage):
    """The curve of the class at one place among them, with that class's offset against the first."""

    place: int = 1

    def offset(self, block: Block) -> Vector:
        return block.columns[OFFSET][:, self.place] - block.columns[OFFSET][:, 0]


def class_curve_wiring(layout: Layout, last: SoftmaxStage, others: dict[str, Variable]) -> Wiring:
    """Return the predictors of each class's coefficients and then the others, with a curve for each score."""
    model = layout.model
    curves = []
    for place, (curve, score) in enumerate(zip(model.curves, last.scores, strict=True), 1):
        held = CurveStage.holding(curve, layout.request.fixed, "real").held
        curves.append(ClassCurveStage(curve, held, "real", score, place))
    stages = [stage for curve in curves for stage in curve.stages]
    facts = replace(layout.loss, model=replace(model, structure=Structure()))  # none holds through a curve
    return Wiring(curve_predictors(layout, curves, others), [*stages, last], facts)


class _TwoClassStage:
    """The cross-entropy of one class against the first, as a function of their log odds."""

    inputs = (ETA,)
    output = LOSS

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        sign = 1 - 2 * block.columns[_IS_OWN]
        miss = special.expit(sign * values[0])
        return Jet(np.logaddexp(0, sign * values[0]), [sign * miss], [miss * (1 - miss)])


def _against_first(problem: Problem, curve: ClassCurveStage, variables: Sequence[Variable]) -> CurveProblem:
    """Return the problem of one class's curve alone, on the rows of that class and of the first.

    Its optimum estimates the same curve (Begg and Gray, 1984). Its y is the working response of the log odds
    at the class's share, to which the search fits candidates.
    """
    assert isinstance(problem.rows, MemoryRows) and problem.loss.model.curve is not None
    block = problem.rows.take(slice(None))
    block = block.take((block.y == 0) | (block.y == curve.place))
    is_own = np.sign(block.y)
    share = (block.total(is_own) + 0.5) / (block.total(1.0) + 1)  # inside (0, 1), whatever a sample holds
    working = special.logit(share) + (is_own - share) / (share * (1 - share))
    columns = {**block.columns, "y": working, _IS_OWN: is_own}
    if OFFSET in columns:
        columns[OFFSET] = curve.offset(block)
    typed = problem.loss.model.curve  # whose proposals know the coefficients by the names in the formula
    pairs = zip(typed.coefficients, curve.curve.coefficients, strict=True)
    held = {p.name: curve.held[own.name] for p, own in pairs if own.name in curve.held}
    stage = CurveStage(typed, held, "real")
    chain = Chain(
        tuple(p.name for p in stage.free), (*stage.stages, LossAtCurve(stage, _TwoClassStage(), (ETA,)))
    )
    renamed = tuple(replace(v, parameter=p) for v, p in zip(variables, stage.free, strict=True))
    rows = MemoryRows(replace(block, columns=columns))
    return CurveProblem(replace(problem, terms=chain, rows=rows, variables=renamed))


def _starts_by_class(problem: Problem, limits: Budget, given: Vector | None, sample: MemoryRows) -> Starts:
    """Begin where each class's curve is best against the first class alone."""
    if given is not None:
        return Starts([given])
    assert isinstance(problem.terms, Chain)
    theta = problem.at_given_start(np.zeros(problem.size))
    first = 0
    for curve in (stage for stage in problem.terms.stages if isinstance(stage, ClassCurveStage)):
        own = slice(first, first + len(curve.free))
        first = own.stop
        if not curve.free:
            continue
        pair = _against_first(replace(problem, rows=sample), curve, problem.variables[own])
        found = CurveSolver(pair, (), CurveStarts(pair, pair.given_start())).solve(limits.inner())
        theta[problem.spans[own.start].start : problem.spans[own.stop - 1].stop] = found.theta
    return Starts([theta])


class ClassCurvesAtRows:
    """The scores of a fit at m rows."""

    def __init__(self, rows: NewRows) -> None:
        assert rows.fitted_model.curve is not None
        curves = map(rows.fitted_model.curve.of_class, rows.fit.classes[1:].tolist())
        self.curves = [CurveAtRows(rows, curve) for curve in curves]
        self.count = rows.count

    def values(self) -> Matrix:
        """Return the scores, (m, K). Those of the first class are 0."""
        return np.column_stack([np.zeros(self.count), *(curve.values() for curve in self.curves)])

    def slopes(self, some: slice) -> tuple[slice, Matrix]:
        """Return the second class's run of the fit's names, and its score's derivatives in them."""
        return self.curves[0].slopes(some)


CLASS_CURVES = Solver(
    partial(prepare_iterative, find_starts=_starts_by_class, repair=tuned_start), joint_covariance
)
