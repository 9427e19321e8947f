"""The row-wise functions that an emitted `MODEL` hands to the solvers."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import sympy as sp

from derive.emit.code.names import as_settled, placeholder
from derive.emit.code.parts.letters import named_quantities
from derive.emit.code.statements import Writer
from derive.lowering.kernel import Derivatives, ModelKernel
from derive.lowering.model import link_symbol
from derive.symbolic.links import ETA
from derive.symbolic.model import COST


def return_tuple(items: Sequence[str]) -> list[str]:
    """Return the lines of a statement that returns a tuple."""
    line = f"return ({items[0]},)" if len(items) == 1 else f"return {', '.join(items)}"
    return [line] if len(as_settled(line)) <= 100 else ["return (", *(f"    {item}," for item in items), ")"]


class Function(NamedTuple):
    """An emitted function, as a template takes it."""

    name: str
    summary: str
    arguments: list[str]
    lines: list[str]
    returns: str = "tuple[Values, ...]"
    keywords: Sequence[str] = ()


def kernel_lines(
    derivatives: Derivatives,
    variables: Sequence[str],
    names: Mapping[sp.Symbol, str],
    rows: Collection[sp.Symbol],
    preferred: Mapping[sp.Expr, str] | None = None,
) -> list[str]:
    """Return the body of a kernel, which leaves early once it has the derivatives up to `order`."""
    pairs = combinations_with_replacement(variables, 2)
    labels = ["value", *(f"d_{v}" for v in variables), *(f"d_{u}_{v}" for u, v in pairs)]
    if len(set(labels) - {symbol.name for symbol in names}) < len(labels):  # as with a_b beside a and b
        labels = [f"{label}_{position}" for position, label in enumerate(labels)]
    outputs = [derivatives.value, *derivatives.first, *derivatives.second]
    writer = Writer(outputs, names, rows, preferred, labels)
    lines = []
    exits = {1: 0, 1 + len(variables): 1}
    for count, (label, output) in enumerate(zip(labels, outputs, strict=True), 1):
        writer.assign(label, output)
        lines += writer.take_lines()
        if count in exits:
            lines += [
                f"if order == {exits[count]}:",
                *(f"    {line}" for line in return_tuple(labels[:count])),
            ]
    return lines + return_tuple(labels)


class SolverFunctions:
    """Writes the functions that MODEL names. Each method adds one to `written`, and returns its name."""

    def __init__(self, kernel: ModelKernel) -> None:
        self.written: list[Function] = []
        self.spec = spec = kernel.derivation.spec
        others = {p.symbol: placeholder(p) for p in spec.parameters}
        self.arguments = []
        for p in spec.parameters:
            if p in kernel.natural and p.link != "identity":
                others[link_symbol(p)] = f"{p.link}_{p.name}"
                del others[p.symbol]
            self.arguments.append(f"{others.get(p.symbol) or others[link_symbol(p)]}: Values")
        data = {column.symbol: placeholder(column) for column in spec.columns}
        self.data = [f"{name}: Values" for name in data.values()]
        self.names = {spec.y: "y", ETA: "eta", COST: "cost", **others, **data}
        self.preferred = {value: placeholder(p) for p, value in kernel.natural.items() if value.args}
        self.preferred |= named_quantities(kernel, on_link_scale=True)
        self.natural = {p.symbol: value for p, value in kernel.natural.items()}

    def function(
        self, name: str, summary: str, first: list[str], lines: list[str], returns: str = "tuple[Values, ...]"
    ) -> str:
        """Write a function that takes the parameters after its `first` arguments."""
        is_row_wise = "y: Values" in first or "eta: Values" in first
        arguments = first + self.arguments + (self.data if is_row_wise else [])
        self.written.append(Function(name, summary, arguments, lines, returns))
        return name

    def rows(self, name: str, meaning: str, derivatives: Derivatives) -> str:
        """Write a kernel in eta and the estimated parameters."""
        variables = ["eta", *(p.name for p in self.spec.estimated)]
        lines = kernel_lines(derivatives, variables, self.names, (*self.spec.per_row, ETA), self.preferred)
        summary = f"Return {meaning}, with its derivatives up to `order`"
        summary += ", on the link scale" if self.spec.estimated else ""
        return self.function(name, summary, ["order: int", "y: Values", "eta: Values"], lines)

    def forwarded(
        self, name: str, meaning: str, target: str, first: list[str], returns: str = "tuple[Values, ...]"
    ) -> str:
        """Write a function of `order` that hands MODEL and all its arguments to the runtime's `target`."""
        declared = ["order: int", *(f"{argument}: Values" for argument in first)]
        passed = (each.removesuffix(": Values") for each in (*first, *self.arguments, *self.data))
        lines = [f"return {target}(MODEL, order, {', '.join(passed)})"]
        summary = f"Return {meaning}, with its derivatives up to `order`"
        return self.function(name, summary, declared, lines, returns)

    def values(self, name: str, summary: str, first: str, outputs: Sequence[sp.Expr] | sp.Expr) -> str:
        """Write a function that returns one value, or a tuple for a sequence, with no derivatives."""
        several = isinstance(outputs, Sequence)
        exprs = (sp.Tuple(*outputs) if several else sp.Tuple(outputs)).xreplace(self.natural).args
        writer = Writer(exprs, self.names, self.spec.per_row, self.preferred)
        results = [writer.expression(expr, wrap=not several) for expr in exprs]
        lines = writer.take_lines()
        lines += return_tuple(results) if several else f"return {results[0]}".split("\n")
        return self.function(
            name, summary, [f"{first}: Values"], lines, "tuple[Values, ...]" if several else "Values"
        )
