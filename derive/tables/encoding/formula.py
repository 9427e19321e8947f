"""R-style formulas to lists of terms. formulaic reads the operators, and evaluates nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from derive.tables.encoding.factors import QUOTED, hide_backticks

MAX_CHARACTERS = 5000
MAX_TERMS = 10_000
_POWER_PAST_LIMIT = 20  # even two terms to this power pass MAX_TERMS, so no higher one is computed


@dataclass(frozen=True)
class Side:
    """One side of a formula. A factor is a column's bare name, or the text of an expression."""

    terms: tuple[tuple[str, ...], ...]  # each a product of factors
    expressions: frozenset[str] = frozenset()
    intercept: bool = True
    offsets: tuple[str, ...] = ()  # what stood inside offset(...)


def split_formula(text: str) -> tuple[str, str]:
    """Return the text on each side of the ~; the left is empty if there is none."""
    at = QUOTED.sub(lambda quoted: " " * len(quoted[0]), text).find("~")
    return text[: max(at, 0)].strip(), text[at + 1 :].strip()


def _most_terms(node: Any, columns: int) -> float:
    """Bound the number of terms that a parsed formula expands to, before it does."""
    if not hasattr(node, "operator"):
        return 1
    sizes, symbol = [_most_terms(part, columns) for part in node.args], node.operator.symbol
    if symbol == "**":
        power = str(node.args[1])
        return min(sizes[0], MAX_TERMS + 1) ** min(int(power), _POWER_PAST_LIMIT) if power.isdigit() else 1
    if symbol == ":":
        return sizes[0] * sizes[1]
    if symbol == "*":
        return sizes[0] * sizes[1] + sum(sizes)
    return columns if symbol == "." else sum(sizes)


def parse_side(text: str, others: Sequence[str]) -> Side:
    """Read the right side of a formula, in which a dot stands for the columns `others`."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"a formula is limited to {MAX_CHARACTERS} characters")
    plain, hidden = hide_backticks(text)
    if "~" in QUOTED.sub("", plain):  # formulaic evaluates parts of a left side while it parses
        raise ValueError(f"{text!r} has a ~ too many")
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    context = {"__formulaic_variables_available__": list(others)}
    try:
        if _most_terms(parser.get_ast(plain, context=context), len(others)) > MAX_TERMS:
            raise ValueError(f"it expands past the limit of {MAX_TERMS} terms")
        parsed = sorted(parser.get_terms(plain, context=context).root, key=lambda term: term.degree)
    except (FormulaicError, SyntaxError, RecursionError, MemoryError, ValueError) as error:
        problem = getattr(error, "msg", str(error)).split("\n")[0].rstrip(".")
        hint = "A name with spaces or signs goes in backticks, as in `net pay`"
        raise ValueError(f"the formula {text[:80]!r} cannot be read: {problem}. {hint}") from None

    terms, expressions, offsets, intercept = [], set(), [], False
    for term in parsed:
        factors = []
        for factor in term.factors:
            method, label = factor.eval_method.value, hidden.get(factor.expr, factor.expr)
            if method == "python":
                label = re.sub(
                    r"_column\d+_", lambda alias: f"`{hidden.get(alias[0], alias[0])}`", factor.expr
                )
                expressions.add(label)
            elif method == "literal" and str(term) != "1":
                raise ValueError(f"the formula has the constant {label}; write arithmetic as I(2*x)")
            factors.append(label)
        if term.degree == 0:
            intercept = True
        elif len(factors) == 1 and (offset := re.fullmatch(r"offset\((.+)\)", factors[0])):
            offsets.append(offset[1])
        else:
            terms.append(tuple(factors))
    return Side(tuple(terms), frozenset(expressions), intercept, tuple(offsets))
