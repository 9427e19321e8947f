"""The torch and jax styles beside the plain formula: python -m tests.benchmarks.autodiff [NAME...]

Each time is of one forward and one backward pass over a million float32 values, in CPU seconds.
"""

import operator
import sys
import time

import jax
import jax.scipy.special
import numpy as np
import sympy as sp
import torch

from derive.symbolic.links import ETA
from derive.symbolic.probes import trial_points
from tests.emit.autodiff.built import artifact
from tests.formulas import CATALOG_MODELS

VALUES, REPEATS, TARGET = 1_000_000, 7, 1.5
OPERATORS = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow": operator.pow,
    "Equality": operator.eq,
    "LessThan": operator.le,
    "GreaterThan": operator.ge,
    "StrictLessThan": operator.lt,
    "StrictGreaterThan": operator.gt,
}
SPECIAL = {"loggamma": "gammaln", "Phi": "ndtr"}


def plain_formula(derivation, xp, special):
    """Return the loss as one would type it: the derivation's sum of logs, with the link put in."""
    spec = derivation.spec

    def evaluate(expr, values):
        if expr not in values:
            values[expr] = float(expr) if expr.is_number else apply(expr, values)
        return values[expr]

    def apply(expr, values):
        if isinstance(expr, sp.Piecewise):
            (value, condition), *others = expr.args
            return xp.where(*(evaluate(part, values) for part in (condition, value, sp.Piecewise(*others))))
        first, *others = (evaluate(part, values) for part in sorted_arguments(expr))
        name = type(expr).__name__
        if name in OPERATORS:
            for other in others:
                first = OPERATORS[name](first, other)
            return first
        if name in ("Max", "Min"):
            return xp.clip(first, **{"min" if name == "Max" else "max": others[0]})
        if name in ("factorial", "gamma"):
            return xp.exp(special.gammaln(first + 1 if name == "factorial" else first))
        return getattr(special, SPECIAL[name])(first) if name in SPECIAL else getattr(xp, name.lower())(first)

    def sorted_arguments(expr):
        """Take the scalars of a sum or a product first, as a careful hand does."""
        if expr.is_Add or expr.is_Mul:
            return sorted(expr.args, key=lambda part: part.has(ETA, *spec.per_row))
        return (
            sorted(expr.args, key=lambda part: part.is_number)
            if isinstance(expr, sp.Max | sp.Min)
            else expr.args
        )

    expr = derivation.in_eta(derivation.loss)

    def loss(y, eta, **keywords):
        return evaluate(expr, {spec.y: y, ETA: eta, **{k.symbol: keywords[k.keyword] for k in spec.keywords}})

    return loss


def cpu_time(run):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def torch_time(loss, y, eta, learned, held):
    y, eta = torch.tensor(y), torch.tensor(eta, requires_grad=True)
    learned = {name: torch.tensor(value, requires_grad=True) for name, value in learned.items()}
    held = {name: torch.tensor(value) for name, value in held.items()}
    variables = [eta, *learned.values()]
    return cpu_time(lambda: torch.autograd.grad(loss(y, eta, **learned, **held).sum(), variables))


def jax_time(loss, y, eta, learned, held):
    step = jax.jit(
        jax.value_and_grad(lambda eta, learned, y, held: loss(y, eta, **learned, **held).sum(), (0, 1))
    )
    arguments = jax.device_put((eta, learned, y, held))
    return cpu_time(lambda: jax.block_until_ready(step(*arguments)))


def ratios(name):
    """Yield each style with our time and the plain formula's."""
    compiled, generator = artifact(name), np.random.default_rng(0)
    spec, points = compiled.spec, trial_points(compiled.spec)
    rows = generator.integers(len(points), size=VALUES)
    y, *columns = (np.array([float(p[c.symbol]) for p in points], dtype=np.float32)[rows] for c in spec.data)
    eta = generator.standard_normal(VALUES, dtype=np.float32)
    values = {p: float(points[0][p.symbol]) for p in spec.parameters}
    learned = {p.keyword: value for p, value in values.items() if p.value is None}
    held = {p.keyword: value for p, value in values.items() if p.value is not None}
    held |= {column.keyword: data for column, data in zip(spec.columns, columns, strict=True)}
    for style, timer, xp, special in (
        ("torch", torch_time, torch, torch.special),
        ("jax", jax_time, jax.numpy, jax.scipy.special),
    ):
        losses = compiled.module_in(style).loss, plain_formula(compiled.mathematics.derivation, xp, special)
        yield style, *(timer(loss, y, eta, learned, held) for loss in losses)


def main(names):
    torch.set_num_threads(1)
    misses = 0
    for name in names or CATALOG_MODELS:
        for style, ours, plain in ratios(name):
            is_met = ours <= TARGET * plain
            times = f"{ours * 1000:5.1f} ms, plain {plain * 1000:5.1f} ms: {ours / plain:.2f}x"
            print(f"{'ok  ' if is_met else 'MISS'} {name:<22}{style:<6}{times}", flush=True)
            misses += not is_met
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
