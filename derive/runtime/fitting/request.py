"""The arguments of a fit that are not data, checked against the model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from derive.runtime.covariance.outcome import SANDWICH_KINDS, WEIGHT_TYPES, CovarianceRequest
from derive.runtime.data.blocks import CLUSTER
from derive.runtime.data.rows import Rows
from derive.runtime.data.validation import check_domain
from derive.runtime.model import Model, Parameter


@dataclass(frozen=True, eq=False)
class FitRequest:
    """What a fit is asked to do. Making one refuses what cannot be done."""

    model: Model
    fit_intercept: bool = True
    fixed: Mapping[str, float] = field(default_factory=dict)
    regressed: tuple[str, ...] = field(default=(), metadata={"keyword": False})  # the keys of regress
    # For each setting in `fixed` that the fit itself has put there, where its value came from.
    params_note: Mapping[str, str] = field(default_factory=dict, metadata={"keyword": False})
    l1: float = 0.0
    l2: float = 0.0
    penalty_factor: Any = None
    bounds: Any = None
    l1_scale: Any = field(default=1.0, metadata={"keyword": False})  # for each column of X, as in Penalty
    start: Mapping[str, float] = field(default_factory=dict)
    levels: Any = None  # the order of ordered classes
    # The names of the columns of each design, where it has any.
    features: Sequence[tuple[str, ...] | None] = field(default=(None,), metadata={"keyword": False})
    cov: str | None = "auto"
    weight_type: str | None = None  # None is "frequency", with a warning if that looks like a mistake
    tol: float = 1e-10  # of the standardized coefficients, relative to the spread of the noise
    max_iter: int = 200
    callback: Callable[[int, float], object] | None = None

    def __post_init__(self) -> None:
        for name in ("l1", "l2", "tol"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise ValueError(f"max_iter must be a whole number, 1 or more, not {self.max_iter!r}")
        if self.fit_intercept not in (True, False):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        if self.callback is not None and not callable(self.callback):
            raise ValueError("callback must be a function of the iteration and the objective, or None")
        self._check_covariance()
        if self.model.curve is None or self.model.curves:  # or else the names wait for the classes
            self._check_names()
        if self.model.jumps_with:
            self._check_continuity()

    def _check_covariance(self) -> None:
        if self.cov not in ("auto", "classical", "observed", *SANDWICH_KINDS, None):
            raise ValueError(
                'cov must be "auto", "classical", "observed", "robust", "HC1", "HC3" or None, '
                f"not {self.cov!r}"
            )
        if self.cov == "observed" and not self.model.likelihood:
            raise ValueError('cov="observed" is not supported for a loss with no likelihood: use "robust"')
        if self.weight_type not in (*WEIGHT_TYPES, None):
            raise ValueError(
                f'weight_type must be "frequency", "precision" or "sampling", not {self.weight_type!r}'
            )
        if self.weight_type == "sampling" and self.cov in ("classical", "observed"):
            raise ValueError(
                f'cov="{self.cov}" is not supported with weight_type="sampling", which needs a sandwich'
            )

    def covariance(self, rows: Rows) -> CovarianceRequest:
        """Return what is asked of the standard errors of these rows."""
        is_clustered = CLUSTER in rows.columns
        if is_clustered and self.cov in ("classical", "observed", "HC3"):
            raise ValueError(f'cov="{self.cov}" is not supported with cluster: use "auto" or "HC1"')
        return CovarianceRequest(
            self.cov, self.weight_type or "frequency", is_clustered, bool(self.params_note)
        )

    @property
    def without_intercept(self) -> list[str]:
        """The parameters in `regress` that have no intercept, since `fixed` gives it as None."""
        return [name for name in self.regressed if self.fixed.get(f"{name}.intercept", 0.0) is None]

    def _check_names(self) -> None:
        """Check the names of parameters. Those of coefficients are known only once the rows are."""
        model = self.model
        parameters = self.model.named
        on_x = () if model.curve else model.outputs or (model.predicts.name,)
        for argument, names in (("fixed", self.fixed), ("start", self.start), ("regress", self.regressed)):
            for name in set(names) & set(on_x):
                raise ValueError(f"{argument} cannot name {name!r}, which is regressed on X")
        for name in self.regressed:
            if model.target and name in getattr(model.target, "regressable", ()) and name not in self.fixed:
                continue
            if name not in parameters:
                raise ValueError(
                    f"regress names {name!r}, which is not a parameter of {model.name} "
                    f"(it has {', '.join(parameters) or 'no others'})"
                )
            if name in self.fixed or parameters[name].value is not None:
                raise ValueError(f"regress is not supported for {name!r}, which is fixed or a setting")
        for name, value in self.fixed.items():
            if self.without_intercept and name.removesuffix(".intercept") in self.without_intercept:
                continue
            if np.ndim(value):
                raise ValueError(f"fixed[{name!r}] must be one number")
            check_domain(value, parameters.get(name, Parameter(name)))
        for name in self.start.keys() & parameters.keys():
            if parameters[name].value is not None:
                raise ValueError(f"start names {name!r}, which is not estimated: it is a setting")

    def _check_continuity(self) -> None:
        for name in self.model.jumps_with:
            if name not in self.fixed:
                raise ValueError(
                    f"estimating {name!r} is not supported: the formula jumps where {name} changes a row's "
                    "case, and derivatives cannot see a jump. Hold it with `fixed` and compare the fits, or "
                    "write an end of the support as an inequality that is monotone in y, or as abs(...) < h"
                )
