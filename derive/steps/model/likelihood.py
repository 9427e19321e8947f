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
from derive.steps.model.symbols import LINEAR, J, Regression, W, b, e, eta, x, y
from derive.steps.outline import Prose, define, equal
from derive.steps.writer import listed, only_if, prose
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.logs import split_log
from derive.symbolic.model import ERROR

f, L = symbol("f"), symbol("L")
LOG_LIKELIHOOD = call("log", L(W, b))
_FIRST_TERMS = {1: "first term is", 2: "first two terms are", 3: "first three terms are"}
_HIGHEST_POWER = 4  # of a number under a shared logarithm, as in log(16 pi)/2
# Sizes of terms, past which they are too long to stand in a sentence, in a product, or with e written out.
_FACTOR_IN_TEXT, _FORMULA_IN_PRODUCT, _SHORT_OBJECTIVE = 12, 20, 4


def _conditional(r: Regression) -> Term:
    """Return the density of a target, given its features and its other data."""
    separators = ("|", *[","] * len(r.data), ";", ",")
    return symbol("p")(row(y), row(x), *map(row, r.data), W, b, separators=separators)


def _with_code_name(r: Regression, words: str, letter: Term) -> Prose:
    renamed = r.glyphs[letter.name].text != letter.name
    return prose(f"{words} {{it}}" + only_if(renamed, f" (`{letter.name}` in the code)"), it=letter)


def write_notation(r: Regression) -> None:
    spec = r.model.spec
    r.say(
        "There are {m} samples. Sample {i} has a column vector {features} of {n} features and a target "
        "{target}{support}.{data} We seek {weights} and {intercept}. {parameters}",
        weights=_with_code_name(r, "the weights", W),
        intercept=_with_code_name(r, "the intercept", b),
        features=row(x),
        target=row(y),
        support=r.bounds(r.show, end=""),
        data=r.describe_data(spec.columns, r.show),
        parameters=r.describe(spec.parameters, "estimated along with them"),
    )


def _prediction(r: Regression) -> list[Line]:
    if not r.linked:
        return [define(row(r.prediction), LINEAR)]
    inverse_link = r.show(r.show.lettered(INVERSE_LINKS[r.model.spec.predicts.link](ETA)))
    return [define(row(eta), LINEAR), define(row(r.prediction), indexed(inverse_link, r.show))]


def _write_prediction(r: Regression) -> None:
    """Write the linear predictor and the link, and the error if the loss depends on nothing else."""
    predicts, lines = r.model.spec.predicts, _prediction(r)
    text = (
        "Each sample has its own value {it} of {parameter}, which"
        if r.model.spec.form == "density"
        else "The prediction {it}"
    )
    if r.linked:
        link = "complementary log-log" if predicts.link == "cloglog" else predicts.link
        kept = "positive" if predicts.link == "log" else "between 0 and 1"
        verb = f"is tied to a linear predictor {{predictor}} by the {link} link"
        verb += only_if(predicts.link != "inverse", f", and so stays {kept}")
    else:
        verb = "is linear in the features"
    if r.model.residual:
        verb += ", and misses the target by the error {error}"
        lines.append(define(row(e), row(y) - row(r.prediction)))
    r.step(
        "prediction",
        f"{text} {verb}:",
        *lines,
        it=row(r.prediction),
        parameter=parameter_symbol(predicts),
        predictor=row(eta),
        error=row(e),
    )


def _write_noise(r: Regression) -> None:
    spec = r.model.spec
    if r.model.residual:
        mean, words, noise = LINEAR, "a linear function of the features", r.formula
    else:
        _write_prediction(r)
        mean, words = row(r.prediction), "the prediction"
        noise = r.display(r.prediction, e=ERROR, y=spec.y).typed(spec.formula.tree)
    noise = indexed(noise, r.show)
    r.step(
        "model", f"The target is {words} plus a random error {{it}}:", equal(row(y), mean + row(e)), it=row(e)
    )
    r.step("density", "Each error has the density", define(f(row(e), *map(row, r.data)), noise))
    r.step("error", "Solved for the error, {@model} reads", define(row(e), row(y) - mean))
    r.step(
        "conditional",
        "Given the features, the target is the error shifted by a constant, so substituting {@error} in "
        "{@density} gives the density of the target:",
        define(
            _conditional(r),
            noise.put({row(e): row(y) - mean}),
            evidence=(f(row(e), *map(row, r.data)), r.typed),
        ),
    )


def _write_density(r: Regression) -> None:
    spec = r.model.spec
    letter, kind = parameter_symbol(spec.predicts), "probability" if spec.support.discrete else "density"
    head = f(y, letter, *r.data, separators=(";", *[","] * len(r.data)))
    r.step(
        "density",
        f"Given the parameter {{it}}, a target has the {kind}",
        define(head, r.display(letter, y=spec.y).typed(spec.formula.tree)),
        it=r.introduce(spec.predicts),
    )
    _write_prediction(r)
    r.step(
        "conditional",
        f"Substituting {{@prediction}} in {{@density}} gives the {kind} of a target, given its features:",
        define(
            _conditional(r),
            indexed(r.formula, r.show),
            evidence=(f(*map(row, (y, r.prediction, *r.data))), r.typed),
        ),
    )


