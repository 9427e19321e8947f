"""Estimating a density's parameters as a regression with no features, by the models' own solvers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from derive.runtime.alerts import warn
from derive.runtime.arrays import Values, Vector
from derive.runtime.data.arguments import RowArguments
from derive.runtime.fitting.fit import prepare_fit
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import Solver
from derive.runtime.jets import Jet, variable_pairs
from derive.runtime.links import LINKS
from derive.runtime.model import Model, Structure

MOST_MASS_INTEGRALS = (
    64  # in one pass. Only a search for starts asks for more, by giving each row its own eta
)


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    """Fits the density of a transform. `model` regresses one of its parameters, and estimates the rest."""

    model: Model
    solvers: Sequence[Solver]

    def __call__(self, family: Any, x: Vector, held: dict[str, float]) -> tuple[dict[str, float], list[str]]:
        """Return the parameters that are not held, and why they are no optimum if they are none."""
        model = _normalized(self.model, family) if getattr(family, "normalize", False) else self.model
        predicts, link = model.predicts.name, LINKS[model.predicts.link]
        offset = np.full(len(x), link.link(held[predicts])) if predicts in held else None
        fixed = {p.name: held[p.name] for p in model.parameters if p.name in held}
        request = FitRequest(model, fit_intercept=offset is None, fixed=fixed, cov=None)
        rows = RowArguments(np.empty((len(x), 0)), x, offset=offset).checked(model)
        prepared = prepare_fit(request, self.solvers, rows)
        result, warnings = prepared.report(*prepared.solve())
        if result.converged:
            for warning in warnings:  # such as an optimum that is one of many
                warn(warning)
        found = {**result.params, predicts: float(link.inverse(result.intercept))}
        estimates = {p.name: found[p.name] for p in family.parameters if p.name not in held}
        return estimates, [] if result.converged else list(result.warnings)


def _normalized(model: Model, family: Any) -> Model:
    """Return the model divided by its mass, of which only the places where it is not smooth stay known."""
    known = model.structure
    structure = Structure(breakpoints=known.breakpoints, kinked=known.kinked, cusped=known.cusped)
    return replace(model, exact=_NormalizedKernel(model, family), structure=structure)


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
        if len(np.unique(levels[:, 0])) > MOST_MASS_INTEGRALS:
            return tuple(np.nan * variables[:, 0] for _ in terms)
        extra = np.array([self._log_mass(order, len(terms), *level) for level in levels])
        return tuple(term + extra[level_of_row, i] for i, term in enumerate(terms))

    def _log_mass(self, order: int, size: int, eta: float, *others: float) -> list[float]:
        """Return the log of the mass and its derivatives, laid out as the `size` results of a kernel."""
        model = self.model
        params = {
            p.name: float(value if p.value is not None else LINKS[p.link].inverse(value))
            for p, value in zip((model.predicts, *model.parameters), (eta, *others), strict=True)
        }
        try:
            column = self.family.column(params=params)
        except ValueError:
            return [np.nan] * size
        nodes, weights = column.table.rule()
        count = 1 + sum(parameter.value is None for parameter in model.parameters)
        flat = np.broadcast_arrays(nodes, *model.exact(order, nodes, np.full(len(nodes), eta), *others))[1:]
        loss = Jet.from_flat(flat, count)
        means = [weights @ slope for slope in loss.first]
        centred = [slope - mean for slope, mean in zip(loss.first, means, strict=True)]
        pairs = variable_pairs(count) if order == 2 else []
        second = [weights @ (centred[j] * centred[k]) - weights @ loss.at(j, k) for j, k in pairs]
        return Jet(column.log_mass, [-mean for mean in means], second).flattened()
