"""A likelihood's mean, variance and quantiles, as far as they have closed forms."""

from dataclasses import dataclass

import sympy as sp

TAIL = sp.Symbol("<u>", positive=True)  # the probability beyond a quantile


@dataclass(frozen=True)
class Summaries:
    """Each is in the parameters and the data, or is None."""

    mean: sp.Expr | None = None
    variance: sp.Expr | None = None
    quantile: sp.Expr | None = None  # with TAIL below it
    upper_quantile: sp.Expr | None = None  # with TAIL above it
    # What must be positive for a moment to exist.
    mean_needs: tuple[sp.Expr, ...] = ()
    variance_needs: tuple[sp.Expr, ...] = ()
