"""From the model and its density, through the likelihood, to the objective J."""

from collections.abc import Iterator

import sympy as sp

from derive.spec.syntax import Node
from derive.steps.notation import parameter_symbol
from derive.steps.outline import Line, Prose, define, equal
from derive.steps.regression import LINEAR, ROWS, J, Regression, W, b, e, eta, m, x, y
from derive.steps.terms import (
    ONE,
    OTHERWISE,
    TWO,
    ZERO,
    Term,
    add,
    call,
    cases,
    multiply,
    opposite,
    row,
    symbol,
    total,
)
from derive.steps.writer import listed, prose
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.logs import split_log
from derive.symbolic.model import ERROR

f, L = symbol("f"), symbol("L")
CONDITIONAL = symbol("p")(row(y), row(x), W, b, separators=("|", ";", ","))
LOG_LIKELIHOOD = call("log", L(W, b))
_COUNTING = ("gamma", "factorial", "binomial", "beta")
_RANGES = {
    "log": "positive",
    "logit": "between 0 and 1",
    "probit": "between 0 and 1",
    "cloglog": "between 0 and 1",
}
_ORDINALS = {1: "first term is", 2: "first two terms are", 3: "first three terms are"}


def _support(r: Regression) -> Prose:
    support = r.model.spec.support
    if support.kind == "interval":
        return prose(
            ", which lies between {low} and {high}", low=r.show(support.low), high=r.show(support.high)
        )
    words = {"positive": "positive", "unit": "between 0 and 1", "binary": "0 or 1", "count": "a count"}
    return prose(f", which is {words[support.kind]}" if support.kind in words else "")


def write_notation(r: Regression) -> None:
    r.say(
        "There are {m} samples. Sample {i} has a column vector {features} of {n} features and a target "
        "{target}{support}. We seek the weights {W} and the intercept {b}. {parameters}",
        features=row(x),
        target=row(y),
        support=_support(r),
        parameters=r.describe(r.model.spec.parameters, "estimated along with them"),
    )


def _prediction(r: Regression) -> list[Line]:
    if not r.linked:
        return [define(row(r.prediction), LINEAR)]
    inverse_link = r.show(r.show.lettered(INVERSE_LINKS[r.model.spec.predicts.link](ETA)))
    return [define(row(eta), LINEAR), define(row(r.prediction), r.indexed(inverse_link))]


def write_prediction(r: Regression, *more: Line) -> None:
    """Write the linear predictor and the link."""
    predicts = r.model.spec.predicts
    subject = prose("the prediction {it}", it=row(r.prediction))
    if r.model.spec.form == "density":
        values = {"old": parameter_symbol(predicts), "new": row(r.prediction)}
        subject = prose("its own value {new} of the parameter {old}", **values)
    text = "Each sample has {subject}, " + (
        f"which the {predicts.link} link ties to a linear predictor and keeps {_RANGES[predicts.link]}"
        if r.linked
        else "which is linear in its features"
    )
    r.step(
        "prediction",
        text + (", and the error {error}:" if more else ":"),
        *_prediction(r),
        *more,
        subject=subject,
        error=row(e),
    )


def _write_noise(r: Regression) -> Term:
    mean = LINEAR if r.model.residual else row(r.prediction)
    if not r.model.residual:
        write_prediction(r)
    kind = "a linear function of the features" if r.model.residual else "the prediction"
    r.step(
        "model",
        f"The target is {kind} plus a random error {{error}}:",
        equal(row(y), mean + row(e)),
        error=row(e),
    )
    noise = r.indexed(
        r.formula if r.model.residual else r.display(ERROR, r.prediction).typed(r.model.spec.formula.tree)
    )
    r.step("density", "The errors are independent, and each has the density", define(f(row(e)), noise))
    r.step("error", "Solve {@model} for the error:", define(row(e), row(y) - mean))
    written = noise.put({row(e): row(y) - mean})
    r.step(
        "conditional",
        "Given the features, the target is the error shifted by a constant, so substituting {@error} in "
        "{@density} gives the density of the target:",
        define(CONDITIONAL, written, evidence=(f(row(e)), r.typed)),
    )
    return written


