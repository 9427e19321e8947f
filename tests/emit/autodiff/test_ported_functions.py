"""Every stable function, ported to each library, against the NumPy function that it was ported from."""

import inspect

import numpy as np
import pytest
from scipy import special

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.autodiff.porting import ported_definitions
from derive.emit.autodiff.printer import printer_for
from derive.runtime.numerics import gamma_functions
from derive.runtime.numerics import special as stable
from tests.emit.autodiff.built import STYLES, built

SIZES = np.geomspace(1e-6, 100, 400).astype(np.float32).astype(float)
LOGS_THROUGH_ZERO = {
    "log_exprel",
    "log_softplus",
    "log_mills",
    "log_atan_exp",
}  # of a number that rounds to 1
POSITIVE_ONLY = {"log1mexp", "x_minus_log1p", "pow1pm1", "log_or_zero", "gamma", *vars(gamma_functions)}


def ported_names(style):
    return sorted({name for name in printer_for(style).table.values() if "." not in name})


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-5), ("float64", 1e-11)])
@pytest.mark.parametrize(("style", "name"), [(s, name) for s in STYLES for name in ported_names(s)])
def test_a_ported_function_keeps_its_digits(style, name, dtype, tolerance):
    scope = dict(vars(built("probit", style)))  # for its imports
    exec("from __future__ import annotations\n" + ported_definitions([name], LIBRARIES[style]), scope)
    original = next(getattr(home, name) for home in (stable, gamma_functions, special) if hasattr(home, name))
    z = SIZES if name in POSITIVE_ONLY else -SIZES if name == "ndtri_exp" else np.r_[-SIZES, 0, SIZES]
    z = z[(z < -0.7) if name == "ndtri_exp" else slice(None)]  # it is given the smaller tail
    count = original.nin if isinstance(original, np.ufunc) else len(inspect.signature(original).parameters)
    others = (2,) * (count - 1)
    if name in ("limit_at_zero", "log_ratio", "times_exp", "times_expm1"):
        others = (np.full_like(z, 3.0), z - 3)[: count - 1]
        z = np.abs(z) if name == "log_ratio" else z
    if name in ("log1p_over_exp", "saturation"):
        z, others = SIZES, (np.full_like(SIZES, 0.5), np.full_like(SIZES, 0.75), 2)[: count - 1]
    with np.errstate(all="ignore"):
        expected = original(z, *others)
    given = [a.astype(dtype) if isinstance(a, np.ndarray) else a for a in (z, *others)]
    if style == "torch":
        value = scope[name](*(scope["torch"].tensor(a) if isinstance(a, np.ndarray) else a for a in given))
    else:
        with scope["jax"].enable_x64(dtype == "float64"):
            value = scope["jax"].jit(lambda z: scope[name](z, *given[1:]))(given[0])
    value = np.asarray(value)
    in_range = (np.abs(expected) < 1e35) & (np.abs(expected) > 1e-30)
    floor = 2 * np.finfo(dtype).eps if name in LOGS_THROUGH_ZERO else 0
    if name == "log_rising":  # it crosses 0, where JAX's own log-gamma is off by several roundings
        floor = 20 * np.finfo(dtype).eps
    assert value.dtype == dtype
    np.testing.assert_allclose(value[in_range], expected[in_range], rtol=tolerance, atol=floor)
