"""Displayed equations as SymPy objects, in the letters that are shown.

A vector or a matrix is a MatrixSymbol, so the value of y in sample i is y[i, 0], and sums start at 0.
"""

import operator
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import reduce

import sympy as sp

from derive.notation.lines import Line
from derive.notation.symbols import Glyphs
from derive.notation.tree import Term, branches, column, row, symbol
from derive.spec.functions import FUNCTIONS
from derive.spec.parser import spelled_out
from derive.symbolic.distribution.functions import INVERSES

_ACCENTS = {"\u0302": "_hat", "\u0303": "_tilde", "\u0304": "_bar"}
_POLYGAMMA_ORDERS = {"digamma": 0, "trigamma": 1, "tetragamma": 2}
_SIDES = {-1: "-", 0: "+-", 1: "+"}


def _ascii(text: str) -> str:
    """Return a shown symbol's name as it would be typed.

    >>> [_ascii(text) for text in ("σ", "ŷ", "A₁", "ℓ")]
    ['sigma', 'y_hat', 'A1', 'ell']
    """
    characters = unicodedata.normalize("NFKD", text.replace("ℓ", "ell"))
    return "".join(_ACCENTS.get(c) or (c if c.isascii() else spelled_out(c)) for c in characters)


def _scalar_if_single(value: sp.Expr) -> sp.Expr:
    return value[0, 0] if isinstance(value, sp.MatrixExpr) and value.shape == (1, 1) else value


