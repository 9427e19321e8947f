"""Ordered classes: each is an interval of a latent value, and the ends of all share one block, the cuts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from derive.runtime.arrays import Array, Mask, Matrix, Values, Vector
from derive.runtime.covariance.smooth import smooth_covariance
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.blocks import CENSORING, HIGH_END, LOW_END, SEEN_ABOVE, SEEN_UP_TO, Block
from derive.runtime.data.ranges import range_columns
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.layout import Layout, Wiring
from derive.runtime.fitting.solvers import Solver
from derive.runtime.model import Censoring, Model, Parameter, Structure, Support
from derive.runtime.numerics.designs import Indicator
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.predictors import with_given
from derive.runtime.problem.variables import Line, Variable
from derive.runtime.results.blocks import cut_names
from derive.runtime.results.rows import NewRows
from derive.runtime.solvers.iterative import Starts, prepare_iterative
from derive.runtime.solvers.outcome import Budget
from derive.runtime.solvers.start_search import tuned_start
from derive.runtime.stages.chain import ETA, Stage
from derive.runtime.stages.family import RowLoss
from derive.runtime.stages.interval import DifferenceStage, IntervalStage, ScaleStage
from derive.runtime.stages.numeric_mass import RowKernels
from derive.runtime.stages.tails import interval_loss, log_tails
from derive.runtime.targets.labels import label_column, label_places, weighted_labels
from derive.runtime.targets.levels import ordered_classes

CUTS = "cuts"
SCALE = "scale"  # which `regress` may name, whether the noise has such a parameter or not
# Each end of a range of classes is a predictor. The column of the same name has its cut, or -1 for none.
CLASS_ENDS = "<cut below>", "<cut above>"
SEEN_ENDS = "<seen above cut>", "<seen up to cut>"
_TRIAL_SIZES = np.logspace(-8, 8, 129)  # where the noise's CDF is read to find its rough quantiles
_PROBED_ERRORS = np.array([-1.3, 0.4, 2.1])


def class_log_probabilities(
    model: Model, eta: Vector, others: Sequence[Values], cuts: Vector, scale: Values = 1.0
) -> Matrix:
    """Return the logarithm of each class's probability, (rows, classes).

    `others` are the noise's parameters and the data, as kernels take them.
    """
    kernels = RowKernels(model, [eta / scale, *others])
    edges = np.r_[-np.inf, cuts, np.inf][:, np.newaxis] / scale * np.ones(len(eta))
    losses = [interval_loss(kernels, 0, low, high)[0] for low, high in pairwise(edges)]
    return -np.column_stack(losses)


class OrderedTarget:
    """y holds a label for each row, or with `censored` a range of them, as it would of counts."""

    kind = "ordered classes"
    regressable = (SCALE,)

    @np.errstate(all="ignore")
    def log_probabilities(self, rows: NewRows) -> Matrix:
        """Return the logarithm of each class's probability at new rows, (m, K)."""
        fit, model = rows.fit, rows.fitted_model
        estimated = {p.name for p in model.named.values() if p.value is None}
        scales = [name for name in fit.predictors if name not in estimated]
        others = [p.value if p.name in scales else rows.linked(p) for p in model.parameters]
        others += rows.family_data(model)
        cuts = np.array([fit.params[name] for name in cut_names(len(fit.classes))])
        scale = np.exp(sum(rows.linked(Parameter(name)) for name in scales))
        return class_log_probabilities(model, rows.eta, others, cuts, scale)

    def labels(self, arguments: RowArguments) -> Any:
        if not _is_interval(arguments):
            labels, is_idle = weighted_labels(arguments.y, arguments.sample_weight)
            return labels[~is_idle]
        ends = np.asarray(arguments.y, dtype=object).ravel()
        return label_column(ends[~_is_open(ends)])

    def classes(self, labels: Any, y: Any, levels: Any) -> tuple[Any, ...]:
        return ordered_classes(y, labels, levels)

    def block(self, model: Model, arguments: RowArguments) -> Block:
        """Return rows whose y is a place among the classes, with the cut at each end of its range."""
        classes = model.support.classes or ()
        if _is_interval(arguments):
            y = _places_of_ends(arguments.y, classes)
        else:
            labels, is_idle = weighted_labels(arguments.y, arguments.sample_weight)
            y = label_places(labels, classes, is_idle)
        limits = arguments.truncated
        if isinstance(limits, tuple | list):
            limits = tuple(None if limit is None else _places_of_ends(limit, classes) for limit in limits)
        seen = replace(_seen(model), censoring=Censoring(range_columns, model.exact))
        block = replace(arguments, y=y, truncated=limits).block(seen)
        columns = dict(block.columns)
        is_exact = columns.pop(CENSORING, 0) == 0
        ends = {
            CLASS_ENDS[0]: np.where(is_exact, block.y - 1, columns.pop(LOW_END, 0.0)),
            CLASS_ENDS[1]: np.where(is_exact, block.y, columns.pop(HIGH_END, 0.0)),
        }
        if SEEN_ABOVE in columns:
            ends |= {SEEN_ENDS[0]: columns[SEEN_ABOVE], SEEN_ENDS[1]: columns[SEEN_UP_TO]}
        for name, end in ends.items():
            columns[name] = np.where((end >= 0) & (end < len(classes) - 1), end, -1).astype(np.intp)
        return replace(block, columns=columns)

    def parts(self, layout: Layout) -> Wiring:
        """The cuts stand for the intercept, and for that of a regressed scale."""
        latent = layout.loss
        regressed = layout.request.regressed
        others = layout.other_predictors([name for name in regressed if _is_scale(latent, name)])
        has_own_scale = SCALE in regressed and SCALE not in others
        if has_own_scale:
            others[SCALE] = layout.of_parameter(Parameter(SCALE, "positive", "log"), intercept=False)
        names = cut_names(len(layout.model.support.classes or ()))
        cuts = layout.block(CUTS, "", names, intercept=False)
        cuts = replace(cuts, basis=Basis.plain(False, len(names), cuts.held_columns))
        is_truncated = SEEN_ABOVE in layout.rows.columns
        ends = (*CLASS_ENDS, *SEEN_ENDS) if is_truncated else CLASS_ENDS
        for end in ends:
            others[end] = Variable(Parameter(CUTS), cuts, levels=partial(_cuts_at, end, len(names)))

        predictors, (*first, last), seen = layout.with_eta(IntervalStage(latent, CLASS_ENDS), others, False)
        stages: list[Stage] = [
            *first,
            *(ScaleStage(name, SCALE) for name in (ETA, *ends) if has_own_scale),
            last,
        ]
        if is_truncated:
            stages[-1:] = [
                IntervalStage(latent, CLASS_ENDS, "<class>"),
                IntervalStage(latent, SEEN_ENDS, "<seen>"),
            ]
            stages.append(DifferenceStage(("<class>", "<seen>")))
        are_cuts_free = cuts.fixed is None and not cuts.penalty.has_bounds and not np.any(cuts.penalty.factor)
        if ETA in predictors and are_cuts_free:
            predictors[ETA] = predictors[ETA].with_block(centred_by=CUTS)
        # An interval of a log-concave density is log-concave too.
        facts = Structure(convex=seen.model.structure.convex and not regressed)
        return Wiring(predictors, stages, replace(seen, model=replace(_seen(seen.model), structure=facts)))


