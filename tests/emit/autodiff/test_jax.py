"""The jax style under JAX's own transformations."""

import math

import numpy as np
import pytest

from tests.emit.autodiff.built import CLOSED_FORM_TRANSFORMS, arguments, artifact, built
from tests.formulas import CATALOG_MODELS

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.mark.parametrize("name", CATALOG_MODELS)
def test_jit_vmap_grad_and_hessian_give_numpys_derivatives(name):
    def of_row(y, eta, keywords):
        def loss(eta):
            return built(name, "jax").loss(y, eta, **keywords)

        return jax.grad(loss)(eta), jax.hessian(loss)(eta)

    y, eta, keywords = arguments(name)
    slope, curvature = jax.jit(jax.vmap(of_row))(y, eta, keywords)
    linked = artifact(name).module
    np.testing.assert_allclose(slope, linked.loss_gradient(y, eta, **keywords), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(curvature, linked.loss_hessian(y, eta, **keywords), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", CLOSED_FORM_TRANSFORMS)
def test_the_jitted_log_jacobian_is_the_log_of_the_slope(name):
    module = built(name, "jax")
    params = {p.keyword: 1.7 for p in artifact(name).spec.parameters}

    def at(z):
        x = module.inverse(z, **params)
        return jax.grad(module.transform)(x, **params), module.log_jacobian(x, **params)

    slope, log_jacobian = jax.jit(jax.vmap(at))(jnp.linspace(-2, 2, 5))
    np.testing.assert_allclose(jnp.exp(log_jacobian), slope, rtol=1e-4)
    assert jax.eval_shape(jax.hessian(lambda z: module.inverse(z, **params).sum()), jnp.ones(3)).shape == (
        3,
        3,
    )


def test_gradients_are_summed_over_broadcast_axes():
    y, eta = jnp.tile(jnp.arange(3.0), (2, 1)), jnp.zeros((2, 1))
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
