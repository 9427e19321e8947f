"""A transform's worked derivation, from a density or from ranks."""

from collections.abc import Mapping
from fractions import Fraction

import sympy as sp

from derive.notation.conventions import DEFAULT, Notation
from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
from derive.notation.tree import (
    ONE,
    TWO,
    Term,
    call,
    compare,
    integral,
    inverse,
    number,
    prime,
    row,
    symbol,
    total,
)
from derive.spec.functions import Phi
from derive.steps.likelihood_terms import m
from derive.steps.outline import Steps, define, equal
from derive.steps.transform.estimation import write_estimation
from derive.steps.transform.maps import write_map
from derive.steps.transform.symbols import SCORE, F, Feature, X, f, g, t, u, x, z
from derive.steps.wording import sentences
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.functions import Probit
from derive.symbolic.equations import is_small_polynomial
from derive.symbolic.probes import number_at
from derive.symbolic.transform import BELOW, TransformDerivation

_SHORT_INTEGRAND, _SHORT_CDF = 12, 30  # sizes below which a formula is repeated within another
_UNBOUNDED = {  # by whether each end of the support is finite
    (True, True): "transform.both-ends",
    (True, False): "transform.lower-end",
    (False, True): "transform.upper-end",
}
_TELLING = 0.001  # an example shows little if its probability is this near 0, 1/2 or 1


def _probit(term: Term) -> Term:
    return inverse(call("Phi", term))


def _probability(left: Term, right: Term) -> Term:
    return Term("probability", (compare(left, "<=", right), X, F(X)))


def _closed(expr: sp.Expr | None, show: Display) -> list[Term]:
    """Return a closed form, if there is one that is worth reading."""
    if expr is None or sp.count_ops(expr) > LONGEST:
        return []
    expr = show.lettered(expr)
    common = [sp.together(expr, deep=True)] if any(p.exp == sp.S.Half for p in expr.atoms(sp.Pow)) else []
    return [show(tidy(expr, show, *common))]


def _write_density(w: Feature, show: Display) -> Term:
    """Write the density, and return its formula."""
    spec, mass = w.derivation.spec, w.derivation.mass
    assert spec.formula is not None
    typed = show.typed(spec.formula.tree)
    support = w.describe_support(X, spec.support, show)
    if not spec.normalize or mass == 1:
        w.step("density", "transform.density", define(f(x), typed, evidence=(w.typed,)))
    else:
        Z = symbol("Z")
        whole = integral(typed.put({x: t}), t, show(spec.support.low), show(spec.support.high))
        exact = [] if mass is None or mass.is_Float else _closed(mass, show)
        lines = [define(f(x), ONE / Z * typed, evidence=(w.typed / Z,)), define(Z, whole, *exact)]
        lines += [Line((Z, show(mass)), "near")] if mass is not None and mass.is_Float else []
        w.step("density", "transform.normalized-density", *lines)
        typed = ONE / Z * typed
    if facts := sentences(support, w.describe(spec.parameters)):
        w.say(facts)
    return typed


def _write_cdf(w: Feature, show: Display, density: Term) -> list[Term]:
    """Write F and its complement, and return F's closed form, if it has one."""
    derivation = w.derivation
    support = w.derivation.spec.support
    cdf = derivation.cdf
    if cdf is not None and is_small_polynomial(cdf, derivation.spec.x):
        closed = [show(sp.expand(cdf))]  # as integrating term by term gives it
    else:
        closed = _closed(cdf, show)
    bodies = [
        f(t),
        *([density.put({x: t})] if density.size < _SHORT_INTEGRAND and density.kind != "cases" else []),
    ]
    w.step(
        "cdf",
        "transform.cdf",
        define(
            F(x), _probability(X, x), *(integral(body, t, show(support.low), x) for body in bodies), *closed
        ),
    )
    w.step(
        "survival",
        "transform.survival",
        equal(ONE - F(x), integral(f(t), t, x, show(support.high)), *_closed(derivation.survival, show)),
    )
    return closed


def _write_example(w: Feature, show: Display) -> None:
    spec, cdf = w.derivation.spec, w.derivation.cdf
    middle = (spec.support.low + spec.support.high) / 2
    if cdf is not None and middle.is_Rational and not spec.parameters:
        level = number_at(cdf, {spec.x: middle})
        if level.is_finite and _TELLING < level < 1 - _TELLING and abs(level - 0.5) > _TELLING:
            score = number(Fraction(str(Probit(level).evalf(15))))
            w.say("transform.example", it=Line((g(show(middle)), score), "near"))


def _normal_score(w: Feature, show: Display) -> sp.Expr | None:
    """Return z, where the distribution function is Phi(z), so that the two maps of the transform cancel."""
    cdf = w.derivation.cdf
    if isinstance(cdf, Phi):
        return tidy(cdf.args[0], show)
    return tidy(-(1 - cdf).args[0], show) if cdf is not None and isinstance(1 - cdf, Phi) else None


