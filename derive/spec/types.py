"""The frozen specs that every later stage reads."""

import keyword
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from derive.spec.formula import Formula
from derive.spec.normalizer import Mass

DEFAULT_LINKS = {"real": "identity", "positive": "log", "unit": "logit"}
LINK_RANGES = {
    "identity": "real",
    "log": "positive",
    "logit": "unit",
    "probit": "unit",
    "cloglog": "unit",
    "inverse": "real",
}
# The arguments that emitted functions have of their own.
_TAKEN = frozenset(["X", "W", "b", "eta", "alpha", "iterations", "seed", "n", "z"])
_OUTCOMES = {"binary": (0, 1), "signed": (-1, 1), "classes": (0, 1)}


def _as_keyword(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) or name in _TAKEN else name


@dataclass(frozen=True)
class ParameterSpec:
    """A declared name. With a `value` it is a setting; without one it is estimated."""

    name: str
    domain: str = "real"
    link: str = "identity"
    value: sp.Rational | None = None
    unit: str | None = None  # of a setting: the measure of the residuals by which a fit multiplies its value

    @property
    def symbol(self) -> sp.Symbol:
        """The parameter in every expression. SymPy cannot be told that one of domain "unit" is below 1."""
        if self.domain == "real":
            return sp.Symbol(self.name, real=True)
        return sp.Symbol(self.name, positive=True)

    @property
    def keyword(self) -> str:
        """The name as a keyword argument of emitted functions."""
        return _as_keyword(self.name)


@dataclass(frozen=True)
class SupportSpec:
    """Where the variable lives. An end is a rational, an infinity or the symbol of a setting."""

    kind: str  # "real", "positive", "unit", "binary", "signed", "count", "classes" or "interval"
    low: sp.Expr
    high: sp.Expr

    @property
    def discrete(self) -> bool:
        return self.kind in ("binary", "signed", "count", "classes")

    @property
    def outcomes(self) -> tuple[int, ...]:
        """The codes of the negative and the positive class, where those are the only values."""
        return _OUTCOMES.get(self.kind, ())

    @property
    def closed(self) -> bool:
        """Whether a target may equal a finite end."""
        return self.discrete or self.kind == "interval"


@dataclass(frozen=True)
class Column:
    """A name whose value is known for each row."""

    symbol: sp.Symbol
    support: SupportSpec
    open_ends: bool = False  # its values lie strictly within the support, as a transformed feature's do

    @property
    def name(self) -> str:
        return self.symbol.name

    @property
    def keyword(self) -> str:
        """The name as a keyword argument of emitted functions."""
        return _as_keyword(self.name)

    @property
    def closed(self) -> bool:
        """Whether a value may equal a finite end."""
        return self.support.closed and not self.open_ends


@dataclass(frozen=True)
class CurveSpec:
    """The predicted parameter on its natural scale, as a formula in data columns and coefficients."""

    formula: Formula
    columns: tuple[Column, ...]
    coefficients: tuple[ParameterSpec, ...]  # in the order of the formula

    @property
    def names(self) -> tuple[Column | ParameterSpec, ...]:
        """All that the formula names: the columns, and then the coefficients."""
        return (*self.columns, *self.coefficients)

    @property
    def estimated(self) -> tuple[ParameterSpec, ...]:
        return tuple(parameter for parameter in self.coefficients if parameter.value is None)

    @property
    def settings(self) -> tuple[ParameterSpec, ...]:
        return tuple(parameter for parameter in self.coefficients if parameter.value is not None)


@dataclass(frozen=True)
class Statement:
    """How a model is stated, where its whole density is not typed."""

    key: str  # "hazard", "cdf", "normalize" or "response"
    typed: Formula  # the hazard, the CDF, the density before it is divided, or the map of y
    # The cumulative hazard, the density, the integral or the map's slope. None until the density is derived.
    derived: Formula | None = None


