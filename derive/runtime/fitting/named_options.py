"""The keywords of `fit` that give a value for each estimate: by name, or for the columns of X in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from derive.runtime.arrays import Values

MOST_LISTED_NAMES = 20


def is_by_name(given: Any) -> bool:
    """Tell a dict, or a pandas Series whose index is text."""
    if isinstance(given, Mapping):
        return True
    return hasattr(given, "iloc") and all(isinstance(name, str) for name in given.index)


@dataclass(eq=False)
class NamedOption:
    """One such keyword. It keeps track of the names that were asked for, so as to refuse any other."""

    label: str  # for messages
    given: Any  # None, a number, a number for each column of X, or numbers by name
    default: float  # for a column of X that is not named
    used: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.by_name: dict[str, Any] = dict(self.given) if is_by_name(self.given) else {}

    def of_names(self, names: Sequence[str], default: float, aliases: Sequence[str] = ()) -> Values:
        """Return a number for each name, or `default` alone if none of them is given.

        An alias is a second name for each, as a column of X is for its coefficient in every class.
        """
        if not self.by_name:
            return default
        pairs = list(zip(names, aliases or names, strict=True))
        self.used |= self.by_name.keys() & {*names, *aliases}
        values: list[Any] = [self.by_name.get(name, self.by_name.get(alias)) for name, alias in pairs]
        if all(value is None for value in values):
            return default
        if any(map(np.ndim, values)):
            name = next(name for name, value in zip(names, values, strict=True) if np.ndim(value))
            raise ValueError(f"{self.label}[{name!r}] must be one number")
        return self._numbers([default if value is None else value for value in values], len(names))

    def of_columns(self, names: Sequence[str], aliases: Sequence[str] = ()) -> Values:
        """Return one number, or one for each of the coefficients that are meant where no name is given."""
        if self.given is None or is_by_name(self.given):
            return self.of_names(names, self.default, aliases)
        if isinstance(self.given, list | tuple):
            values = [self.default if value is None else value for value in self.given]
            return self._numbers(values, len(names))
        return self._numbers(self.given, len(names))

    def _numbers(self, values: Any, count: int) -> Values:
        try:
            numbers = np.asarray(values, dtype=float)
        except (TypeError, ValueError):
            raise ValueError(f"{self.label} must be a number, or a number for each column of X") from None
        if numbers.shape not in ((), (count,)):
            raise ValueError(f"{self.label} has the shape {numbers.shape}, but X has {count} columns")
        if np.isnan(numbers).any() and not np.isnan(self.default):
            raise ValueError(f"{self.label} must not hold NaN")
        return numbers if numbers.ndim else float(numbers)

    def refuse_unknown(self, model: str, known: Sequence[str]) -> None:
        """Refuse a name that nothing has asked for."""
        for name in self.by_name:
            if name not in self.used:
                listed = ", ".join(known[:MOST_LISTED_NAMES]) + (", ..." if known[MOST_LISTED_NAMES:] else "")
                raise ValueError(
                    f"{self.label} names {name!r}, which is not a parameter of {model}, nor a coefficient of "
                    f"this fit (it has {listed or 'none'})"
                )


def bound_options(given: Any) -> tuple[NamedOption, NamedOption]:
    """Return the lower and the upper ends of `bounds`, which is (low, high), or such a pair by name."""
    pairs: Any = given.values() if isinstance(given, Mapping) else [(None, None) if given is None else given]
    if not all(isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2 for pair in pairs):
        raise ValueError("bounds must be (low, high); each is None, a number, or a number for each column")
    if isinstance(given, Mapping):
        low, high = ({name: pair[side] for name, pair in given.items()} for side in (0, 1))
    else:
        ((low, high),) = pairs
    return (
        NamedOption("the lower end of bounds", low, -np.inf),
        NamedOption("the upper end of bounds", high, np.inf),
    )
