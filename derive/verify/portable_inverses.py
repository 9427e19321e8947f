"""Inverse CDFs by bisection, for the checks that decide what is emitted.

SciPy's own inverses gain and lose digits from release to release, and emitted text must not follow them. Its
CDFs agree between releases to far more digits than those checks ask for.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.arrays import Values
from derive.runtime.numerics.incomplete import gamma_cdf, student_cdf
from derive.runtime.numerics.roots import bisect_increasing


def _inverse(cdf: Callable[..., Values], low: float, high: float, side: int = 1) -> Callable[..., Values]:
    """Invert in the last argument a function that rises (side 1) or falls (side -1)."""

    def inverse(*arguments: Values) -> Values:
        *shapes, level = np.broadcast_arrays(*arguments)
        shapes = [np.ravel(shape) for shape in shapes]
        roots = bisect_increasing(lambda x: side * cdf(*shapes, x), side * np.ravel(level), low, high)
        return np.where((level >= 0) & (level <= 1), roots.reshape(level.shape), np.nan)

    return inverse


def replace_inverses(namespace: dict[str, Any]) -> None:
    """Make emitted functions, which were run in this namespace, invert by bisection."""
    inverses = {
        "gammaincinv": _inverse(gamma_cdf, 0, np.inf),
        "gammainccinv": _inverse(special.gammaincc, 0, np.inf, side=-1),
        "betaincinv": _inverse(special.betainc, 0, 1),
    }
    namespace["special"] = SimpleNamespace(**{**vars(special), **inverses})
    namespace["student_quantile"] = _inverse(student_cdf, -np.inf, np.inf)
