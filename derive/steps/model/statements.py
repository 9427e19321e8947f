"""The first section of a derivation: from a hazard, a CDF, a normalizer or a response to the density."""

from dataclasses import replace

from derive.notation.symbols import parameter_symbol, with_roles
from derive.notation.tree import Term, call, integral, partial, symbol
from derive.spec.types import Statement
from derive.steps.model.normalizer import NORMALIZER_ROLES, write_normalizer
from derive.steps.model.symbols import Regression, e, y
from derive.steps.outline import Steps, define, equal
from derive.symbolic.model import ERROR, ModelDerivation

_ROLES: dict[str, dict[str, tuple[str, ...]]] = {
    "hazard": {
        "rate": ("h", "lambda", "mu", "psi"),
        "cumulative": ("H", "Lambda", "A"),
        "survival": ("S", "R", "U"),
    },
    "cdf": {"F": ("F", "G", "H")},
    "normalize": NORMALIZER_ROLES,
    "response": {"map": ("z", "u", "v"), "stretch": ("D", "S", "G")},
}
_OPENING_ROLES = {"opening part": ("C", "K", "D")}
t = symbol("t")
_HEADINGS = {
    "hazard": "heading.from-hazard",
    "cdf": "heading.from-cdf",
    "normalize": "heading.from-normalize",
    "response": "heading.from-response",
}


def _write_statement(r: Regression, statement: Statement) -> None:
    spec = r.model.spec
    assert statement.derived is not None
    mu = parameter_symbol(spec.predicts)
    is_noise = spec.e is not None
    variable = e if is_noise else y
    show = r.display(mu, e=ERROR, y=spec.y)
    typed = show.typed(statement.typed.tree)
    derived = show.typed(statement.derived.tree)
    start = show(spec.support.low)

    def of(role: str) -> Term:
        return symbol(role)(variable) if is_noise else symbol(role)(variable, mu, separators=(";",))

    def area(last: Term) -> Term:
        return integral(typed.put({variable: t}), t, start, last)

    r.section(_HEADINGS[statement.key], "statement")
    if statement.key == "hazard":
        r.step("hazard", "statement.hazard", define(of("rate"), typed))
        cumulative = define(of("cumulative"), area(y), derived)
        r.step("cumulative-hazard", "statement.cumulative", cumulative)
        survival = define(of("survival"), call("exp", -of("cumulative")))
        density = of("rate") * of("survival")
        r.step("survival", "statement.survival", survival, equal(density, show.typed(spec.formula.tree)))
        r.step(
            "hazard-terms",
            "statement.terms",
            equal(-call("log", density), of("cumulative") - call("log", of("rate"))),
            equal(-call("log", of("survival")), of("cumulative")),
        )
    elif statement.key == "cdf":
        r.step("stated-cdf", "statement.cdf", define(of("F"), typed))
        r.step("cdf-slope", "statement.slope", equal(partial(of("F"), y), derived))
    elif statement.key == "normalize":
        write_normalizer(r, show, statement)
    else:
        r.step("response", "statement.response", define(symbol("map")(y), typed))
        r.step(
            "jacobian",
            "statement.jacobian",
            define(symbol("stretch")(y), partial(symbol("map")(y), y), derived),
        )


def with_statement(steps: Steps) -> Steps:
    """Return a derivation that opens with the way to its density, if that was not typed whole."""
    model = steps.derivation
    if not isinstance(model, ModelDerivation) or model.spec.statement is None:
        return steps
    r = Regression(model, None, steps.glyphs.notation)
    r.glyphs.update(with_roles(steps.glyphs, _ROLES[model.spec.statement.key]))
    # This section is written last and read first, so its parts are numbered under a letter of their own.
    r.glyphs["part"] = with_roles(r.glyphs, _OPENING_ROLES)["opening part"]
    _write_statement(r, model.spec.statement)
    r.glyphs["part"] = steps.glyphs["part"]
    added = r.finish(steps.code_names, model)
    return replace(steps, glyphs=added.glyphs, sections=(added.sections[0], *steps.sections))
