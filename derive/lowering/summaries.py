"""A likelihood's closed mean, variance and quantiles, as stable expressions in eta."""

from collections.abc import Sequence

import sympy as sp

from derive.lowering.model import RowLowering
from derive.lowering.rewrite import stabilize
from derive.symbolic.distribution.summaries import TAIL
from derive.symbolic.intervals import UNIT
from derive.symbolic.model import ModelDerivation

_MOST_CANCELLED = 10**5  # a difference that is this much smaller than its terms has only eleven digits left
_LARGEST_GAMMA_ARGUMENT = 50  # a divisor that overflows would give a finite 0


def _kept_digits(moment: sp.Expr, derivation: ModelDerivation) -> list[sp.Expr]:
    """Return what is positive unless a difference of functions cancels, or a gamma function overflows."""
    sums = [part for part in sp.Mul.make_args(moment) if part.is_Add and part.atoms(sp.Function)]
    doubtful = [total for total in sums if not all(map(derivation.signs.positive, total.args))]
    divisors = sp.ordered(sp.denom(sp.together(moment)).atoms(sp.gamma))
    return [
        *(_MOST_CANCELLED * sp.Abs(total) - sp.Abs(next(sp.ordered(total.args))) for total in doubtful),
        *(_LARGEST_GAMMA_ARGUMENT - call.args[0] for call in divisors),
    ]


def lower_summaries(derivation: ModelDerivation) -> dict[str, sp.Expr]:
    """Return each closed form by name. A moment is NaN where it does not exist, or has lost its digits."""
    lowering = RowLowering(derivation)
    found = derivation.summaries
    signs = lowering.signs.given({TAIL: UNIT})

    def stable(expr: sp.Expr) -> sp.Expr:
        return stabilize(derivation.in_eta(expr), signs, lowering.fixed)

    def guarded(expr: sp.Expr, needs: Sequence[sp.Expr]) -> sp.Expr:
        needs = [*needs, *_kept_digits(expr, derivation)]
        return sp.Piecewise((stable(expr), sp.And(*(stable(need) > 0 for need in needs))), (sp.nan, True))

    functions = {}
    if found.mean is not None:
        functions["mean"] = guarded(found.mean, found.mean_needs)
    if found.variance is not None:
        functions["variance"] = guarded(found.variance, found.variance_needs)
    for name in ("quantile", "upper_quantile"):
        if (quantile := getattr(found, name)) is not None:
            functions[name] = stable(quantile)
    return functions
