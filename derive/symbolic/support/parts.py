"""A density taken apart into its point masses, the edges of its support, and the formula between those."""

from dataclasses import dataclass

import sympy as sp

from derive.errors import SpecError
from derive.spec.types import ModelSpec
from derive.symbolic.intervals import Signs
from derive.symbolic.probes import Trial, trial_points, trial_values
from derive.symbolic.support.edges import Edge, find_edges
from derive.symbolic.support.single_points import Atom, find_atoms, without_limit_cases


@dataclass(frozen=True)
class Parts:
    """All are in y, the data and the parameters."""

    inside: sp.Expr  # the continuous part, where it is not 0
    edges: tuple[Edge, ...]
    atoms: tuple[Atom, ...]

    def possible(self, y: sp.Symbol) -> sp.Expr:
        """Return the density of the rows that can occur."""
        return sp.Piecewise(*((atom.mass, sp.Eq(y, atom.place)) for atom in self.atoms), (self.inside, True))


def moving_symbols(spec: ModelSpec) -> list[sp.Symbol]:
    return [parameter.symbol for parameter in (spec.predicts, *spec.estimated)]


def without_limits(spec: ModelSpec, formula: sp.Expr) -> sp.Expr:
    """Return a formula in y without the cases that state its limit in a parameter."""
    parameters = (spec.predicts, *spec.parameters)
    trials: list[Trial] = [
        {**point, **values}
        for point, values in zip(trial_points(spec), trial_values(parameters), strict=False)
    ]
    return without_limit_cases(formula, [parameter.symbol for parameter in parameters], trials)


def split_density(spec: ModelSpec, density: sp.Expr, signs: Signs) -> Parts | None:
    """Return the parts of a density in y, or None if it has no point mass and no edge that moves."""
    if spec.form == "loss" or spec.support.discrete or not density.has(sp.Piecewise, sp.Max):
        return None
    trials = trial_values((spec.predicts, *spec.parameters), "near", spec.columns)
    continuous, atoms = find_atoms(density, spec.y, spec.support, trials)
    for atom in atoms:
        if atom.place.has(*moving_symbols(spec)):
            problem = (
                f"has a point mass at y = {atom.place}, and one that moves with an estimate is not supported"
            )
            raise SpecError(problem, spec.form, hint="put it at a number, a setting or a data column")
    inside, edges = find_edges(without_limits(spec, continuous), spec.y, signs)
    if not edges and not atoms:
        return None
    return Parts(inside if edges else continuous, edges, atoms)
