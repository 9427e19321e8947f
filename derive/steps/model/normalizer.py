"""The mass Z of a formula, and why the slope of log Z is the mean of the formula's score."""

import sympy as sp

from derive.notation.from_sympy import Display
from derive.notation.lines import Line
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import ONE, Kind, Term, call, partial, symbol
from derive.spec.types import ParameterSpec, Statement
from derive.steps.model.symbols import MASS_ROLES, Regression, e, y
from derive.steps.outline import define, equal
from derive.symbolic.logs import split_log
from derive.symbolic.model import ERROR

NORMALIZER_ROLES: dict[str, tuple[str, ...]] = {"height": ("u", "v", "q"), **MASS_ROLES}
t = symbol("t")


def _score(r: Regression, show: Display, statement: Statement, parameter: ParameterSpec) -> Term | None:
    """Return the slope of the formula's logarithm in a parameter, unless it is too long to read."""
    spec = r.model.spec
    formula = statement.typed.expr
    if spec.e is not None:
        formula = formula.xreplace({spec.e: ERROR})
    log = show.lettered(split_log(formula, r.model.signs))
    score = show(tidy(slope_of(log, parameter.symbol, show), show))
    return score if score.size <= LONGEST else None


def write_normalizer(r: Regression, show: Display, statement: Statement) -> None:
    """Write the formula, its integral or sum Z, and the slope of log Z in each estimate that it holds."""
    assert statement.derived is not None
    spec = r.model.spec
    model = r.model
    mu = parameter_symbol(spec.predicts)
    derived = show.typed(statement.derived.tree)
    variable = y if spec.e is None else e
    height = symbol("height")(y, mu, separators=(";",)) if spec.e is None else symbol("height")(e)
    typed = show.typed(statement.typed.tree)

    def over_support(body: Term) -> Term:
        if spec.support.outcomes:
            first, second = (body.put({y: show(sp.Integer(outcome))}) for outcome in spec.support.outcomes)
            return first + second
        kind: Kind = "series" if spec.support.discrete else "integral"
        return Term(kind, (body.put({variable: t}), t, show(spec.support.low), show(spec.support.high)))

    r.step("unnormalized", "statement.height", define(height, typed))
    text = "statement.sum" if spec.support.discrete else "statement.mass"
    if spec.has_numeric_mass:
        mass = derived
        r.step("normalizer", text, define(mass, over_support(typed), evidence=(mass,)))
        r.say("statement.numeric-mass", it=symbol("mass"))
    else:
        arguments = [parameter_symbol(p) for p in (*([] if spec.e else [spec.predicts]), *spec.parameters)]
        mass = symbol("mass")(*arguments) if arguments else symbol("mass")
        r.step("normalizer", text, define(mass, over_support(typed), derived))
    if model.support_moves or model.jumps_with or (model.parts and model.parts.atoms):
        return  # mass then comes in at a point, which no mean of a score shows

    def slope(parameter: ParameterSpec) -> Line:
        letter = parameter_symbol(parameter)
        score = _score(r, show, statement, parameter) or partial(call("log", height), letter)
        bodies = (ONE / mass * partial(height, letter), height / mass * score)
        return equal(partial(call("log", mass), letter), *map(over_support, bodies))

    moving = [p for p in (spec.predicts, *spec.estimated) if statement.derived.expr.has(p.symbol)]
    if moving:
        log_mass, log_height = call("log", symbol("mass")), call("log", symbol("height"))
        density = symbol("height") / symbol("mass")
        r.step(
            "normalizer-slope",
            "statement.mean-score",
            *map(slope, moving),
            log=log_mass,
            score=log_height,
            density=density,
        )
