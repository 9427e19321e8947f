"""From the model and its density, through the likelihood, to the objective J."""

import sympy as sp

from derive.notation.lines import Line
from derive.notation.numerals import one_log
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import INFINITY, ONE, ZERO, Term, call, positive_first, row, symbol, total
from derive.steps.likelihood_terms import (
    ROWS,
    indexed,
    log_of_constant,
    m,
    one_sum,
    split_sum,
    summed,
    typed_log,
)
from derive.steps.model.support import possible_case, write_support
from derive.steps.model.symbols import J, L, Regression, e, eta, x, y
from derive.steps.outline import define, equal
from derive.steps.wording import Code, Prose, sentences
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.logs import split_log
from derive.symbolic.model import ERROR
from derive.symbolic.probes import trial_points, value_at

f = symbol("f")
_LINKS = {
    "log": "link.log",
    "logit": "link.logit",
    "inverse": "link.inverse",
    "probit": "link.probit",
    "cloglog": "link.cloglog",
}
_NAMED_OBJECTIVES = {
    "squared error": "objective.squared-error",
    "half squared error": "objective.half-squared-error",
    "absolute error": "objective.absolute-error",
    "cross-entropy": "objective.cross-entropy",
    "logistic": "objective.logistic",
    "logits": "objective.logits",
    "hinge": "objective.hinge",
}
_HIGHEST_POWER = 4  # of a number under a shared logarithm, as in log(16 pi)/2
# Sizes of terms, past which they are too long to stand in a sentence, in a product, or with e written out.
_FACTOR_IN_TEXT, _FORMULA_IN_PRODUCT, _SHORT_OBJECTIVE = 12, 20, 4


def _conditional(r: Regression) -> Term:
    """Return the density of a target, given its features and its other data."""
    separators = ("|", *[","] * len(r.data), ";", *[","] * (len(r.unknowns) - 1))
    return symbol("p")(row(y), row(x), *map(row, r.data), *r.unknowns, separators=separators)


def write_notation(r: Regression) -> None:
    spec = r.model.spec
    if r.absorbed:
        data = "model.samples-absorbed"
        goal = "model.goal-absorbed"
    else:
        data = "model.samples"
        goal = "model.goal"
    r.say(
        sentences(
            r.prose(data, features=row(x), target=row(y)),
            r.describe_support(row(y), spec.support, r.show),
            r.describe_data(spec.columns, r.show),
            r.prose(goal),
            r.describe(spec.parameters),
        )
    )


def _prediction(r: Regression) -> list[Line]:
    if not r.linked:
        return [define(row(r.prediction), r.linear)]
    inverse_link = r.show(r.show.lettered(INVERSE_LINKS[r.model.spec.predicts.link](ETA)))
    return [define(row(eta), r.linear), define(row(r.prediction), indexed(inverse_link, r.show))]


def own_value(r: Regression) -> Prose:
    """Return the sentence that says what the regressed parameter of a density is called in each sample."""
    parameter = parameter_symbol(r.model.spec.predicts)
    if r.model.spec.form != "density":
        return ()
    if r.prediction == parameter:
        text = "model.own-value"
    elif r.model.residual:
        text = "model.own-location"
    else:
        text = "model.own-mean"
    return r.prose(text, it=row(r.prediction), parameter=parameter)


def _write_prediction(r: Regression) -> None:
    """Write the linear predictor and the link, and the error if the loss depends on nothing else."""
    lines = _prediction(r)
    opening = own_value(r)
    if r.linked:
        text = _LINKS[r.model.spec.predicts.link]
        opening = opening or r.prose("model.prediction", it=row(r.prediction))
    elif r.model.residual:
        text = "model.linear-with-error"
        lines.append(define(row(e), row(y) - row(r.prediction)))
    elif opening:
        text = "model.it-is-linear"
    else:
        text = "model.linear"
    text_after = r.prose(text, it=row(r.prediction), predictor=row(eta), error=row(e))
    r.step("prediction", sentences(opening, text_after), *lines)


def _substituted(r: Regression, written: Term, applied: Term) -> Line:
    """Return the density of a target: written out, or by the name f if its parts would be named again."""
    return define(_conditional(r), written if r.fits(written) else applied, evidence=(applied, r.typed))


