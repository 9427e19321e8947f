"""What a network's objective and its gradient must be, through the typed activations."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from mpmath import mpf

from derive.emit.pytest_file import Call, Expectations, Table
from derive.lowering.kernel import ModelKernel
from derive.verify.expected.models import TOLERANCE, cost_keywords, mean_cost, plain, trial_samples
from derive.verify.expected.numbers import settled, with_slopes
from derive.verify.expected.samples import REPEATS
from derive.verify.expected.typed_model import Row, TypedModel
from derive.verify.steps.network import activate

_UNITS = 2  # of each hidden layer, which is as many as the features that the output layer expects
_STRETCHES = (1.0, 40.0)  # of the first layer's weights; the second saturates an activation


def network_expectations(kernel: ModelKernel) -> Expectations:
    """Return J and its slopes in every weight and bias, on a few rows."""
    model = TypedModel(kernel)
    hidden = kernel.spec.hidden
    sample = trial_samples(model)[0]
    seeded = np.random.default_rng(0)
    rows = sample.rows[:: REPEATS + 1]
    inner_W, inner_b = (
        seeded.uniform(-1, 1, (len(hidden), _UNITS, *more)).round(2) for more in ([_UNITS], [])
    )
    last_W = sample.W if model.width > 1 else sample.W.ravel()
    ends = np.cumsum([inner_W.size, last_W.size, inner_b.size])

    def cost(at: Sequence[mpf]) -> mpf:
        W, W_out, b, b_out = np.split(np.array(at), ends)
        A = np.array([row.x for row in rows])  # (m, units)
        for activation, weights, biases in zip(
            hidden, W.reshape(inner_W.shape), b.reshape(inner_b.shape), strict=True
        ):
            A = np.vectorize(partial(activate, activation), [object])(A @ weights + biases)
        outputs = [Row(a, row.named) for a, row in zip(A, rows, strict=True)]
        return mean_cost(model, outputs, sample.params, W_out, b_out, penalized=np.r_[W, W_out])

    keywords = cost_keywords(model, rows, sample.params)
    costs, gradients = [], []
    for stretch in _STRETCHES:
        weights = [(stretch * inner_W[0]).round(2), *inner_W[1:], last_W]
        biases = [*inner_b, np.squeeze(sample.b)]
        truths = settled(partial(with_slopes, cost, np.concatenate([*weights, *biases], axis=None).tolist()))
        if truths is not None:
            layers = [tuple(layer.tolist() for layer in each) for each in (weights, biases)]
            arguments = [[list(row.x) for row in rows], [row.named["y"] for row in rows], *layers]
            costs.append(Call(arguments, keywords, plain(truths[0])))
            gradients.append(Call(arguments, keywords, plain(truths[1:])))
    names = ["X", "y", "W", "b"]
    return Expectations(
        [
            Table("cost_function", names, "The objective J is the typed one.", costs, TOLERANCE),
            Table("gradient", names, "Backpropagation gives its central differences.", gradients, TOLERANCE),
        ]
    )
