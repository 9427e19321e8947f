"""R-style formulas to lists of terms. formulaic reads the operators, and evaluates nothing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from derive.tables.encoding.factors import QUOTED, hide_backticks
from derive.tables.table import name_key
from derive.tables.wording import option

MAX_CHARACTERS = 5000
MAX_TERMS = 10_000
_COLUMNS_OF_A_DOT = "__formulaic_variables_available__"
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
    sizes = [_most_terms(part, columns) for part in node.args]
    symbol = node.operator.symbol
    if symbol == "**":
        power = str(node.args[1])
        return min(sizes[0], MAX_TERMS + 1) ** min(int(power), _POWER_PAST_LIMIT) if power.isdigit() else 1
    if symbol == ":":
        return sizes[0] * sizes[1]
    if symbol == "*":
        return sizes[0] * sizes[1] + sum(sizes)
    return columns if symbol == "." else sum(sizes)


def _with_backticks(text: str, hidden: Mapping[str, str]) -> str:
    return re.sub(r"_column\d+_", lambda alias: f"`{hidden.get(alias[0], alias[0])}`", text)


def _names_in(node: Any) -> list[str]:
    """Return the columns and the calls in a parsed formula."""
    if hasattr(node, "operator"):
        return [name for part in node.args for name in _names_in(part)]
    return [str(node)] if node is not None and node.kind.value != "value" else []


def _lost_power(node: Any) -> str | None:
    """Return a power that the formula seems to ask for, and that its operators would drop: x^2 is x there."""
    if not hasattr(node, "operator"):
        return None
    names = [_names_in(part) for part in node.args]
    symbol = node.operator.symbol
    if symbol == "**" and _lost_power(node.args[0]) is None:
        base = node.args[0]
        power = "2" if hasattr(node.args[1], "operator") else str(node.args[1])
        is_product = hasattr(base, "operator") and base.operator.symbol in ("*", ":")
        if names[0] and (is_product or (len(names[0]) == 1 and _most_terms(base, MAX_TERMS) < MAX_TERMS)):
            return f"{names[0][0]}^{power}"
    if symbol in ("*", ":") and min(map(len, names)) == 1 and (shared := set(names[0]) & set(names[1])):
        return f"{shared.pop()}^2"
    return next(filter(None, map(_lost_power, node.args)), None)


def _expanded(text: str, plain: str, hidden: Mapping[str, str], others: Sequence[str]) -> Any:
    """Return formulaic's terms for a formula's side, which is `plain` once its backticks are hidden."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    context: dict[str, list[str]] = {_COLUMNS_OF_A_DOT: []}
    try:
        tree = parser.get_ast(plain, context=context)
        if not (power := _lost_power(tree)):
            if _most_terms(tree, len(others)) > MAX_TERMS:
                raise ValueError(f"it expands past the limit of {MAX_TERMS} terms")
            # A dot must spell each column as the formula does, or `. - X` would leave x in.
            exact = {hidden.get(name, name): name for name in _names_in(tree)}
            alike = {name_key(name): typed for name, typed in exact.items() if name not in others}
            context[_COLUMNS_OF_A_DOT] = [exact.get(name, alike.get(name_key(name), name)) for name in others]
            return parser.get_terms(plain, context=context).root
    except (FormulaicError, SyntaxError, RecursionError, MemoryError, ValueError) as error:
        problem = getattr(error, "msg", str(error)).split("\n")[0].rstrip(".")
        hint = "A name with spaces or signs goes in backticks, as in `net pay`"
        raise ValueError(f"the formula {text[:80]!r} cannot be read: {problem}. {hint}") from None
    raise ValueError(
        f"in the formula {text[:80]!r}, ^ and * cross different terms, and make no power of one. "
        f"Write a power inside I(...), as in I({_with_backticks(power, hidden)})"
    )


def parse_side(text: str, others: Sequence[str]) -> Side:
    """Read the right side of a formula, in which a dot stands for the columns `others`."""
    return _parsed_side(text, tuple(others) if "." in text else ())


@lru_cache
def _parsed_side(text: str, others: tuple[str, ...]) -> Side:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"a formula is limited to {MAX_CHARACTERS} characters")
    plain, hidden = hide_backticks(text)
    if "~" in QUOTED.sub("", plain):  # formulaic evaluates parts of a left side while it parses
        raise ValueError(f"{text!r} has a ~ too many")
    if group := re.search(r"\|+\s*([\w.]*)", QUOTED.sub("", plain)):
        name = _with_backticks(group[1], hidden)
        raise ValueError(
            f"the formula {text[:80]!r} has a |, and random effects are not fitted. The term C({name}) gives "
            f"each group an intercept; {option('cluster', name)} allows for groups in the standard errors"
        )

    terms = []
    expressions = set()
    offsets = []
    intercept = False
    for term in sorted(_expanded(text, plain, hidden, others), key=lambda term: term.degree):
        factors = []
        for factor in term.factors:
            method = factor.eval_method.value
            label = hidden.get(factor.expr, factor.expr)
            if method == "python":
                label = _with_backticks(factor.expr, hidden)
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
