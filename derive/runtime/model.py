"""All that a solver may know of a model: the loss of one row, and the facts derived about it.

A model is the loss of one row, as a function of

- data: y, and the columns of `Model.data`, which differ by row and are known;
- variables: eta, then each estimated parameter, by which the loss is differentiated;
- settings: parameters with a value.

Every row-wise function here ends in the arguments `*others`: the parameters in the order of
`Model.parameters`, then the data in the order of `Model.data`. An estimated parameter is passed on its link
scale (log sigma), even when `fixed` holds it, and a setting on its natural scale. Each may be one number or
one for each row. A result may be a bare number where it does not depend on the rows. The caller silences
NumPy's floating-point warnings, once around a whole pass.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

from derive.runtime.alerts import FitWarning
from derive.runtime.arrays import Values
from derive.runtime.data.blocks import Block
from derive.runtime.known_models import model_of

# kernel(order, y, eta, *others), for the k variables eta and then each estimated parameter, returns
#   order 0: (value,)
#   order 1: (value, k first derivatives)
#   order 2: (value, k first derivatives, the k(k+1)/2 second ones: the upper triangle, row by row)
Kernel: TypeAlias = Callable[..., tuple[Values, ...]]


@dataclass(frozen=True)
class Parameter:
    """A parameter of the formula. With a `value` it is a setting; without one it is estimated."""

    name: str  # as typed
    domain: str = "real"  # "real", "positive" or "unit": open intervals
    link: str = "identity"  # "identity", "log", "logit", "probit" or "cloglog"
    value: float | None = None
    unit: str | None = None  # "scale" or "rms": a fit multiplies the value by that measure of its residuals


@dataclass(frozen=True)
class Support:
    """The values that y, or another data column, may take."""

    low: float = float("-inf")
    high: float = float("inf")
    closed: bool = False  # whether y may equal a finite end
    whole: bool = False  # whole numbers only
    signed: bool = False  # -1 and 1 only
    # Not None where y is a label. A fit fills in the data's classes, and its rows hold places among them.
    classes: tuple[object, ...] | None = None


@dataclass(frozen=True)
class DataColumn:
    """A name of the formula, besides y, whose value is known for each row."""

    name: str
    support: Support = Support()


@dataclass(frozen=True, kw_only=True)
class Structure:
    """Facts about the loss of an exact row as a function of its first variable, eta. They choose a solver.

    False or None means "not established". A fact holds for every value of the settings.
    """

    convex: bool = False
    location: bool = False  # eta enters only through y - eta
    # least_squares(y, *others) -> (target, curvature, floor), none depending on an estimated parameter:
    # a row's term of the objective J is curvature / 2 * (target - eta)**2 + floor.
    least_squares: Callable[..., tuple[Values, ...]] | None = None
    # estimates(J, *others) -> the estimated parameters on the natural scale, where they have a closed
    # form in the minimum of J (sigma = sqrt(2 J)). It takes no data, and reads only settings.
    estimates: Callable[..., tuple[Values, ...]] | None = None
    # breakpoints(y, *others) -> the values of eta at which the formula changes case, in no order.
    # One may be NaN or infinite for a row that never reaches it. None: no cases, or not solvable for eta.
    breakpoints: Callable[..., tuple[Values, ...]] | None = None
    kinked: bool = False  # the first derivative may jump where the formula changes case
    cusped: bool = False  # the second derivative may be unbounded there, as for abs(e)**1.5
    piecewise_linear: bool = False  # linear in eta between the breakpoints, which are then given
    # log_linear(y, *others) -> c, where the loss is -c times the logarithm of the regressed parameter.
    log_linear: Callable[..., Values] | None = None


@dataclass(frozen=True)
class Curve:
    """A formula that gives eta in place of a linear predictor. Coefficients are on their natural scales."""

    formula: str
    columns: tuple[DataColumn, ...]
    coefficients: tuple[Parameter, ...]
    kernel: Kernel  # kernel(order, *columns, *coefficients), differentiated by those that are estimated
    propose: Callable[..., None]  # propose(draws, y, *columns, *settings) draws those that are not linear
    # The runtime's own parts for curves, which are named here so that other models need not carry them:
    read: Callable[..., Any]  # read(model, X, data) -> an X with no columns, and all the columns as data
    wiring: Callable[..., Any]  # wiring(layout, last stage, other predictors) -> the `Wiring` of a fit
    at_rows: Callable[..., Any]  # at_rows(new rows) -> the fitted curve there
    linear: tuple[str, ...] = ()  # the coefficients in which the curve is jointly linear
    kinks: tuple[str, ...] = ()  # those that decide which case of it a row falls in
    is_logarithm: bool = False  # the formula, or a term of it, is a multiple of a logarithm

    def of_class(self, label: object) -> Curve:
        """Return one class's copy, in which each estimated coefficient has the label before its name."""
        own = (replace(p, name=f"{label}.{p.name}") if p.value is None else p for p in self.coefficients)
        return replace(self, coefficients=tuple(own))


@dataclass(frozen=True)
class Censoring:
    """What censored and truncated rows need. A model names it only if it can have them."""

    # columns(support, count, y, censored, event, truncated) -> a block's columns, and the certain rows
    columns: Callable[..., tuple[dict[str, Values], Values]]
    # terms(model, order, block, (eta, *others)) -> a kernel's result for a block that has those columns
    terms: Callable[..., Values]


@dataclass(frozen=True)
class Normalizer:
    """The two parts of a density that is a formula divided by its mass Z, where Z has no closed form."""

    unnormalized: Kernel  # the loss of the formula alone
    # log_mass(order, eta, *others) -> log Z with its derivatives, laid out as a kernel's result
    log_mass: Callable[..., Values]


