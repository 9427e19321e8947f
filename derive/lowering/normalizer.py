"""A mass that has no closed form, as one call of the module's `normalizer_of_rows`."""

from collections.abc import Sequence

import sympy as sp

from derive.lowering.functions import Special
from derive.lowering.incomplete import Entry
from derive.runtime.jets import pair_place
from derive.spec.normalizer import LogMass
from derive.spec.types import ModelSpec


class MassResults(Special):
    """MassResults(order, eta, *others) is log Z with its derivatives, laid out as a kernel's result."""

    is_number = False


def _entry(places: Sequence[int], spec: ModelSpec) -> int:
    """Return where a kernel's result has the derivative in the arguments at some places."""
    variables = [0, *(1 + spec.parameters.index(parameter) for parameter in spec.estimated)]
    own = [variables.index(place) for place in places]
    if len(own) < 2:
        return sum(1 + j for j in own)
    return 1 + len(variables) + pair_place(own[0], own[1], len(variables))


def with_mass_results(expr: sp.Expr, spec: ModelSpec) -> sp.Expr:
    """Have all the derivatives of log Z read a single call, of the lowest order that has them."""
    found = expr.atoms(LogMass)
    order = max((len(part.places) for part in found), default=0)
    return expr.xreplace({p: Entry(_entry(p.places, spec), MassResults(order, *p.args)) for p in found})