def _with_one_log(expr: sp.Expr, r: Regression) -> Term:
    return r.show(sp.Add(*one_log(sp.Add.make_args(expr), _HIGHEST_POWER)))


def dropped_terms(r: Regression) -> Term:
    """Return the terms of the log-likelihood that are free of W and b, with the typed constant kept whole."""
    constant = -r.constant
    same = constant.as_independent(*r.show.variables, as_Add=True)[0]
    typed, value = log_of_constant(possible_case(r), r.show)
    rest = sp.expand_log(same - split_log(value, r.model.signs))
    forms = positive_first(typed + _with_one_log(rest, r)), _with_one_log(same, r)
    return split_sum(constant, r.show, forms[0] if rest == 0 else min(forms, key=lambda form: form.size))


def _write_objective(r: Regression, dropped: Term, spelled: dict[Term, Term]) -> None:
    reasons, factor = [], r.show(r.own(r.model.factor))
    count = len(dropped.args) if dropped.kind == "sum" else 1
    if dropped != ZERO:
        reasons.append(prose(f"the {_FIRST_TERMS.get(count, 'first terms are')} free of {{W}} and {{b}}"))
    if factor != ONE:
        which = (
            "the factor {factor}" if factor.size < _FACTOR_IN_TEXT else "the factor in front of the last sum"
        )
        reasons.append(prose(f"{which} is a positive constant", factor=factor))
    text = "In {@log-likelihood}, {reasons}, so {they} can be dropped without moving the maximum, and a"
    whole = one_sum(r.objective, r.show).put(spelled)
    best = Term("extremum", (LOG_LIKELIHOOD, W, b), "max"), Term("extremum", (whole, W, b), "min")
    r.step(
        "minimize",
        f"{text if reasons else 'A'} change of sign turns the maximum into a minimum:",
        Line(best, "optimum", (dropped, factor)),
        reasons=listed(reasons),
        they="they" if count > 1 or len(reasons) > 1 else "it",
    )

    mean, evidence = one_sum(r.objective, r.show, 1 / ROWS), (whole / m,)
    text = "Dividing by {m} does not move the minimum either, and gives the objective as a mean"
    if r.model.spec.form == "noise" and r.model.residual:
        miss = row(y) - row(r.prediction)
        lines = (
            define(J(W, b), mean.put({row(e): miss} if spelled else {}), evidence=evidence),
            *_prediction(r),
        )
        text += ", in which {error} for the prediction {it}:"
        r.step("cost prediction", text, *lines, error=equal(row(e), miss), it=row(r.prediction))
    else:
        r.step("cost", text + ":", define(J(W, b), mean, evidence=evidence))


def write_likelihood(r: Regression) -> None:
    """Write a model with a density, as far as J."""
    model, noise = r.model, r.model.spec.form == "noise"
    (_write_noise if noise else _write_density)(r)
    # The error is written out if that costs little.
    once = noise and model.residual and r.show(r.objective).size <= _SHORT_OBJECTIVE
    spelled = {row(e): row(y) - LINEAR} if once else {}

    r.section("Likelihood")
    factors = [
        _conditional(r),
        *(
            [indexed(r.formula, r.show).put(spelled)]
            if r.formula.size < _FORMULA_IN_PRODUCT and r.formula.kind != "cases"
            else []
        ),
    ]
    r.step(
        "likelihood",
        "The samples are independent, so the likelihood of all the targets is a product:",
        define(L(W, b), *(Term("over_rows", (factor,), "product") for factor in factors)),
    )
    write_support(r)
    logs = r.in_own_variables(typed_log(possible_case(r), r.show), -model.loss)
    impossible = model.constant.has(sp.oo)
    split = summed(logs.put({-INFINITY: ZERO}) if impossible else logs, r.show)
    dropped = dropped_terms(r)
    gathered = dropped + one_sum(r.objective, r.show, -r.own(model.factor))
    text = "The logarithm is increasing, so it keeps the maximum in place, and it turns products into sums"
    text += only_if(dropped != ZERO, ", in which we gather the terms that are free of {W} and {b}")
    r.step(
        "log-likelihood loss",
        text + only_if(impossible, " (no target lies where the density is 0)") + ":",
        equal(LOG_LIKELIHOOD, total(call("log", _conditional(r))), split.put(spelled), gathered.put(spelled)),
    )
    r.section("Objective")
    _write_objective(r, dropped, spelled)


def write_loss(r: Regression) -> None:
    """Write a model that starts at its loss, as far as J."""
    _write_prediction(r)
    r.step(
        "loss",
        "Leaving off the superscript, the loss of one sample is",
        define(r.loss, r.formula, evidence=(r.typed,)),
    )
    r.step("cost", "The objective is the mean loss:", define(J(W, b), ONE / m * summed(r.loss, r.show)))