@dataclass(frozen=True)
class Prior:
    """The density of each coefficient w. Its functions end in `*parameters`, of which they read settings."""

    terms: Kernel  # terms(order, w, *parameters): -log prior(w), differentiated by w
    penalty: Callable[..., Any]  # `prior_penalty`, which makes it a term of the mean loss
    rate: Callable[..., Values] | None = None  # half the jump of that slope at w = 0, if it has a kink
    elastic: bool = False  # -log prior(w) is a constant, plus multiples of |w| and w^2
    bayesian: bool = True  # if not, it is a typed penalty, added to the mean loss and not to the sum


@dataclass(frozen=True)
class SupportEdge:
    """An end of the support of y that depends on the parameters or the data. Beyond it the density is 0."""

    text: str  # for messages: "y = minimum"
    slack: Kernel  # positive inside, and finite outside
    # end(eta, *others) -> the value of y there, and a rise: positive at a lower end, negative at an upper one
    end: Callable[..., tuple[Values, ...]]
    moves_with: tuple[str, ...]  # the names of the variables on which it depends


class Target(Protocol):
    """How a y that holds labels is read, and which predictors and stages its loss needs. See `targets/`."""

    kind: str

    def labels(self, arguments: Any) -> Any:
        """Return the labels in the rows of a fit's `RowArguments` that have weight."""

    def classes(self, labels: Any, y: Any, levels: Any) -> tuple[Any, ...]:
        """Return the classes among some labels, in their order."""

    def block(self, model: Model, arguments: Any) -> Block:
        """Return the checked rows, whose y is a place among the model's classes."""

    def parts(self, layout: Any) -> Any:
        """Return the `Wiring` of a fit, made by its `Layout`."""


@dataclass(frozen=True, kw_only=True)
class Model:
    """One model, as emitted. A row's whole loss is its kernel's value, plus `constant` if it is exact."""

    name: str
    title: str
    spec: str  # TOML that rebuilds this model
    likelihood: bool  # the loss is a negative log-likelihood
    predicts: Parameter  # inverse_link(eta)
    parameters: tuple[Parameter, ...]  # the others
    support: Support  # of y

    exact: Kernel
    # constant(y, *others): the terms free of every variable, such as log(y!).
    constant: Callable[..., Values] | None = None
    normalizer: Normalizer | None = None  # the parts of which `exact` is the sum
    left: Kernel | None = None  # -log P(Y <= y), where the CDF has a closed form
    right: Kernel | None = None  # -log P(Y > y)
    data: tuple[DataColumn, ...] = ()
    structure: Structure = Structure()
    censoring: Censoring | None = None
    edges: tuple[SupportEdge, ...] = ()
    # atoms(eta, *others) -> the values of a continuous y at which `exact` gives a probability, not a density
    atoms: Callable[..., tuple[Values, ...]] | None = None
    jumps_with: tuple[str, ...] = ()  # the estimated parameters in which the loss is not continuous
    target: Target | None = None  # where y is a label. For ordered classes, the kernels are a latent value's
    outputs: tuple[str, ...] = ()  # where several parameters are predicted from X, their names in order
    curve: Curve | None = None
    prior: Prior | None = None
    # modes(kernels, count) -> (modes, rows), for a sum of densities, whose peaks may lie far apart
    modes: Callable[..., Values] | None = None
    # mass_warnings(problem, theta) -> a warning if the mass is not 1 there. None where it is known to be 1.
    mass_warnings: Callable[..., list[FitWarning]] | None = None
    # scale_settings(request, rows, prepare) -> the request, with each setting that has a `unit` settled
    scale_settings: Callable[..., Any] | None = None
    # scale_correction(expansion, request, estimator, correction) -> the last, allowing for other estimates
    scale_correction: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        """Make the model known to its fits, if their predictions must go through its stages."""
        if self.has_stages:
            model_of(self.spec, self)

    def unnormalized(self) -> Model:
        """Return the model of the formula that its `Normalizer` divides by its mass."""
        assert self.normalizer is not None
        return replace(self, exact=self.normalizer.unnormalized, normalizer=None)

    @property
    def curves(self) -> list[Curve]:
        """Its curve, if it has one. Unordered classes, once known, have a copy for each but the first."""
        if self.curve is None:
            return []
        if not self.has_class_scores:
            return [self.curve]
        return list(map(self.curve.of_class, (self.support.classes or ())[1:]))

    @property
    def named(self) -> dict[str, Parameter]:
        """The curve's coefficients, if there is one, and then the other parameters."""
        of_curve = [p for curve in self.curves for p in curve.coefficients] if self.has_stages else ()
        return {p.name: p for p in (*of_curve, *self.parameters)}

    @property
    def has_stages(self) -> bool:
        """Whether its chain has any stage but the family."""
        return self.curve is not None or self.target is not None

    @property
    def has_keywords(self) -> bool:
        """Whether its functions of a row take parameters or data columns."""
        return bool(self.parameters or self.data)

    @property
    def has_class_scores(self) -> bool:
        """Whether it has a score for each of some classes, which have no order."""
        return self.predicts.link == "softmax"

    @property
    def has_several_scores(self) -> bool:
        """Whether X has a predictor for each class or output, so that an offset has as many columns."""
        return self.has_class_scores or len(self.outputs) > 1

    @property
    def ordered(self) -> bool:
        """Whether y is one of some ordered classes."""
        return self.target is not None and self.target.kind == "ordered classes"
