"""What an objective remembers of its training rows, to notice when a booster was given something else."""

import warnings
from dataclasses import dataclass
from typing import Any, Self
from zlib import crc32

import numpy as np

from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Vector
from derive.runtime.data.validation import as_vector
from derive.runtime.model import Support

_SINGLE_ROUNDING = 1e-6  # relative; boosters keep labels and margins as float32


def checksum(labels: Any) -> int:
    """Return a number that tells one set of labels from another, once a booster has rounded them."""
    return crc32(np.asarray(labels, dtype=np.float32).tobytes())


def equal_as_singles(a: Any, b: Any) -> bool:
    """Tell whether numbers differ by no more than float32 rounds the largest of them."""
    return bool(np.max(np.abs(a - b)) <= _SINGLE_ROUNDING * np.max(np.abs(b)))


@dataclass(frozen=True)
class TrainingRows:
    """A summary that stays small, since it is pickled with the objective."""

    checksum: int | None = None  # of the targets as float32
    weighted: bool = False
    first_scores: tuple[float, ...] = ()  # the least, the mean and the greatest of start + offset
    rounded: tuple[tuple[int, float], ...] = ()  # each row and target that float32 puts on an open end

    @classmethod
    def of(cls, y: Vector, weight: Vector | None, first_scores: Vector, support: Support) -> Self:
        on_end = np.flatnonzero(np.isin(y.astype(np.float32), _open_ends(support)))
        weighted = weight is not None and bool(np.ptp(weight) > 0)
        return cls(
            checksum(y), weighted, _range_and_mean(first_scores), tuple(zip(on_end, y[on_end], strict=True))
        )

    def are(self, labels: Any) -> bool:
        """Tell whether these are the training targets, and not a fold or other rows."""
        return checksum(labels) == self.checksum

    def weights(self, given: Any, count: int) -> Vector | None:
        """Return the weights that a booster passed, and warn if it should have had some."""
        if self.weighted and given is None:
            problem = "the objective was made with sample_weight, but the booster's data has no weights"
            warnings.warn(f"{problem}, so the trees ignore them: give it the same ones", FitWarning, 3)
        return None if given is None else as_vector(given, "sample_weight", count)

    def start_at(self, scores: Vector) -> bool:
        """Tell whether the training rows' first scores are these."""
        return equal_as_singles(np.array(_range_and_mean(scores)), np.array(self.first_scores))

    def targets(self, labels: Any, support: Support) -> Vector:
        """Return labels, with those that float32 has rounded onto an open end of the support back inside."""
        if getattr(labels, "dtype", None) != np.float32 or not _open_ends(support):
            return labels
        y = labels.astype(float)
        for end, other in ((support.low, support.high), (support.high, support.low)):
            if end != 0 and np.isfinite(end):  # rounding is relative, so a 0 was a 0
                y[labels == np.float32(end)] = np.nextafter(np.float32(end), np.float32(other))
        if self.rounded and self.are(labels):
            rows, values = zip(*self.rounded, strict=True)
            y[list(rows)] = values
        return y


def _open_ends(support: Support) -> list[Any]:
    if support.closed or support.whole:
        return []
    return [np.float32(end) for end in (support.low, support.high) if np.isfinite(end)]


def _range_and_mean(scores: Vector) -> tuple[float, ...]:
    return float(scores.min()), float(scores.mean(dtype=float)), float(scores.max())
