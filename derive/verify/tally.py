"""Comparing emitted values with their truths, one at a time, and saying how that went."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

from mpmath import mpf

from derive.verify.findings import Finding

RELATIVE, ABSOLUTE = 1e-8, 1e-12  # half of a double's digits, and a floor for values that cross 0
TOLERANCES = {"float32": (1e-4, 1e-6), "float64": (RELATIVE, ABSOLUTE)}


def derivative_labels(variables: Sequence[str]) -> list[str]:
    """Return the names of a value, its gradient and its Hessian's upper triangle, in a kernel's order."""
    pairs = combinations_with_replacement(variables, 2)
    return ["value", *(f"d/d {v}" for v in variables), *(f"d2/d {u} d {v}" for u, v in pairs)]


def place_of(values: dict[str, float]) -> str:
    """Return a point as a message names it."""
    return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())


def is_close(value: float, truth: mpf, relative: float = RELATIVE, absolute: float = ABSOLUTE) -> bool:
    """Tell whether a value is within the sum of both tolerances. NaN is not."""
    return bool(abs(value - truth) <= relative * abs(truth) + absolute)


@dataclass
class Tally:
    """The comparisons of one check. It passes if there was at least one, and none was off."""

    check: str
    relative: float = RELATIVE
    absolute: float = ABSOLUTE
    compared: int = 0
    unknown: int = 0
    wrong: list[str] = field(default_factory=list)

    def compare(self, label: str, place: object, value: float, truth: mpf, scale: mpf = 1) -> None:
        """Count one value. The absolute tolerance is in units of `scale`. A truth of NaN decides nothing."""
        if math.isnan(truth):
            self.unknown += 1
            return
        self.compared += 1
        if not is_close(float(value), truth, self.relative, self.absolute * scale):
            self.wrong.append(f"{label} is {float(value)!r} at {place}, and should be {float(truth)!r}")

    def finding(self, subject: str = "formula", key: str = "support") -> Finding:
        """Return the outcome. If nothing could be compared, it blames the subject and points to a key."""
        detail = f"{self.compared} values are within {self.relative:g} of mpmath"
        if self.wrong:
            detail = f"{len(self.wrong)} of {self.compared} values are off; {self.wrong[0]}"
        elif not self.compared:
            detail = (
                f"the {subject} has no finite real value at any point tried; check `{key}` and the domains"
            )
        elif self.unknown:
            detail += f" ({self.unknown} more overflow, are undefined or are past mpmath's reach)"
        return Finding(self.check, self.compared > 0 and not self.wrong, detail)
