"""A transform's worked derivation, from a density or from ranks."""

from collections.abc import Mapping
from fractions import Fraction

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, tidy
from derive.notation.tree import (
    INFINITY,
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
from derive.steps.likelihood_terms import m, summed, typed_log
from derive.steps.outline import Steps, define, equal
from derive.steps.transform.maps import write_map
from derive.steps.transform.symbols import F, Feature, X, f, g, t, u, x, z
from derive.steps.writer import listed
from derive.symbolic.distribution.functions import Probit
from derive.symbolic.equations import is_small_polynomial
from derive.symbolic.probes import number_at
from derive.symbolic.transform import TransformDerivation

_SHORT_INTEGRAND, _SHORT_CDF = 12, 30  # sizes below which a formula is repeated within another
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
    values = {"support": w.bounds(show), "parameters": w.describe(spec.parameters, "estimated from the data")}
    if not spec.normalize or mass == 1:
        line = define(f(x), typed, evidence=(w.typed,))
        w.step(
            "density",
            "The feature {X}{support} has the density",
            line,
            **values,
        )
    else:
        Z = symbol("Z")
        whole = integral(typed.put({x: t}), t, show(spec.support.low), show(spec.support.high))
        exact = [] if mass is None or mass.is_Float else _closed(mass, show)
        lines = [define(f(x), ONE / Z * typed, evidence=(w.typed / Z,)), define(Z, whole, *exact)]
        lines += [Line((Z, show(mass)), "near")] if mass is not None and mass.is_Float else []
        text = "The density of the feature {X}{support} is the given formula divided by its mass {Z}:"
        w.step("density", text, *lines, **values)
        typed = ONE / Z * typed
    if spec.parameters:
        w.say("{parameters}", **values)
    return typed


def _write_cdf(w: Feature, show: Display, density: Term) -> list[Term]:
    """Write F and its complement, and return F's closed form, if it has one."""
    derivation, support = w.derivation, w.derivation.spec.support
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
        "The share of the values that lie below {x} is the integral of the density up to there:",
        define(
            F(x), _probability(X, x), *(integral(body, t, show(support.low), x) for body in bodies), *closed
        ),
    )
    w.step(
        "survival",
        "In floating point {cdf} rounds to 1 far in the upper tail, so the share above {x} has an integral "
        "of its own:",
        equal(ONE - F(x), integral(f(t), t, x, show(support.high)), *_closed(derivation.survival, show)),
        cdf=F(x),
    )
    w.say("{method}", method=derivation.method)
    return closed


def _write_example(w: Feature, show: Display) -> None:
    spec, cdf = w.derivation.spec, w.derivation.cdf
    middle = (spec.support.low + spec.support.high) / 2
    if cdf is not None and middle.is_Rational and not spec.parameters:
        level = number_at(cdf, {spec.x: middle})
        if level.is_finite and _TELLING < level < 1 - _TELLING and abs(level - 0.5) > _TELLING:
            score = number(Fraction(str(Probit(level).evalf(15))))
            w.say("For example, {it}.", it=Line((g(show(middle)), score), "near"))


def _write_matching(w: Feature, show: Display, cdf: list[Term]) -> None:
    w.explained("Phi")
    w.write_goal()
    w.step(
        "percentiles",
        "An increasing {g} keeps every value at its percentile, since {mapped} holds just when {plain} "
        "does; so, with {Phi} the standard normal distribution function,",
        equal(call("Phi", g(x)), _probability(g(X), g(x)), _probability(X, x), F(x)),
        mapped=compare(g(X), "<=", g(x)),
        plain=compare(X, "<=", x),
    )
    w.step(
        "transform",
        "Since {Phi} is strictly increasing, {@percentiles} has exactly one solution, so no other increasing "
        "map makes the feature standard normal:",
        define(
            g(x),
            _probit(F(x)),
            *(_probit(form) for form in cdf if form.size < _SHORT_CDF and form.kind != "cases"),
        ),
    )
    _write_example(w, show)


