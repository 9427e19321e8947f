"""What a fit warns about."""

from __future__ import annotations

import warnings


class FitWarning(UserWarning):
    """A fit needs the user's attention."""


class ConvergenceWarning(FitWarning):
    """A fit did not reach an optimum; the message names the cause."""


class CollinearityWarning(FitWarning):
    """Some columns are combinations of others, so the data do not determine their coefficients."""


def warn_unless_converged(converged: bool, stacklevel: int) -> None:
    """Warn of predictions from a fit that did not converge. `stacklevel` counts from the caller."""
    if not converged:
        text = "these predictions come from a fit that did not converge; its `warnings` give the cause"
        warnings.warn(text, ConvergenceWarning, stacklevel=stacklevel + 1)
