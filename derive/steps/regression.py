"""The symbols of a regression, and the sums over its rows that every part of the derivation writes."""

from collections.abc import Mapping
from itertools import islice

import sympy as sp

from derive.steps.display import Display
from derive.steps.notation import parameter_symbol
from derive.steps.outline import Prose
from derive.steps.terms import (
    OTHERWISE,
    ZERO,
    Term,
    add,
    branches,
    column,
    negation,
    opposite,
    row,
    symbol,
    total,
    transpose,
)
from derive.steps.writer import Writer, listed, prose
from derive.symbolic import joints
from derive.symbolic.calculus import derivative
from derive.symbolic.joints import trial_points, value_at
from derive.symbolic.links import ETA
from derive.symbolic.model import ERROR, ModelDerivation

_ROLES = {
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
}
y, x, W, b, m, n, X, e, eta = map(symbol, ("y", "x", "W", "b", "m", "n", "X", "e", "eta"))
J, ell, g, h = map(symbol, ("J", "ell", "g", "h"))
LINEAR = transpose(W) * row(x) + b
ROWS = sp.Symbol("<m>", positive=True)


def _is_best_at_the_target(model: ModelDerivation) -> bool:
    """Whether a row's loss is level where the regressed parameter equals y."""
    y, mu = model.spec.y, model.spec.predicts.symbol
    slope = derivative(model.objective.xreplace({ERROR: y - mu}), mu)
    point = trial_points(model.spec)[0] | dict.fromkeys((y, mu), sp.Rational(3, 7))
    values = (value_at(case, point) for case in islice(joints.branches(slope, y), 16))
    return all(value is not None and abs(value) < 1e-40 for value in values)


class Regression(Writer):
    """A model's derivation in the making.

    Expressions are in ERROR if the loss depends on nothing else, and otherwise in y and mu.
    """

    def __init__(self, model: ModelDerivation, symbols: Mapping[str, str] | None) -> None:
        spec = model.spec
        super().__init__(spec, _ROLES, (*spec.parameters, spec.predicts), symbols)
        self.model, self.mu = model, spec.predicts.symbol
        self.linked = spec.predicts.link != "identity"
        self.variables = (spec.y, self.mu, ERROR, ETA)
        self._error = ERROR if model.residual else spec.y - self.mu
        # The regressed parameter is called y-hat only where it is an estimate of y.
        if spec.form != "density" or model.residual or _is_best_at_the_target(model):
            self.prediction = symbol("y_hat")
        else:
            self.prediction = parameter_symbol(spec.predicts)
        self.show = self.display(self._error, self.prediction)
        self.objective = self.own(model.objective)

    def display(self, error: sp.Expr, prediction: Term) -> Display:
        """Return a display in which the typed `e` stands for `error`."""
        spec = self.model.spec
        names = {p.name: p.symbol for p in (*spec.parameters, spec.predicts)}
        names["y"] = ERROR + self.mu if self.model.residual and prediction.name == "y_hat" else spec.y
        terms = {p.symbol: parameter_symbol(p) for p in spec.parameters}
        terms |= {spec.y: y, self.mu: prediction, ERROR: e, ETA: eta, ROWS: m}
        return Display(spec.formula.tree, {"e": error, **names}, terms, self.variables, self.model.signs)

    def own(self, expr: sp.Expr) -> sp.Expr:
        """Return one of the model's expressions in the variables that are shown."""
        return self.show.lettered(expr.xreplace({ERROR: self._error}))

    @property
    def formula(self) -> Term:
        """The typed formula for one row. It is rearranged only if that is how it comes to be in e alone."""
        typed = self.show.typed(self.model.spec.formula.tree)
        if self.model.residual and typed.has(y, self.prediction):
            return self.show(self.own(self.model.formula))
        return typed

    @property
    def typed(self) -> Term:
        """The spec's formula as the checker reads it, which anchors the derivation."""
        spec = self.model.spec
        values = {"e": y - self.prediction, "y": y, spec.predicts.name: self.prediction}
        values |= {p.name: parameter_symbol(p) for p in spec.parameters}
        return Term("typed", tuple(values.values()), value=tuple(values))

    @property
    def loss(self) -> Term:
        """One row's term of J, as a function."""
        return ell(e) if self.model.residual else ell(y, self.prediction)

    def indexed(self, term: Term) -> Term:
        """Return a term with the superscript of its row on every variable."""
        return term.put({s: row(s) for s in (y, self.prediction, e, eta, g, h)})

    def stacks(self, letters: list[Term]) -> Prose:
        """Return the clause that says which column vectors some letters stand for."""
        text = "{vectors} be the column vector" + "s" * (len(letters) > 1) + " of all the {entries}"
        return prose(text, vectors=listed(map(column, letters)), entries=listed(map(row, letters)))

    def summed(self, body: Term, *condition: Term) -> Term:
        """Return a sum over the rows, with a sign in front. Cases become a sum for each group of rows."""
        if body.kind == "cases" and not condition and all(t.kind != "infinity" for t in body.walk()):
            sums, earlier = [], []
            for value, when in branches(body):
                tests = (*earlier, *(() if when == OTHERWISE else (when,)))
                sums.append(self.summed(value, tests[0] if len(tests) == 1 else Term("and", tests)))
                earlier += [] if when == OTHERWISE else [negation(when)]
            if all(len(s.args[-1].args) < 3 for part in sums for s in part.walk() if s.kind == "over_rows"):
                return add(*sums)
        if body == ZERO:
            return ZERO
        if all(part.kind == "negative" for part in (body.args if body.kind == "sum" else (body,))):
            return -self.summed(opposite(body), *condition)
        return total(self.indexed(body), *map(self.indexed, condition))

    def one_sum(self, expr: sp.Expr, scale: sp.Expr = sp.S.One) -> Term:
        """Return scale times the sum of an expression over the rows, with all constant factors in front."""
        coefficient, core = expr.as_independent(*self.variables, as_Add=False)
        sums = self.summed(self.show(core))
        if scale * coefficient == -1:
            return opposite(sums)
        front = self.show(scale * coefficient)
        return front * sums

    def split_sum(self, expr: sp.Expr, fixed: Term | None = None) -> Term:
        """Return the sum over the rows, in which whatever is the same in every row is counted m times."""
        same, varying = expr.as_independent(*self.variables, as_Add=True)
        switching, smooth = sp.sift(sp.Add.make_args(varying), lambda t: t.is_Piecewise, binary=True)
        if fixed is None:
            fixed = self.show(same)
        counted = (
            ZERO
            if fixed == ZERO
            else m * fixed
            if same.is_Add or same.has(sp.log)
            else self.show(ROWS * same)
        )
        return add(counted, *(self.one_sum(part) for part in (sp.Add(*smooth), *switching) if part != 0))