def _write_density(r: Regression) -> Term:
    spec = r.model.spec
    letter = parameter_symbol(spec.predicts)
    kind = "probability" if spec.support.discrete else "density"
    typed = r.display(ERROR, letter).typed(spec.formula.tree)
    r.step(
        "density",
        f"Given the parameter {{it}}, a target has the {kind}",
        define(f(y, letter, separators=(";",)), typed),
        it=r.introduce(spec.predicts),
    )
    write_prediction(r, *([define(row(e), row(y) - row(r.prediction))] if r.model.residual else []))
    written = r.indexed(r.formula)
    r.step(
        "conditional",
        f"Substituting {{@prediction}} in {{@density}} gives the {kind} of a target, given its features:",
        define(CONDITIONAL, written, evidence=(f(row(y), row(r.prediction)), r.typed)),
    )
    return written


def _factors(node: Node, above: bool = True) -> Iterator[tuple[Node, bool]]:
    """Yield the factors of a typed product, each with whether it is above the line."""
    if node.kind in ("*", "/"):
        yield from _factors(node.args[0], above)
        yield from _factors(node.args[1], above == (node.kind == "*"))
    elif node.kind != "number" or node.value != 1:
        yield node, above


def _is_positive(r: Regression, node: Node) -> bool:
    """Whether a factor of a density cannot be negative, so that it has a logarithm of its own."""
    if node.kind == "^" and _is_positive(r, node.args[0]):
        return True
    return (node.kind == "call" and node.text in _COUNTING) or r.model.signs.nonnegative(r.show.meaning(node))


def _constant_factor(r: Regression, node: Node) -> tuple[Term, sp.Expr]:
    """Return the logarithm of the typed factors that are the same in every row, and their product."""
    fixed = [
        (factor, above)
        for factor, above in _factors(node)
        if not r.show.meaning(factor).has(*r.variables) and _is_positive(r, factor)
    ]
    top, bottom = (
        multiply(*(r.show.typed(n) for n, above in fixed if above == side)) for side in (True, False)
    )
    value = sp.Mul(*(r.show.meaning(n) ** (1 if above else -1) for n, above in fixed))
    if top == ONE and bottom.kind != "product":
        return ZERO if bottom == ONE else -call("log", bottom), value
    return call("log", top / bottom), value


def _typed_log(r: Regression, node: Node) -> Term:
    """Return the logarithm of a typed density as a sum, in the order of its factors."""
    if node.kind == "if":
        when = r.show.typed(node.args[0]).args[0]
        return cases((_typed_log(r, node.args[1]), when), (_typed_log(r, node.args[2]), OTHERWISE))
    if r.show.meaning(node) == 0:
        return -Term("infinity")
    factors = list(_factors(node))
    varying = [
        (n, above) for n, above in factors if r.show.meaning(n).has(*r.variables) or not _is_positive(r, n)
    ]
    if sum(not _is_positive(r, factor) for factor, _ in factors) > 1:  # one alone shares the density's sign
        return call("log", r.show.typed(node))
    logs = []
    for factor, above in varying:
        if factor.kind == "call" and factor.text == "exp":
            log = r.show.typed(factor.args[0])
        elif factor.kind == "^" and _is_positive(r, factor.args[0]):
            log = r.show.typed(factor.args[1]) * call("log", r.show.typed(factor.args[0]))
        elif factor.kind == "call" and factor.text == "sqrt":
            log = ONE / TWO * call("log", r.show.typed(factor.args[0]))
        else:
            log = call("log", r.show.typed(factor))
        logs.append(log if above else opposite(log))
    return add(_constant_factor(r, node)[0], *logs)


