"""The symbols of a regression, and its expressions in the variables that are shown."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice

import sympy as sp

from derive.notation.conventions import DEFAULT, Notation
from derive.notation.from_sympy import Display
from derive.notation.shortest import slope_of
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import ONE, Term, call, column, row, symbol, transpose, typed_formula
from derive.spec.types import ModelSpec
from derive.steps.forms.mixture import MOST_COMPONENTS, Mixture, find_mixture
from derive.steps.forms.named import named_loss
from derive.steps.likelihood_terms import ROWS, m
from derive.steps.outline import define
from derive.steps.wording import Prose, listed, prose
from derive.steps.writer import Writer
from derive.symbolic.breakpoints import branches
from derive.symbolic.calculus import derivative
from derive.symbolic.links import ETA
from derive.symbolic.logs import split_log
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
    "h_bar": ("h_bar",),
    "Delta": ("Delta", "delta", "d"),
    "I": ("I", "F"),
}
PRIOR_ROLES = {
    "w": ("w", "omega", "v"),
    "q": ("q", "g_0"),
    "posterior": ("P", "Pi", "F"),
    "rho": ("rho", "r", "R"),
    "Q": ("Q", "R"),
    "lambda": ("lambda", "kappa"),
    **{name: (name,) for name in ("lambda_1", "lambda_2")},
}
MASS_ROLES = {"mass": ("Z", "C", "N")}
_SHRINKAGE_ROLES = {name: (name,) for name in ("W_hat", "Z", "I", "S")} | {"a": ("a", "A"), "z": ("z", "v")}
_CURVE_ROLES = {"G": ("G", "F", "D"), "Q": ("Q", "S", "R")}
_STACKED_ROLES = {"theta": ("theta", "beta", "omega"), "X_tilde": ("X_tilde",)}
_MIXTURE_ROLES = {"r": ("r", "gamma", "rho")} | {f"r_{k}": (f"r_{k}",) for k in range(1, MOST_COMPONENTS + 1)}
y, x, W, b, n, X, e, eta, J, ell, g, h = map(
    symbol, ("y", "x", "W", "b", "n", "X", "e", "eta", "J", "ell", "g", "h")
)
L = symbol("L")
_MOST_CASES = 16  # of a slope that are tried; their number doubles with each switch
_ROUNDING = 1e-40  # a smaller value at a trial point is zero


def _is_the_mean(model: ModelDerivation) -> bool:
    """Whether a row's slope is a multiple of y - mu. The slope has mean 0, so mu is then the mean of y."""
    target = model.spec.y
    mu = model.spec.predicts.symbol
    slope = derivative(model.objective.xreplace({ERROR: target - mu}), mu)
    point = trial_points(model.spec)[0] | dict.fromkeys((target, mu), sp.Rational(3, 7))
    cases = list(islice(branches(slope, target), _MOST_CASES))
    bends = [derivative(derivative(case, target), target) for case in cases]
    values = (value_at(expr, point) for expr in (*cases, *bends))
    return all(value is not None and abs(value) < _ROUNDING for value in values)


def estimates_y(model: ModelDerivation) -> bool:
    """Whether the regressed parameter is a location or the mean of y, and so is called y-hat."""
    if model.spec.outputs:  # each keeps its own name
        return False
    return model.spec.form != "density" or model.residual or _is_the_mean(model)


def _roles(spec: ModelSpec, notation: Notation) -> dict[str, tuple[str, ...]]:
    if spec.curve is not None:
        roles = {role: names for role, names in ROLES.items() if role not in ("b", "X", "I")} | _CURVE_ROLES
    elif notation.absorbed:
        roles = {role: names for role, names in ROLES.items() if role != "b"}
    else:
        roles = ROLES | _STACKED_ROLES
    if spec.prior:
        roles = roles | PRIOR_ROLES | _SHRINKAGE_ROLES
        if any(each.name == "p" for each in (spec.predicts, *spec.keywords)):
            roles["posterior"] = roles["posterior"][1:]  # the density of a target needs P more
    return roles | _MIXTURE_ROLES


