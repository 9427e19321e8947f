"""`derive.fit_path`: a model fitted down a list of penalties, of which cross-validation picks one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from derive.integrations.modules import SpecLike, model_module
from derive.paths.arguments import Setup, set_up
from derive.paths.folds import assign_folds, check_classes, folds_of_all_rows
from derive.paths.lockstep import lockstep
from derive.paths.moments import fold_moments
from derive.paths.result import PenaltyPath
from derive.paths.tracing import IllConditioned, Tracer
from derive.paths.warm_starts import WarmStarts
from derive.runtime.alerts import ConvergenceWarning, FitWarning, warn
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.rows import threads_for
from derive.runtime.data.validation import check_row_order
from derive.runtime.problem.objective import WIDE
from derive.runtime.result import Fit

DEFAULT_LENGTH = 50
# The last l1 over the first. With no more rows than columns, a smaller one only interpolates.
DEPTH, WIDE_DEPTH = 1e-4, 1e-2


def fit_path(
    module: SpecLike,
    X: Any,
    y: Any,
    l1: Any = None,
    l2: Any = 0.0,
    folds: Any = 5,
    *,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
    **options: Any,
) -> PenaltyPath:
    """Fit a model at each of a list of penalties, and score each by its loss on held-out rows.

    l1, l2:   a number or a list. By default l1 is 50 values, from the least that zeroes every coefficient,
              or 0 if l2 is a list. Those values act on standardized columns, and any that are given in the
              units of X. Two lists are taken in pairs.
    folds:    a count, a label for each row, or None. A count deals rows at random, from `seed`, by class if
              y is one, and keeps each `cluster` together.
    progress: is called with the fits made so far, and their number in all.
    options:  those of the module's `fit`.
    """
    firsts = None if l1 is None else _checked(l1, "l1")
    seconds = _checked(l2, "l2")
    if firsts is None and np.ndim(l2):
        firsts = np.zeros(1)
    if firsts is not None and len({len(firsts), len(seconds)} - {1}) > 1:
        raise ValueError(
            f"l1 has {len(firsts)} values and l2 has {len(seconds)}; two lists are taken in pairs"
        )
    check_row_order({"X": X, "y": y, "folds": folds})
    setup = set_up(model_module(module), X, y, options)
    rows = setup.rows
    numbers = None if folds is None else assign_folds(folds, rows, setup.request.model.support, seed)
    if numbers is not None:
        check_classes(numbers, rows, setup.request.model.support)
    with threads_for(rows), np.errstate(all="ignore"):
        setup = (setup.standardized() if firsts is None and rows.widths[0] else setup).with_settings_held(
            firsts, seconds
        )
        path, warnings = _Plan(setup, firsts, seconds, numbers, progress).traced()
    for warning in warnings:
        warn(warning)
    return path


def _checked(given: Any, name: str) -> Vector:
    demand = f"{name} must be a finite number that is not negative, or a list of them"
    try:
        values = np.array(given, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise ValueError(demand) from None
    if values.ndim > 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(demand)
    return values


def _pooled(losses: Matrix, sizes: Any) -> tuple[Vector, Vector]:
    """Return the mean over all rows of (folds, penalties) mean losses, and its standard error."""
    shares = sizes / sizes.sum()
    mean = shares @ losses
    return mean, np.sqrt(shares @ (losses - mean) ** 2 / (len(sizes) - 1))


@dataclass(frozen=True, eq=False)
class _Plan:
    setup: Setup
    l1: Vector | None
    l2: Vector
    folds: Any  # of each row in use, or None
    progress: Callable[[int, int], object] | None

    def traced(self) -> tuple[PenaltyPath, list[FitWarning]]:
        setup = self.setup
        rows = self.setup.rows
        setup.request.covariance(rows)  # refuses what cannot be done before any work is
        folds = np.zeros(rows.count, int) if self.folds is None else self.folds
        is_wide = rows.widths[0] > max(rows.count, WIDE)  # working sets then need little of a Gram matrix
        for make in (lockstep, fold_moments) if is_wide else (fold_moments, lockstep):
            with suppress(IllConditioned):
                if (tracer := make(setup, folds)) is not None:
                    return self._traced_by(tracer)
        rows.check()  # so that a message counts rows as the user does, and not within a fold
        return self._traced_by(WarmStarts(setup, self.folds))

    def _default_l1(self, tracer: Tracer) -> Vector:
        first = tracer.zeroing_l1(float(self.l2[0]))
        rows = self.setup.rows
        if not 0 < first < np.inf:
            raise ValueError(
                "there is no default list of l1, since no penalized coefficient leaves 0 at any value of it: "
                "check that y varies, and check penalty_factor and bounds"
            )
        return first * np.geomspace(1, DEPTH if rows.count > rows.widths[0] else WIDE_DEPTH, DEFAULT_LENGTH)

    def _traced_by(self, tracer: Tracer) -> tuple[PenaltyPath, list[FitWarning]]:
        setup = self.setup
        rows = self.setup.rows
        l1, l2 = map(
            np.array, np.broadcast_arrays(self._default_l1(tracer) if self.l1 is None else self.l1, self.l2)
        )
        order = np.lexsort((-l2, -l1))  # the strongest first, where the solution is simplest
        strengths = list(zip(l1[order].tolist(), l2[order].tolist(), strict=True))
        asked = np.argsort(order)
        fold_count = 0 if self.folds is None else int(self.folds.max()) + 1
        made = count(1)

        def tick() -> None:
            if self.progress is not None:
                self.progress(next(made), (fold_count + 1) * len(strengths))

        held = [tracer.held_out(fold, strengths, tick) for fold in range(fold_count)]
        loss = error = best = None
        if held:
            losses = np.array([each for each, _ in held])[:, asked]
            loss, error = _pooled(losses, np.bincount(self.folds, rows.weights))
            if np.isposinf(loss).all():
                raise ValueError("at every penalty, some held-out row has an infinite loss, so none is best")
            best = int(asked[np.argmin(loss)])
        traced = tracer.whole(strengths, best, tick)
        intercept, coef = (np.array(part)[asked] for part in zip(*traced.lines, strict=True))
        path = PenaltyPath(
            *(l1, l2, coef, intercept, np.array(traced.converged)[asked], loss, error),
            best=None if traced.best is None else _with_spreads(traced.best, setup),
            folds=None if self.folds is None else folds_of_all_rows(self.folds, rows),
            params=dict(zip(setup.others, np.array(traced.others)[asked].T, strict=True)),
            title=setup.request.model.title,
            features=setup.request.features[0] or tuple(f"x{j}" for j in range(rows.widths[0])),
        )
        return path, [*_failure_warnings(path, sum(n for _, n in held)), *traced.warnings]


def _with_spreads(fit: Fit, setup: Setup) -> Fit:
    """Where a standardized l1 is the only penalty, record the factors with which `fit` gives the same."""
    if not np.ndim(setup.request.l1_scale) or fit.l2 or setup.penalty.prior is not None:
        return fit
    is_by_name = fit.penalty_factor is not None and len(fit.penalty_factor) != setup.rows.widths[0]
    penalty = setup.penalty if is_by_name else setup.problem.eta.penalty
    return replace(fit, penalty_factor=np.asarray(penalty.l1_factor))


def _failure_warnings(path: PenaltyPath, in_folds: int) -> list[FitWarning]:
    failed = np.flatnonzero(~path.converged)
    parts = [f"{in_folds} that left out a fold, whose held-out losses count all the same"] if in_folds else []
    if len(failed):
        first = f"l1 = {path.l1[failed[0]]:.6g}, l2 = {path.l2[failed[0]]:.6g}"
        parts.insert(0, f"{len(failed)} of all the rows (`fit` at {first} tells why)")
    return (
        [ConvergenceWarning(f"some fits of the path did not converge: {', and '.join(parts)}")]
        if parts
        else []
    )
