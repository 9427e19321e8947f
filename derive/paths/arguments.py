"""The arguments of a path, checked once, as the module's own `fit` would check them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from derive.paths.tracing import null_bounds
from derive.runtime.arrays import Vector
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.fit import PreparedFit, prepare_fit
from derive.runtime.fitting.layout import Layout
from derive.runtime.fitting.plan import make_plan
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import Solver
from derive.runtime.problem.objective import Problem
from derive.runtime.problem.penalties import Penalty
from derive.runtime.problem.standardize import standardize

_ROWS_FOR_SCALE = 4  # for each column; with fewer, a fit absorbs much of the noise whose scale is wanted


@dataclass(frozen=True, eq=False)
class Setup:
    """A fit but for its penalty."""

    module: ModuleType
    request: FitRequest
    rows: MemoryRows

    @property
    def solvers(self) -> Sequence[Solver]:
        return self.module.SOLVERS

    @cached_property
    def problem(self) -> Problem:
        """The problem under some penalty, which tells the estimates that one acts on."""
        return Layout(replace(self.request, l2=1.0), self.rows).problem()

    @cached_property
    def names(self) -> list[str]:
        """The names of its estimates."""
        return [label for block in self.problem.blocks for label in block.labels]

    @cached_property
    def penalty(self) -> Penalty:
        """The factors, bounds and prior, with an entry for each of `names`, and with neither l1 nor l2."""
        parts: list[tuple[Penalty, int]] = []  # each with the number of its estimates
        for block in self.problem.blocks:
            parts.append((block.intercept_penalty or Penalty(factor=0.0), block.has_intercept))
            parts.append((block.penalty, len(block.columns)))
        joined: dict[str, Any] = {
            key: np.concatenate([getattr(penalty, key) * np.ones(int(count)) for penalty, count in parts])
            for key in ("factor", "low", "high", "l1_scale")
        }
        joined["factor"][np.isin(self.names, list(self.request.fixed))] = 0.0
        return Penalty(prior=next((p.prior for p, _ in parts if p.prior), None), **joined)

    @cached_property
    def selecting(self) -> Penalty:
        """That penalty on the estimates that l1 can put at 0, which a positive parameter is not."""
        is_real = [block.link == "identity" for block in self.problem.blocks for _ in block.labels]
        return replace(self.penalty, factor=self.penalty.factor * is_real)

    @cached_property
    def others(self) -> list[str]:
        """The names of the penalized estimates that are no coefficients of X."""
        on_x = [variable.block for variable in self.problem.variables if variable.design == 0]
        of_x = {label for block in on_x for label in block.labels[block.has_intercept :]}
        return [
            name
            for name, f in zip(self.names, np.ravel(self.penalty.factor), strict=True)
            if f and name not in of_x
        ]

    def null_bounds(self) -> dict[str, Vector]:
        """Return the `bounds` of `fit` that hold each penalized estimate where an endless l1 would."""
        return dict(zip(self.names, np.transpose(null_bounds(self.selecting)), strict=True))

    def prepare(self, rows: MemoryRows, l1: float, l2: float, **changes: Any) -> PreparedFit:
        """Prepare the fit of some rows at one penalty."""
        return prepare_fit(replace(self.request, l1=l1, l2=l2, **changes), self.solvers, rows)

    @np.errstate(all="ignore")
    def standardized(self) -> "Setup":
        """Return the same, with l1 on the coefficients of standardized columns, as glmnet has it."""
        basis = standardize(self.rows, 0, bool(self.request.fit_intercept), find_rank=False)
        return replace(self, request=replace(self.request, l1_scale=basis.scale))

    def with_settings_held(self, l1: Vector | None, l2: Vector) -> "Setup":
        """Return the same, with one value for all folds and penalties of each setting that has a `unit`.

        The residuals are those under the weakest penalty, or with few rows those of no penalized column.
        """
        if all(p.name in self.request.fixed for p in self.request.model.parameters if p.unit):
            return self
        is_long = self.rows.count >= _ROWS_FOR_SCALE * self.rows.widths[0]
        bounds = self.request.bounds if is_long else self.null_bounds()
        weakest = 0.0 if l1 is None else float(l1.min())
        settled = self.prepare(self.rows, weakest, float(l2.min()), bounds=bounds).request
        return replace(
            self, request=replace(self.request, fixed=settled.fixed, params_note=settled.params_note)
        )


def set_up(module: ModuleType, X: Any, y: Any, options: Mapping[str, Any]) -> Setup:
    """Check the data and the options of `fit`."""
    request, rows = make_plan(module.MODEL, X, y, options)
    if not rows.count:
        raise ValueError("there are no rows to fit: X is empty, or every sample_weight is zero")
    setup = Setup(module, request, rows)
    if not (rows.widths[0] or np.any(setup.penalty.factor)):
        raise ValueError("X has no columns, so there are no coefficients to penalize")
    return setup