class Regression(Writer):
    """A model's derivation in the making.

    Expressions are in ERROR if the loss depends on nothing else, and otherwise in y and mu.
    """

    def __init__(
        self,
        model: ModelDerivation,
        symbols: Mapping[str, str] | None,
        notation: Notation = DEFAULT,
        roles: Mapping[str, tuple[str, ...]] | None = None,
    ) -> None:
        spec = model.spec
        curve = model.spec.curve
        if spec.prior is not None:  # the intercept has no prior, so it is not one of the weights
            notation = replace(notation, absorbed=False)
        declared = (*(curve.names if curve else ()), *spec.keywords, spec.predicts)
        roles = {**(MASS_ROLES if spec.has_numeric_mass else {}), **(roles or _roles(spec, notation))}
        super().__init__(spec, roles, declared, symbols, notation)
        self._name_unknowns(spec, notation)
        self.model = model
        self.mu = spec.predicts.symbol
        self._stacked: set[Term] = set()
        self.data = [parameter_symbol(column) for column in spec.columns]
        self.linked = spec.predicts.link != "identity"
        self.error = ERROR if model.residual else spec.y - self.mu
        self.prediction = symbol("y_hat") if estimates_y(model) else parameter_symbol(spec.predicts)
        self.show = self.display(self.prediction, e=self.error, y=self.error + self.mu)
        self.objective = self.own(model.objective)
        if any(log.has(sp.Piecewise) for log in self.objective.atoms(sp.log)):
            self.objective = self._by_count(self.objective)
        self.constant = self.own(model.constant.xreplace({sp.oo: sp.S.Zero}))  # on the rows that can occur

    def _by_count(self, expr: sp.Expr) -> sp.Expr:
        """Return an expression that holds the indicator of one count as two cases, with simple logarithms."""
        spec = self.model.spec
        switches = expr.atoms(sp.Eq, sp.Ne)
        if not spec.support.discrete or len(switches) != 1 or expr.is_Piecewise:
            return expr
        (switch,) = switches
        if switch.lhs != spec.y or not switch.rhs.is_Integer:
            return expr
        special = expr.xreplace({spec.y: switch.rhs})
        general = expr.xreplace({switch: sp.S(isinstance(switch, sp.Ne))})
        cases = sp.Piecewise((special, sp.Eq(*switch.args)), (general, True))
        return cases.replace(sp.log, lambda inner: split_log(inner, self.model.signs))

    def _name_unknowns(self, spec: ModelSpec, notation: Notation) -> None:
        self.absorbed = notation.absorbed and spec.curve is None
        has_intercept = spec.curve is None and not self.absorbed
        self.unknowns = (W, b) if has_intercept else (W,)
        self.linear = transpose(W) * row(x) + b if has_intercept else transpose(W) * row(x)
        self.design, self.coefficients = (symbol("X_tilde"), symbol("theta")) if has_intercept else (X, W)
        self.estimated = [parameter for parameter in spec.estimated if parameter not in spec.shared]
        self.others = list(map(parameter_symbol, self.estimated))
        self.log_likelihood = call("log", L(*self.unknowns))
        self.everywhere = {"unknowns": listed(self.unknowns), "others": listed(self.others)}
        size = n + ONE if has_intercept else n
        self.matrices = {"W": (n, ONE), "X": (m, n), "G": (m, n), "X_tilde": (m, size), "I": (size, size)}
        self.matrices |= dict.fromkeys(("theta", "Delta"), (size, ONE))
        if spec.prior is not None:
            self.matrices |= {"Z": (m, n), "I": (n, n), "W_hat": (n, ONE)}

    @cached_property
    def named_loss(self) -> str | None:
        return named_loss(self.model)

    @cached_property
    def mixture(self) -> Mixture | None:
        """The density as a mixture, if it is one and is smooth."""
        if not self.model.likelihood or self.model.breakpoints != ():
            return None
        found = find_mixture(self._by_count(self.own(self.model.formula)), self.objective, self.show)
        for place, name in enumerate(found.named if found else (), 1):
            is_only = found is not None and len(found.named) == 1
            self.show.introduce(name, symbol("r" if is_only else f"r_{place}"), varies=True)
        return found

    def write_responsibilities(self, label: str = "responsibility", text: str = "") -> None:
        """Define those of a mixture. Without a `text`, the reason is that for their first appearance."""
        mixture = self.mixture
        if mixture is None:
            return
        usual = "gradient.two-responsibilities" if len(mixture.named) == 1 else "gradient.responsibilities"
        pairs = zip(mixture.named, mixture.components, strict=False)
        lines = [
            define(self.show(name), Term("fraction", (self.show(part), self.show(mixture.total))))
            for name, part in pairs
        ]
        first = lines[0].terms[0]
        self.step(label, text or usual, *lines, share=first, rest=ONE - first)

    def slope_of(self, expr: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        """Return a derivative as it will be shown: of a mixture, in its responsibilities."""
        if self.mixture:
            return self.mixture.derivative(expr, variable)
        return slope_of(expr, variable, self.show)

    def stacks(self, letters: list[Term]) -> Prose:
        """Return the sentence that says which column vectors some letters stand for, once for each."""
        letters = [letter for letter in letters if letter not in self._stacked]
        self._stacked.update(letters)
        if not letters:
            return ()
        text = "names.vectors" if len(letters) > 1 else "names.vector"
        return prose(text, vectors=listed(map(column, letters)), entries=listed(map(row, letters)))

    def display(self, prediction: Term, **meanings: sp.Expr) -> Display:
        """Return a display in which the typed `e` and `y` have the given meanings."""
        spec = self.model.spec
        names = meanings | {p.name: p.symbol for p in (*spec.keywords, spec.predicts)}
        terms = {p.symbol: parameter_symbol(p) for p in spec.keywords}
        terms |= {spec.y: y, self.mu: prediction, ERROR: e, ETA: eta, ROWS: m}
        per_row = (*sp.ordered(spec.per_row), self.mu, ERROR, ETA)
        outcomes = {each.symbol: each.support.outcomes for each in spec.data if each.support.outcomes}
        return Display(spec.formula.tree, names, terms, per_row, self.model.signs, outcomes)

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
