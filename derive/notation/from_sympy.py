"""Formulas to terms. What the user typed is shown as typed, and what SymPy derived is arranged to match."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import sympy as sp

from derive.notation import tree as terms
from derive.notation.normal import NormalCDF, NormalDensity, Sigmoid, in_sigmoid
from derive.notation.numerals import is_decimal
from derive.notation.tree import ONE, OTHERWISE, Term, add, call, compare, multiply, number, symbol
from derive.spec.formula import to_sympy
from derive.spec.functions import FUNCTIONS, Phi
from derive.spec.normalizer import LogMass, Mass
from derive.spec.syntax import CONDITIONS, Node
from derive.symbolic.definitions import Defined, is_worth_marking, with_defined
from derive.symbolic.distribution.functions import INVERSES
from derive.symbolic.intervals import Signs

# Functions that programmers type and authors write out.
_WRITTEN_OUT = {
    "log1p": lambda z: call("log", ONE + z),
    "expm1": lambda z: call("exp", z) - ONE,
    "softplus": lambda z: call("log", ONE + call("exp", z)),
    "loggamma": lambda z: call("log", call("gamma", z)),
}
_NAMES = {
    "Abs": "abs",
    "Max": "max",
    "Min": "min",
    "NormalDensity": "phi",
    "NormalCDF": "Phi",
    "Sigmoid": "expit",
}
_POLYGAMMAS = ("digamma", "trigamma", "tetragamma")
_FORWARD = {inverse: function for function, inverse in INVERSES.items()}
_LAST = 10**6  # the place of what was never typed
_MOST_TO_EXPAND = 20  # operations in a typed sum that is still recognized once it is multiplied out
_DECIMAL_FROM = 20  # a coefficient with a denominator this large reads better as a decimal
_SHORT_DIFFERENCE = 3  # the size of a - b, which may be turned round even if it was typed
_LONGEST_NUMERATOR = 14  # the size of a factor that still stands on top of a short fraction


class Display:
    """Shows the expressions of one derivation.

    `symbols` gives the term of each SymPy symbol, `names` the expression of each name in the typed
    formula, and `variables` the symbols that differ from row to row, in the order to write them.
    `outcomes` has the values of each variable that takes only two.
    """

    def __init__(
        self,
        tree: Node,
        names: Mapping[str, sp.Expr],
        symbols: Mapping[sp.Expr, Term],
        variables: Collection[sp.Expr],
        signs: Signs,
        outcomes: Mapping[sp.Symbol, Sequence[int]] | None = None,
    ) -> None:
        self.outcomes = outcomes or {}
        self.names = names
        self.symbols = symbols
        self.variables = list(variables)
        self.signs = signs
        self._meanings: dict[Node, sp.Basic] = {}
        self._typed: dict[sp.Basic, Term] = {}
        self._places: dict[sp.Basic, int] = {}
        self._shown: dict[sp.Basic, Term] = {}
        self._letters: dict[sp.Expr, sp.Expr] = {}
        for node in reversed([node for node in tree.walk() if node.kind == "call"]):  # the inner ones first
            if node.text in ("phi", "expit"):
                self._letters |= self._letters_of(node, tree)
        self._defined: list[sp.Expr] = []  # each before those that it holds
        for node in tree.walk():
            meaning = self.lettered(self._meaning(node))
            meaning = meaning.canonical if meaning.is_Relational else meaning
            self._places.setdefault(meaning, node.column)
            # In (y - mu)/s the names y and mu cancel, leaving e; in y/s - mu/s the typed form is of no use.
            if meaning.args and not self._hides_a_symbol(node, meaning):
                self._typed.setdefault(meaning, self._as_typed(node))
            if node.defined and node.kind not in CONDITIONS and is_worth_marking(meaning):
                self._defined.append(meaning)
                self._typed[meaning] = self._typed[Defined(meaning)] = self._as_typed(node)
                self._places[Defined(meaning)] = self._places[meaning]
        for meaning, term in list(self._typed.items()):  # factoring multiplies a typed sum out
            if meaning.is_Add and meaning.count_ops() < _MOST_TO_EXPAND:
                self._typed.setdefault(sp.expand_mul(meaning), term)
        self._shown.clear()

    def _letters_of(self, called: Node, tree: Node) -> dict[sp.Expr, sp.Expr]:
        """Return what SymPy makes of a typed function that has a letter, in terms of that letter."""
        z = self._meaning(called.args[0])
        if called.text == "phi":
            return {sp.exp(-(z**2) / 2): sp.sqrt(2 * sp.pi) * NormalDensity(z)}
        own = {self._meaning(node) for node in tree.walk() if node.kind == "call" and node.text == "exp"}
        inner = {z: z.xreplace(self._letters)}
        return {part: value.xreplace(inner) for part, value in in_sigmoid(z).items() if part not in own}

    def introduce(self, quantity: sp.Symbol, term: Term, varies: bool = False) -> None:
        """Show one more symbol, which may differ from row to row."""
        self.symbols = {**self.symbols, quantity: term}
        if varies:
            self.variables.insert(0, quantity)

    def _meaning(self, node: Node) -> sp.Basic:
        if node not in self._meanings:
            known = {str(k): self._meaning(argument) for k, argument in enumerate(node.args)}
            if node.kind not in ("and", "or", "not"):
                values = list(known)[1:] if node.kind == "if" else list(known)  # the test stays a condition
                known |= {k: self.meaning(node.args[int(k)]) for k in values}
            stubs = tuple(Node("name", node.column, text=k) for k in known)
            value = to_sympy(replace(node, args=stubs), known or self.names)
            if node.kind in CONDITIONS:
                value = value.args[0][1] if value.args else sp.true if value == 1 else sp.false
            self._meanings[node] = value
        return self._meanings[node]

    def meaning(self, node: Node) -> sp.Expr:
        """Return the value of a part of the typed formula."""
        value = self._meaning(node)
        return sp.Piecewise((1, value), (0, True)) if node.kind in CONDITIONS else value

    def _hides_a_symbol(self, node: Node, meaning: sp.Basic) -> bool:
        shown = self._as_typed(node)
        return any(shown.has(term) for s, term in self.symbols.items() if s not in meaning.free_symbols)

    def lettered(self, expr: sp.Basic) -> sp.Basic:
        """Return an expression in which the normal density, its integral and a typed sigmoid are letters."""
        expr = expr.xreplace(self._letters)
        return expr.replace(lambda e: type(e) is Phi, lambda e: NormalCDF(*e.args)) if expr.has(Phi) else expr

    def typed(self, node: Node) -> Term:
        """Return a part of the typed formula, as a number."""
        if node.kind not in CONDITIONS:
            return self._as_typed(node)
        return _named(node, Term("indicator", (self._operation(node),)))

    def _as_typed(self, node: Node) -> Term:
        if node.kind in CONDITIONS or not node.defined:
            return self._operation(node)
        if self._hides_a_symbol(replace(node, defined=""), meaning := self.lettered(self._meaning(node))):
            return _named(node, self._arranged(meaning, marks=False))
        return _named(node, self._operation(node))

    def _operation(self, node: Node) -> Term:
        if node.kind == "name" or (node.kind == "-" and self._meaning(node) in self.symbols):
            return self(self._meaning(node))
        if node.kind in ("and", "or"):
            return Term(node.kind, tuple(map(self._as_typed, node.args)))
        if node.kind == "not":
            return terms.negation(self._as_typed(node.args[0]))
        if node.kind == "if":
            then, otherwise = map(self.typed, node.args[1:])
            return terms.cases((then, self._as_typed(node.args[0])), (otherwise, OTHERWISE))
        args = [self.typed(argument) for argument in node.args]
        match node.kind:
            case "number":
                return number(node.value)
            case "pi":
                return symbol("pi")
            case "call":
                return _WRITTEN_OUT[node.text](*args) if node.text in _WRITTEN_OUT else call(node.text, *args)
            case "mass":
                return _mass(args)
            case "compare":
                return compare(args[0], node.text, args[1])
            case "negative":
                return -args[0]
        operations = {"+": add, "-": Term.__sub__, "*": multiply, "/": Term.__truediv__, "^": Term.__pow__}
        return operations[node.kind](*args)

    def __call__(self, expr: sp.Basic) -> Term:
        """Return the term that shows an expression or a condition."""
        if expr not in self._shown:
            key = expr.canonical if expr.is_Relational else expr
            self._shown[expr] = self.symbols.get(key) or self._typed.get(key) or self._arranged(expr)
        return self._shown[expr]

    def _arranged(self, expr: sp.Basic, marks: bool = True) -> Term:
        for part in self._defined if marks else ():
            if (marked := with_defined(expr, part)) != expr:
                return self(marked)
        if expr.is_Integer:
            return number(int(expr))
        if expr.is_Float:
            return number(Fraction(str(expr)))
        if expr in (sp.oo, -sp.oo):
            return terms.INFINITY if expr > 0 else -terms.INFINITY
        if expr.is_NumberSymbol:
            return symbol("pi") if expr == sp.pi else call("exp", ONE) if expr == sp.E else _foreign(expr, ())
        if expr.is_Add:
            return self._sum(expr.args)
        if expr.is_Mul or expr.is_Rational or (expr.is_Pow and _is_negative(expr.exp) and expr.exp.is_number):
            return self.product(expr)
        if expr.is_Pow:
            return self._power(*expr.args)
        if isinstance(expr, sp.Piecewise):
            return self._cases(expr)
        return self._function(expr) if isinstance(expr, sp.Expr) else self._condition(expr)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Term:
        flip = base.is_Add and exponent.is_Integer and exponent.is_even and self._backwards(base)
        shown = self(-base if flip else base)
        return call("sqrt", shown) if exponent == sp.S.Half else shown ** self(exponent)

    def _cases(self, expr: sp.Piecewise) -> Term:
        if [value for value, _ in expr.args] == [1, 0]:
            return Term("indicator", (self(expr.args[0][1]),))
        pairs = list(expr.args)
        if self._is_reversed(expr):
            pairs = [(pairs[1][0], pairs[0][1].negated), (pairs[0][0], sp.true)]
        return terms.cases(*((self(value), self(condition)) for value, condition in pairs))

    def _function(self, expr: sp.Expr) -> Term:
        if isinstance(expr, sp.polygamma) and expr.args[0] in (0, 1, 2):
            return call(_POLYGAMMAS[expr.args[0]], self(expr.args[1]))
        if isinstance(expr, Mass):
            return _mass(map(self, expr.args))
        if isinstance(expr, LogMass):
            return terms.partial(
                call("log", self(Mass(*expr.args))), *(self(expr.args[k]) for k in expr.places)
            )
        if expr.func in _FORWARD:
            return terms.inverse(self(_FORWARD[expr.func](*expr.args, evaluate=False)))
        name = _NAMES.get(type(expr).__name__, type(expr).__name__)
        args = tuple(map(self, sorted(expr.args, key=self._order) if name in ("max", "min") else expr.args))
        if name in _WRITTEN_OUT:
            return _WRITTEN_OUT[name](*args)
        if name == "LogOrZero":
            return call("log", *args)
        return call(name, *args) if name in FUNCTIONS else _foreign(expr, args)

    def _is_reversed(self, cases: sp.Piecewise) -> bool:
        """Whether two cases were typed in the opposite order."""
        first, *others = (condition for _, condition in cases.args)
        if others != [sp.true] or not first.is_Relational:
            return False
        return first.canonical not in self._typed and first.negated.canonical in self._typed

    def _condition(self, expr: sp.Basic) -> Term:
        if expr == sp.true:
            return OTHERWISE
        if not expr.is_Relational:
            normal = sp.to_nnf(expr, simplify=False)
            if normal != expr:
                return self(normal)
            return Term("and" if isinstance(expr, sp.And) else "or", tuple(map(self, sp.ordered(expr.args))))
        rest, moving = (expr.lhs - expr.rhs).as_independent(*self.variables, as_Add=True)
        scale, moving = moving.as_coeff_Mul()
        if scale == 0:
            return compare(self(expr.lhs), expr.rel_op, self(expr.rhs))
        relation = (expr.reversed if scale < 0 else expr).rel_op
        return compare(self(moving), relation, self(-rest / scale))

    def inherit(self, derived: sp.Expr, origin: sp.Expr) -> None:
        """Give the terms of a derivative the place of the term that they come from."""
        for part in sp.Add.make_args(derived):
            if not part.is_Atom:
                self._places.setdefault(part, self._place(origin))

    def _place(self, expr: sp.Basic) -> int:
        """Return the column at which an expression, or else its largest typed part, was typed."""
        found = [(part.count_ops(), -self._places[part]) for part in self._typed_parts(expr)]
        return -max(found)[1] if found else _LAST

    def _typed_parts(self, expr: sp.Basic) -> Iterable[sp.Basic]:
        if expr in self._places and not expr.is_Number:
            return [expr]
        return [part for argument in expr.args for part in self._typed_parts(argument)]

    def _order(self, expr: sp.Basic) -> tuple[object, ...]:
        return self._place(expr), sp.default_sort_key(expr)

    def in_typed_order(self, exprs: Iterable[sp.Expr]) -> list[sp.Expr]:
        return sorted(exprs, key=self._order)

    def _sum(self, summands: Iterable[sp.Expr]) -> Term:
        """Return a sum in the typed order, except that it starts with a positive term if it has one."""
        ordered = sorted(summands, key=self._order)
        for typed in self._typed:
            if typed.is_Add and len(typed.args) > 2 and set(typed.args) < set(ordered):
                return self._typed[typed] + self._sum(part for part in ordered if part not in typed.args)
        if ordered[-1] == 1 and len(ordered) == 2 and not ordered[0].is_Symbol:
            ordered.reverse()  # 1 + x^2, but n + 1
        return terms.positive_first(add(*map(self, ordered)))

    def _backwards(self, expr: sp.Expr) -> bool:
        """Whether a sum reads better with every sign changed, as p - 1 does."""
        if self.signs.nonnegative(expr) or not any(map(_is_negative, expr.args)):
            return False
        if all(map(_is_negative, expr.args)):
            return True
        return expr not in self._typed and (-expr in self._typed or self.signs.nonnegative(-expr))

    def _rank(self, factor: sp.Expr) -> tuple[object, ...]:
        """Order factors: functions last, constants before variables, and letters before brackets."""
        base = factor.base if factor.is_Pow else factor
        called = base.is_Function and not isinstance(base, sp.Abs | Defined | Sigmoid)
        varies = factor.has(*self.variables)
        place = self.variables.index(base) if base in self.variables else -1
        last = isinstance(base, sp.exp | sp.log | sp.Piecewise)
        return called, last, varies, not base.is_number, self(base).size, place, self._order(base)

    def product(self, expr: sp.Expr) -> Term:
        """Return a product or a quotient, with any sign in front."""
        coefficient, factors = expr.as_coeff_mul() if not expr.is_Add else (sp.S.One, (expr,))
        numerator: list[sp.Expr] = []
        denominator: list[sp.Expr] = []
        for factor in factors:
            base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
            if base.is_Add and exponent.is_Integer and self._backwards(base):
                base = -base
                coefficient = coefficient * (-1) ** exponent
            if base.is_Function and abs(exponent) == 1 and -base in self._typed and base not in self._typed:
                base, coefficient = -base, -coefficient  # SymPy has taken the sign out of an odd function
            below = exponent.is_number and _is_negative(exponent)
            if exponent == sp.S.Half and base.is_Integer and coefficient.q % base == 0:
                coefficient, below, exponent = coefficient * base, True, -exponent  # √2/2 is 1/√2
            if below:
                denominator.append(base**-exponent)
            else:
                numerator.append(base**exponent)
        differences = [f for f in numerator if f.is_Add and self._is_free_difference(f)]
        if any(isinstance(f, sp.log) for f in numerator):  # an exponent that came down stays as it was typed
            differences = [f for f in differences if f not in self._typed]
        if coefficient < 0 and differences:  # -(y - mu) is mu - y
            numerator[numerator.index(differences[0])] = -differences[0]
            coefficient = -coefficient
        value = Fraction(abs(coefficient.p), coefficient.q)
        whole: tuple[int | Fraction, int] = (
            (value, 1)
            if value.denominator >= _DECIMAL_FROM and is_decimal(value)
            else value.as_integer_ratio()
        )
        sides = numerator, denominator
        top, bottom = ([number(k), *self._factors(side)] for k, side in zip(whole, sides, strict=True))
        # A function or a long bracket stands behind a short fraction, not on top of it.
        behind: list[Term] = []
        short = not any(
            part.kind in ("sum", "call") for part in multiply(*bottom).by_name().walk() if part.name != "sqrt"
        )
        while short and len(top) > 1 and _stands_behind(top[-1].by_name()):
            behind.insert(0, top.pop())
        shown = multiply(multiply(*top) / multiply(*bottom), *behind)
        return -shown if coefficient < 0 else shown

    def _is_free_difference(self, expr: sp.Expr) -> bool:
        mixed = len({_is_negative(term) for term in expr.args}) == 2
        typed = expr in self._typed and self(expr).size > _SHORT_DIFFERENCE
        return mixed and not typed and not self.signs.nonnegative(expr)

    def _factors(self, factors: list[sp.Expr]) -> list[Term]:
        """Return factors in order, with the square roots of positive ones under one sign."""
        factors = sorted(factors, key=self._rank)
        roots = [f for f in factors if f.is_Pow and f.exp == sp.S.Half and self.signs.positive(f.base)]
        shown = [self(factor) for factor in factors if factor not in roots]
        if roots:
            root = call("sqrt", multiply(*(self(f.base) for f in roots)))
            shown.insert(factors.index(roots[0]), root)
        return shown


def _mass(arguments: Iterable[Term]) -> Term:
    """Return Z as a function of its parameters, if it has any."""
    listed = tuple(arguments)
    return symbol("mass")(*listed) if listed else symbol("mass")


def _named(node: Node, term: Term) -> Term:
    """Return the term of a part of the typed formula, marked with its name if the author gave it one."""
    return Term("defined", (term,), f":{node.defined}") if node.defined else term


def _is_negative(expr: sp.Expr) -> bool:
    return bool(expr.as_coeff_Mul()[0].is_negative)


def _stands_behind(factor: Term) -> bool:
    tall = factor.kind != "symbol" and any(term.kind == "fraction" for term in factor.walk())
    return tall or factor.kind == "cases" or factor.name in ("log", "exp") or factor.size > _LONGEST_NUMERATOR


def _foreign(expr: sp.Basic, args: tuple[Term, ...]) -> Term:
    """Return a function that formulas cannot call, under SymPy's name for it."""
    return Term("call", args, type(expr).__name__, expr.func)
