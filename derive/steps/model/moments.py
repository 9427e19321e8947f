"""The mean and the variance of the target, where they have closed forms."""

from collections.abc import Sequence

import sympy as sp

from derive.notation.symbols import parameter_symbol
from derive.notation.tree import ZERO, Term, compare, symbol
from derive.steps.model.canonical import Canonical
from derive.steps.model.symbols import Regression, y
from derive.steps.outline import define
from derive.steps.wording import CONDITIONS, listed

_SENTENCES = {  # by the moment, and by whether it exists only on a condition
    ("mean", False): "moments.mean",
    ("mean", True): "moments.mean-if",
    ("variance", False): "moments.variance",
    ("variance", True): "moments.variance-if",
}


def _derived(r: Regression, moment: sp.Expr) -> Term:
    """Return the expression itself, for the checker. The code made from it is held against quadrature."""
    keywords = r.model.spec.keywords
    function = sp.Lambda((r.mu, *(each.symbol for each in keywords)), moment)
    return Term("call", (r.prediction, *map(parameter_symbol, keywords)), "moment", function)


def _condition(r: Regression, need: sp.Expr) -> Term:
    bound, rest = need.as_coeff_Add()
    return compare(r.show(rest), ">", r.show(-bound) if bound else ZERO)


def _write_moment(
    r: Regression, label: str, letter: str, forms: Sequence[sp.Expr], needs: Sequence[sp.Expr]
) -> None:
    """Write the shortest form of a moment. The first is the one that was derived for the code."""
    shown = min((r.show(r.show.lettered(form)) for form in forms), key=lambda term: term.size)
    r.step(
        label,
        _SENTENCES[label, bool(needs)],
        define(symbol(letter)(y), shown, evidence=(_derived(r, forms[0]),)),
        conditions=listed((_condition(r, need) for need in needs), CONDITIONS),
    )


def write_moments(r: Regression, family: Canonical | None = None) -> None:
    """Write the section on the fitted distribution, which is empty without a closed mean."""
    found = r.model.summaries
    natural = family.moments() if family else []
    r.section("heading.mean-and-variance" if found.variance is not None else "heading.mean", "moments")
    if found.mean is not None:
        _write_moment(r, "mean", "E", [found.mean, *natural[:1]], found.mean_needs)
        if found.variance is not None:
            _write_moment(r, "variance", "V", [found.variance, *natural[1:]], found.variance_needs)
