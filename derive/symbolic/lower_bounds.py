"""Whether one output of a loss can drive it to minus infinity, whatever the data and the other outputs."""

from collections.abc import Iterator
from itertools import pairwise

import sympy as sp

from derive.errors import SpecError
from derive.spec.types import ModelSpec, ParameterSpec
from derive.symbolic.probes import Trial, trial_points, trial_values, value_at

# Each is the square of the last, so that even log(log(x)) falls by equal steps.
_SIZES = [sp.Integer(10) ** power for power in (4, 8, 16, 32)]
_UNSHRINKING = 0.9  # of a fall, relative to the last; towards a finite limit they shrink faster


def _approaches(output: ParameterSpec) -> Iterator[tuple[str, list[sp.Expr]]]:
    """Yield each end of an output's domain, with values that run to it."""
    if output.domain == "real":
        yield "-infinity", [-size for size in _SIZES]
    else:
        yield "0", [1 / size for size in _SIZES]
    if output.domain == "unit":
        yield "1", [1 - 1 / size for size in _SIZES]
    else:
        yield "infinity", list(_SIZES)


def _falls_for_ever(loss: sp.Expr, point: Trial, output: sp.Symbol, values: list[sp.Expr]) -> bool:
    try:
        found = [value_at(loss, {**point, output: sp.Float(value, 80)}) for value in values]
    except (OverflowError, MemoryError):  # a tower of exponentials, which settles nothing
        return False
    losses = [value for value in found if value is not None and value.is_real]
    if len(losses) < len(values):
        return False
    falls = [before - after for before, after in pairwise(losses)]
    return all(later >= _UNSHRINKING * earlier > 0 for earlier, later in pairwise(falls))


def refuse_bottomless(spec: ModelSpec, loss: sp.Expr) -> None:
    """Refuse a loss, in y and its parameters, that falls without end in an output at every trial row."""
    firsts = trial_values([spec.predicts])
    points = [{**row, **first} for row in trial_points(spec, "near") for first in firsts]
    for output in spec.outputs:
        for end, values in _approaches(output):
            if all(_falls_for_ever(loss, point, output.symbol, values) for point in points):
                problem = f"has no lower bound in `{output.name}`: it falls for ever as that runs to {end}"
                hint = f"add a term that rises there, or give `{output.name}` a `value` and do not predict it"
                raise SpecError(problem, "loss", hint=hint)
