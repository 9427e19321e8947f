"""The terms of censored and truncated samples, as a section of a likelihood's derivation."""

from derive.notation.shortest import LONGEST
from derive.notation.symbols import parameter_symbol, with_roles
from derive.notation.tree import ONE, Term, call, compare, integral, symbol
from derive.spec.types import ModelSpec
from derive.steps.model.symbols import Regression, y
from derive.steps.outline import Steps, define, equal
from derive.symbolic.model import ERROR, ModelDerivation

CENSORING = "censoring"  # the key of the section
CENSORING_ROLES = {
    "F": ("F", "G", "H"),
    "low": ("l", "a", "A"),
    "high": ("u", "v", "U"),
    "above": ("l_0", "a_0"),
    "up_to": ("u_0", "v_0"),
}
F, p, t, low, high, above, up_to = map(symbol, ("F", "p", "t", "low", "high", "above", "up_to"))


def _minus_log(probability: Term) -> Term:
    return -call("log", probability)


def _write_censoring(r: Regression) -> None:
    """Write the term of each kind of sample. The section defines all that it uses."""
    model = r.model
    spec = r.model.spec
    mu = parameter_symbol(spec.predicts)
    is_count = spec.support.discrete
    show = r.display(mu, e=spec.y - r.mu, y=spec.y)
    start, end = show(spec.support.low), show(spec.support.high)

    def of(function: Term, value: Term) -> Term:
        return function(value, mu, separators=(";",))

    def mass(first: Term, last: Term) -> Term:
        """Return the probability of a range, with that of any point mass within it."""
        if is_count:
            return Term("series", (of(p, t), t, first, last))
        whole = integral(of(p, t), t, first, last)
        for atom in model.parts.atoms if model.parts else ():
            place = show(atom.place)
            within = compare(place, "<=", last)
            if first != start:
                within = Term("and", (compare(first, "<", place), within))
            whole += show(atom.mass) * Term("indicator", (within,))
        return whole

    def after(value: Term) -> Term:
        return value + ONE if is_count else value

    closed = [] if model.cdf is None else [show(show.lettered(model.cdf.xreplace({ERROR: spec.y - r.mu})))]
    forms = [mass(start, y), *(form for form in closed if form.size <= LONGEST)]
    beyond = [mass(after(low), end), ONE - of(F, low)]
    if spec.may_lack_mass:  # what lies at an end of the support is in no integral of the density
        forms = closed
        beyond = [ONE - of(F, low), ONE - closed[0].put({y: low})]
    r.section("heading.censoring", CENSORING)
    text = "censoring.probability" if is_count else "censoring.density"
    r.step(
        "censored-cdf",
        text,
        define(of(p, y), show.typed(spec.formula.tree)),
        define(of(F, y), *forms),
        it=mu,
    )
    between = of(F, high) - of(F, low)
    r.step(
        "interval-censored",
        "censoring.interval",
        equal(_minus_log(mass(after(low), high)), _minus_log(between)),
        exact=_minus_log(of(p, y)),
    )
    r.step(
        "one-sided",
        "censoring.one-sided",
        equal(*map(_minus_log, beyond)),
        left=_minus_log(of(F, high)),
    )
    seen = of(F, up_to) - of(F, above)
    r.step(
        "truncated",
        "censoring.truncated",
        *(
            equal(_minus_log(own / mass(after(above), up_to)), _minus_log(own) + call("log", seen))
            for own in (of(p, y), between)
        ),
        lower=compare(y, ">", above),
        upper=compare(y, "<=", up_to),
    )


def can_show_censoring(steps: Steps) -> bool:
    """Tell whether a derivation is that of a density of numbers."""
    model = steps.derivation
    if (
        not isinstance(model, ModelDerivation)
        or not model.likelihood
        or model.spec.ordered
        or model.spec.hidden
    ):
        return False
    return model.spec.support.kind in ("real", "positive", "unit", "count", "interval")


def with_censoring(steps: Steps) -> Steps:
    """Return a derivation with that section before its recap."""
    if not can_show_censoring(steps):
        raise ValueError(
            f"{steps.spec.name} has no censored or truncated rows: they need a density of numbers"
            + (", and no `hidden`" if isinstance(steps.spec, ModelSpec) and steps.spec.hidden else "")
        )
    assert isinstance(steps.derivation, ModelDerivation)
    r = Regression(steps.derivation, None, steps.glyphs.notation)
    r.glyphs.update(with_roles(steps.glyphs, CENSORING_ROLES))
    _write_censoring(r)
    return steps.with_section_of(r.finish(steps.code_names, steps.derivation))
