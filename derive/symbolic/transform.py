"""A transform spec to its derivation: a density's CDF and quantiles, or a map's slope."""

from dataclasses import dataclass

import sympy as sp

from derive.spec.types import TransformSpec
from derive.symbolic.signs import Signs

BELOW = sp.Symbol("<u>", positive=True)  # the probability below x
ABOVE = sp.Symbol("<v>", positive=True)  # the probability above x


@dataclass(frozen=True)
class TransformDerivation:
    """The mathematics of a transform, in `spec.x` and the parameters. None: no closed form, or no meaning."""

    spec: TransformSpec
    signs: Signs
    landmarks: tuple[sp.Expr, ...] = ()  # where the formula changes case, peaks or is singular

    mass: sp.Expr | None = None  # of the typed density; a Float if quadrature found it
    density: sp.Expr | None = None  # divided by its mass, if that is exact
    cdf: sp.Expr | None = None
    survival: sp.Expr | None = None
    quantile: sp.Expr | None = None  # x in BELOW
    upper_quantile: sp.Expr | None = None  # x in ABOVE
    closed_cdf: bool = False  # the code uses `cdf` and `survival`, and not quadrature
    closed_inverse: bool = False  # the code uses the quantiles, and not Newton's method

    slope: sp.Expr | None = None  # of a map
    log_slope: sp.Expr | None = None