def _dropped(r: Regression) -> Term:
    """Return the terms of the log-likelihood that are free of W and b, with the typed constant kept whole."""
    constant = r.own(-r.model.constant).xreplace({-sp.oo: sp.S.Zero})
    same = constant.as_independent(*r.variables, as_Add=True)[0]
    typed, value = _constant_factor(r, r.model.spec.formula.tree)
    rest = sp.expand_log(same - split_log(value, r.model.signs))
    fixed = min(
        typed + r.show(rest), r.show(same), key=lambda term: term.size - 3 * (rest == 0 and term == typed)
    )
    return r.split_sum(constant, fixed)


def write_likelihood(r: Regression) -> None:
    """Write a model with a density, as far as J."""
    spec, noise = r.model.spec, r.model.spec.form == "noise"
    written = _write_noise(r) if noise else _write_density(r)
    # The error is written out for as long as that costs little.
    once = noise and r.model.residual and sum(term == e for term in r.formula.walk()) == 1
    spelled = {row(e): row(y) - LINEAR} if once else {}
    density = written if once else r.indexed(r.formula)

    r.section("Likelihood")
    r.step(
        "likelihood",
        "The samples are independent, so the likelihood of all the targets is a product:",
        define(L(W, b), *(Term("over_rows", (body,), "product") for body in (CONDITIONAL, density))),
    )
    logs = _typed_log(r, spec.formula.tree)
    if r.model.residual and logs.has(y, r.prediction):
        logs = r.show(r.own(-r.model.loss))
    logs = r.summed(logs.put({-Term("infinity"): ZERO}) if r.model.constant.has(sp.oo) else logs)
    dropped, factor = _dropped(r), r.own(r.model.factor)
    gathered = dropped + r.one_sum(r.objective, -factor)
    r.step(
        "log-likelihood loss",
        "The logarithm is increasing, so it has the same maximum; it turns products into sums, from which "
        "constants come out{left_out}:",
        equal(LOG_LIKELIHOOD, total(call("log", CONDITIONAL)), logs.put(spelled), gathered.put(spelled)),
        left_out=" (a target of probability 0 cannot occur)" if r.model.constant.has(sp.oo) else "",
    )

    r.section("Objective")
    reasons = []
    if dropped != ZERO:
        count = len(dropped.args) if dropped.kind == "sum" else 1
        reasons.append(prose(f"the {_ORDINALS.get(count, 'first terms are')} free of {{W}} and {{b}}"))
    if factor != 1:
        reasons.append(prose("the factor {factor} is positive", factor=r.show(factor)))
    summed = r.one_sum(r.objective).put(spelled)
    best = Term("extremum", (LOG_LIKELIHOOD, W, b), "max"), Term("extremum", (summed, W, b), "min")
    text = "In {@log-likelihood}, {reasons}, so dropping " + (
        "them" if len(reasons) > 1 or "are" in str(reasons) else "it"
    )
    r.step(
        "minimize",
        (text + " does not move the maximum, and a" if reasons else "A")
        + " change of sign turns the maximum into a minimum:",
        Line(best, "optimum", (dropped, r.show(factor))),
        reasons=listed(reasons),
    )
    mean = r.one_sum(r.objective, 1 / ROWS)
    cost = define(J(W, b), mean, evidence=(summed / m,))
    text = "Dividing by {m} leaves the minimum where it is, and makes the objective a mean over the samples"
    if noise and r.model.residual:
        cost = define(
            J(W, b), mean.put({row(e): row(y) - row(r.prediction)} if once else {}), evidence=cost.evidence
        )
        r.step(
            "cost prediction",
            text + ", where {it} is the prediction:",
            cost,
            *_prediction(r),
            it=row(r.prediction),
        )
    else:
        r.step("cost", text + ":", cost)


def write_loss(r: Regression) -> None:
    """Write a model that starts at its loss, as far as J."""
    write_prediction(r, *([define(row(e), row(y) - row(r.prediction))] if r.model.residual else []))
    r.step(
        "loss",
        "No likelihood is assumed; the loss of one sample, with the superscript left off, is",
        define(r.loss, r.formula, evidence=(r.typed,)),
    )
    r.step("cost", "The objective is the mean loss:", define(J(W, b), ONE / m * total(r.indexed(r.loss))))