def _write_noise(r: Regression) -> None:
    spec = r.model.spec
    if r.model.residual:
        mean, noise = r.linear, r.formula
        text = "model.linear-plus-noise"
    else:
        _write_prediction(r)
        mean = row(r.prediction)
        text = "model.prediction-plus-noise"
        noise = r.display(r.prediction, e=ERROR, y=spec.y).typed(spec.formula.tree)
    noise = indexed(noise, r.show)
    r.step("model", text, equal(row(y), mean + row(e)), it=row(e))
    r.step("density", "model.noise-density", define(f(row(e), *map(row, r.data)), noise))
    r.step("error", "model.solved-for-error", define(row(e), row(y) - mean))
    applied = f(row(e), *map(row, r.data))
    shift = {row(e): row(y) - mean}
    line = _substituted(r, noise.put(shift), applied.put(shift))
    r.step("conditional", "model.shifted-noise", line)


def _write_density(r: Regression) -> None:
    spec = r.model.spec
    letter = parameter_symbol(spec.predicts)
    if spec.support.discrete:
        given = "model.probability"
        substituted = "model.conditional-probability"
    else:
        given = "model.density"
        substituted = "model.conditional-density"
    separators = (";", *[","] * len(r.data))
    head = f(y, letter, *r.data, separators=separators)
    r.step(
        "density",
        given,
        define(head, r.display(letter, y=spec.y).typed(spec.formula.tree)),
        it=r.introduce(spec.predicts),
    )
    _write_prediction(r)
    applied = f(*map(row, (y, r.prediction, *r.data)), separators=separators)
    r.step("conditional", substituted, _substituted(r, indexed(r.formula, r.show), applied))


def _with_one_log(expr: sp.Expr) -> sp.Expr:
    return sp.Add(*one_log(sp.Add.make_args(expr), _HIGHEST_POWER))


def dropped_terms(r: Regression) -> Term:
    """Return the terms of the log-likelihood that are free of W and b, with the typed constant kept whole."""
    constant = (-r.constant).replace(
        sp.Piecewise, lambda *cases: sp.Piecewise(*((_with_one_log(value), when) for value, when in cases))
    )
    same = constant.as_independent(*r.show.variables, as_Add=True)[0]
    typed, value = log_of_constant(possible_case(r), r.show)
    rest = sp.expand_log(same - split_log(value, r.model.signs))
    forms = positive_first(typed + r.show(_with_one_log(rest))), r.show(_with_one_log(same))
    return split_sum(constant, r.show, forms[0] if rest == 0 else min(forms, key=lambda form: form.size))


def _what_is_dropped(r: Regression, dropped: Term, factor: Term) -> Prose:
    if dropped == ZERO:
        terms = ""
    elif dropped.kind == "sum":
        terms = "objective.drop-terms"
    else:
        terms = "objective.drop-term"
    if factor == ONE:
        scale = ""
    elif factor.size < _FACTOR_IN_TEXT:
        scale = "objective.drop-factor"
    else:
        scale = "objective.drop-long-factor"
    return sentences(r.prose(terms), r.prose(scale, factor=factor))


def write_minimum(r: Regression, dropped: Term, whole: Term) -> None:
    """Write the step from the greatest log-likelihood to the least sum `whole`."""
    r.section("heading.objective")
    factor = r.show(r.own(r.model.factor))
    best = (
        Term("extremum", (r.log_likelihood, *r.unknowns), "max"),
        Term("extremum", (whole, *r.unknowns), "min"),
    )
    text = sentences(
        r.prose("objective.others-fixed") if r.others else (),
        _what_is_dropped(r, dropped, factor),
        r.prose("objective.change-sign"),
    )
    r.step("minimize", text, Line(best, "optimum", (dropped, factor)))


def write_cost(r: Regression, labels: str, *lines: Line, opening: Prose = ()) -> None:
    """Write the objective, and its name if it has one."""
    if not r.model.likelihood:
        text = "objective.mean-loss"
    elif r.others:
        text = "objective.mean-others-fixed"
    else:
        text = "objective.mean"
    r.step(labels, sentences(opening, r.prose(text)), *lines)
    if r.named_loss:
        r.say(_NAMED_OBJECTIVES[r.named_loss])


