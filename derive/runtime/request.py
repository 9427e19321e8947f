"""The arguments of a fit that are not data, checked against the model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from derive.runtime.data.validation import check_domain
from derive.runtime.links import LINKS
from derive.runtime.model import Model
from derive.runtime.problem.row_loss import RowLoss


@dataclass(frozen=True, eq=False)
class FitRequest:
    """What a fit is asked to do. Making one refuses what cannot be done."""

    model: Model
    fit_intercept: bool
    fixed: Mapping[str, float]
    regressed: tuple[str, ...]
    l1: float
    l2: float
    cov: str | None
    tol: float
    max_iter: int
    callback: Callable[[int, float], object] | None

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
        if self.cov not in ("auto", "classical", "observed", "robust", None):
            raise ValueError(
                f'cov must be "auto", "classical", "observed", "robust" or None, not {self.cov!r}'
            )
        if self.cov == "observed" and not self.model.likelihood:
            raise ValueError('cov="observed" is not supported for a loss with no likelihood: use "robust"')
        self._check_names()

    def _check_names(self) -> None:
        parameters = {parameter.name: parameter for parameter in self.model.parameters}
        for argument, names in (("fixed", self.fixed), ("regress", self.regressed)):
            for name in names:
                if name == self.model.predicts.name:
                    raise ValueError(f"{argument} cannot name {name!r}, which is regressed on X")
                if name not in parameters:
                    raise ValueError(
                        f"{argument} names {name!r}, which is not a parameter of {self.model.name} "
                        f"(it has {', '.join(parameters) or 'no others'})"
                    )
        for name in self.regressed:
            if name in self.fixed or parameters[name].value is not None:
                raise ValueError(f"regress is not supported for {name!r}, which is fixed or a setting")
        for name, value in self.fixed.items():
            if np.ndim(value):
                raise ValueError(f"fixed[{name!r}] must be one number")
            check_domain(value, parameters[name])

    @property
    def loss(self) -> RowLoss:
        """The model with its settings and fixed parameters bound."""
        held = []
        for parameter in self.model.parameters:
            value = self.fixed.get(parameter.name, parameter.value)
            link = LINKS[parameter.link if parameter.value is None else "identity"]
            held.append(None if value is None else float(link.link(float(value))))
        return RowLoss(self.model, tuple(held))


def named_values(argument: Any, name: str) -> dict[str, Any]:
    """Return `fixed` or `regress` as a dict."""
    if argument is not None and not isinstance(argument, Mapping):
        raise ValueError(f"{name} must be a dict whose keys are names of parameters")
    return dict(argument or {})
