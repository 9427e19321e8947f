"""The losses that have a name in textbooks."""

from collections.abc import Callable

import sympy as sp

from derive.symbolic.model import ERROR, ModelDerivation
from derive.symbolic.probes import agree, trial_points, value_at

# Far apart, so that a loss which is a parabola only near its minimum is not taken for one.
_PREDICTIONS = {
    "real": (sp.Rational(2, 7), sp.Rational(-11, 13), sp.Rational(10**6, 17), sp.Rational(-(10**6), 19)),
    "positive": (sp.Rational(2, 7), sp.Rational(31, 13), sp.Rational(10**6, 17)),
    "unit": (sp.Rational(2, 7), sp.Rational(11, 13), sp.Rational(1, 10**6)),
}
# Each loss in the target and the prediction, with the supports on which it has that name; none: any.
_LOSSES: dict[str, tuple[Callable[[sp.Expr, sp.Expr], sp.Expr], tuple[str, ...]]] = {
    "squared error": (lambda y, mu: (y - mu) ** 2, ()),
    "half squared error": (lambda y, mu: (y - mu) ** 2 / 2, ()),
    "absolute error": (lambda y, mu: abs(y - mu), ()),
    "cross-entropy": (
        lambda y, mu: -y * sp.log(mu) - (1 - y) * sp.log(1 - mu),
        ("binary", "unit", "interval"),
    ),
    "logistic": (lambda y, mu: sp.log(1 + sp.exp(-y * mu)), ("signed",)),
    "logits": (lambda y, mu: sp.log(1 + sp.exp(mu)) - y * mu, ("binary",)),
    "hinge": (lambda y, mu: sp.Max(0, 1 - y * mu), ("signed",)),
}


def _is_loss(model: ModelDerivation, loss: sp.Expr) -> bool:
    spec = model.spec
    mu = model.spec.predicts.symbol
    objective = model.objective.xreplace({ERROR: spec.y - mu})
    for point in trial_points(spec):
        for prediction in _PREDICTIONS[spec.predicts.domain]:
            own, named = (value_at(expr, {**point, mu: prediction}) for expr in (objective, loss))
            if own is None or named is None or not agree(own, named):
                return False
    return True


def named_loss(model: ModelDerivation) -> str | None:
    """Return the name of one row's term of J, if it has one whatever the parameters are."""
    spec = model.spec
    for name, (loss, supports) in _LOSSES.items():
        applies = not supports or spec.support.kind in supports
        if applies and _is_loss(model, loss(spec.y, spec.predicts.symbol)):
            return name
    return None
