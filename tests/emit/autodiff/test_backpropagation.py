"""The gradients of emitted networks against JAX's, of networks that are typed by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import derive

jax = pytest.importorskip("jax")
jnp = jax.numpy

ACTIVATIONS = {"tanh(z)": jnp.tanh, "max(0, z)": jax.nn.relu, "1/(1 + exp(-z))": jax.nn.sigmoid}
# Each model's keys, the shape of its outputs, and the loss of each row.
LOSSES = {
    "squares": ({"loss": "e^2/2"}, (), lambda y, eta: (y - eta) ** 2 / 2),
    "logistic": ({"family": "logistic"}, (), lambda y, eta: jax.nn.softplus(eta) - y * eta),
    "softmax": ({"family": "softmax"}, (3,), lambda y, eta: -jax.nn.log_softmax(eta)[np.arange(len(y)), y]),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("name", LOSSES)
def test_gradients_agree_with_jax(name, activation):
    keys, outputs, loss = LOSSES[name]
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 3)), rng.integers(3 if outputs else 2, size=20)
    shapes = [(3, 5), (5, 4), (4, *outputs)]
    W, b = [rng.normal(size=shape) for shape in shapes], [rng.normal(size=shape[1:]) for shape in shapes]

    def cost(W, b):
        first = ACTIVATIONS[activation](X @ W[0] + b[0])
        second = ACTIVATIONS[activation](first @ W[1] + b[1])
        return loss(y, second @ W[2] + b[2]).mean()

    with jax.enable_x64():
        value, (dW, db) = jax.value_and_grad(cost, (0, 1))(W, b)
    network = derive.build({**keys, "hidden": [activation] * 2})
    found = network.gradient(X, y, W, b)
    assert_allclose(network.cost_function(X, y, W, b), value, rtol=1e-10)
    for emitted, expected in zip([*found[0], *found[1]], [*dW, *db], strict=True):
        assert np.shape(emitted) == expected.shape
        assert_allclose(emitted, expected, rtol=1e-10, atol=1e-14)