def _write_inverse(w: Feature, show: Display) -> None:
    quantile = _closed(w.derivation.quantile, show)
    level, score = define(u, F(x)), define(z, g(x))
    if quantile:
        text = "Solving {level} for {x} gives the quantile function, which turns uniform draws into a sample:"
        w.step("quantile", text, equal(inverse(F(u)), *quantile), level=level)
    w.step(
        "inverse",
        "To recover {x} from its score {score}, undo the two maps of {@transform} in the opposite order:",
        equal(inverse(g(z)), inverse(F(call("Phi", z)))),
        score=score,
    )


def _write_slope(w: Feature) -> None:
    normal = call("phi", g(x))
    w.step(
        "slope",
        "Differentiating both ends of {@percentiles} gives {both}, so",
        equal(prime(g(x)), f(x) / normal),
        both=equal(normal * prime(g(x)), f(x)),
    )
    w.write_warning()
    support = w.derivation.spec.support
    ends = [word for word, end in (("lower", support.low), ("upper", support.high)) if end.is_finite]
    if ends:
        where = "either end" if len(ends) == 2 else f"the {ends[0]} end"
        w.say(f"Here {where} of the support is finite but maps to infinity, so the slope has no bound there.")


def _write_estimation(w: Feature, show: Display) -> None:
    spec = w.derivation.spec
    assert spec.formula is not None
    split = [] if spec.normalize else [summed(typed_log(spec.formula.tree, show), show)]
    w.step(
        "log-likelihood",
        "`fit` chooses {parameters} to maximize its logarithm:",
        equal(
            call("log", w.likelihood()),
            total(call("log", f(row(x)))),
            *(s for s in split if not s.has(INFINITY)),
        ),
        parameters=listed(w.estimated),
    )


def _write_from_density(w: Feature) -> None:
    show = w.display()
    w.section("Density and distribution function")
    cdf = _write_cdf(w, show, _write_density(w, show))
    w.section("Matching percentiles")
    _write_matching(w, show, cdf)
    w.section("Inverse")
    _write_inverse(w, show)
    w.section("Slope")
    _write_slope(w)
    if w.estimated:
        w.section("Estimation")
        product = Term("over_rows", (f(row(x)),), "product")
        w.step(
            "likelihood",
            "The likelihood of {m} independent values {it} is",
            define(w.likelihood(), product),
            it=row(x),
        )
        _write_estimation(w, show)


def _write_from_ranks(w: Feature) -> None:
    below, tied = (total(Term("indicator", (compare(row(x), relation, t),))) for relation in ("<", "=="))
    rank, half = symbol("r")(t), ONE / TWO
    w.explained("Phi")
    w.section("Matching percentiles")
    w.say("Nothing is known of the feature {X} but {m} of its values, {values}.", values=row(x))
    w.write_goal()
    w.say(
        "An increasing map keeps every value at its percentile. So if {F} is the distribution function "
        "of the feature and {Phi} that of the standard normal, the only solution has {claim}. It remains "
        "to estimate {F}.",
        claim=equal(call("Phi", g(t)), F(t)),
    )
    w.section("Ranks")
    text = (
        "Tied values share the mean of the ranks that they occupy, so one of the values, {t}, has the midrank"
    )
    w.step("rank", text, define(rank, below + half * (ONE + tied)))
    w.step(
        "cdf",
        "We count half of the tied values as lying below, which keeps the estimate strictly between 0 and 1:",
        define(F(t), ONE / m * (below + half * tied), (rank - half) / m),
    )
    w.step(
        "transform",
        "Matching percentiles then gives the score",
        define(g(t), _probit(F(t)), _probit((rank - half) / m)),
    )
    w.section("Inverse and slope")
    w.say(
        "{method} The lines go on past the smallest and the largest value, so {g} is strictly increasing and "
        "invertible everywhere. The inverse stops at an extreme that several rows hold, which is an atom. "
        "A large sample keeps only some of its values as knots.",
        method=w.derivation.method,
    )
    w.write_warning()


def transform_steps(derivation: TransformDerivation, symbols: Mapping[str, str] | None = None) -> Steps:
    """Return the worked derivation of a transform. `symbols` renames, as in {"g": "h"}."""
    w, form = Feature(derivation, symbols), derivation.spec.form
    {"density": _write_from_density, "map": write_map, "empirical": _write_from_ranks}[form](w)
    return w.finish({role: role for role in ("x", "z", "u", "mu", "sigma")}, derivation)
