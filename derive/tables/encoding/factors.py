"""One factor of an R-style formula, such as log(x) or bs(x, df=4).

formulaic would hand its text to `eval`. Here it is parsed, and only what the tables below list can run.
"""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from derive.runtime.alerts import listed
from derive.runtime.arrays import Vector
from derive.tables.encoding.columns import Columns
from derive.tables.table import Coded, Table, label_of

MAX_BASIS = 100  # the degree of a polynomial, and the df of a spline
QUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')""")

_FROM_NUMPY = ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "floor")
_PLAIN = {"I": np.positive, **{name: getattr(np, name) for name in _FROM_NUMPY}}
# Those that learn from the rows of the fit, with the arguments that may follow the first.
_SPLINE = ("df", "knots", "lower_bound", "upper_bound", "constraints", "extrapolation")
_LEARNING = {
    "center": (),
    "scale": (),
    "standardize": (),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound", "extrapolation"),
    "cr": _SPLINE,
    "cc": _SPLINE,
}
_CONTRASTS = {"Treatment": "treatment", "Sum": "sum", "Helmert": "helmert", "Poly": "poly", "Diff": "diff"}
_ARITHMETIC = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_COMPARISONS = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}

State = dict[str, dict[str, Any]]  # by the text of each call that learns
Compute = Callable[[Table, State], Any]


@dataclass(frozen=True)
class Factor:
    """A column, or an expression in columns."""

    compute: Compute  # numbers, several columns of them, or Coded labels
    numeric: tuple[str, ...] = ()  # the columns that it reads as numbers
    labelled: tuple[str, ...] = ()  # and as labels
    categorical: bool = False
    contrast: str = "treatment"
    reference: str | None = None
    learning: Mapping[str, str] = field(default_factory=dict)  # the function of each call that has a state
    order: tuple[str, ...] = ()  # of the levels, where the formula gives it
    sums_to_one: bool = False  # over its columns, as a cubic spline with no constraints does


def column_factor(name: str, categorical: bool) -> Factor:
    """Return the factor that is a column as it stands."""
    if categorical:
        return Factor(lambda table, _: table.coded(table.find(name)), (), (name,), True)
    return Factor(lambda table, _: table.numbers(table.find(name)).to_numpy(), (name,))


def hide_backticks(text: str) -> tuple[str, dict[str, str]]:
    """Put a plain name for each one in backticks, and ** for ^, which Python would bind too loosely."""
    hidden: dict[str, str] = {}
    parts = QUOTED.split(text)
    for at, part in enumerate(parts):
        if at % 2 == 0:
            parts[at] = part.replace("^", "**")
        elif part.startswith("`"):
            parts[at] = hidden.setdefault(part[1:-1], f"_column{len(hidden)}_")
    return "".join(parts), {alias: name for name, alias in hidden.items()}


