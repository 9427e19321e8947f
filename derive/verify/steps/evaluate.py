"""The value of a displayed term, in mpmath. Sums are written out, and derivatives are finite differences."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import mpmath
import sympy as sp
from mpmath import mp, mpf

from derive.notation.lines import Line
from derive.notation.tree import ONE, Term, branches
from derive.spec.functions import FUNCTIONS
from derive.spec.syntax import Node
from derive.symbolic.distribution.functions import INVERSES
from derive.verify.oracle import OPERATIONS, evaluate
from derive.verify.steps.integrals import Antiderivative, series_sum

Scope = dict[str, Any]  # the value of each free symbol, and under "rows" the values that each row brings
_FREE = Term("symbol", name="argument")
_NEWTON_STEPS = 6  # the start is the root itself if the claim holds
_ROOT_TOLERANCE = 1e-11  # a function that holds an integral has about twelve digits
_CALLS: dict[str, Callable[..., Any]] = {
    **{name: function.precise for name, function in FUNCTIONS.items()},
    "digamma": mpmath.digamma,
    "trigamma": lambda z: mpmath.psi(1, z),
    "tetragamma": lambda z: mpmath.psi(2, z),
}


def letter(term: Term) -> str:
    """Return the name of a symbol, whatever marks it carries."""
    return term.name or letter(term.args[0])


def _definition(line: Line) -> tuple[Term, Term]:
    """Return a name and its last, most explicit form. The square of a name defines its positive root."""
    head, body = line.terms[0], line.terms[-1]
    return (head, body ** (ONE / head.args[1])) if head.kind == "power" else (head, body)


def _times(left: Any, right: Any) -> Any:
    product = left * right
    return (
        product[0] if isinstance(product, mp.matrix) and (product.rows, product.cols) == (1, 1) else product
    )


def folded(operation: str, values: list[Any]) -> Any:
    """Return the "sum" or the "product" of some numbers, or the sum of some matrices."""
    return sum(values, mp.zero) if operation == "sum" else mp.fprod(values)


def stacked_slopes(slopes: list[Any], variable: Term) -> Any:
    """Return the slopes in a vector's entries as a column, or side by side if the vector is transposed."""
    if variable.kind != "transpose":
        return mp.matrix(slopes)
    return mp.matrix([list(slope) for slope in slopes]).T


