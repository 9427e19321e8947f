"""The symbols of a transform, and the parts of its derivation that every kind shares."""

from collections.abc import Mapping

import sympy as sp

from derive.notation.conventions import Notation
from derive.notation.from_sympy import Display
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import Term, symbol, typed_formula
from derive.steps.likelihood_terms import ROWS, m
from derive.steps.writer import Writer
from derive.symbolic.transform import BELOW, TransformDerivation

SCORE = sp.Symbol("<z>", real=True)
_ROLES = {
    "x": ("x",),
    "X": ("X", "Y"),
    "t": ("t", "s", "w"),
    "u": ("u", "v"),
    "z": ("z", "zeta"),
    "f": ("f", "h"),
    "F": ("F", "H"),
    "g": ("g", "G", "tau"),
    "L": ("L", "Lambda"),
}
_ROLES_BY_FORM: dict[str, dict[str, tuple[str, ...]]] = {
    "density": {
        "Z": ("Z", "C"),
        "GammaP": ("P", "P_Gamma"),
        "GammaQ": ("Q", "Q_Gamma"),
        "BetaI": ("I", "I_B"),
        "StudentT": ("T", "F_t"),
    },
    "map": {"T": ("T", "h", "S"), "mu": ("mu", "mu_T"), "sigma": ("sigma", "sigma_T")},
    "empirical": {"r": ("r",)},
}
x, X, t, u, z, f, F, g, L = map(symbol, "xXtuzfFgL")


class Feature(Writer):
    """A transform's derivation in the making."""

    def __init__(
        self, derivation: TransformDerivation, symbols: Mapping[str, str] | None, notation: Notation
    ) -> None:
        spec = derivation.spec
        super().__init__(
            spec, {**_ROLES, **_ROLES_BY_FORM[spec.form]}, spec.parameters, symbols, notation.for_scalars()
        )
        self.derivation = derivation
        self.estimated = [parameter_symbol(p) for p in spec.parameters if p.value is None]

    def display(self) -> Display:
        spec = self.derivation.spec
        assert spec.formula is not None
        names = {"x": spec.x, **{p.name: p.symbol for p in spec.parameters}}
        terms = {
            spec.x: x,
            BELOW: u,
            SCORE: z,
            ROWS: m,
            **{p.symbol: parameter_symbol(p) for p in spec.parameters},
        }
        return Display(spec.formula.tree, names, terms, (spec.x, BELOW, SCORE), self.derivation.signs)

    @property
    def typed(self) -> Term:
        """The spec's formula as the checker reads it, which anchors the derivation."""
        return typed_formula({"x": x, **{p.name: parameter_symbol(p) for p in self.spec.parameters}})

    def likelihood(self, *more: Term) -> Term:
        """Return L with its arguments."""
        arguments = (*self.estimated, *more)
        return L(*arguments) if arguments else L

    def write_goal(self) -> None:
        self.say(
            "transform.goal",
            it=g(X),
        )

    def write_recap(self) -> None:
        lines = (self.lines(label)[-1] for label in ("transform", "inverse"))
        mapped = self.lines("map")
        slope = (self.lines("jacobian") or self.lines("slope"))[-1]
        self.recap("recap.transform", *mapped, *lines, slope)

    def write_warning(self) -> None:
        self.say("transform.warning")
