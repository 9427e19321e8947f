"""The kernel of a model: the stable expressions of its family, and of each stage that comes before that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from derive.spec.types import CurveSpec, ModelSpec, ParameterSpec
from derive.symbolic.curve.dimensions import Scale
from derive.symbolic.model import ModelDerivation


class Derivatives(NamedTuple):
    """A value with its derivatives in some variables, of which ETA is the first."""

    value: sp.Expr
    first: tuple[sp.Expr, ...]
    second: tuple[sp.Expr, ...]  # the upper triangle, row by row


class PriorKernel(NamedTuple):
    """A prior's stable expressions, differentiated by the coefficient."""

    whole: Derivatives  # -log prior
    objective: Derivatives  # what it adds to m times J


class CurveKernel(NamedTuple):
    """A formula that gives the family's parameter, in its coefficients on their natural scales."""

    typed: CurveSpec
    values: Derivatives  # in the estimated coefficients
    linear: tuple[ParameterSpec, ...]  # the coefficients in which the curve is linear
    corners: tuple[ParameterSpec, ...]  # those that move a kink
    scales: tuple[Scale, ...]  # on which to draw the others
    direct: tuple[
        sp.Expr, ...
    ] = ()  # the slope of a row's term of J in each of `spec.shared`, at a given ETA


class LayerStage(NamedTuple):
    """A dense layer between X and eta. Its expressions are in a unit's weighted sum z, and the settings."""

    typed: CurveSpec
    value: sp.Expr
    slope: sp.Expr
    slope_in_output: sp.Expr | None  # the same as a polynomial in the value, if it is one


class SoftmaxKernel(NamedTuple):
    """The softmax of K scores. The family is then one class's term, in that class's log odds."""

    loss: sp.Expr  # the same term, in y and p
    weight: sp.Expr | None  # c, where the term is -c log(p): the loss is then a cross-entropy


class IntervalKernel(NamedTuple):
    """The probability that the family's noise puts a row between two cuts.

    The expressions are in ERROR and the parameters' own symbols. A tail with no closed form is None.
    """

    density: sp.Expr
    cdf: sp.Expr | None
    survival: sp.Expr | None


class ResponseKernel(NamedTuple):
    """A model whose response is taken about a centre. Its expressions are on the link scale."""

    rows: Mapping[str, Derivatives]  # the twin of each of `exact`, `left` and `right` that the model has
    breakpoints: tuple[sp.Expr, ...]
    shift: Derivatives  # the model's own eta is shift + exp(log_unit) * eta
    log_unit: Derivatives
    scale: tuple[str, int] | None  # the noise's scale, and its power of the unit: 2 for a variance


@dataclass(frozen=True)
class ModelKernel:
    """All that the steps and the emitters take: the family, which gives the loss of a row, and any stages.

    `loss` and `objective` are in ETA and the parameters' own symbols, for the functions that read like the
    derivation. `exact`, `left`, `right` and `slacks` are on the link scale, for the solvers. A model with no
    stage has a linear predictor for ETA.
    """

    spec: ModelSpec  # as typed; `derivation.spec` is that of the family
    derivation: ModelDerivation
    convex: bool | None  # True: proved; False: there is a counter-example; None: not known
    prediction: sp.Expr
    loss: Derivatives
    objective: Derivatives
    exact: Derivatives  # less `constant`
    constant: sp.Expr
    left: Derivatives | None
    right: Derivatives | None
    natural: Mapping[ParameterSpec, sp.Expr]  # each estimated parameter, in its `link_symbol`
    unnormalized: Derivatives | None = None  # `exact` less log Z, where Z has no closed form
    prior: PriorKernel | None = None
    slacks: tuple[Derivatives, ...] = ()  # of the edges of a support that moves
    curve: CurveKernel | None = None
    layers: tuple[LayerStage, ...] = ()
    softmax: SoftmaxKernel | None = None
    interval: IntervalKernel | None = None
    response: ResponseKernel | None = None