class Evaluator:
    """Evaluates terms under the definitions that a derivation shows. Each `_kind` method takes one kind."""

    def __init__(self, lines: Iterable[Line], tree: Node | None) -> None:
        self.definitions = {
            letter(line.terms[0]): _definition(line) for line in lines if line.relation == "define"
        }
        self.tree = tree
        # The integral that defines a numeric Z has too few digits for differences, so the oracle gives Z.
        if mass := next((node for node in (tree.walk() if tree else ()) if node.kind == "mass"), None):
            names = tuple(name.text for name in mass.args)
            arguments = tuple(Term("symbol", name=name) for name in names)
            self.definitions["mass"] = Term("apply", arguments), Term("typed", arguments, "mass", names)
        self._integrals: dict[Any, Antiderivative] = {}

    def __call__(self, term: Term, scope: Scope) -> Any:
        return getattr(self, f"_{term.kind}")(term, scope)

    def each(self, terms: Iterable[Term], scope: Scope) -> list[Any]:
        return [self(term, scope) for term in terms]

    def moved(self, scope: Scope, name: str, value: Any) -> Scope:
        """Return a scope in which a variable has another value. A stack of variables moves its parts."""
        body = self.definitions[name][1] if name in self.definitions else ONE
        if body.kind != "transpose" or body.args[0].kind != "beside":
            return {**scope, name: value}
        first, rest = map(letter, body.args[0].args)
        return {**scope, first: value[0], rest: value[1:, 0]}

    def _number(self, term: Term, scope: Scope) -> mpf:
        return mp.mpf(term.value.numerator) / term.value.denominator

    def _infinity(self, term: Term, scope: Scope) -> mpf:
        return mp.inf

    def _symbol(self, term: Term, scope: Scope) -> Any:
        if term.name not in scope:
            return self(self.definitions[term.name][1], scope)
        return scope[term.name](scope) if callable(scope[term.name]) else scope[term.name]

    def _row(self, term: Term, scope: Scope) -> Any:
        return self(term.args[0], scope)

    _estimate = _row

    def _entry(self, term: Term, scope: Scope) -> mpf:
        return self(term.args[0], scope)[scope["j"]]

    def _subscript(self, term: Term, scope: Scope) -> mpf:
        vector, place = self.each(term.args, scope)
        return list(vector)[int(place)]

    def _series(self, term: Term, scope: Scope) -> mpf:
        body, variable, low, high = term.args
        first, last = self.each((low, high), scope)
        return series_sum(lambda at: self(body, {**scope, variable.name: at}), first, last)

    def _sum(self, term: Term, scope: Scope) -> Any:
        parts = self.each(term.args, scope)
        if len({isinstance(part, mp.matrix) for part in parts}) > 1:
            raise ValueError("a number is added to a matrix")
        return reduce(operator.add, parts)

    def _negative(self, term: Term, scope: Scope) -> Any:
        return -self(term.args[0], scope)

    def _product(self, term: Term, scope: Scope) -> Any:
        factors = self.each(term.args, scope)
        numbers = [factor for factor in factors if not isinstance(factor, mp.matrix)]
        if 0 in numbers and any(map(mp.isinf, numbers)):  # 0 log 0 is 0
            return mp.zero
        return reduce(_times, factors)

    def _fraction(self, term: Term, scope: Scope) -> mpf:
        return operator.truediv(*self.each(term.args, scope))

    def _power(self, term: Term, scope: Scope) -> Any:
        base, exponent = self.each(term.args, scope)
        return base ** (int(exponent) if isinstance(base, mp.matrix) else exponent)

    def _call(self, term: Term, scope: Scope) -> mpf:
        values = self.each(term.args, scope)
        if term.value is None:
            return _CALLS[term.name](*values)
        return mp.convert(term.value(*(sp.Float(value, mp.dps) for value in values)).evalf(mp.dps))

    def _compare(self, term: Term, scope: Scope) -> bool:
        return OPERATIONS[term.name](*self.each(term.args, scope))

    def _and(self, term: Term, scope: Scope) -> bool:
        return all(self(part, scope) for part in term.args)

    def _or(self, term: Term, scope: Scope) -> bool:
        return any(self(part, scope) for part in term.args)

    def _otherwise(self, term: Term, scope: Scope) -> bool:
        return True

    def _indicator(self, term: Term, scope: Scope) -> mpf:
        return mp.mpf(self(term.args[0], scope))

    def _cases(self, term: Term, scope: Scope) -> mpf:
        return next((self(value, scope) for value, when in branches(term) if self(when, scope)), mp.nan)

    def _over_rows(self, term: Term, scope: Scope) -> Any:
        body, *condition = term.args
        places = [{"j": j} for j in range(scope["n"])] if term.value == "entries" else scope["rows"]
        rows = [{**scope, **place} for place in places]
        values = [self(body, row) for row in rows if all(self.each(condition, row))]
        return folded(term.name, values)

    def _apply(self, term: Term, scope: Scope) -> mpf:
        head, body = self.definitions[term.name]
        names = map(letter, (*head.args, *term.args[len(head.args) :]))  # L(W, b) may list more later
        return self(body, {**scope, **dict(zip(names, self.each(term.args, scope), strict=True))})

    def _prime(self, term: Term, scope: Scope) -> mpf:
        applied = term.args[0]
        body = replace(applied, args=(_FREE, *applied.args[1:]))
        return self(
            Term("partial", (body, *[_FREE] * term.value)),
            {**scope, _FREE.name: self(applied.args[0], scope)},
        )

    def _partial(self, term: Term, scope: Scope) -> Any:
        *inner, variable = term.args
        body = Term("partial", tuple(inner)) if len(inner) > 1 else inner[0]
        name = letter(variable)
        at = self(Term("symbol", name=name), scope)
        step = mp.mpf(10) ** (-mp.dps // 3)

        def along(move: Any) -> Any:
            ahead, behind = (self(body, self.moved(scope, name, at + side * move)) for side in (step, -step))
            return (ahead - behind) / (2 * step)

        if not isinstance(at, mp.matrix):
            return along(1)
        if variable.kind in ("entry", "subscript"):
            place = scope["j"] if variable.kind == "entry" else int(self(variable.args[1], scope))
            return along(mp.eye(at.rows)[:, place])
        slopes = [along(mp.eye(at.rows)[:, j]) for j in range(at.rows)]
        return stacked_slopes(slopes, variable)

    def _along(self, term: Term, scope: Scope) -> Any:
        body, *arrays = term.args
        step = mp.mpf(10) ** (-mp.dps // 3)

        def at(distance: mpf) -> Any:
            pairs = zip(arrays[::2], self.each(arrays[1::2], scope), strict=True)
            return self(
                body, scope | {array.name: scope[array.name] + distance * way for array, way in pairs}
            )

        return (at(step) - at(-step)) / (2 * step)

    def _limit(self, term: Term, scope: Scope) -> mpf:
        body, variable, point = term.args
        at = self(point, scope)
        gap = mp.mpf(10) ** (-mp.dps // 4)
        near = mp.sign(at) / gap if mp.isinf(at) else at + (term.value or 1) * gap
        return self(body, {**scope, letter(variable): near})

    def _parameters(self, term: Term) -> Iterator[Term]:
        """Yield the parameters in a term, and in the parts that its auxiliary symbols stand for."""
        for part in (part for part in term.walk() if part.kind == "symbol"):
            if part.name.startswith((":", "y_hat")):
                yield part
            elif part.name.startswith("part "):
                yield from self._parameters(self.definitions[part.name][1])

    def _integral(self, term: Term, scope: Scope) -> mpf:
        body, variable, low, high = term.args
        key = (body, *(value for name, value in scope.items() if name.startswith(":")))
        # A predicted parameter is not in the scope, but follows from the row.
        key += tuple(self(part, scope) for part in self._parameters(body))
        if key not in self._integrals:
            self._integrals[key] = Antiderivative(
                lambda at: self(body, {**scope, variable.name: at}), scope["break_points"]
            )
        return self._integrals[key](*self.each((low, high), scope))

    def _root(self, rising: Term, variable: Term, level: mpf, scope: Scope) -> mpf:
        """Return where an increasing term reaches a level, by Newton's method from the row's own x."""
        at = scope["x"]
        for _ in range(_NEWTON_STEPS):
            there = {**scope, variable.name: at}
            gap = self(rising, there) - level
            slope = self(Term("partial", (rising, variable)), there)
            if not slope > 0:
                raise ValueError("a function that should increase does not")
            at -= gap / slope
            if abs(gap) < _ROOT_TOLERANCE:
                return at
        raise ValueError("an equation has no solution near the expected one")

    def _inverse(self, term: Term, scope: Scope) -> mpf:
        applied = term.args[0]
        if applied.kind == "apply":
            return self._root(replace(applied, args=(_FREE,)), _FREE, self(applied.args[0], scope), scope)
        if applied.name == "Phi":
            return mp.sqrt(2) * mp.erfinv(2 * self(applied.args[0], scope) - 1)
        return self(replace(applied, value=INVERSES[applied.value]), scope)

    def _probability(self, term: Term, scope: Scope) -> mpf:
        event, variable, cdf = term.args
        edge = self._root(event.args[0], variable, self(event.args[1], scope), scope)
        below = self(cdf, {**scope, variable.name: edge})
        return below if event.name.startswith("<") else 1 - below

    def _transpose(self, term: Term, scope: Scope) -> Any:
        value = self(term.args[0], scope)
        return value.T if isinstance(value, mp.matrix) else value  # a vector of one entry is a number

    def _column(self, term: Term, scope: Scope) -> Any:
        return mp.matrix([self(term.args[0], {**scope, **row}) for row in scope["rows"]])

    def _beside(self, term: Term, scope: Scope) -> Any:
        blocks = [b.tolist() if isinstance(b, mp.matrix) else [[b]] for b in self.each(term.args, scope)]
        return mp.matrix([list(chain(*rows)) for rows in zip(*blocks, strict=True)])

    def _ones(self, term: Term, scope: Scope) -> Any:
        return mp.ones(len(scope["rows"]), 1)

    def _diagonal(self, term: Term, scope: Scope) -> Any:
        return mp.diag(list(self(term.args[0], scope)))

    def _shape(self, term: Term, scope: Scope) -> Any:
        matrix, rows, columns = self.each(term.args, scope)
        if not isinstance(matrix, mp.matrix) and (rows, columns) == (1, 1):
            return mp.zero
        if (matrix.rows, matrix.cols) != (rows, columns):
            raise ValueError(f"a matrix is {matrix.rows} by {matrix.cols}, not as stated")
        return mp.zeros(matrix.rows, matrix.cols)

    def _typed(self, term: Term, scope: Scope) -> mpf:
        assert self.tree is not None
        values: Mapping[str, Any] = dict(zip(term.value, self.each(term.args, scope), strict=True))
        return evaluate(self.tree.args[1] if term.name == "mass" else self.tree, values)