@dataclass(frozen=True)
class ModelSpec:
    """A noise density in `e`, a density in `y`, or a loss in `e`, `y` and `mu`."""

    name: str
    title: str
    toml: str  # the spec in one canonical spelling, which loads to an equal spec
    form: Literal["noise", "density", "loss"]
    formula: Formula
    data: tuple[Column, ...]  # y first
    e: sp.Symbol | None  # y - mu; None for a density
    predicts: ParameterSpec
    parameters: tuple[ParameterSpec, ...]  # the others, as declared
    cdf: Formula | None
    curve: CurveSpec | None = None  # in place of the linear predictor and its link
    prior: Formula | None = None  # the density of each coefficient, or its penalty
    ordered: bool = False  # y is latent, and only the class into which cut points put it is seen
    # Where `predicts` is a list, all that it names: `predicts` itself, and then the first of `parameters`.
    outputs: tuple[ParameterSpec, ...] = ()
    hidden: tuple[CurveSpec, ...] = ()  # the activation of each dense layer between X and eta, in z
    defined: tuple[ParameterSpec, ...] = ()  # the declared parameters that [define] has replaced by formulas
    statement: Statement | None = None

    @property
    def y(self) -> sp.Symbol:
        return self.data[0].symbol

    @property
    def support(self) -> SupportSpec:
        return self.data[0].support

    @property
    def has_penalty(self) -> bool:
        """Whether `prior` was typed as a `penalty`, which is added to the mean loss and has no posterior."""
        return self.prior is not None and self.prior.key == "penalty"

    @property
    def may_lack_mass(self) -> bool:
        """Whether the density's mass may be under 1. `cdf` then says at which end the rest lies."""
        return self.statement is not None and self.cdf is not None

    @property
    def has_numeric_mass(self) -> bool:
        """Whether the density is a formula divided by a mass that has no closed form."""
        return self.formula.expr.has(Mass)

    @property
    def has_labels(self) -> bool:
        """Whether y is one of several classes, ordered or not. J is then the mean of the whole loss."""
        return self.ordered or self.support.kind == "classes"

    @property
    def columns(self) -> tuple[Column, ...]:
        """The data besides y."""
        return self.data[1:]

    @property
    def keywords(self) -> tuple[ParameterSpec | Column, ...]:
        """What emitted functions take by keyword: the other parameters, and then the columns."""
        return (*self.parameters, *self.columns)

    @property
    def unpredicted(self) -> tuple[ParameterSpec | Column, ...]:
        """The keywords that are not outputs, which are all that functions of the outputs take."""
        return tuple(name for name in self.keywords if name not in self.outputs)

    @property
    def shared(self) -> tuple[ParameterSpec, ...]:
        """The estimated parameters that are coefficients of the curve too."""
        return tuple(p for p in self.estimated if self.curve and p in self.curve.coefficients)

    @property
    def per_row(self) -> frozenset[sp.Symbol]:
        """The symbols that differ by row whatever the fit: the data."""
        return frozenset(column.symbol for column in self.data)

    @property
    def estimated(self) -> tuple[ParameterSpec, ...]:
        return tuple(parameter for parameter in self.parameters if parameter.value is None)


@dataclass(frozen=True)
class TransformSpec:
    """A density or an increasing map in `x`, or the empirical transform, which has no formula."""

    name: str
    title: str
    toml: str
    form: Literal["density", "map", "empirical"]
    formula: Formula | None
    x: sp.Symbol
    parameters: tuple[ParameterSpec, ...]
    support: SupportSpec
    normalize: bool
    breaks: tuple[sp.Expr, ...]  # kinks and distant modes: numbers, or expressions in the parameters

    @property
    def feature(self) -> Column:
        return Column(self.x, self.support, open_ends=True)


Spec = ModelSpec | TransformSpec


def definitions_of(spec: Spec) -> list[Formula]:
    """Return the definitions that any formula of a spec uses, each after those that it uses itself."""
    formulas = [spec.formula]
    if isinstance(spec, ModelSpec):
        formulas += [spec.curve.formula if spec.curve else None, spec.cdf, spec.prior]
        formulas += [spec.statement.typed if spec.statement else None]
    return list({each.name: each for formula in formulas if formula for each in formula.definitions}.values())
