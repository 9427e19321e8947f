"""The functions that read like the derivation of a model with several outputs, for every NumPy style."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import sympy as sp

from derive.emit.code.names import placeholder
from derive.emit.code.parts.letters import named_quantities
from derive.emit.code.printer import Printer
from derive.emit.code.statements import Writer
from derive.emit.textbook.functions import keywords_of
from derive.lowering.kernel import ModelKernel
from derive.lowering.outputs import output_loss

_LOCALS = ("X", "W", "G", "H", "b", "eta", "by_output")


class _OutputRows:
    """Writes a model's expressions as statements in y, (m,), and eta, (m, K)."""

    def __init__(self, kernel: ModelKernel, target: type[Printer]) -> None:
        self.spec = spec = kernel.derivation.spec
        self.loss = output_loss(kernel)
        self.target = target
        self.predictors = [
            placeholder(p) if p.link == "identity" else f"{p.link}_{p.name}" for p in spec.outputs
        ]
        self.names = {spec.y: "y", **{name.symbol: placeholder(name) for name in spec.unpredicted}}
        self.names |= dict(zip(self.loss.predictors, self.predictors, strict=True))
        predictions = zip(self.loss.predictions, spec.outputs, strict=True)
        named = named_quantities(kernel, on_link_scale=True)
        self.preferred = {value.xreplace(self.loss.as_typed): name for value, name in named.items()}
        self.preferred |= {value: placeholder(p) for value, p in predictions if value.args}

    def statements(self, results: Mapping[str, sp.Expr], returned: sp.Expr | None = None) -> list[str]:
        """Return the lines that take eta apart, give each name its value, and return any last value."""
        exprs = [*results.values(), *([] if returned is None else [returned])]
        rows = (*self.spec.per_row, *self.loss.predictors)
        writer = Writer(exprs, self.names, rows, self.preferred, (*results, *_LOCALS), self.target)
        for name, expr in results.items():
            writer.assign(name, expr)
        used = sp.Tuple(*exprs).free_symbols
        unpacked = [self.names[predictor] if predictor in used else "_" for predictor in self.loss.predictors]
        lines = writer.take_lines() if returned is None else writer.ending_in("return {}", returned)
        return [f"{', '.join(unpacked)} = np.moveaxis(eta, -1, 0)", *lines]

    def predictions(self) -> list[str]:
        """Return the source of each output on its natural scale."""
        columns = {predictor: f"eta[:, {k}]" for k, predictor in enumerate(self.loss.predictors)}
        return list(map(self.target(columns, columns), self.loss.predictions))


def output_functions(kernel: ModelKernel, target: type[Printer]) -> tuple[str, dict[str, Any]]:
    """Return the name of the functions' template, and its context."""
    rows = _OutputRows(kernel, target)
    spec, loss = rows.spec, rows.loss
    slopes = {f"g_{k}": slope for k, slope in enumerate(loss.first)}
    curvatures = {f"h_{j}_{k}": entry for (j, k), entry in loss.second.items()}
    square = product(range(len(spec.outputs)), repeat=2)
    links = ", ".join(f"{p.name} ({p.link} link)" for p in spec.outputs)
    return "outputs", {
        "summary": f"The K columns of eta = X @ W + b give {links}. X is (m, n), W is (n, K), and b is (K,). "
        "The functions down to `loss_hessian` read like the derivation. For real work, use `fit`.",
        "names": ", ".join(p.name for p in spec.outputs),
        "count": len(spec.outputs),
        "keywords": keywords_of([name.symbol for name in spec.unpredicted], spec.unpredicted),
        "passed": "".join(f", {placeholder(name)}" for name in spec.unpredicted),
        "columns": [placeholder(column) for column in spec.columns],
        "whole": "negative log-likelihood" if kernel.derivation.likelihood else "loss",
        "predictions": rows.predictions(),
        "terms": rows.statements({"terms": loss.value}),
        "returned": rows.statements({}, loss.value),
        "slopes": rows.statements(slopes),
        "slope_names": list(slopes),
        "curvatures": rows.statements(curvatures),
        "curvature_names": [f"h_{min(pair)}_{max(pair)}" for pair in square],
    }