def _is_interval(arguments: RowArguments) -> bool:
    return isinstance(arguments.censored, str) and arguments.censored == "interval"


def _is_open(ends: Any) -> Mask:
    return (ends == np.inf) | (ends == -np.inf)


def _places_of_ends(given: Any, classes: Sequence[Any]) -> Array:
    """Return the place of each label among the classes. An infinity is an open end, and stays."""
    ends = np.asarray(given, dtype=object)
    flat = ends.ravel().copy()
    is_label = ~_is_open(flat)
    if is_label.any():
        flat[is_label] = label_places(label_column(flat[is_label]), classes)
    return flat.astype(float).reshape(ends.shape)


def _seen(model: Model) -> Model:
    """Return the model as one of the places of its classes. A class's probability has the whole loss."""
    classes = model.support.classes or ()
    support = Support(0, len(classes) - 1, closed=True, whole=True, classes=classes)
    return replace(model, support=support, constant=None, edges=(), mass_warnings=None)


def _cuts_at(end: str, count: int, rows: Block) -> Indicator:
    return Indicator(rows.columns[end], count)


def _is_scale(latent: RowLoss, name: str) -> bool:
    """Tell whether doubling a parameter and the error together halves the density."""
    parameters = latent.model.parameters
    places = [place for place, p in enumerate(parameters) if p.name == name and p.link == "log"]
    if not places:
        return False
    others = [
        *latent.parameters([0.0, *[0.1] * len(parameters)]),
        *[np.float64(1.0)] * len(latent.model.data),
    ]
    before = RowKernels(latent.model, [0.0, *others]).exact(0, _PROBED_ERRORS)[0]
    others[places[0]] = others[places[0]] + np.log(2)
    after = RowKernels(latent.model, [0.0, *others]).exact(0, 2 * _PROBED_ERRORS)[0]
    return bool(np.allclose(after, before + np.log(2)))


