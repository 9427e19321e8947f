"""The functions of a model of classes, whose scores give probabilities through the softmax."""

from typing import Any

import sympy as sp

from derive.emit.code.names import defined_names, placeholder
from derive.emit.code.parts.prior import penalty_of
from derive.emit.code.printer import Printer
from derive.emit.code.statements import Writer
from derive.emit.functions.curve import curve_context
from derive.emit.textbook.functions import keywords_of
from derive.lowering.definitions import row_marks
from derive.lowering.kernel import CurveKernel, ModelKernel, SoftmaxKernel
from derive.spec.classes import CLASS_COUNT
from derive.symbolic.links import ETA

_LOCALS = ("X", "Y", "Z", "P", "G", "W", "K", "y", "b", "log_P", "log_odds", "one_hot")


def _statements(kernel: ModelKernel, name: str, expr: sp.Expr, target: type[Printer]) -> list[str]:
    """Return the lines that leave in `name` a value for each row and class."""
    spec = kernel.spec
    names = {
        spec.y: "Y",
        ETA: "eta",
        CLASS_COUNT.symbol: "K",
        **{k.symbol: placeholder(k) for k in spec.keywords},
    }
    columns = [placeholder(column) for column in spec.columns if expr.has(column.symbol)]
    defined = defined_names(row_marks(kernel, on_link_scale=False))
    writer = Writer([expr], names, (*spec.per_row, ETA), defined, (name, *_LOCALS), target)
    lines = [f"{column} = np.reshape({column}, (-1, 1))" for column in columns]
    return [*lines, *writer.ending_in(name + " = {}", expr)]


def _curve_context(kernel: ModelKernel, stage: CurveKernel, target: type[Printer]) -> dict[str, Any]:
    """Return what the template needs to know of scores that are curves."""
    curve = curve_context(kernel, stage, target)
    declared = list(dict.fromkeys((*kernel.spec.keywords, *stage.typed.settings)))
    return curve | {
        "summary": (
            f"The curve gives the log odds of each class against the first. X holds {curve['columns']}. "
            f"W is (n, K - 1), with {curve['order']} in each column. y holds labels from 0 or is one-hot. "
            "The functions down to `loss_hessian` read like the derivation. For real work, use `fit`."
        ),
        "keywords": keywords_of([each.symbol for each in declared], declared),
    }


def softmax_functions(
    kernel: ModelKernel, stage: SoftmaxKernel, target: type[Printer]
) -> tuple[str, dict[str, Any]]:
    """Return the template of the functions in X, the (n, K) matrix W and b, and what it needs."""
    spec = kernel.spec
    bodies: dict[str, Any] = {"weights": None, "terms": None}
    if stage.weight is None:
        bodies["terms"] = _statements(kernel, "terms", kernel.loss.value, target)
        bodies["slopes"] = _statements(kernel, "slopes", kernel.loss.first[0], target)
    elif stage.weight != spec.y:
        bodies["weights"] = _statements(kernel, "C", stage.weight, target)
    context = {
        "passed": "".join(f", {placeholder(keyword)}" for keyword in spec.keywords),
        "whole": "negative log-likelihood" if spec.form == "density" else "loss",
        **bodies,
    }
    if kernel.curve is not None:
        return "class_curves", _curve_context(kernel, kernel.curve, target) | context
    return "softmax", {
        "summary": (
            f"The scores Z = X @ W + b give {spec.predicts.name}, the probability of each of K classes, "
            "through the softmax. X is (m, n), W is (n, K), and y holds labels from 0 or is one-hot. The "
            "functions down to `loss_hessian` read like the derivation. For real work, use `fit`, which "
            "takes any labels."
        ),
        "keywords": keywords_of([spec.formula.expr, penalty_of(kernel)], spec.keywords),
        **context,
    }
