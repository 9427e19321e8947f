"""A loss or a transform as functions of tensors, for a library that applies the chain rule itself.

Such a library may ask for a derivative in any argument, on its natural scale, and in single precision.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.context import Context
from derive.lowering.kernel import ModelKernel
from derive.lowering.model import RowLowering, finished, link_symbol
from derive.lowering.rewrite import stabilize, stable_log
from derive.lowering.rules.factoring import plain_signs, tidy
from derive.lowering.rules.single_precision import NARROW_RULES
from derive.lowering.transform import FROM_LOW, TO_HIGH, lower_transform
from derive.spec.functions import Phi
from derive.spec.prior import COEFFICIENT, prior_settings
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.functions import Probit
from derive.symbolic.intervals import REAL, Signs
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.model import ERROR
from derive.symbolic.transform import ABOVE, BELOW, TransformDerivation

SCORE = sp.Symbol("<z>", real=True)
HIGHEST_ORDER = 2


@dataclass(frozen=True)
class Elementwise:
    """A stable expression in some arguments."""

    value: sp.Expr
    arguments: tuple[sp.Symbol, ...]
    signs: Signs
    fixed: frozenset[sp.Symbol] = frozenset()  # as the rewrite rules take it
    discrete: frozenset[sp.Symbol] = frozenset()  # the arguments in which there is no derivative
    data: frozenset[sp.Symbol] = frozenset()  # the arguments that may be of any size
    predictors: tuple[sp.Symbol, ...] = (ETA,)  # a network's outputs, on their link scales

    @property
    def rows(self) -> frozenset[sp.Symbol]:
        """The arguments that are expected to be large arrays. A parameter may be one too."""
        return self.data | {self.arguments[0], *self.predictors}

    @cached_property
    def derivatives(self) -> Mapping[tuple[int, ...], sp.Expr]:
        """The value and its derivatives, by the sorted positions of the arguments that they are in."""
        variables = [i for i, argument in enumerate(self.arguments) if argument not in self.discrete]
        raw: dict[tuple[int, ...], sp.Expr] = {(): self.value}
        stable = dict(raw)
        for order in range(1, HIGHEST_ORDER + 1):
            for key in combinations_with_replacement(variables, order):
                raw[key] = derivative(raw[key[:-1]], self.arguments[key[-1]])
                stable[key] = stabilize(tidy(raw[key], self.signs), self.signs, self.fixed)
        narrow = Context(self.signs, NARROW_RULES, fixed=self.data)
        return {key: narrow.rewrite(finished(expr, self.signs, self.fixed)) for key, expr in stable.items()}


def lower_loss(kernel: ModelKernel) -> dict[str, Elementwise]:
    """Return `loss`, in y, the outputs, the parameters and the other data, `inverse_link`, and any `penalty`.

    Each of several outputs is on its link scale, and has an inverse link whose name ends in its place.
    """
    derivation = kernel.derivation
    spec = kernel.derivation.spec
    lowering = RowLowering(derivation)
    predictors = (ETA, *map(link_symbol, spec.outputs[1:]))
    linked = {p.symbol: INVERSE_LINKS[p.link](link_symbol(p)) for p in spec.outputs[1:]}
    loss = Elementwise(
        value=lowering.loss(linked),
        arguments=(spec.y, *predictors, *(keyword.symbol for keyword in spec.unpredicted)),
        signs=lowering.signs,
        fixed=frozenset(lowering.fixed),
        discrete=frozenset(column.symbol for column in spec.data if column.support.discrete),
        data=spec.per_row,
        predictors=predictors,
    )
    if spec.outputs:
        natural = zip(predictors, (kernel.prediction, *map(lowering.stable, linked.values())), strict=True)
        return {"loss": loss} | {
            f"inverse_link_{k}": Elementwise(value, (predictor,), lowering.signs)
            for k, (predictor, value) in enumerate(natural)
        }
    functions = {"loss": loss, "inverse_link": Elementwise(kernel.prediction, (ETA,), lowering.signs)}
    if spec.prior is not None:
        penalty = lowering.penalty(spec.prior.expr)
        arguments = (COEFFICIENT, *(setting.symbol for setting in prior_settings(spec)))
        functions["penalty"] = Elementwise(penalty, arguments, lowering.signs, frozenset(lowering.fixed))
    return functions


def lower_tails(kernel: ModelKernel) -> dict[str, Elementwise]:
    """Return `below` and `above`, the negative logs of a noise's tails, in ERROR and the keywords."""
    spec = kernel.spec
    lowering = RowLowering(kernel.derivation)
    in_error = {fn.Error(spec.y, ETA): ERROR, spec.y: ERROR, ETA: sp.S.Zero}
    arguments = (ERROR, *(keyword.symbol for keyword in spec.keywords))
    discrete = frozenset(column.symbol for column in spec.columns if column.support.discrete)
    return {
        name: Elementwise(
            tail.xreplace(in_error), arguments, lowering.signs, frozenset(lowering.fixed), discrete
        )
        for name, tail in zip(("below", "above"), lowering.tails({}), strict=True)
    }


