"""From a request to its problem: the blocks of coefficients, their predictors, and the chain of stages."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import OFFSET, Block
from derive.runtime.data.rows import Rows
from derive.runtime.data.validation import check_domain
from derive.runtime.fitting.named_options import NamedOption, bound_options
from derive.runtime.fitting.request import FitRequest
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.model import Parameter
from derive.runtime.problem.basis import Basis
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.variables import Coefficients, Variable
from derive.runtime.results.blocks import distinct_names
from derive.runtime.stages.chain import ETA, Stage, chained
from derive.runtime.stages.family import RowLoss

UNPENALIZED = Penalty(factor=0.0)


class Wiring(NamedTuple):
    """What a model's target asks of a fit."""

    predictors: dict[str, Variable]  # by the names that the stages use, in the order of the fit's estimates
    stages: list[Stage]
    loss: RowLoss  # the family as solvers are to see it


class Layout:
    """Makes the predictors of one fit, each with the part of every named option that concerns it."""

    def __init__(self, request: FitRequest, rows: Rows) -> None:
        self.request = request
        self.rows = rows
        self.model = request.model
        self.loss = RowLoss.holding(self.model, request.fixed)
        size = rows.count if request.weight_type == "sampling" else rows.total
        self.prior = None
        if self.model.prior is not None:
            self.prior = self.model.prior.penalty(self.model.prior, self.loss.parameters(), size)
        self.factor = NamedOption("penalty_factor", request.penalty_factor, 1.0)
        self.low, self.high = bound_options(request.bounds)
        self._limits = self.factor, self.low, self.high
        self._has_limits = any(option.given is not None for option in self._limits)
        self.fixed = NamedOption("fixed", request.fixed, np.nan)
        self.start = NamedOption("start", request.start, np.nan)
        # Holding a parameter takes it out of the loss, so no block will ask for it.
        for option in (self.fixed, self.start):
            option.used |= request.fixed.keys() & self.model.named.keys()

    def problem(self) -> Problem:
        """Return the problem, and refuse an option that names no estimate of it."""
        model = self.model
        wiring = self.for_numbers() if model.target is None else model.target.parts(self)
        predictors = wiring.predictors
        terms = chained(list(predictors), wiring.stages) if model.has_stages else wiring.loss
        has_eta = next(iter(predictors), None) == ETA
        problem = Problem(wiring.loss, terms, self.rows, tuple(predictors.values()), has_eta)
        for option in (self.fixed, self.start, self.factor, self.low, self.high):
            if option.by_name:
                names = [*(label for block in problem.blocks for label in block.labels), *self.model.named]
                option.refuse_unknown(self.model.name, list(dict.fromkeys(names)))
        return problem

    def for_numbers(self) -> Wiring:
        """Return the parts of a model whose loss takes y as it is."""
        return self.with_eta(self.loss, self.other_predictors() if self.model.parameters else {})

    def with_eta(self, last: Stage, others: dict[str, Variable], intercept: bool = True) -> Wiring:
        """Return the wiring of a last stage whose first input is eta: a predictor on X, or the curve."""
        model = self.model
        if model.curve is None:
            prefix = f"{model.predicts.name}." if model.outputs[1:] else ""
            eta = self.on_x(model.predicts, prefix, 0 if prefix else None, intercept)
            return Wiring({ETA: eta, **others}, [last], self.loss)
        return model.curve.wiring(self, last, others)

    def other_predictors(self, without_intercept: Collection[str] = ()) -> dict[str, Variable]:
        """Return the predictors of the loss's parameters after eta."""
        outputs = self.model.outputs
        return {
            p.name: self.on_x(p, f"{p.name}.", outputs.index(p.name))
            if p.name in outputs[1:]
            else self.of_parameter(p, intercept=p.name not in without_intercept)
            for p in self.loss.variables[1:]
        }

    def on_x(self, parameter: Parameter, prefix: str, place: int | None, intercept: bool = True) -> Variable:
        """Return a predictor on X. `place` is its column of the offset, if the model has several outputs."""
        request = self.request
        columns = self._columns(0, () if prefix else self._reserved_names())
        name = parameter.name if place is not None else ETA
        block = self.block(name, prefix, columns, intercept and request.fit_intercept, is_meant=True)
        if OFFSET not in self.rows.columns:
            return Variable(parameter, block, 0)
        if self.model.has_several_scores and place is not None:
            return Variable(parameter, block, 0, held=partial(_offset_column, place))
        return Variable(parameter, block, 0, offset=OFFSET)

    def of_parameter(
        self, parameter: Parameter, curve: Sequence[Parameter] = (), intercept: bool = True
    ) -> Variable:
        """Return a parameter's predictor: on its matrix in `regress`, or else the same in every row.

        `curve` lists the free coefficients of the curve, if it is one of them.
        """
        name = parameter.name
        link = LINKS[parameter.link].link
        start = self.start.of_names([name], np.nan)
        if np.ndim(start):
            check_domain(start, parameter)
        if name in self.request.regressed:
            design = 1 + self.request.regressed.index(name)
            if name in self.request.without_intercept:
                intercept = False
                self.fixed.used.add(f"{name}.intercept")
            block = self.block(name, f"{name}.", self._columns(design), intercept, is_penalized=bool(curve))
            if np.ndim(start):  # the same value in every row, which with no intercept is only a hint
                slopes = np.full(self.rows.widths[design], 0.0 if intercept else np.nan)
                block = replace(block, start=np.r_[link(start), slopes])
            return Variable(parameter, block, design)
        penalty = self._penalty_of_one(name, [p.name for p in curve])
        low, high = DOMAIN_ENDS[parameter.domain]
        if penalty and (penalty.high <= low or penalty.low >= high):
            raise ValueError(f"bounds leave no value for {name}, which lies between {low:g} and {high:g}")
        first = link(start) if np.ndim(start) else None
        block = Coefficients(
            name, Basis.constant(), (name,), True, UNPENALIZED, penalty, None, first, link=parameter.link
        )
        return Variable(parameter, block)

    def block(
        self,
        name: str,
        prefix: str,
        columns: Sequence[str],
        intercept: bool,
        *,
        is_meant: bool = False,
        is_penalized: bool = False,
    ) -> Coefficients:
        """Return a block whose estimates are named by a prefix and a column.

        Where it `is_meant`, an option that names nothing applies to its coefficients, as do the bare names of
        its columns, and `l1` and `l2` act on them. Where it only `is_penalized`, the last holds.
        """
        labels = [prefix + column for column in columns] if prefix else columns
        first = [f"{prefix}intercept"] if intercept else []
        if is_meant:
            factor, low, high = (option.of_columns(labels, columns) for option in self._limits)
        else:
            defaults = (float(is_penalized), -np.inf, np.inf)
            factor, low, high = (o.of_names(labels, d) for o, d in zip(self._limits, defaults, strict=True))
        penalty = self._penalty(labels, factor, low, high, self.request.l1_scale if is_meant else 1.0)
        of_intercept = self._penalty_of_one(first[0]) if first else None
        fixed, start = (_line_of(option, first, labels) for option in (self.fixed, self.start))
        basis = Basis.constant(intercept and (fixed is None or bool(np.isnan(fixed[0]))))
        names = (*first, *labels)
        return Coefficients(name, basis, names, intercept, penalty, of_intercept, fixed, start, prefix)

    def _penalty(
        self, labels: Sequence[str], factor: Values, low: Values, high: Values, l1_scale: Values = 1.0
    ) -> Penalty:
        if self._has_limits:
            if not np.all((factor >= 0) & np.isfinite(factor)):
                raise ValueError(
                    "penalty_factor must be finite and not negative; to hold an estimate, use fixed"
                )
            if np.any(is_empty := (low > high) | np.isposinf(low) | np.isneginf(high)):
                is_named = np.ndim(is_empty) or len(labels) == 1
                which = f" of {labels[int(np.argmax(is_empty))]}" if is_named else ""
                fault = f"bounds leave no value for the coefficient{which}"
                raise ValueError(f"{fault}: low must not be above high")
        prior = self.prior if self.prior and np.count_nonzero(factor) else None
        return Penalty(float(self.request.l1), float(self.request.l2), factor, low, high, prior, l1_scale)

    def _penalty_of_one(self, label: str, among: Sequence[str] = ()) -> Penalty | None:
        """Return the penalty of an intercept or a parameter, if an option gives it one.

        An option that names nothing applies to a curve's coefficients, `among` which it may be.
        """
        if not self._has_limits:
            return None
        values = []
        for option, default in zip(self._limits, (0.0, -np.inf, np.inf), strict=True):
            if self.model.curve and among and option.given is not None and not option.by_name:
                values.append(np.broadcast_to(option.of_columns(among), len(among))[among.index(label)])
            else:
                values.append(np.ravel(option.of_names([label], default))[0])
        if values == [0.0, -np.inf, np.inf]:
            return None
        penalty = self._penalty([label], *values)
        return penalty if penalty.has_bounds or penalty.rates or penalty.ridges or penalty.prior else None

    def _columns(self, design: int, reserved: Collection[str] = ()) -> tuple[str, ...]:
        names = self.request.features[design] if design < len(self.request.features) else None
        return distinct_names(names or [f"x{j}" for j in range(self.rows.widths[design])], reserved)

    def _reserved_names(self) -> set[str]:
        """Return the names that estimates other than the coefficients of X may bear."""
        names = {*self.model.named, *(f"cut_{k}" for k in range(len(self.model.support.classes or ())))}
        for design, name in enumerate(self.request.regressed, 1):
            names |= {f"{name}.{column}" for column in ("intercept", *self._columns(design))}
        return names


def _offset_column(place: int, rows: Block) -> Vector:
    return rows.columns[OFFSET][:, place]


def _line_of(option: NamedOption, first: Sequence[str], labels: Sequence[str]) -> Vector | None:
    """Return what an option gives a block: (1 + n,), the intercept's value first and NaN for none."""
    values = option.of_names([*first, *labels], np.nan)
    if not np.ndim(values):
        return None
    if np.isinf(values).any():
        raise ValueError(f"{option.label} must hold finite numbers")
    return values if first else np.r_[np.nan, values]
