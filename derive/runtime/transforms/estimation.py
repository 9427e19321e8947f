"""Estimating a density's parameters as a regression with no features, by the models' own solvers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from derive.runtime.alerts import warn
from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.arguments import RowArguments
from derive.runtime.fitting.fit import prepare_fit
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import Solver
from derive.runtime.links import LINKS
from derive.runtime.model import Model, Normalizer, Structure
from derive.runtime.stages.modes import modes_of_formula
from derive.runtime.stages.normalizer import log_normalizer, normalized_terms
from derive.runtime.stages.numeric_mass import RowKernels


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    """Fits the density of a transform. `model` regresses one of its parameters, and estimates the rest."""

    model: Model
    solvers: Sequence[Solver]
    normalized: Callable[..., Model] | None = None  # `normalized_model`, if only quadrature knows the mass

    def __call__(self, family: Any, x: Vector, held: dict[str, float]) -> tuple[dict[str, float], list[str]]:
        """Return the parameters that are not held, and why they are no optimum if they are none."""
        model = self.normalized(self.model, family, held) if self.normalized else self.model
        predicts = model.predicts.name
        link = LINKS[model.predicts.link]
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


def normalized_model(model: Model, family: Any, held: dict[str, float]) -> Model:
    """Return the model of a transform's formula over its mass. Only its kinks and cusps stay known."""
    parameters = (model.predicts, *model.parameters)

    def partition(arguments: Sequence[Values]) -> list[Values]:
        pairs = zip(parameters, arguments, strict=True)
        natural = {p.name: LINKS[p.link].inverse(value) if p.value is None else value for p, value in pairs}
        return list(family.partition(*(natural[p.name] for p in family.parameters)))

    def cuts(kernels: RowKernels, count: int) -> Matrix:
        named = [np.broadcast_to(point, count) for point in partition(kernels.arguments)]
        return np.vstack([*named, modes_of_formula(kernels, count)])

    def exact(order: int, *arguments: Values) -> tuple[Values, ...]:
        return normalized_terms(divided, order, *arguments)

    def log_mass(order: int, *arguments: Values) -> Values:
        return log_normalizer(divided, order, *arguments)

    low, *_, high = partition([held.get(p.name, 1.0) for p in parameters])  # only settings move the ends
    known = model.structure
    divided = replace(
        model,
        support=replace(model.support, low=float(low), high=float(high)),
        exact=exact,
        normalizer=Normalizer(model.exact, log_mass),
        modes=cuts,
        structure=Structure(breakpoints=known.breakpoints, kinked=known.kinked, cusped=known.cusped),
    )
    return divided
