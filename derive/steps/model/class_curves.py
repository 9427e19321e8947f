"""The worked derivation of classes whose scores are curves."""

from collections.abc import Mapping

from derive.lowering.kernel import ModelKernel
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.shortest import LONGEST, slope_of, tidy
from derive.notation.symbols import parameter_symbol
from derive.notation.tree import OTHERWISE, ZERO, Term, cases, compare, of_class, partial, row, transpose
from derive.spec.types import CurveSpec
from derive.steps.likelihood_terms import indexed
from derive.steps.model.classes import SAME_CLASS, Classes, k, mean_over_rows, other, z
from derive.steps.model.curve import curve_display
from derive.steps.model.prior import write_prior_alone
from derive.steps.model.symbols import J, W, g, h, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import listed, sentences


def _write_scores(r: Classes, curve: CurveSpec) -> None:
    """Write each class's curve, and its slopes in that class's coefficients."""
    spec = r.kernel.spec
    show = curve_display(curve)
    own = {parameter_symbol(p): of_class(parameter_symbol(p), k) for p in curve.estimated}

    def of_own_class(term: Term) -> Term:
        return indexed(term, show).written_out().put(own)

    opening = r.prose(
        "classes.curve-samples",
        data=listed(map(r.known, dict.fromkeys((*curve.columns, *spec.columns)))),
        target=row(of_class(y, k)),
        them=listed(map(r.introduce, curve.estimated)),
        weights=of_class(W, k),
    )
    r.say(sentences(opening, r.describe([*curve.settings, *spec.parameters])))
    value = cases((ZERO, compare(k, "==", ZERO)), (of_own_class(show.typed(curve.formula.tree)), OTHERWISE))
    r.step("scores", "classes.curve-scores", define(row(of_class(z, k)), value))
    lines = []
    for parameter in curve.estimated:
        slope = show(tidy(slope_of(show.lettered(curve.formula.expr), parameter.symbol, show), show))
        if slope.size <= LONGEST:
            lines.append(
                equal(partial(row(of_class(z, k)), own[parameter_symbol(parameter)]), of_own_class(slope))
            )
    if lines:
        r.step("curve-slopes", "classes.curve-slopes", *lines)


def _write_hessian(r: Classes) -> None:
    W_k, W_l = of_class(W, k), of_class(W, other)
    z_k, z_l = row(of_class(z, k)), row(of_class(z, other))
    through_softmax = row(of_class(h, k, other)) * partial(z_k, W_k) * transpose(partial(z_l, W_l))
    bending = SAME_CLASS * row(of_class(g, k)) * partial(z_k, W_k, transpose(W_k))
    hessian = equal(partial(J, W_k, transpose(W_l)), mean_over_rows(through_softmax + bending))
    r.step("hessian", "classes.curve-hessian", hessian)


def class_curve_steps(
    kernel: ModelKernel, symbols: Mapping[str, str] | None = None, notation: Notation = DEFAULT
) -> Steps:
    """Return the worked derivation. `symbols` renames, as in {"W": "theta"}."""
    assert kernel.curve is not None
    r = Classes(kernel, symbols, notation)
    r.section("heading.model")
    _write_scores(r, kernel.curve.typed)
    r.write_as_far_as_slope()
    by_curve = row(of_class(g, k)) * partial(row(of_class(z, k)), of_class(W, k))
    r.step("gradient", "classes.curve-gradient", equal(partial(J, of_class(W, k)), mean_over_rows(by_curve)))
    r.section("heading.curvature")
    r.write_curvature()
    _write_hessian(r)
    if r.model.prior is not None:
        write_prior_alone(r, r.model)
    r.section("heading.descent", "descent")
    r.write_update()
    r.recap(
        "recap.plain",
        *(line for key in ("scores", "prediction", "cost", "gradient") for line in r.lines(key)),
    )
    r.code_section()
    r.say(
        sentences(
            *map(r.prose, ("fit.no-start", "fit.class-curves", "fit.curve-newton", "fit.not-proved-global"))
        )
    )
    r.write_others()
    return r.finish({role: role for role in ("Y", "G", "W", "alpha")}, r.model)