def marginal_start(problem: Problem, latent: RowLoss) -> Vector:
    """Return the optimum with no features, where each cut is a quantile of the noise, or a given start."""
    lines = {b.name: with_given(Line(0.0, np.zeros(len(b.basis.spread))), b.start) for b in problem.blocks}
    count = len(problem.loss.model.support.classes or ())
    theta = problem.coordinates(list(lines.values()))
    read = problem.reader(theta)

    def totals(block: Block) -> tuple[Any, ...]:
        data = [block.total(block.columns[column.name]) for column in latent.model.data]
        eta = block.total(read(block)[0]) if problem.has_eta else 0.0
        return np.bincount(block.y.astype(np.intp), block.weight, count), np.array([eta, *data])

    counts, sums = problem.rows.reduce(totals)
    below = np.maximum(counts, counts[counts > 0].min() / count).cumsum()  # a sample may lack a class
    offset, *data = sums / problem.rows.total
    offset -= problem.eta.basis.on_columns(theta[problem.spans[0]])[0]  # what centring has taken from eta
    trials = np.r_[-_TRIAL_SIZES[::-1], _TRIAL_SIZES]
    log_odds = np.subtract(*log_tails(latent.model, trials, 0.0, *latent.parameters(), *data))
    known = np.isfinite(log_odds)
    cuts = offset + np.interp(np.log(below[:-1] / (below[-1] - below[:-1])), log_odds[known], trials[known])
    block = problem.blocks[-1]
    given = Line(0.0, np.clip(cuts, block.penalty.low, block.penalty.high))
    lines[CUTS] = Line(
        0.0, _rising_through(cuts, with_given(with_given(given, block.start), block.fixed).coef)
    )
    return problem.coordinates(list(lines.values()))


def _rising_through(cuts: Vector, given: Vector) -> Vector:
    """Return rising cuts, moved so that they pass through those of `given` that differ from them."""
    moved = np.flatnonzero(given != cuts)
    if not len(moved):
        return cuts
    if (np.diff(given[moved]) < 0).any():
        raise ValueError(f"the cut points must increase, but the options put some at {given[moved].tolist()}")
    return cuts + np.interp(cuts, cuts[moved], (given - cuts)[moved])


def _latent_of(problem: Problem) -> RowLoss:
    stages = getattr(problem.terms, "stages", [problem.terms])
    return next(stage.latent for stage in stages if isinstance(stage, IntervalStage))


def _starts_at_margins(problem: Problem, limits: Budget, given: Vector | None, sample: MemoryRows) -> Starts:
    if given is None:
        given = marginal_start(replace(problem, rows=sample), _latent_of(problem))
    return Starts([given])


ORDERED_TARGET = OrderedTarget()
ORDERED = Solver(
    partial(prepare_iterative, find_starts=_starts_at_margins, repair=tuned_start), smooth_covariance
)
