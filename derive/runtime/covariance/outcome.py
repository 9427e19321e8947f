"""What is asked of a covariance, and what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from derive.runtime.arrays import Matrix
from derive.runtime.intervals import Correction

SANDWICH_KINDS = ("robust", "HC1", "HC3")
WEIGHT_TYPES = ("frequency", "precision", "sampling")


@dataclass(frozen=True)
class CovarianceRequest:
    """The estimator that was named, and how the rows were drawn."""

    kind: str | None = "auto"
    weight_type: str = "frequency"
    clustered: bool = False
    # Whether the residuals set a setting's value. It names no estimator, so requests compare without it.
    is_scaled: bool = field(default=False, compare=False)

    @property
    def needs_sandwich(self) -> bool:
        """Whether the variance of the scores must be measured, even where the model would give it."""
        return self.kind in SANDWICH_KINDS or self.clustered or self.weight_type == "sampling"


class WarningOfErrors(NamedTuple):
    """A reason to distrust some standard errors."""

    reason: str
    places: Sequence[int] = ()  # among a fit's names; none stands for all


class WarningOfEstimates(WarningOfErrors):
    """A reason to distrust the estimates themselves, which holds even where no errors are computed."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance matrix in the order of a fit's names, or the reason for having none."""

    note: str
    matrix: Matrix | None = None
    kind: str | None = None
    df_resid: float | None = None
    correction: Correction | None = None
    warnings: tuple[WarningOfErrors, ...] = ()
