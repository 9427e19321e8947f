"""What a fit warns about."""

from __future__ import annotations


class FitWarning(UserWarning):
    """A fit needs the user's attention."""


class ConvergenceWarning(FitWarning):
    """A fit did not reach an optimum; the message names the cause."""


class CollinearityWarning(FitWarning):
    """Some columns are combinations of others, so the data do not determine their coefficients."""
