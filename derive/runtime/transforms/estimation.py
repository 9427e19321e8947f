"""Estimating a density's parameters as a regression with no features, by the models' own solver."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Values, Vector
from derive.runtime.fit import fit_model
from derive.runtime.links import LINKS
from derive.runtime.model import Model


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    """Fits the density of a transform. `model` regresses one of its parameters, and estimates the rest."""

    model: Model

    def __call__(self, family: Any, x: Vector, held: dict[str, float]) -> tuple[dict[str, float], list[str]]:
        model, predicts = self.model, self.model.predicts
        if getattr(family, "normalize", False):
            model = replace(model, exact=_NormalizedKernel(model, family), convex=False, residual=False)
            model = replace(model, least_squares=None, estimates=None, piecewise_linear=False)
        link, known = LINKS[predicts.link], predicts.name in held
        names = {parameter.name for parameter in model.parameters}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # they are given again, with the column's name
            result = fit_model(
                model,
                np.empty((len(x), 0)),
                x,
                offset=np.full(len(x), link.link(held[predicts.name])) if known else None,
                fit_intercept=not known,
                fixed={name: value for name, value in held.items() if name in names},
                cov=None,
            )
        found = {**result.params, predicts.name: float(link.inverse(result.intercept))}
        estimates = {p.name: found[p.name] for p in family.parameters if p.name not in held}
        return estimates, [] if result.converged else list(result.warnings)


@dataclass(frozen=True, eq=False)
class _NormalizedKernel:
    """A kernel plus the log of a mass that only quadrature knows.

    With l the loss of the typed formula, log(mass) has the gradient -E[l'] and the Hessian Cov(l') - E[l''].
    """

    model: Model
    family: Any

    def __call__(self, order: int, y: Values, eta: Values, *others: Values) -> tuple[Values, ...]:
        terms = self.model.exact(order, y, eta, *others)
        variables = np.column_stack(np.broadcast_arrays(y, eta, *others)[1:])
        levels, level_of_row = np.unique(
            variables[:1] if np.ptp(variables, axis=0).max() == 0 else variables, axis=0, return_inverse=True
        )
        if len(np.unique(levels[:, 0])) > 64:  # only a search for starting values gives each row its own eta
            return tuple(np.nan * variables[:, 0] for _ in terms)
        extra = np.array([self._log_mass(order, len(terms), *level) for level in levels])
        return tuple(term + extra[level_of_row, i] for i, term in enumerate(terms))

    def _log_mass(self, order: int, count: int, eta: float, *others: float) -> list[float]:
        model = self.model
        params = {
            p.name: float(value if p.value is not None else LINKS[p.link].inverse(value))
            for p, value in zip((model.predicts, *model.parameters), (eta, *others), strict=True)
        }
        try:
            column = self.family.column(params=params)
        except ValueError:
            return [np.nan] * count
        nodes, weights = column.table.rule()
        _, *slopes = np.broadcast_arrays(
            *model.exact(order, nodes, np.full(len(nodes), eta), *others), nodes
        )[:-1]
        means = [weights @ slope for slope in slopes]
        k = 1 + sum(parameter.value is None for parameter in model.parameters)
        pairs = combinations_with_replacement(range(k), 2) if order == 2 else ()
        spreads = [weights @ ((slopes[i] - means[i]) * (slopes[j] - means[j])) for i, j in pairs]
        return [
            column.log_mass,
            *(-m for m in means[:k]),
            *(s - m for s, m in zip(spreads, means[k:], strict=True)),
        ]
