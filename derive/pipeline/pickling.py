"""Fits that hold a built model's functions, which cannot be imported: the spec is built again on loading."""

import copyreg
from dataclasses import fields
from functools import lru_cache

from derive.pipeline.compiling import compile_spec
from derive.runtime.curves.result import CurveFit
from derive.runtime.model import Model
from derive.runtime.ordered.fit import OrderedFit
from derive.runtime.result import Fit
from derive.spec.loading import parse_toml


@lru_cache
def _model_of(spec: str) -> Model:
    return compile_spec(parse_toml(spec)).module.MODEL


def _restored_curve_fit(record: Fit) -> CurveFit:
    curve = _model_of(record.spec).curve
    assert curve is not None
    return CurveFit.of(record, curve)


def _restored_ordered_fit(record: Fit) -> OrderedFit:
    return OrderedFit.of(record, _model_of(record.spec))


def _record_of(fit: Fit) -> Fit:
    return Fit(**{part.name: getattr(fit, part.name) for part in fields(Fit)})


def register_fits() -> None:
    """Have fits of curves and of ordered classes pickled without their functions."""
    copyreg.pickle(CurveFit, lambda fit: (_restored_curve_fit, (_record_of(fit),)))
    copyreg.pickle(OrderedFit, lambda fit: (_restored_ordered_fit, (_record_of(fit),)))
