"""A typed formula: its text, its syntax tree and its exact SymPy expression."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import sympy as sp

from derive.errors import SpecError
from derive.spec import limits
from derive.spec.functions import FUNCTIONS
from derive.spec.normalizer import Mass
from derive.spec.parser import check_written_out, parse
from derive.spec.syntax import CONDITIONS, Node

_RELATIONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "==": sp.Eq, "!=": sp.Ne}
_OPERATIONS: dict[str, Callable[..., sp.Basic]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "negative": operator.neg,
    "and": sp.And,
    "or": sp.Or,
    "not": sp.Not,
}
_FACTORIALS = ("gamma", "loggamma", "beta", "factorial", "binomial")
_TOO_LARGE = f"this constant is past the limit of {limits.MAX_DIGITS} digits"


@dataclass(frozen=True)
class Formula:
    """One formula of a spec. Its tree and its expression have each definition written out."""

    key: str
    text: str
    tree: Node
    expr: sp.Expr
    definitions: tuple["Formula", ...] = ()  # all that it uses, each after those that it uses itself

    @property
    def name(self) -> str:
        """The name of a definition."""
        return self.key.removeprefix("define.")


@contextmanager
def faults_in(key: str, text: str | None = None) -> Iterator[None]:
    """Give a SpecError that has no key yet its place in the spec."""
    try:
        yield
    except SpecError as error:
        if error.key is None:
            error.key = key
            error.text = text
        raise


def compared(relation: Callable[..., sp.Basic], left: sp.Expr, right: sp.Expr) -> sp.Basic:
    """Return a comparison. Between two sums, SymPy would move a coefficient to and fro for ever."""
    return relation(left - right, 0) if left.is_Add and right.is_Add else relation(left, right)


def _digits(expr: sp.Basic) -> float:
    return max((math.log10(max(abs(r.p), r.q)) for r in expr.atoms(sp.Rational)), default=0.0)


def _check_cost(node: Node, arguments: list[sp.Basic]) -> None:
    """Refuse an operation whose exact result SymPy would take too long to compute."""
    if node.kind == "^":
        base, exponent = arguments
        whole = exponent.as_coeff_Add()[0]
        if abs(whole) > limits.MAX_EXPONENT:
            raise SpecError(f"this exponent is past the limit of {limits.MAX_EXPONENT}", column=node.column)
        if base.is_number and _digits(base) * abs(whole) > limits.MAX_DIGITS:
            raise SpecError(_TOO_LARGE, column=node.column)
    elif node.kind == "call" and node.text in _FACTORIALS:
        if any(a.is_Rational and abs(a) > limits.MAX_EXPONENT for a in arguments):
            raise SpecError(_TOO_LARGE, column=node.column)
    elif node.kind == "call" and node.text in ("exp", "expm1", "expit", "softplus"):
        for term in sp.Add.make_args(arguments[0]):  # exp(k*log(b)) becomes b^k
            if term.has(sp.log) and abs(term.as_coeff_Mul()[0]) > limits.MAX_EXPONENT:
                raise SpecError(f"this power is past the limit of {limits.MAX_EXPONENT}", column=node.column)


def _check_result(node: Node, result: sp.Basic) -> None:
    if result.has(sp.zoo, sp.nan, sp.oo, -sp.oo):
        raise SpecError("this part is infinite or undefined, as in a division by zero", column=node.column)
    if any(p.exp.is_Rational and abs(p.exp) > limits.MAX_EXPONENT for p in result.atoms(sp.Pow)):
        raise SpecError(f"this exponent is past the limit of {limits.MAX_EXPONENT}", column=node.column)
    if _digits(result) > limits.MAX_DIGITS:
        raise SpecError(_TOO_LARGE, column=node.column)
    if result.has(sp.I) or (isinstance(result, sp.Expr) and result.is_extended_real is False):
        raise SpecError("this part is not a real number", column=node.column)
    if result.is_number and not result.is_Rational:
        size = abs(result.evalf(5))
        if size > 10**limits.MAX_DIGITS or 0 < size * 10**limits.MAX_DIGITS < 1:
            raise SpecError(_TOO_LARGE, column=node.column)


def _condition(node: Node, symbols: Mapping[str, sp.Expr]) -> sp.Basic:
    result = _convert(node, symbols)
    if isinstance(result, sp.Expr):
        raise SpecError("a comparison is needed here", column=node.column, hint="as in `y == 1`")
    return result


def _convert(node: Node, symbols: Mapping[str, sp.Expr]) -> sp.Basic:
    if node.kind == "number":
        return sp.Rational(node.value.numerator, node.value.denominator)
    if node.kind == "name":
        return symbols[node.text]
    if node.kind == "pi":
        return sp.pi
    if node.kind == "if":
        condition, then, otherwise = node.args
        return sp.Piecewise(
            (to_sympy(then, symbols), _condition(condition, symbols)), (to_sympy(otherwise, symbols), True)
        )
    convert = _condition if node.kind in ("and", "or", "not") else to_sympy
    arguments = [convert(argument, symbols) for argument in node.args]
    if node.kind == "mass":
        return Mass(*arguments)
    _check_cost(node, arguments)
    if node.kind == "call":
        result = FUNCTIONS[node.text].symbolic(*arguments)
    elif node.kind == "compare":
        result = compared(_RELATIONS[node.text], *arguments)
    else:
        result = _OPERATIONS[node.kind](*arguments)
    _check_result(node, result)
    return result


def to_sympy(node: Node, symbols: Mapping[str, sp.Expr]) -> sp.Expr:
    """Return the value of a tree, with an expression for each name. A condition counts as 1 or 0."""
    result = _convert(node, symbols)
    return sp.Piecewise((1, result), (0, True)) if node.kind in CONDITIONS else result


def _placed(node: Node, column: int) -> Node:
    return replace(node, column=column, args=tuple(_placed(argument, column) for argument in node.args))


def _written_out(node: Node, definitions: Mapping[str, Formula]) -> Node:
    """Return a tree with a definition's own tree for each of its names, at the column of that name."""
    if node.kind == "name" and node.text in definitions:
        return replace(_placed(definitions[node.text].tree, node.column), defined=node.text)
    return replace(node, args=tuple(_written_out(argument, definitions) for argument in node.args))


def read_formula(
    key: str, text: object, symbols: Mapping[str, sp.Expr], definitions: Mapping[str, object] | None = None
) -> Formula:
    """Parse the formula under a key of a spec. `definitions` holds the text of each, and has no cycle."""
    texts = definitions or {}
    done: dict[str, Formula] = {}

    def read(key: str, text: object) -> Formula:
        if isinstance(text, int | float) and not isinstance(text, bool):  # density = 1
            text = str(text)
        if not isinstance(text, str):
            raise SpecError("must be a formula in quotes", key)
        with faults_in(key, text):
            tree = parse(text, [*symbols, *texts], key)
            used = [node.text for node in tree.walk() if node.kind == "name" and node.text in texts]
            for name in used:
                if name not in done:
                    done[name] = read(f"define.{name}", texts[name])
            if used:
                tree = _written_out(tree, done)
                check_written_out(tree)
            return Formula(key, text, tree, to_sympy(tree, symbols))

    return replace(read(key, text), definitions=tuple(done.values()))
