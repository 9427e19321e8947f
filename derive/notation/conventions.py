"""The notations that an author can choose from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from derive.errors import did_you_mean

# The roles that stand for a vector or a matrix, whatever letter shows them.
ARRAYS = ("x", "W", "X", "theta", "X_tilde", "Delta", "G", "I", "W_hat", "Z", "cuts")


@dataclass(frozen=True)
class Notation:
    name: str
    absorbed: bool = False  # the intercept is the first weight, and every sample's first feature is 1
    bold: bool = False  # vectors and matrices are bold
    subscript_rows: bool = False  # x_n, and not x^(i)
    letters: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the first choices of some roles

    def for_scalars(self) -> "Notation":
        """Return this notation for a derivation that has samples, but no weights and no vectors."""
        counters = {role: names for role, names in self.letters.items() if role in ("i", "m")}
        return Notation(self.name, subscript_rows=self.subscript_rows, letters=counters)


DEFAULT = Notation("default")
_BISHOP = {
    "i": ("n",),
    "m": ("N",),
    "n": ("M",),
    "W": ("w",),
    "W_hat": ("w_hat",),
    "y": ("t",),
    "y_hat": ("y",),
    "eta": ("a",),
    "J": ("E",),
    "alpha": ("eta",),
    "t": ("z",),
    "E": ("mean",),
    "V": ("var",),
}
NOTATIONS = {
    notation.name: notation
    for notation in (
        DEFAULT,
        Notation("absorbed", absorbed=True, letters={"W": ("theta", "beta"), "W_hat": ("theta_hat",)}),
        Notation("bishop", absorbed=True, bold=True, subscript_rows=True, letters=_BISHOP),
    )
}


def notation_named(name: str | None) -> Notation:
    """Return the notation with a name, or the default for None."""
    if name is None:
        return DEFAULT
    if not isinstance(name, str) or name.lower() not in NOTATIONS:
        hint = did_you_mean(str(name), list(NOTATIONS))
        known = f"there is no notation {name!r}; choose from {', '.join(NOTATIONS)}"
        raise ValueError(f"{known} ({hint})" if hint else known)
    return NOTATIONS[name.lower()]
