"""Lets a plot that is written for arrays draw a fit to a table, from that table."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from derive.runtime.result import Fit


def takes_tables(plot: Callable[..., Any]) -> Callable[..., Any]:
    """Return `plot(fit, X, y, ...)` in a form that also takes `(fit, table, ...)`, for a fit to a table."""

    @wraps(plot)
    def draw(fit: Fit, X: Any, y: Any = None, **options: Any) -> Any:
        if hasattr(fit, "as_arrays"):
            fit, X, y, options = fit.as_arrays(X, y, options)
        if y is None:
            raise TypeError(f"{plot.__name__} needs y, unless a fit to a table is given that table")
        return plot(fit, X, y, **options)

    return draw
