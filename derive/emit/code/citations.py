"""The clauses with which a docstring cites an equation of the derivation."""

from collections import defaultdict
from collections.abc import Mapping

Equations = Mapping[str, int]  # the number of each labelled equation of the derivation
_PENALIZED = "penalized-"  # begins the labels of the equations that add a prior's penalty to J


def citations(equations: Equations) -> Mapping[str, str]:
    """Return the clause for each label, or "" if it has no equation. One with a penalty takes its place."""
    clauses = defaultdict(str)
    for label in sorted(equations, key=lambda label: label.startswith(_PENALIZED)):
        clauses[label.removeprefix(_PENALIZED)] = f", equation ({equations[label]}) of the derivation"
    return clauses