def _normal_score(log_tail: sp.Expr) -> sp.Expr:
    return log_tail.args[0] if isinstance(log_tail, fn.LogPhi) else fn.NormalScore(log_tail)


def _inverse(quantiles: Mapping[str, sp.Expr], signs: Signs) -> sp.Expr:
    """Return x at the score z, from the smaller tail."""

    def of_score(quantile: sp.Expr) -> sp.Expr:
        quantile = quantile.xreplace({BELOW: Phi(SCORE), ABOVE: Phi(-SCORE)})
        quantile = quantile.replace(Probit, lambda u: u.args[0] if isinstance(u, Phi) else Probit(u))
        return stabilize(quantile.replace(fn.Log1p, lambda u: sp.log(1 + u)), signs)

    lower, upper = of_score(quantiles["quantile"]), of_score(quantiles["upper_quantile"])
    return sp.Piecewise((lower, SCORE < 0), (upper, True))


def lower_normalizing_map(derivation: TransformDerivation) -> dict[str, Elementwise]:
    """Return `transform`, `inverse` and `log_jacobian`, for a density whose quantiles have closed forms."""
    spec = derivation.spec
    kernel = lower_transform(derivation)
    signs = derivation.signs.given({SCORE: REAL})
    whole = {FROM_LOW: fn.Error(spec.x, spec.support.low), TO_HIGH: fn.Error(spec.support.high, spec.x)}
    functions = {name: expr.xreplace(whole) for name, expr in kernel.functions.items()}
    functions = {name: expr.replace(fn.Log1mExp, fn.LogTailMass) for name, expr in functions.items()}
    log_density, log_cdf, log_survival = (functions[f"log_{name}"] for name in ("density", "cdf", "survival"))
    lower, upper = _normal_score(log_cdf), -_normal_score(log_survival)
    if not lower.has(fn.NormalScore):  # Phi and its inverse have cancelled
        score = lower
        log_slope = stable_log(derivative(lower, spec.x), signs)
    else:
        # f / phi(z) is (f / tail) / (phi(z) / tail), and neither ratio is tiny where the tail is.
        below_median = sp.Lt(log_cdf, -sp.log(2), evaluate=False)
        score = sp.Piecewise((lower, below_median), (upper, True), evaluate=False)
        log_slope = sp.Piecewise(
            (plain_signs(log_density - log_cdf) - fn.LogMills(lower), below_median),
            (plain_signs(log_density - log_survival) - fn.LogMills(-upper), True),
            evaluate=False,
        )
    parameters = [parameter.symbol for parameter in spec.parameters]
    return {
        "transform": Elementwise(score, (spec.x, *parameters), signs),
        "inverse": Elementwise(_inverse(functions, signs), (SCORE, *parameters), signs),
        "log_jacobian": Elementwise(log_slope, (spec.x, *parameters), signs),
    }
