"""The jax style under JAX's own transformations."""

import math

import numpy as np
import pytest

from tests.autodiff.built import arguments, built
from tests.formulas import CATALOG_MODELS, artifact

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.mark.parametrize("name", CATALOG_MODELS)
def test_the_jitted_hessian_is_numpys(name):
    y, eta, keywords = arguments(name)
    hessian = jax.jit(jax.hessian(lambda eta: built(name, "jax").loss(y, eta, **keywords).sum()))(eta)
    expected = artifact(name).module.loss_hessian(y, eta, **keywords)
    np.testing.assert_allclose(hessian, np.diag(expected), rtol=1e-4, atol=1e-6)


def test_gradients_are_summed_over_broadcast_axes():
    y, eta = jnp.arange(3.0), jnp.zeros((2, 1))
    slopes = jax.grad(lambda eta, s: built("gaussian", "jax").loss(y, eta, sigma=s).sum(), (0, 1))(eta, 2.0)
    np.testing.assert_allclose(slopes[0], [[-0.75], [-0.75]])  # -sum(e) / s^2
    np.testing.assert_allclose(slopes[1], 6 / 2 - 10 / 8)  # m / s - sum(e^2) / s^3


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_the_dtype_is_kept_and_half_is_computed_in_single(dtype):
    with jax.enable_x64():
        value = built("cauchy", "jax").loss(jnp.array([0]), jnp.array([1024.0], dtype), scale=1.0)
    assert value.dtype == dtype
    assert float(value[0]) == pytest.approx(
        math.log(math.pi * (1 + 1024**2)), rel=float(jnp.finfo(dtype).eps)
    )


def test_no_nan_comes_from_the_case_that_is_not_taken():
    assert jax.grad(lambda eta: built("cloglog", "jax").loss(1, eta))(100.0) == 0
    assert jax.grad(built("cloglog", "jax").inverse_link)(100.0) == 0
    assert jax.grad(built("logistic", "jax").inverse_link)(-100.0) == pytest.approx(0)


def test_a_target_outside_the_support_gives_nan():
    value = built("poisson", "jax").loss(jnp.array([2, -1]), 0.0)
    assert jnp.isnan(value).tolist() == [False, True]
