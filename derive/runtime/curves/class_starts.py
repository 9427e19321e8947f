"""Starts for classes whose scores are curves: a least-squares search for each, on its working response.

A class is first fitted against the first class alone, which estimates the same curve (Begg and Gray, 1984).
Should the joint fit from there fail, each is searched for again, about the scores that it has reached.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.curves.projection import Projection
from derive.runtime.curves.search import CurveSearch
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.variables import Variable
from derive.runtime.solvers.iterative import Starts
from derive.runtime.solvers.multistart import Run
from derive.runtime.solvers.newton.working_set import solve_smooth
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.smooth import screening_budget
from derive.runtime.stages.chain import Chain
from derive.runtime.stages.formula import ClassCurveStage, CurveStage

# One label says little, so rows are averaged in so many bins of a single column. With several, so many serve.
LABEL_BINS, LABEL_ROWS = 200, 1500
LEAST_CLASS_VARIANCE = 1e-3  # keeps the working response of a row that is confidently wrong within reach


class _ClassCurve(NamedTuple):
    """One class's curve, with the predictor of each free coefficient and its place in theta."""

    stage: ClassCurveStage
    placed: list[tuple[Variable, slice]]


def _class_curves(problem: Problem) -> Iterator[_ClassCurve]:
    assert isinstance(problem.terms, Chain)
    by_name = dict(zip(problem.terms.predictors, problem.placed(), strict=True))
    for stage in problem.terms.stages:
        if isinstance(stage, ClassCurveStage):
            yield _ClassCurve(stage, [by_name[parameter.name] for parameter in stage.free])


def _scores(problem: Problem, theta: Vector, block: Block) -> Matrix:
    """Return (classes, rows)."""
    values = iter(problem.reader(theta)(block))
    scores = [np.zeros(block.count)]
    for stage, placed in _class_curves(problem):
        scores.append(stage.linked(0, block, [next(values) for _ in placed]).value)
    return np.array(scores)


def _condensed(projection: Projection) -> Projection:
    """Return a fit of fewer rows that stands for this one."""
    count = len(projection.target)
    if len(projection.columns) > 1:
        return projection.take(np.linspace(0, count - 1, min(count, LABEL_ROWS)).astype(int))
    (x,) = projection.columns
    edges = np.quantile(x, np.linspace(0, 1, LABEL_BINS, endpoint=False), method="lower")
    bins = np.searchsorted(np.unique(edges), x, side="right") - 1
    weight = np.bincount(bins, projection.weight).astype(float)
    x, target = (np.bincount(bins, projection.weight * each) / weight for each in (x, projection.target))
    return replace(projection, columns=[x], target=target, weight=weight)


def _search_into(
    theta: Vector, problem: Problem, curve: _ClassCurve, block: Block, score: Vector, chance: Vector
) -> None:
    """Put in theta the curve that best fits a class's working response about its present score and chance."""
    stage, placed = curve
    if not placed:
        return
    typed = problem.loss.model.curve  # whose draws know the coefficients by their names in the formula
    assert typed is not None
    pairs = zip(typed.coefficients, stage.curve.coefficients, strict=True)
    held = {parameter.name: stage.held[own.name] for parameter, own in pairs if own.name in stage.held}
    plain = CurveStage(typed, held, "real")
    variance = np.maximum(chance * (1 - chance), LEAST_CLASS_VARIANCE)
    target = score + ((block.y == stage.place) - chance) / variance
    if OFFSET in block.columns:
        target -= stage.offset(block)
    projection = _condensed(Projection(plain, plain.columns(block), target, block.weighted(variance)))
    hint = {
        parameter.name: LINKS[parameter.link].inverse(variable.block.start[0])
        for parameter, (variable, _) in zip(plain.free, placed, strict=True)
        if variable.block.start is not None
    }
    for minimum in CurveSearch(projection, len(projection.target), hint).run()[:1]:
        for (variable, span), value in zip(placed, minimum.coefficients, strict=True):
            theta[span] = 0.0
            theta[span][: variable.basis.first_coef] = LINKS[variable.parameter.link].link(value)


def _against_first(problem: Problem, block: Block, theta: Vector, scores: Matrix) -> Vector:
    """Return theta with each curve searched for on the rows of its class and of the first."""
    theta = theta.copy()
    for curve in _class_curves(problem):
        is_in_pair = (block.y == 0) | (block.y == curve.stage.place)
        score = scores[curve.stage.place, is_in_pair]
        _search_into(theta, problem, curve, block.take(is_in_pair), score, special.expit(score))
    return theta


def _against_others(problem: Problem, block: Block, theta: Vector, scores: Matrix) -> Vector:
    """Return theta with each curve searched for on all the rows, with the other scores held."""
    theta = theta.copy()
    chances = special.softmax(scores, axis=0)
    for curve in _class_curves(problem):
        _search_into(theta, problem, curve, block, scores[curve.stage.place], chances[curve.stage.place])
    return theta


def class_curve_starts(problem: Problem, limits: Budget, given: Vector | None, sample: MemoryRows) -> Starts:
    """Return where the best of the searches leads, or else the start that was given."""
    if given is None and problem.has_whole_start:
        given = problem.at_given_start(np.zeros(problem.size))
    if given is not None:
        return Starts([given])
    rows = problem.rows if isinstance(problem.rows, MemoryRows) else sample  # a sample's optimum may mislead
    block = rows.take(slice(None))
    theta = problem.at_given_start(np.zeros(problem.size))
    counts = np.bincount(block.y.astype(np.intp), block.weight, len(problem.loss.model.curves) + 1) + 0.5
    scores = np.outer(
        np.log(counts / counts[0]), np.ones(block.count)
    )  # the half is for a class that a sample lacks
    runs = []
    for search in (_against_first, _against_others, _against_first):
        start = search(problem, block, theta, scores)
        budget = screening_budget(limits, rows, rows is problem.rows)
        outcome = solve_smooth(replace(problem, rows=rows), start, budget, None if sample is rows else sample)
        runs.append(Run(start, outcome, budget.history))
        if not outcome.failure:
            break
        theta = outcome.theta
        scores = np.nan_to_num(_scores(problem, theta, block))
    best = min(runs, key=Run.rank)
    return Starts([best.start] if best.outcome.failure else [best.outcome.theta, best.start])
