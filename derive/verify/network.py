"""A network's emitted functions against mpmath on its typed activations and its objective."""

from inspect import signature
from types import ModuleType
from typing import Any

import numpy as np
from mpmath import mp

from derive.notation.symbols import parameter_symbol
from derive.notation.tree import partial, symbol
from derive.runtime.arrays import Array
from derive.spec.types import ModelSpec
from derive.steps.outline import Steps
from derive.verify.findings import Finding
from derive.verify.steps.claims import evaluator_and_examples
from derive.verify.steps.network import activate
from derive.verify.tally import Tally

_SUMS = (0.0, 1e-3, 0.75, -1.25, 11.7, -17.3, 40.0, -40.0, 800.0, -800.0)
_DIGITS = 80
_LARGEST = 1e300  # a larger truth is at the edge of what a double holds


def check_activations(spec: ModelSpec, module: ModuleType) -> Finding:
    """Compare each layer's outputs, far into both tails. With weights of 0, its sums are its biases."""
    tally = Tally("accuracy of the activations")
    depth = len(spec.hidden)
    width = len(_SUMS)
    with np.errstate(all="ignore"), mp.workdps(_DIGITS):
        for place, activation in enumerate(spec.hidden):
            b = [np.array(_SUMS) if layer == place else np.ones(width) for layer in range(depth + 1)]
            _, outputs = module.forward(np.zeros((1, width)), [np.zeros((width, width))] * (depth + 1), b)
            for z, value in zip(_SUMS, outputs[place][0], strict=True):
                truth = activate(activation, mp.mpf(z))
                tally.compare(
                    activation.formula.text, f"z = {z:g}", value, truth if abs(truth) < _LARGEST else mp.nan
                )
    return tally.finding("activation", "hidden")


def _floats(value: Any) -> Array:
    return np.array(value.tolist() if isinstance(value, mp.matrix) else value, dtype=float)


def check_backpropagation(steps: Steps, module: ModuleType) -> Finding:
    """Compare `cost_function` with the derivation's J, and `gradient` with finite differences of that J."""
    spec = steps.spec
    tally = Tally("accuracy of backpropagation")
    assert isinstance(spec, ModelSpec)
    J = symbol("J" if spec.prior is None else "Q")
    places = range(1, len(spec.hidden) + 2)
    taken = signature(module.gradient).parameters
    value, examples = evaluator_and_examples(steps)
    with mp.workdps(_DIGITS):
        for example in examples:
            rows = example["rows"]
            X, y = (np.array([_floats(row[name]).squeeze() for row in rows]) for name in ("features", "y"))
            W = [_floats(example[f"W {place}"]) for place in places]
            b = [_floats(example[f"b {place}"]).squeeze() for place in places]
            given = {
                name.keyword: np.squeeze(
                    [float({**example, **row}[parameter_symbol(name).name]) for row in own]
                )
                for names, own in ((spec.parameters, rows[:1]), (spec.columns, rows))
                for name in names
                if name.keyword in taken and name not in spec.outputs
            }
            tally.compare(
                "cost_function",
                "a small data set",
                module.cost_function(X, y, W, b, **given),
                value(J, example),
            )
            for letter, slopes in zip("Wb", module.gradient(X, y, W, b, **given), strict=True):
                for place, emitted in zip(places, slopes, strict=True):
                    truths = _floats(value(partial(J, symbol(f"{letter} {place}")), example))
                    for slope, truth in zip(np.ravel(emitted), truths.ravel(), strict=True):
                        tally.compare(f"dJ/d{letter}", f"layer {place}", slope, truth)
    return tally.finding()
