"""A whole model in mpmath: from its coefficients, through its scores, to the loss of a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf

from derive.lowering.kernel import ModelKernel
from derive.runtime.links import LINKS
from derive.spec.types import ParameterSpec
from derive.verify.classes import class_loss
from derive.verify.oracle import INVERSE_LINKS, evaluate, named_values, row_loss
from derive.verify.prior import typed_penalty

Named = Mapping[str, Any]  # numbers by their names in the spec; parameters are on their natural scales
CLASSES = 3


def to_link(parameter: ParameterSpec, value: float) -> float:
    return float(LINKS[parameter.link].link(np.float64(value)))


def from_link(parameter: ParameterSpec, value: Any) -> mpf:
    return INVERSE_LINKS[parameter.link](mpf(value))[0]


@dataclass(frozen=True)
class Row:
    """One row of data. `named` has y, and any data columns."""

    x: Sequence[float]
    named: Named


@dataclass(frozen=True)
class TypedModel:
    """The typed formulas of a model, whose coefficients are W and b, with the shapes of `cost_function`.

    The cuts of ordered classes stand in b. A curve's coefficients are W, with a column for each class
    but the first if there are classes, and its b is empty.
    """

    kernel: ModelKernel

    @property
    def width(self) -> int:
        """How many linear predictors there are."""
        return CLASSES if self.kernel.softmax else len(self.kernel.spec.outputs) or 1

    def _values(self, named: Named, scores: Sequence[Any]) -> dict[str, mpf]:
        """Return the names of the family's formula. Scores after the first are those of further outputs."""
        spec = self.kernel.derivation.spec
        row = {column.name: named[column.name] for column in spec.data}
        values = named_values(
            spec, row, scores[0], [*scores[1:], *[1] * len(spec.parameters[len(scores) - 1 :])]
        )
        for parameter in spec.parameters[len(scores) - 1 :]:
            values[parameter.name] = mpf(named[parameter.name])
            values[f"1 - {parameter.name}"] = 1 - values[parameter.name]
        return values

    def _tail(self, named: Named, e: Any, kind: str) -> mpf:
        """Return the mass of the noise to the "left" or to the "right" of e."""
        derivation = self.kernel.derivation
        if not mpmath.isfinite(e):
            return mpf((e > 0) == (kind == "left"))
        if derivation.cdf is not None:
            return mpmath.exp(-row_loss(derivation, kind, self._values({**named, "y": e}, [0])))

        def density(t: mpf) -> mpf:
            return evaluate(derivation.spec.formula.tree, self._values({**named, "y": t}, [0]))

        ends = [-mpmath.inf, min(e, 0), e] if kind == "left" else [e, max(e, 0), mpmath.inf]
        return mpmath.quad(density, ends)

    def loss(self, named: Named, scores: Sequence[Any], cuts: Sequence[Any] = ()) -> mpf:
        """Return the loss of a row, or NaN where it is not finite."""
        if self.kernel.softmax:
            others = {name: value for name, value in named.items() if name != "y"}
            return class_loss(self.kernel.spec, others, named["y"], scores)
        if self.kernel.interval:
            low, high = (end - scores[0] for end in [-mpmath.inf, *cuts, mpmath.inf][named["y"] :][:2])
            kind = "right" if low > 0 else "left"  # the smaller tails
            return -mpmath.log(abs(self._tail(named, high, kind) - self._tail(named, low, kind)))
        return row_loss(self.kernel.derivation, "exact", self._values(named, scores))

    @property
    def of_curve(self) -> dict[str, ParameterSpec]:
        """The curve's coefficient that each entry of the flat W is, by its name in a fit."""
        estimated = self.kernel.spec.curve.estimated if self.kernel.spec.curve else ()
        prefixes = [f"{label}." for label in range(1, CLASSES)] if self.kernel.softmax else [""]
        return {prefix + parameter.name: parameter for parameter in estimated for prefix in prefixes}

    def coefficients(self, W: Any) -> Named:
        """Return a curve's estimated coefficients by name, since the family may share some."""
        return dict(zip(self.of_curve, np.ravel(W), strict=False))

    def loss_at(self, row: Row, W: Any, b: Any, params: Named) -> mpf:
        """Return the loss of a row at some coefficients."""
        spec = self.kernel.spec
        named = {**params, **row.named, **self.coefficients(W)}
        if spec.curve:
            names = [parameter.name for parameter in spec.curve.estimated]
            columns = (dict(zip(names, w, strict=True)) for w in np.reshape(W, (len(names), -1)).T)
            scores = [evaluate(spec.curve.formula.tree, named | own) for own in columns]
            scores = [0, *scores] if self.kernel.softmax else scores
        else:
            scores = list(np.dot(row.x, np.reshape(W, (len(row.x), -1))) + (0 if spec.ordered else b))
        return self.loss(named, scores, b if spec.ordered else ())

    def penalty(self, W: Any, params: Named, rows: int) -> mpf:
        """Return what a prior or a penalty adds to the summed loss of some rows. A curve has none."""
        spec = self.kernel.spec
        if spec.prior is None or spec.curve:
            return mpf(0)
        whole = mpmath.fsum(typed_penalty(spec, w, params) for w in np.ravel(W))
        return rows * whole if spec.has_penalty else whole
