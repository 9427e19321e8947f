"""A line of a display: terms joined by relations."""

from dataclasses import dataclass
from typing import Literal

from derive.notation.tree import Term

Relation = Literal[
    "equal",
    "near",  # the second term is the first one, rounded; or, to second order in the evidence, about 0
    "define",  # the first term is a name for the second, and equals all of the evidence
    "optimum",  # max A <=> min B; evidence: (c, k) free of the variables, with A = c - k B and k > 0
    "stationary",  # holds just where a derivative D is 0; evidence: (k, D) with left - right = k D, k != 0
    "update",  # replacing the first term by the second lowers the evidence
    "assign",  # the first term is replaced by the second, which equals all of the evidence
    "solves",  # the first term, a variable or its power, makes the evidence stationary when it is the second
]


@dataclass(frozen=True)
class Line:
    """A chain of terms. `relation` joins the first two, and each later one equals the one before it."""

    terms: tuple[Term, ...]
    relation: Relation = "equal"
    evidence: tuple[Term, ...] = ()
