"""The symbols of a regression, and its expressions in the variables that are shown."""

from collections.abc import Mapping
from itertools import islice

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import Term, column, row, symbol, transpose, typed_formula
from derive.steps.likelihood_terms import ROWS, m
from derive.steps.outline import Prose
from derive.steps.writer import Writer, listed, only_if, prose
from derive.symbolic.breakpoints import branches
from derive.symbolic.calculus import derivative
from derive.symbolic.links import ETA
from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import trial_points, value_at

ROLES = {
    "y": ("y",),
    "x": ("x", "u", "z"),
    "W": ("W", "w", "theta"),
    "b": ("b", "b_0", "c"),
    "n": ("n", "d", "D"),
    "j": ("j", "k", "l"),
    "X": ("X", "Z", "U"),
    "y_hat": ("y_hat", "v"),
    "e": ("e", "varepsilon", "r"),
    "eta": ("eta", "z", "zeta"),
    "f": ("f", "q", "f_0"),
    "p": ("p", "P", "q"),
    "L": ("L", "Lambda"),
    "J": ("J", "Q", "R"),
    "ell": ("ell", "rho"),
    "g": ("g", "s", "u"),
    "h": ("h", "kappa", "c"),
    "t": ("t", "z", "v"),
    "alpha": ("alpha", "gamma", "rho"),
    "T": ("T", "top"),
    "E": ("E", "M"),
    "V": ("V", "S"),
}
_CURVE_ROLES = {"G": ("G", "F", "D"), "Q": ("Q", "S", "R"), "Delta": ("Delta", "delta", "d")}
PRIOR_ROLES = {
    "w": ("w", "omega", "v"),
    "q": ("q", "g_0"),
    "posterior": ("P", "Pi", "F"),
    "rho": ("rho", "r", "R"),
    "Q": ("Q", "R"),
    "lambda": ("lambda", "kappa"),
    **{name: (name,) for name in ("lambda_1", "lambda_2")},
}
_SHRINKAGE_ROLES = {name: (name,) for name in ("W_hat", "Z", "I", "S", "a", "z")}
y, x, W, b, n, X, e, eta, J, ell, g, h = map(
    symbol, ("y", "x", "W", "b", "n", "X", "e", "eta", "J", "ell", "g", "h")
)
LINEAR = transpose(W) * row(x) + b
_MOST_CASES = 16  # of a slope that are tried; their number doubles with each switch
_ROUNDING = 1e-40  # a smaller value at a trial point is zero


def stacks(letters: list[Term]) -> Prose:
    """Return the clause that says which column vectors some letters stand for."""
    text = "{vectors} be the column vector" + only_if(len(letters) > 1, "s") + " of all the {entries}"
    return prose(text, vectors=listed(map(column, letters)), entries=listed(map(row, letters)))


def _is_best_at_the_target(model: ModelDerivation) -> bool:
    """Whether a row's loss is level where the regressed parameter equals y."""
    target, mu = model.spec.y, model.spec.predicts.symbol
    slope = derivative(model.objective.xreplace({ERROR: target - mu}), mu)
    point = trial_points(model.spec)[0] | dict.fromkeys((target, mu), sp.Rational(3, 7))
    values = (value_at(case, point) for case in islice(branches(slope, target), _MOST_CASES))
    return all(value is not None and abs(value) < _ROUNDING for value in values)


def estimates_y(model: ModelDerivation) -> bool:
    """Whether the regressed parameter is an estimate of y, and so is called y-hat."""
    return model.spec.form != "density" or model.residual or _is_best_at_the_target(model)


class Regression(Writer):
    """A model's derivation in the making.

    Expressions are in ERROR if the loss depends on nothing else, and otherwise in y and mu.
    """

    def __init__(self, model: ModelDerivation, symbols: Mapping[str, str] | None) -> None:
        spec = model.spec
        roles, declared = ROLES, (*spec.keywords, spec.predicts)
        if spec.curve is not None:
            roles, declared = ROLES | _CURVE_ROLES, (*spec.curve.columns, *spec.curve.coefficients, *declared)
        if spec.prior is not None:
            roles = roles | PRIOR_ROLES | _SHRINKAGE_ROLES
        super().__init__(spec, roles, declared, symbols)
        self.model, self.mu = model, spec.predicts.symbol
        self.data = [parameter_symbol(column) for column in spec.columns]
        self.linked = spec.predicts.link != "identity"
        self.error = ERROR if model.residual else spec.y - self.mu
        self.prediction = symbol("y_hat") if estimates_y(model) else parameter_symbol(spec.predicts)
        self.show = self.display(self.prediction, e=self.error, y=self.error + self.mu)
        self.objective = self.own(model.objective)
        self.constant = self.own(model.constant.xreplace({sp.oo: sp.S.Zero}))  # on the rows that can occur

    def display(self, prediction: Term, **meanings: sp.Expr) -> Display:
        """Return a display in which the typed `e` and `y` have the given meanings."""
        spec = self.model.spec
        names = meanings | {p.name: p.symbol for p in (*spec.keywords, spec.predicts)}
        terms = {p.symbol: parameter_symbol(p) for p in spec.keywords}
        terms |= {spec.y: y, self.mu: prediction, ERROR: e, ETA: eta, ROWS: m}
        per_row = (*sp.ordered(spec.per_row), self.mu, ERROR, ETA)
        return Display(spec.formula.tree, names, terms, per_row, self.model.signs)

    def own(self, expr: sp.Expr) -> sp.Expr:
        """Return one of the model's expressions in the variables that are shown."""
        return self.show.lettered(expr.xreplace({ERROR: self.error}))

    def in_own_variables(self, typed: Term, expr: sp.Expr) -> Term:
        """Return a typed form, unless only its rearrangement `expr` shows that it depends on e alone."""
        return self.show(self.own(expr)) if self.model.residual and typed.has(y, self.prediction) else typed

    @property
    def formula(self) -> Term:
        """The density or the loss of one row."""
        return self.in_own_variables(self.show.typed(self.model.spec.formula.tree), self.model.formula)

    @property
    def typed(self) -> Term:
        """The spec's formula as the checker reads it, which anchors the derivation."""
        spec = self.model.spec
        values = {"e": y - self.prediction, "y": y, spec.predicts.name: self.prediction}
        return typed_formula(values | {p.name: parameter_symbol(p) for p in spec.keywords})

    @property
    def loss(self) -> Term:
        """One row's term of J, as a function."""
        return ell(e, *self.data) if self.model.residual else ell(y, self.prediction, *self.data)
