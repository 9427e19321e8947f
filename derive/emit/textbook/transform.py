"""A transform's derivation to its textbook file."""

from typing import Any, NamedTuple

import sympy as sp

from derive.emit.code.citations import Equations, citations
from derive.emit.code.names import placeholder
from derive.emit.code.statements import Writer
from derive.emit.code.transform import feature_definitions
from derive.emit.templates import render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.functions import Keywords, TextbookPrinter, keywords_of
from derive.lowering.transform import FROM_LOW, TO_HIGH, lower_transform
from derive.symbolic.transform import ABOVE, BELOW, TransformDerivation

_NAMES = {BELOW: "u", ABOVE: "v", FROM_LOW: "from_low", TO_HIGH: "to_high"}


class Formula(NamedTuple):
    """The body of a function that returns one expression."""

    lines: list[str]
    keywords: Keywords


class Formulas:
    """Writes a transform's lowered functions, by their names."""

    def __init__(self, derivation: TransformDerivation) -> None:
        self.spec = derivation.spec
        self.kernel = lower_transform(derivation)
        self.names = {self.spec.x: "x", **_NAMES, **{p.symbol: placeholder(p) for p in self.spec.parameters}}
        self.rows = (self.spec.x, *_NAMES)
        self.defined = feature_definitions(derivation)
        self.printer = TextbookPrinter(self.names, self.rows)

    def keywords(self, *names: str, also: tuple[sp.Expr, ...] = ()) -> Keywords:
        """Return the keywords of a function that calls some of these, and uses other expressions."""
        exprs = [self.kernel.functions[name] for name in names]
        distances = [value for name in names for value in self._distances(name).values()]
        return keywords_of([*exprs, *distances, *also], self.spec.parameters)

    def _distances(self, name: str) -> dict[sp.Symbol, sp.Expr]:
        expr = self.kernel.functions[name]
        return {distance: value for distance, value in self.kernel.distances.items() if expr.has(distance)}

    def __getitem__(self, name: str) -> Formula:
        expr = self.kernel.functions[name]
        lines = [f"{self.names[d]} = {self.printer(value)}" for d, value in self._distances(name).items()]
        writer = Writer([expr], self.names, self.rows, self.defined, target=TextbookPrinter)
        return Formula([*lines, *writer.ending_in("return {}", expr)], self.keywords(name))


def _support(formulas: Formulas) -> dict[str, str]:
    """Return the ends of the support, and the test for a value beyond them."""
    support = formulas.spec.support
    low, high = formulas.printer(support.low), formulas.printer(support.high)
    ends = {f"x < {low}": support.low, f"x > {high}": support.high}
    tests = [test for test, end in ends.items() if not end.is_infinite]
    outside = " | ".join(f"({test})" for test in tests) if len(tests) == 2 else "".join(tests)
    return {"low": low, "high": high, "outside": outside}


def _density(derivation: TransformDerivation, formulas: Formulas) -> dict[str, Any]:
    spec = derivation.spec
    ends = (spec.support.low, spec.support.high)
    peaks = tuple(p for p in (*ends, *derivation.split_points) if not p.is_infinite) or (sp.S.Zero,)
    if derivation.closed_cdf:
        forward = formulas.keywords("log_cdf", "log_survival", also=ends)
    else:
        forward = formulas.keywords("log_density", also=peaks)
    return {
        "closed_cdf": derivation.closed_cdf,
        "closed_inverse": derivation.closed_inverse,
        "peaks": ", ".join(map(formulas.printer, dict.fromkeys(peaks))),
        "mass_unknown": spec.normalize and derivation.density == derivation.typed,
        "forward": forward,
        "backward": formulas.keywords("quantile", "upper_quantile") if derivation.closed_inverse else forward,
    }


def _map(derivation: TransformDerivation, formulas: Formulas) -> dict[str, Any]:
    ends = (derivation.spec.support.low, derivation.spec.support.high)
    return {
        "forward": formulas.keywords("curve", also=ends),
        "likelihood": formulas.keywords("curve", "log_slope"),
    }


def transform_context(derivation: TransformDerivation, equations: Equations) -> dict[str, Any]:
    """Return what the template of a transform's form needs. `equations` gives their numbers, by label."""
    spec = derivation.spec
    formulas = Formulas(derivation)
    context = {}
    if spec.form != "empirical":
        context = (_map if spec.form == "map" else _density)(derivation, formulas)
    return {
        "title": spec.title,
        "toml": spec.toml,
        "cite": citations(equations),
        "formulas": formulas,
        "support": _support(formulas),
        **context,
    }


def textbook_transform(derivation: TransformDerivation, equations: Equations) -> str:
    """Return the file's source."""
    context = transform_context(derivation, equations)
    return self_contained(render(f"textbook/{derivation.spec.form}.py.jinja", **context))