def parse_factor(text: str) -> Factor:
    """Return the factor for an expression, or refuse what it holds."""
    plain, hidden = hide_backticks(text)
    try:
        return _Parser(hidden).factor(ast.parse(plain.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        raise ValueError(
            f"{text!r} cannot be read; a name like `net pay` or `class` needs backticks"
        ) from None
    except ValueError as error:
        raise ValueError(f"in {text}: {error}") from None


class _Parser:
    def __init__(self, hidden: Mapping[str, str]) -> None:
        self.hidden = hidden
        self.numeric: list[str] = []
        self.labelled: list[str] = []
        self.learning: dict[str, str] = {}

    def factor(self, node: ast.expr) -> Factor:
        if not (isinstance(node, ast.Call) and self.name(node.func) in ("C", "factor") and node.args):
            compute = self.numbers(node)
            is_spline = self.learning.get(ast.unparse(node)) in ("cr", "cc")
            return Factor(
                compute,
                tuple(self.numeric),
                tuple(self.labelled),
                learning=self.learning,
                sums_to_one=is_spline and "constraints" not in ast.unparse(node),
            )
        keywords = {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
        levels = keywords.pop("levels", [])
        if len(node.args) > 2 or keywords or not isinstance(levels, list | tuple):
            raise ValueError(
                'C takes a column, and perhaps a contrast and levels, as in C(group, Treatment("b")) or '
                'C(dose, Poly, levels=["low", "high"])'
            )
        order = tuple(map(label_of, levels))
        compute = self.labels(node.args[0])
        contrast, reference = self.contrast(node.args[1]) if node.args[1:] else ("treatment", None)
        return Factor(
            compute,
            tuple(self.numeric),
            tuple(self.labelled),
            True,
            contrast,
            reference,
            self.learning,
            order,
        )

    def name(self, node: ast.expr) -> str | None:
        """Return the name that a node spells. Dots are part of a name, as in Sepal.Length."""
        if isinstance(node, ast.Attribute) and (stem := self.name(node.value)):
            return f"{stem}.{node.attr}"
        return self.hidden.get(node.id, node.id) if isinstance(node, ast.Name) else None

    def contrast(self, node: ast.expr) -> tuple[str, str | None]:
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        name = self.name(call.func) or ""
        kind = _CONTRASTS.get(name, name.removeprefix("contr."))
        given = [_literal(part) for part in (*call.args, *(keyword.value for keyword in call.keywords))]
        most_arguments = 1 if kind == "treatment" else 0
        if kind not in _CONTRASTS.values() or len(given) > most_arguments:
            raise ValueError(f'the contrasts are {listed(_CONTRASTS)}, and Treatment("reference level")')
        return kind, label_of(given[0]) if given else None

    def labels(self, node: ast.expr) -> Compute:
        if name := self.name(node):
            self.labelled.append(name)
            return column_factor(name, True).compute
        compute = self.numbers(node)

        def as_categories(table: Table, state: State) -> Coded:
            values = np.asarray(one_column(compute(table, state)), float)
            return Coded.of(np.where(np.isfinite(values), values, np.nan))

        return as_categories

    def numbers(self, node: ast.expr) -> Compute:
        if name := self.name(node):
            self.numeric.append(name)
            return column_factor(name, False).compute
        match node:
            case ast.Constant(value=int() | float() as number):
                constant = float(number)
                return lambda table, _: np.full(len(table.cells), constant)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                return self.apply(np.negative if isinstance(node.op, ast.USub) else np.positive, node.operand)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return self.apply(_ARITHMETIC[type(node.op)], node.left, node.right)
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(value=str() as text)]):
                labels = self.labels(node.left)
                label = label_of(text)
                equal = isinstance(node.ops[0], ast.Eq)
                return lambda table, state: labels(table, state).each(
                    lambda own: float((own == label) == equal)
                )
            case ast.Compare(ops=[operator], comparators=[right]) if type(operator) in _COMPARISONS:
                test = _COMPARISONS[type(operator)]
                return self.apply(
                    lambda a, b: np.where(np.isnan(a - b), np.nan, test(a, b)), node.left, right
                )
            case ast.Call(args=[first, *rest]):
                function = (self.name(node.func) or "").removeprefix("np.")
                if function in _PLAIN and not rest and not node.keywords:
                    return self.apply(_PLAIN[function], first)
                if function in _LEARNING:
                    return self.stateful(function, node)
        raise ValueError(
            f"{ast.unparse(node)[:60]} is not allowed. A term holds columns, numbers, + - * / ^, "
            f"comparisons, and the functions C, offset, {', '.join([*_PLAIN, *_LEARNING])}"
        )

    def apply(self, function: Callable[..., Any], *nodes: ast.expr) -> Compute:
        parts = [self.numbers(node) for node in nodes]
        return lambda table, state: function(*(one_column(part(table, state)) for part in parts))

    def stateful(self, function: str, call: ast.Call) -> Compute:
        allowed = _LEARNING[function]
        given = dict(zip(allowed, call.args[1:], strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        if len(given) < len(call.args[1:]) + len(call.keywords) or given.keys() - allowed:
            raise ValueError(f"after its column, {function} takes {listed(allowed) or 'nothing'}")
        options = {key: _literal(value) for key, value in given.items()}
        if any(options.get(key, 1) not in range(MAX_BASIS + 1) for key in ("df", "degree")):
            raise ValueError(f"df and degree are whole numbers, at most {MAX_BASIS}")
        inner = self.numbers(call.args[0])
        key = ast.unparse(call)
        is_plain_power = function == "poly" and (options.get("raw") or options.get("degree") == 0)
        self.learning[key] = "power" if is_plain_power else function

        def compute(table: Table, state: State) -> Any:
            from formulaic.transforms import TRANSFORMS

            values = one_column(inner(table, state))
            if not np.isfinite(values).all():
                return values  # the caller names the row
            return TRANSFORMS[function](values, _state=state.setdefault(key, {}), **options)

        return compute


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise ValueError(
            f"{ast.unparse(node)[:60]} must be a number, a quoted word or a list of numbers"
        ) from None


def columns_of(values: Any) -> Iterator[Any]:
    """Yield the columns of what a factor computes."""
    yield from (
        values.values() if isinstance(values, dict) else np.reshape(np.asarray(values), (len(values), -1)).T
    )


def one_column(values: Any) -> Vector:
    """Return what a factor computes, if that is one column."""
    first, *others = columns_of(values)
    if others:
        raise ValueError("a polynomial or a spline is several columns, where one is needed")
    return first


def spans_intercept(values: Any) -> bool:
    """Tell whether the columns of what a factor computes add up to 1, so that one may have to go."""
    if isinstance(values, Coded):
        return True
    return hasattr(values, "__formulaic_metadata__") and values.__formulaic_metadata__.spans_intercept


def number_columns(name: str, values: Any, is_reduced: bool) -> Columns:
    """Return the columns of a factor of numbers, without the first if it `is_reduced`."""
    if isinstance(values, dict):
        keys = list(values)
    elif np.ndim(values) == 1:
        return Columns([name], None, np.asarray(values)[:, None])
    else:
        named = hasattr(values, "__formulaic_metadata__") and values.__formulaic_metadata__.column_names
        keys = list(named or range(values.shape[1]))
    first = int(is_reduced)
    matrix = np.column_stack([*values.values()]) if isinstance(values, dict) else np.asarray(values)
    return Columns([f"{name}[{key}]" for key in keys[first:]], None, matrix[:, first:])


def category_columns(name: str, factor: Factor, values: Coded, is_reduced: bool) -> Columns:
    """Return a dummy for each level, or if it `is_reduced` one column fewer, by the factor's contrast."""
    codes, levels = values
    if not is_reduced:
        return Columns([f"{name}[{level}]" for level in levels], codes[:, None])
    if factor.contrast == "treatment" or len(levels) == 1:
        base = factor.reference or levels[0]
        places = np.insert(np.arange(len(levels) - 1), levels.index(base), -1)
        return Columns([f"{name}[T.{level}]" for level in levels if level != base], places[codes][:, None])
    from formulaic.transforms import ContrastsRegistry

    contrast = getattr(ContrastsRegistry, factor.contrast)()
    coding = contrast.get_coding_matrix(levels)
    names = [contrast.get_factor_format(levels).format(name=name, field=key) for key in coding]
    return Columns(names, None, coding.to_numpy()[codes])