def _write_matching(w: Feature, show: Display, cdf: list[Term]) -> None:
    w.explained("Phi")
    w.write_goal()
    w.step(
        "percentiles",
        "transform.percentiles",
        equal(call("Phi", g(x)), _probability(g(X), g(x)), _probability(X, x), F(x)),
        mapped=compare(g(X), "<=", g(x)),
        plain=compare(X, "<=", x),
    )
    forms = [_probit(form) for form in cdf if form.size < _SHORT_CDF and form.kind != "cases"]
    if (score := _normal_score(w, show)) is not None:
        forms.append(show(score))
    w.step("transform", "transform.unique", define(g(x), _probit(F(x)), *forms))
    _write_example(w, show)


def _write_inverse(w: Feature, show: Display) -> None:
    quantile = _closed(w.derivation.quantile, show)
    level, score = define(u, F(x)), define(z, g(x))
    if quantile:
        w.step("quantile", "transform.quantile", equal(inverse(F(u)), *quantile), level=level)
    forms = [form.put({u: call("Phi", z)}) for form in quantile if form.size < _SHORT_CDF]
    if w.derivation.quantile is not None and w.derivation.quantile.has(Probit(BELOW)):
        forms = [
            form.put({u: call("Phi", z)})
            for form in _closed(w.derivation.quantile.xreplace({Probit(BELOW): SCORE}), show)
        ]
    w.step(
        "inverse", "transform.inverse", equal(inverse(g(z)), inverse(F(call("Phi", z))), *forms), score=score
    )


def _write_slope(w: Feature, show: Display) -> None:
    normal = call("phi", g(x))
    score = _normal_score(w, show)
    closed = [] if score is None else _closed(derivative(score, w.derivation.spec.x), show)
    w.step(
        "slope",
        "transform.slope",
        equal(prime(g(x)), f(x) / normal, *closed),
        both=equal(normal * prime(g(x)), f(x)),
    )
    w.write_warning()
    support = w.derivation.spec.support
    if text := _UNBOUNDED.get((support.low != -sp.oo, support.high != sp.oo)):
        w.say(text)


def _write_code_remarks(w: Feature) -> None:
    derivation = w.derivation
    if derivation.closed_cdf:
        tails = "code.upper-tail"
    elif derivation.cdf is not None:
        tails = "code.inexact-cdf"
    else:
        tails = "code.numeric-cdf"
    undoing = "" if derivation.closed_inverse else "code.numeric-inverse"
    fitting = "fit.density" if w.estimated else ""
    w.code_section()
    w.say(sentences(w.prose(tails, cdf=F(x)), w.prose(undoing), w.prose(fitting)))


def _write_from_density(w: Feature) -> None:
    show = w.display()
    w.section("heading.distribution", "distribution")
    cdf = _write_cdf(w, show, _write_density(w, show))
    w.section("heading.percentiles", "transform")
    _write_matching(w, show, cdf)
    w.section("heading.inverse")
    _write_inverse(w, show)
    w.section("heading.slope")
    _write_slope(w, show)
    if w.estimated:
        write_estimation(w, show)
    w.write_recap()
    _write_code_remarks(w)


def _write_from_ranks(w: Feature) -> None:
    below, tied = (total(Term("indicator", (compare(row(x), relation, t),))) for relation in ("<", "=="))
    rank = symbol("r")(t)
    half = ONE / TWO
    w.explained("Phi")
    w.section("heading.percentiles", "transform")
    w.say("ranks.sample", values=row(x))
    w.write_goal()
    w.say("ranks.percentiles", claim=equal(call("Phi", g(t)), F(t)))
    w.section("heading.ranks")
    w.step("rank", "ranks.midrank", define(rank, below + half * (ONE + tied)))
    w.step("cdf", "ranks.cdf", define(F(t), ONE / m * (below + half * tied), (rank - half) / m))
    w.step("transform", "ranks.score", define(g(t), _probit(F(t)), _probit((rank - half) / m)))
    w.section("heading.inverse-and-slope", "inverse")
    w.say("ranks.interpolation")
    w.write_warning()
    w.recap("recap.ranks", *w.lines("transform"), rank=rank)
    w.code_section()
    w.say("fit.knots")


def transform_steps(
    derivation: TransformDerivation, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation of a transform. `symbols` renames, as in {"g": "h"}."""
    w = Feature(derivation, symbols, notation)
    form = derivation.spec.form
    {"density": _write_from_density, "map": write_map, "empirical": _write_from_ranks}[form](w)
    return w.finish({role: role for role in ("x", "z", "u", "mu", "sigma")}, derivation)