def _write_objective(r: Regression, dropped: Term, spelled: dict[Term, Term]) -> None:
    whole = one_sum(r.objective, r.show).put(spelled)
    write_minimum(r, dropped, whole)
    mean = one_sum(r.objective, r.show, 1 / ROWS)
    evidence = (whole / m,)
    if r.model.spec.form == "noise" and r.model.residual:
        miss = row(y) - row(r.prediction)
        cost = define(J(*r.unknowns), mean.put({row(e): miss} if spelled else {}), evidence=evidence)
        opening = r.prose("objective.name-prediction", error=equal(row(e), miss), it=row(r.prediction))
        write_cost(r, "cost prediction", cost, *_prediction(r), opening=opening)
    else:
        write_cost(r, "cost", define(J(*r.unknowns), mean, evidence=evidence))


def write_log_likelihood(r: Regression, dropped: Term, *forms: Term) -> None:
    text = "likelihood.logarithm" if dropped == ZERO else "likelihood.logarithm-gathered"
    possible = "likelihood.possible" if r.model.constant.has(sp.oo) else ""
    r.step(
        "log-likelihood loss", sentences(r.prose(possible), r.prose(text)), equal(r.log_likelihood, *forms)
    )


def write_likelihood(r: Regression) -> None:
    """Write a model with a density, as far as J."""
    model = r.model
    noise = r.model.spec.form == "noise"
    (_write_noise if noise else _write_density)(r)
    # The error is written out if that costs little.
    once = noise and model.residual and r.show(r.objective).size <= _SHORT_OBJECTIVE
    spelled = {row(e): row(y) - r.linear} if once else {}

    r.section("heading.likelihood")
    factors = [_conditional(r)]
    if r.formula.size < _FORMULA_IN_PRODUCT and r.formula.kind != "cases":
        factors.append(indexed(r.formula, r.show).put(spelled))
    r.step(
        "likelihood",
        "likelihood.product",
        define(L(*r.unknowns), *(Term("over_rows", (factor,), "product") for factor in factors)),
    )
    write_support(r)
    logs = r.in_own_variables(typed_log(possible_case(r), r.show), -model.loss)
    dropped = dropped_terms(r)
    forms = [dropped + one_sum(r.objective, r.show, -r.own(model.factor))]
    if dropped != ZERO:  # otherwise the two forms differ only by where a factor stands
        forms.insert(0, summed(logs.put({-INFINITY: ZERO}) if model.constant.has(sp.oo) else logs, r.show))
    write_log_likelihood(
        r, dropped, total(call("log", _conditional(r))), *(form.put(spelled) for form in forms)
    )
    _write_objective(r, dropped, spelled)


def write_mean_loss(r: Regression) -> None:
    """Write a typed loss, and J as its mean."""
    r.section("heading.objective")
    r.step("loss", "objective.loss", define(r.loss, r.formula, evidence=(r.typed,)))
    write_cost(r, "cost", define(J(*r.unknowns), ONE / m * summed(r.loss, r.show)))


def _undeclared_domain(r: Regression) -> str | None:
    """Return the domain outside which the loss is not real, if no link keeps the prediction there."""
    spec = r.model.spec
    is_linear = (spec.predicts.domain, spec.predicts.link) == ("real", "identity")
    if not is_linear or spec.e in spec.formula.expr.free_symbols:
        return None

    def is_real_at(mu: sp.Rational) -> bool:
        values = (value_at(spec.formula.expr, {**point, r.mu: mu}) for point in trial_points(spec, "default"))
        return all(value is not None and value.is_real for value in values)

    half = sp.S.Half
    if is_real_at(-half) or not is_real_at(half):
        return None
    return "positive" if is_real_at(1 + half) else "unit"


def write_loss(r: Regression) -> None:
    """Write a model that starts at its loss, as far as J."""
    _write_prediction(r)
    if domain := _undeclared_domain(r):
        text = "model.needs-link" if domain == "unit" else "model.needs-log-link"
        r.say(text, it=r.prediction, declaration=Code(f'mu = "{domain}"'))
    write_mean_loss(r)
