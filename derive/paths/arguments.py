"""The arguments of a path, checked once, as the module's own `fit` would check them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from derive.paths.standardized import PathRequest, ScaledPenalty
from derive.paths.tracing import null_bounds
from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Vector
from derive.runtime.classes.fit import class_request
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.validation import column_names
from derive.runtime.fitting.fit import PreparedFit, prepare_fit
from derive.runtime.fitting.options import split_options
from derive.runtime.fitting.reporting import Features
from derive.runtime.fitting.solvers import Solver
from derive.runtime.ordered.fit import as_ordered_fit, marginal_start, ordered_request
from derive.runtime.problem.objective import Coefficients
from derive.runtime.problem.standardize import standardize
from derive.runtime.result import Fit

_ROWS_FOR_SCALE = 4  # for each column; with fewer, a fit absorbs much of the noise whose scale is wanted


@dataclass(frozen=True, eq=False)
class Setup:
    """A fit but for its penalty."""

    module: ModuleType
    request: PathRequest
    rows: MemoryRows
    features: Features
    alerts: Sequence[FitWarning]  # about the arguments

    @property
    def solvers(self) -> Sequence[Solver]:
        return self.module.SOLVERS

    @property
    def penalty(self) -> ScaledPenalty:
        """The factors, the bounds and the prior, with neither l1 nor l2."""
        return self.request.penalty(self.rows)

    def prepare(self, rows: MemoryRows, l1: float, l2: float, **changes: Any) -> PreparedFit:
        """Prepare the fit of some rows at one penalty."""
        return prepare_fit(replace(self.request, l1=l1, l2=l2, **changes), self.solvers, rows)

    @np.errstate(all="ignore")
    def standardized(self) -> "Setup":
        """Return the same, with l1 on the coefficients of standardized columns, as glmnet has it."""
        basis = standardize(self.rows, 0, bool(self.request.fit_intercept), find_rank=False)
        return replace(self, request=replace(self.request, spread=basis.scale))

    def with_settings_held(self, l1: Vector | None, l2: Vector) -> "Setup":
        """Return the same, with one value for all folds and penalties of each setting that has a `unit`.

        The residuals are those under the weakest penalty, or with few rows those of no penalized column.
        """
        if all(p.name in self.request.fixed for p in self.request.model.parameters if p.unit):
            return self
        is_long = self.rows.count >= _ROWS_FOR_SCALE * self.rows.widths[0]
        bounds = self.request.bounds if is_long else null_bounds(self.penalty)
        weakest = 0.0 if l1 is None else float(l1.min())
        settled = self.prepare(self.rows, weakest, float(l2.min()), bounds=bounds).request
        return replace(
            self, request=replace(self.request, fixed=settled.fixed, params_note=settled.params_note)
        )

    @np.errstate(all="ignore")
    def cold_start(self, prepared: PreparedFit) -> Coefficients | None:
        """Return the start that the module's `fit` gives its solver, if it gives one."""
        if not self.module.MODEL.ordered:
            return None
        classes = self.request.model.support.classes or ()
        return marginal_start(self.module.MODEL, prepared.prepared.problem, len(classes))

    def finished(self, fit: Fit) -> Fit:
        """Return what the module's `fit` makes of a solver's report."""
        return as_ordered_fit(fit, self.module.MODEL, self.alerts) if self.module.MODEL.ordered else fit


def set_up(module: ModuleType, X: Any, y: Any, options: Mapping[str, Any]) -> Setup:
    """Check the data and the options of `fit`."""
    model, alerts = module.MODEL, list[FitWarning]()
    if model.curve is not None:
        raise ValueError(f"a path is not supported for {model.name}: a curve's coefficients take no penalty")
    if model.ordered:
        request, arguments, alerts = ordered_request(model, X, y, **options)
    elif model.support.classes is not None:
        request, arguments = class_request(model, X, y, options)
    else:
        request, arguments = split_options(model, X, y, options)
    rows = arguments.checked(request.model)
    if not rows.count:
        raise ValueError("there are no rows to fit: X is empty, or every sample_weight is zero")
    if not rows.widths[0]:
        raise ValueError("X has no columns, so there are no coefficients to penalize")
    return Setup(module, PathRequest.of(request), rows, list(map(column_names, arguments.designs)), alerts)