class Converter:
    """Turns terms into SymPy. Each `_kind` method takes one kind.

    `parts` defines the names that only shorten a display, and `matrices` gives the rows and the columns of
    each symbol that is not a number. `per_row` holds the symbols that differ from sample to sample.
    """

    def __init__(
        self,
        glyphs: Glyphs,
        parts: Iterable[Line],
        matrices: Mapping[str, tuple[Term, Term]],
        per_row: set[Term],
    ) -> None:
        self.glyphs = glyphs
        self.matrices = matrices
        self.per_row = per_row
        named = ((line.terms[0].without_rows(), line.terms[1]) for line in parts)
        self.parts = {name.name: part for name, part in named if name.kind == "symbol"}

    def __call__(self, term: Term) -> sp.Basic:
        return getattr(self, f"_{term.kind}")(term)

    def equation(self, line: Line) -> sp.Eq:
        """Return the equality of a line's first term and its last. An update names its result `_new`."""
        left, right = self(line.terms[0]), self(line.terms[-1])
        if line.relation in ("update", "assign"):
            left = _renamed(left, "_new")
        return sp.Eq(left, right, evaluate=False)

    def each(self, terms: Iterable[Term]) -> list[sp.Basic]:
        return [self(term) for term in terms]

    def name(self, role: str) -> str:
        return _ascii(self.glyphs[role].text)

    def index(self, role: str) -> sp.Symbol:
        return sp.Symbol(self.name(role))

    def _number(self, term: Term) -> sp.Basic:
        return sp.Rational(term.value.numerator, term.value.denominator)

    def _infinity(self, term: Term) -> sp.Basic:
        return sp.oo

    def _symbol(self, term: Term) -> sp.Basic:
        if term.name in self.parts:
            return self(self.parts[term.name].without_rows())
        if term.name in self.matrices:
            return sp.MatrixSymbol(self.name(term.name), *self.each(self.matrices[term.name]))
        return sp.pi if term.name == "pi" else sp.Symbol(self.name(term.name))

    def _column(self, term: Term) -> sp.Basic:
        return sp.MatrixSymbol(self.name(term.args[0].name), self.index("m"), 1)

    def _row(self, term: Term) -> sp.Basic:
        (inner,) = term.args
        if inner.kind == "of_class":
            return sp.IndexedBase(self.name(inner.args[0].name))[self.index("i"), *self.each(inner.args[1:])]
        if inner.name in self.parts:
            return self(self._in_row(self.parts[inner.name]))
        if inner.name == "x" and "X" in self.matrices:
            return self(symbol("X"))[self.index("i"), :].T
        return self(column(inner))[self.index("i"), 0]

    def _in_row(self, term: Term) -> Term:
        """Return a part with the sample's index on its variables, even if it was defined without."""
        return term.put({variable: row(variable) for variable in self.per_row})

    def _of_class(self, term: Term) -> sp.Basic:
        name = self.name(term.args[0].name)
        indices = self.each(term.args[1:])
        if term.args[0].name in self.matrices:  # one column of it
            return sp.MatrixSymbol(f"{name}_{indices[0]}", self.index("n"), 1)
        return sp.IndexedBase(name)[tuple(indices)]

    def _over_classes(self, term: Term) -> sp.Basic:
        body, index = self.each(term.args)
        return (sp.Sum if term.name == "sum" else sp.Product)(body, (index, 1, self.index("K")))

    def _matrix(self, term: Term) -> sp.Basic:
        return sp.MatrixSymbol(self.name(term.args[0].name), self.index("m"), self.index("K"))

    def _entry(self, term: Term) -> sp.Basic:
        return self(term.args[0])[self.index("j"), 0]

    def _estimate(self, term: Term) -> sp.Basic:
        return _renamed(self(term.args[0]), "_hat")

    def _sum(self, term: Term) -> sp.Basic:
        return reduce(operator.add, self.each(term.args))

    def _negative(self, term: Term) -> sp.Basic:
        return -self(term.args[0])

    def _product(self, term: Term) -> sp.Basic:
        return _scalar_if_single(reduce(operator.mul, self.each(term.args)))

    def _hadamard(self, term: Term) -> sp.Basic:
        return sp.HadamardProduct(*self.each(term.args))

    def _entrywise(self, term: Term) -> sp.Basic:
        function, matrix = term.args
        at = symbol("j")  # any letter that is a number
        return self(matrix).applyfunc(sp.Lambda(self(at), self(function.put({matrix: at}))))

    def _fraction(self, term: Term) -> sp.Basic:
        return operator.truediv(*self.each(term.args))

    def _power(self, term: Term) -> sp.Basic:
        return operator.pow(*self.each(term.args))

    def _call(self, term: Term) -> sp.Basic:
        values = self.each(term.args)
        if term.name in _POLYGAMMA_ORDERS:
            return sp.polygamma(_POLYGAMMA_ORDERS[term.name], *values)
        return (term.value or FUNCTIONS[term.name].symbolic)(*values)

    def _compare(self, term: Term) -> sp.Basic:
        return sp.Rel(*self.each(term.args), term.name)

    def _and(self, term: Term) -> sp.Basic:
        return sp.And(*self.each(term.args))

    def _or(self, term: Term) -> sp.Basic:
        return sp.Or(*self.each(term.args))

    def _otherwise(self, term: Term) -> sp.Basic:
        return sp.true

    def _indicator(self, term: Term) -> sp.Basic:
        return sp.Piecewise((1, self(term.args[0])), (0, True))

    def _cases(self, term: Term) -> sp.Basic:
        return sp.Piecewise(*(tuple(self.each(pair)) for pair in branches(term)))

    def _over_rows(self, term: Term) -> sp.Basic:
        body, *condition = self.each(term.args)
        whole, neutral = (sp.Sum, 0) if term.name == "sum" else (sp.Product, 1)
        if condition:
            body = sp.Piecewise((body, condition[0]), (neutral, True))
        index, count = ("j", "n") if term.value == "entries" else ("i", "m")
        return whole(body, (self.index(index), 0, self.index(count) - 1))

    def _integral(self, term: Term) -> sp.Basic:
        body, *limits = self.each(term.args)
        return sp.Integral(body, tuple(limits))

    def _series(self, term: Term) -> sp.Basic:
        body, *limits = self.each(term.args)
        return sp.Sum(body, tuple(limits))

    def _subscript(self, term: Term) -> sp.Basic:
        vector, place = self.each(term.args)
        return vector[place, 0]

    def _apply(self, term: Term) -> sp.Basic:
        return sp.Function(self.name(term.name))(*self.each(term.args))

    def _prime(self, term: Term) -> sp.Basic:
        function = sp.Function(self.name(term.args[0].name))
        first, *others = self.each(term.args[0].args)
        if first.is_Symbol:
            return sp.Derivative(function(first, *others), (first, term.value))
        at = sp.Dummy("xi")
        return sp.Subs(sp.Derivative(function(at, *others), (at, term.value)), at, first)

    def _inverse(self, term: Term) -> sp.Basic:
        (applied,) = term.args
        values = self.each(applied.args)
        if applied.kind == "apply":
            return sp.Function(f"{self.name(applied.name)}_inverse")(*values)
        if applied.name == "Phi":
            return sp.sqrt(2) * sp.erfinv(2 * values[0] - 1)
        return INVERSES[applied.value](*values)

    def _partial(self, term: Term) -> sp.Basic:
        body, *variables = term.args
        by = [self(v.args[0] if v.kind == "transpose" else v) for v in variables]
        value = self(body)
        if isinstance(by[0], sp.MatrixSymbol):
            return _matrix_derivative(value, by)
        if not all(variable._diff_wrt for variable in by):  # a derivative in a function of a variable
            return sp.Function("partial")(value, *by)
        if value.is_Symbol:  # J stands for J(W, b), whose derivative SymPy would take for 0
            value = sp.Function(value.name)(*dict.fromkeys(by))
        return sp.Derivative(value, *by)

    def _limit(self, term: Term) -> sp.Basic:
        return sp.Limit(*self.each(term.args), _SIDES[term.value])

    def _extremum(self, term: Term) -> sp.Basic:
        return sp.Function(f"arg{term.name}")(*self.each(term.args))

    def _transpose(self, term: Term) -> sp.Basic:
        return self(term.args[0]).T

    def _ones(self, term: Term) -> sp.Basic:
        return sp.OneMatrix(self.index("m"), 1)

    def _diagonal(self, term: Term) -> sp.Basic:
        return sp.DiagMatrix(self(term.args[0]))

    def _beside(self, term: Term) -> sp.Basic:
        blocks = [
            b if isinstance(b, sp.MatrixExpr) else sp.ImmutableMatrix([b]) for b in self.each(term.args)
        ]
        return sp.BlockMatrix([blocks])


def _matrix_derivative(value: sp.Basic, by: list[sp.MatrixSymbol]) -> sp.MatrixSymbol:
    """Return a gradient, a Jacobian or a Hessian as a named matrix, since SymPy's own has no algebra."""
    name = re.sub(r"\([^()]*\)|\W", "", str(value))
    size = by[0].rows
    if len(by) > 1 and by[0] == by[1]:
        return sp.MatrixSymbol(f"d2{name}_d{by[0].name}2", size, size)
    if len(by) > 1:
        other = re.sub(r"\W+", "_", str(by[1])).strip("_")
        return sp.MatrixSymbol(f"d2{name}_d{by[0].name}_d{other}", size, getattr(by[1], "rows", 1))
    shape = (value.rows, size) if isinstance(value, sp.MatrixExpr) else by[0].shape
    return sp.MatrixSymbol(f"d{name}_d{by[0].name}", *shape)


def _renamed(value: sp.Basic, suffix: str) -> sp.Basic:
    name = value.name + suffix
    return sp.MatrixSymbol(name, *value.shape) if isinstance(value, sp.MatrixSymbol) else sp.Symbol(name)
