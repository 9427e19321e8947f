"""Formulas given in LaTeX or as SymPy expressions, spelled as the plain formulas that a spec keeps."""

import itertools
from collections.abc import Mapping
from typing import Any

import sympy as sp
from sympy.printing.str import StrPrinter

from derive.errors import SpecError
from derive.spec import fields
from derive.spec.definitions import definition_table, typed_names
from derive.spec.formula import faults_in, to_sympy
from derive.spec.latex.grammar import plain_formula
from derive.spec.latex.names import Vocabulary
from derive.spec.parser import parse

_NOT_FORMULAS = ("name", "title")
_TRIALS = {  # values at which the cases of a formula are tried; they are shared, so that ties occur
    "real": (-1000, -7, -1, -0.375, 0, 0.375, 1, 2, 7, 1000),
    "positive": (0.375, 1, 7),
    "unit": (0.375, 0.875),
}
_ROWS = ("i", "j", "n", "t")  # the letters that count them
_CLASSES = ("k", "c", "j")
_BESIDE = (0, 1, sp.Rational(1, 10**6))
_MOST_TRIALS = 2000  # which SymPy tries in about a second


class _PlainPrinter(StrPrinter):
    """SymPy's own text, but for what the plain formulas spell otherwise."""

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        name: str = symbol.name.removeprefix("\\")
        if not name.isidentifier():
            raise SpecError(f"the symbol {symbol.name!r} needs a name of letters, digits and underscores")
        return name

    def _print_Float(self, number: sp.Float) -> str:
        return repr(float(number))

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_Heaviside(self, step: sp.Expr) -> str:
        return self.doprint(step.rewrite(sp.Piecewise))

    def _print_KroneckerDelta(self, delta: sp.KroneckerDelta) -> str:
        return self.doprint(sp.Eq(*delta.args[:2]))

    def _print_Piecewise(self, cases: sp.Piecewise) -> str:
        *others, (last, condition) = cases.args
        if condition is not sp.true:
            raise SpecError("a Piecewise must end with a case for True")
        rows = [f"{self.doprint(value)} if {self.doprint(when)} else " for value, when in others]
        return f"({''.join(rows)}{self.doprint(last)})"

    def _print_Relational(self, relation: sp.Rel) -> str:
        return f"({self.doprint(relation.lhs)} {relation.rel_op} {self.doprint(relation.rhs)})"

    def _print_And(self, condition: sp.And) -> str:
        return f"({' and '.join(map(self.doprint, condition.args))})"

    def _print_Or(self, condition: sp.Or) -> str:
        return f"({' or '.join(map(self.doprint, condition.args))})"

    def _print_Not(self, condition: sp.Not) -> str:
        return f"(not {self.doprint(condition.args[0])})"


def is_latex(value: object) -> bool:
    """Tell whether a value is a formula between dollar signs."""
    text = value.strip() if isinstance(value, str) else ""
    return len(text) > 1 and text.startswith("$") and text.endswith("$")


def _trial_values(table: Mapping[str, Any], name: str, thresholds: list[sp.Rational]) -> list[sp.Rational]:
    """Return a few values that a name can take. A real one also takes each threshold, and those beside it."""
    parameters = fields.parameter_table(table.get("parameters", {}))
    domain = fields.read_parameter(name, parameters[name]).domain if name in parameters else "real"
    values = [sp.Rational(value) for value in _TRIALS.get(domain, _TRIALS["real"])]
    if domain == "real":
        values = sorted(
            {*values, *(sign * at + step for at in thresholds for sign in (1, -1) for step in _BESIDE)}
        )
    if name != "y" or table.get("support") in ("classes", "ordered"):
        return values
    support = fields.read_support(table.get("support", "real"), ())
    if support.outcomes:
        return [sp.Integer(outcome) for outcome in support.outcomes]
    ends = [end for end in (support.low, support.high) if support.closed and end.is_Rational]
    inside = [value for value in values if support.low < value < support.high]
    return [value for value in (*ends, *inside) if value.is_Integer or not support.discrete]


def _is_always(table: Mapping[str, Any], condition: str) -> bool:
    """Tell whether a plain condition holds at every trial of its names."""
    symbols = {name: sp.Symbol(name, real=True) for name in typed_names("cases", condition)}
    tree = parse(condition, symbols)
    indicator = to_sympy(tree, symbols)
    thresholds = [sp.Rational(node.value) for node in tree.walk() if node.kind == "number"]
    trials = itertools.product(*(_trial_values(table, name, thresholds) for name in symbols))
    for values in itertools.islice(trials, _MOST_TRIALS):
        try:
            if indicator.xreplace(dict(zip(symbols.values(), values, strict=True))) == 0:
                return False
        except TypeError:  # a side of a comparison has no real value there
            continue
    return True


def _vocabulary(table: Mapping[str, Any], key: str, more: tuple[str, ...]) -> Vocabulary:
    """Return the names around the formula under a key. `more` are names that it has besides the spec's."""
    is_open = key in ("curve", "response") or key.startswith("define.")
    has_classes = table.get("support") == "classes"
    is_of_rows = key not in ("curve", "response", "prior", "penalty", "hidden")
    has_prediction = is_of_rows and ("loss" in table or "noise" in table)
    has_error = has_prediction and not has_classes
    predicts = table.get("predicts", "p" if has_classes else "mu")
    predicted = [str(name) for name in (predicts if isinstance(predicts, list | tuple) else [predicts])]
    data = fields.data_table(table.get("data", {}))
    by_row = ["y", "x", *predicted, *data, *definition_table(table), *more, *(["e"] if has_error else [])]
    declared = [*by_row, *fields.parameter_table(table.get("parameters", {}))]
    return Vocabulary(
        declared=[name for name in declared if isinstance(name, str) and name],
        by_row=by_row,
        indices=(*_ROWS, *_CLASSES, *map("".join, itertools.product(_ROWS, _CLASSES)))
        if has_classes
        else _ROWS,
        prediction=predicted[0] if has_prediction and predicted else None,
        outputs=predicted if is_of_rows else (),
        is_open=is_open,
        is_always=lambda condition: _is_always(table, condition),
    )


def as_plain(table: Mapping[str, Any], key: str, value: Any, more: tuple[str, ...] = ()) -> Any:
    """Return the value of a spec's key with each formula in it plain."""
    if isinstance(value, list | tuple):
        return type(value)(
            entry if isinstance(entry, list | tuple) else as_plain(table, key, entry) for entry in value
        )
    if isinstance(value, sp.Basic):
        with faults_in(key):
            return _PlainPrinter().doprint(value)
    if is_latex(value):
        words = _vocabulary(table, key, more)
        with faults_in(key, value):
            return plain_formula(value, words)
    return value


def with_plain_formulas(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a spec's keys with every formula plain."""
    plain = {
        key: value if key in _NOT_FORMULAS else as_plain(table, key, value) for key, value in table.items()
    }
    if isinstance(definitions := table.get("define"), Mapping):
        plain["define"] = {
            name: as_plain(table, f"define.{name}", text) for name, text in definitions.items()
        }
    return plain
