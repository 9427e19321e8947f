"""An l1 penalty on standardized columns, beside other penalties that stay in the units of X."""

from dataclasses import dataclass, fields

from derive.runtime.arrays import Values
from derive.runtime.data.rows import Rows
from derive.runtime.fitting.request import FitRequest
from derive.runtime.problem.penalties import Penalty


@dataclass(frozen=True)
class ScaledPenalty(Penalty):
    """A penalty whose l1 is multiplied by each column's spread."""

    spread: Values = 1.0

    @property
    def l1_factor(self) -> Values:
        """What l1 is multiplied by, for each column."""
        return self.factor * self.spread

    @property
    def rates(self) -> Values:
        """The multiplier of each |w|."""
        return self.factor * (self.l1 * self.spread + (self.prior.rate if self.prior else 0.0))


@dataclass(frozen=True, eq=False)
class PathRequest(FitRequest):
    """A fit along a path. `spread` is 1 for an l1 that the user gave, and otherwise one for each column."""

    spread: Values = 1.0

    @staticmethod
    def of(request: FitRequest) -> "PathRequest":
        """Return the same request, with l1 in the units of X."""
        return PathRequest(**{part.name: getattr(request, part.name) for part in fields(request)})

    def penalty(self, rows: Rows) -> ScaledPenalty:
        """Return the penalty on the coefficients of X."""
        plain = super().penalty(rows)
        return ScaledPenalty(
            **{part.name: getattr(plain, part.name) for part in fields(plain)}, spread=self.spread
        )
