"""A model's kernel to the source of its module."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import sympy as sp

from derive.emit.code.distribution import distribution_parts
from derive.emit.code.imports import finish
from derive.emit.code.letters import named_quantities, slope_of_rows
from derive.emit.code.names import as_settled, placeholder
from derive.emit.code.prior import penalized_equations, penalty_context, penalty_of, solver_parabola
from derive.emit.code.statements import Writer, function_body
from derive.emit.templates import render
from derive.lowering.model import Derivatives, ModelKernel, link_symbol
from derive.spec.prior import COEFFICIENT
from derive.spec.types import LINK_RANGES, Column, ModelSpec, Parameter, Support
from derive.symbolic.links import ETA
from derive.symbolic.model import COST, ModelDerivation

_ROW_KINDS = {
    "exact": ("exact_rows", "the loss of each row"),
    "left": ("left_censored_rows", "-log P(Y <= y)"),
    "right": ("right_censored_rows", "-log P(Y > y)"),
}


def citation(equations: Mapping[str, int], label: str) -> str:
    return f", equation ({equations[label]}) of the derivation" if label in equations else ""


def return_tuple(items: Sequence[str]) -> list[str]:
    """Return the lines of a statement that returns a tuple."""
    line = f"return ({items[0]},)" if len(items) == 1 else f"return {', '.join(items)}"
    return [line] if len(as_settled(line)) <= 100 else ["return (", *(f"    {item}," for item in items), ")"]


def kernel_lines(
    writer: Writer, labels: Sequence[str], outputs: Sequence[sp.Expr], variables: int
) -> list[str]:
    """Return the body of a kernel, which leaves early once it has the derivatives up to `order`."""
    lines, exits = [], {1: 0, 1 + variables: 1}
    for count, (label, output) in enumerate(zip(labels, outputs, strict=True), 1):
        writer.assign(label, output)
        lines += writer.take_lines()
        if count in exits:
            lines += [
                f"if order == {exits[count]}:",
                *(f"    {line}" for line in return_tuple(labels[:count])),
            ]
    return lines + return_tuple(labels)


class _Textbook:
    """The pieces of the functions that read like the derivation's last lines."""

    def __init__(self, kernel: ModelKernel) -> None:
        self.spec = spec = kernel.derivation.spec
        self.names = {spec.y: "y", ETA: "eta", **{p.symbol: placeholder(p) for p in spec.keywords}}
        self.preferred = named_quantities(kernel)

    def keywords(self, expr: sp.Expr) -> list[str]:
        """A column, or a parameter without a value, is required only where the result depends on it."""

        def keyword(p: Parameter | Column) -> str:
            if isinstance(p, Parameter) and p.value is not None:
                return f"{placeholder(p)}: float = {float(p.value)!r}"
            annotated = f"{placeholder(p)}: {'Values' if isinstance(p, Column) else 'float'}"
            return annotated if expr.has(p.symbol) else f"{annotated} | None = None"

        return [keyword(p) for p in self.spec.keywords]

    def function(
        self, expr: sp.Expr, statement: str = "return {}", penalty: sp.Expr = sp.S.Zero
    ) -> dict[str, Any]:
        writer = Writer([expr], self.names, (*self.spec.per_row, ETA), self.preferred)
        result = writer.expression(expr, wrap=True)
        if not expr.has(ETA):
            result = f"np.full(eta.shape, {result}, dtype=float)"
        elif isinstance(expr, sp.Piecewise) and all(value.is_Integer for value, _ in expr.args):
            result += ".astype(float)"
        lines = writer.take_lines() + statement.format(result).split("\n")
        return {"keywords": self.keywords(sp.Tuple(expr, penalty)), "lines": lines}


class SolverFunctions:
    """The row-wise functions that MODEL hands to the solvers."""

    def __init__(self, kernel: ModelKernel) -> None:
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
        self.preferred |= named_quantities(kernel)
        self.natural = {p.symbol: value for p, value in kernel.natural.items()}

    def function(
        self, name: str, summary: str, first: list[str], lines: list[str], returns: str
    ) -> dict[str, Any]:
        is_row_wise = "y: Values" in first or "eta: Values" in first
        arguments = first + self.arguments + (self.data if is_row_wise else [])
        return {"name": name, "summary": summary, "arguments": arguments, "lines": lines, "returns": returns}

    def rows(self, name: str, meaning: str, derivatives: Derivatives) -> dict[str, Any]:
        variables = ["eta", *(p.name for p in self.spec.estimated)]
        pairs = combinations_with_replacement(variables, 2)
        labels = ["value", *(f"d_{v}" for v in variables), *(f"d_{u}_{v}" for u, v in pairs)]
        if len(set(labels)) < len(labels):  # a parameter called eta, or a_b beside a and b
            labels = [f"{label}_{position}" for position, label in enumerate(labels)]
        outputs = [derivatives.value, *derivatives.first, *derivatives.second]
        writer = Writer(outputs, self.names, (*self.spec.per_row, ETA), self.preferred, labels)
        lines = kernel_lines(writer, labels, outputs, len(variables))
        summary = f"Return {meaning}, with its derivatives up to `order`"
        summary += ", on the link scale" if self.spec.estimated else ""
        first = ["order: int", "y: Values", "eta: Values"]
        return self.function(name, summary, first, lines, "tuple[Values, ...]")

    def values(
        self, name: str, summary: str, first: str, outputs: Sequence[sp.Expr] | sp.Expr
    ) -> dict[str, Any]:
        several = isinstance(outputs, Sequence)
        exprs = (sp.Tuple(*outputs) if several else sp.Tuple(outputs)).xreplace(self.natural).args
        writer = Writer(exprs, self.names, self.spec.per_row, self.preferred)
        results = [writer.expression(expr, wrap=not several) for expr in exprs]
        lines = writer.take_lines()
        lines += return_tuple(results) if several else f"return {results[0]}".split("\n")
        return self.function(
            name, summary, [f"{first}: Values"], lines, "tuple[Values, ...]" if several else "Values"
        )


def support_fields(support: Support) -> str:
    fields = {"low": support.low, "high": support.high}
    given = [f"{key}={float(end)!r}" for key, end in fields.items() if end.is_finite]
    flags = {"closed": support.closed, "whole": support.discrete, "signed": support.kind == "signed"}
    return ", ".join(given + [f"{key}=True" for key, flag in flags.items() if flag])


def parameter_fields(p: Parameter) -> dict[str, Any]:
    return {
        "name": p.name,
        "domain": p.domain,
        "link": p.link,
        "value": None if p.value is None else float(p.value),
    }


def _names_of(functions: Mapping[str, dict[str, Any]]) -> dict[str, str]:
    return {field: function["name"] for field, function in functions.items()}


def _fact_functions(kernel: ModelKernel, write: SolverFunctions) -> dict[str, dict[str, Any]]:
    """Return the functions of the model's `Structure`, by field."""
    derivation, functions = kernel.derivation, {}
    if parabola := solver_parabola(derivation):
        term = "term of J" if derivation.prior is None else "loss"
        summary = f"Return the target, curvature and floor of a row's {term}, a parabola in eta"
        functions["least_squares"] = write.values("parabola_of_rows", summary, "y", parabola)
    if derivation.estimates and derivation.prior is None:
        summary = f"Return the best {derivation.spec.estimated[0].name}, given the minimum of J"
        functions["estimates"] = write.values("estimates_from_cost", summary, "cost", derivation.estimates)
    if derivation.breakpoints:
        summary = "Return the values of eta at which the loss may change case"
        functions["breakpoints"] = write.values("breakpoints_of_rows", summary, "y", derivation.breakpoints)
    return functions


def _prior_functions(kernel: ModelKernel, write: SolverFunctions) -> dict[str, dict[str, Any]]:
    """Return the functions of the model's `Prior`, by field."""
    if kernel.prior is None or kernel.derivation.prior is None:
        return {}
    whole, rate = kernel.prior.whole, kernel.derivation.prior.rate
    labels, outputs = ["value", "d_w", "d_w_w"], [whole.value, *whole.first, *whole.second]
    writer = Writer(outputs, {**write.names, COEFFICIENT: "w"}, [COEFFICIENT], None, labels)
    summary, first = "Return -log prior(w), with its derivatives up to `order`", ["order: int", "w: Values"]
    lines = kernel_lines(writer, labels, outputs, 1)
    functions = {"terms": write.function("prior_terms", summary, first, lines, "tuple[Values, ...]")}
    if rate != 0:
        body, summary = function_body([rate], write.names), "Return half the jump of that slope at w = 0"
        lines = [*body.lines, f"return {body.results[0]}"]
        functions["rate"] = write.function("prior_rate", summary, [], lines, "Values")
    return functions


def _edges(kernel: ModelKernel, write: SolverFunctions) -> tuple[list[Any], list[Any]]:
    """Return the fields of each edge of a support that moves, and the functions that they name."""
    derivation, spec = kernel.derivation, kernel.derivation.spec
    summary = "Return y at an edge of the support, and a rise that is positive if that is its lower end"
    edges, functions = [], list[Any]()
    for place, edge in enumerate(derivation.parts.edges if derivation.parts else ()):
        suffix, outputs = (
            f"_{place + 1}" if place else "",
            list(map(derivation.in_eta, (edge.end, edge.rise))),
        )
        own = {
            "slack": write.rows(f"slack_of_rows{suffix}", "the slack of y at an edge", kernel.slacks[place]),
            "end": write.values(f"edge_of_rows{suffix}", summary, "eta", outputs),
        }
        text = f"y = {edge.end}".replace("**", "^")
        moves_with = [p.name for p in (spec.predicts, *spec.estimated) if edge.slack.has(p.symbol)]
        edges.append({"text": text, "moves_with": moves_with, **_names_of(own)})
        functions += own.values()
    return edges, functions


def prior_parts(kernel: ModelKernel, write: SolverFunctions) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Return the functions of the model's `Prior`, and the source of each of its fields."""
    functions, prior = _prior_functions(kernel, write), kernel.derivation.prior
    is_elastic = prior is not None and prior.ridge is not None
    return list(functions.values()), _names_of(functions) | ({"elastic": "True"} if is_elastic else {})


def _solvers(derivation: ModelDerivation) -> list[str]:
    """Return the names of the solvers that the model can reach. The last accepts any of its problems."""
    if derivation.spec.ordered:  # a class's probability is smooth, whatever the density
        return ["NEWTON"]
    general = "NONSMOOTH" if derivation.kinked or derivation.cusped else "NEWTON"
    names = ["LEAST_SQUARES", general] if solver_parabola(derivation) else [general]
    if derivation.spec.curve is not None:  # its own solver keeps it within the domain
        return names
    if derivation.support_moves:
        return [f"{general}_WITHIN_SUPPORT"]
    variables = (derivation.spec.predicts, *derivation.spec.estimated)
    return [f"CONSTRAINED_{name}" for name in names] if any(map(_can_leave_domain, variables)) else names


def _can_leave_domain(parameter: Parameter) -> bool:
    """Tell whether a link has values outside its parameter's domain, as log has for a probability."""
    widening = ["unit", "positive", "real"]
    return widening.index(LINK_RANGES[parameter.link]) > widening.index(parameter.domain)


def _can_be_censored(derivation: ModelDerivation) -> bool:
    """Two classes have no ranges to speak of, unless the spec gives them a CDF."""
    return derivation.likelihood and (derivation.cdf is not None or not derivation.spec.support.outcomes)


def model_definitions(
    kernel: ModelKernel, curve: Mapping[str, Any] | None = None, censoring: bool = False
) -> str:
    """Return the source of the solvers' functions and of `MODEL`, still with placeholders."""
    derivation, spec, write = kernel.derivation, kernel.derivation.spec, SolverFunctions(kernel)
    functions = {
        field: write.rows(name, meaning, derivatives)
        for field, (name, meaning) in _ROW_KINDS.items()
        if (derivatives := getattr(kernel, field))
    }
    if kernel.constant != 0:
        summary = "Return the terms of the loss that `exact_rows` leaves out, since no fit changes them"
        functions["constant"] = write.values("constant_terms", summary, "y", kernel.constant)
    if derivation.parts and (places := [atom.place for atom in derivation.parts.atoms]):
        summary = "Return the values of y that have a point mass"
        functions["atoms"] = write.values("atoms_of_rows", summary, "eta", places)
    facts, (of_prior, prior) = _fact_functions(kernel, write), prior_parts(kernel, write)
    fields = _names_of(functions) | ({"ordered": "True"} if spec.ordered else {})
    if derivation.jumps_with and not spec.ordered:  # a class's probability is continuous all the same
        fields["jumps_with"] = repr(derivation.jumps_with).replace("'", '"')
    edges, edge_functions = _edges(kernel, write)
    flags = {
        "convex": kernel.convex and (derivation.prior is None or derivation.prior.convex),
        "location": derivation.residual,
        **{name: getattr(derivation, name) for name in ("kinked", "cusped", "piecewise_linear")},
    }
    return render(
        "python/definitions.py.jinja",
        functions=[
            *(curve["functions"] if curve else ()),
            *functions.values(),
            *edge_functions,
            *facts.values(),
            *of_prior,
        ],
        prior=prior,
        curve=curve,
        fields=fields | ({"censoring": "CENSORED_ROWS"} if censoring else {}),
        edges=edges,
        structure=_names_of(facts) | {name: "True" for name, holds in flags.items() if holds},
        solvers=_solvers(derivation),
        name=spec.name,
        title=spec.title,
        toml=spec.toml,
        likelihood=derivation.likelihood,
        predicts=parameter_fields(spec.predicts),
        parameters=[parameter_fields(parameter) for parameter in spec.parameters],
        support="classes=()" if spec.ordered else support_fields(spec.support),
        columns={column.name: support_fields(column.support) for column in spec.columns},
    )


def _summary(spec: ModelSpec) -> str:
    link = "" if spec.predicts.link == "identity" else f" through the {spec.predicts.link} link"
    return (
        f"The linear predictor eta = X @ W + b gives {spec.predicts.name}{link}. "
        "X has m rows and n features; y and W may be flat or columns. "
        "The functions down to `loss_hessian` read like the derivation. For real work, use `fit`."
    )


def model_module(
    kernel: ModelKernel, equations: Mapping[str, int], curve: Mapping[str, Any] | None = None
) -> str:
    """Return the module's source. `equations` gives the derivation's equation numbers, by label.

    `curve` has the parts that take the place of those of a linear predictor.
    """
    spec, textbook = kernel.derivation.spec, _Textbook(kernel)
    whole = "negative log-likelihood" if kernel.derivation.likelihood else "loss"
    pointwise = [
        ("loss", f"Return each row's {whole}{citation(equations, 'loss')}", kernel.loss.value),
        ("loss_gradient", "Return the derivative of `loss` in eta", kernel.loss.first[0]),
        ("loss_hessian", "Return the second derivative of `loss` in eta", kernel.loss.second[0]),
    ]
    parameters, slope = [placeholder(p) for p in spec.keywords], slope_of_rows(kernel)
    text = render(
        "python/model.py.jinja",
        title=spec.title,
        summary=curve["summary"] if curve else _summary(spec),
        classes=None,
        curve=curve,
        toml=spec.toml,
        predicts=spec.predicts.name,
        cite={
            label: citation(penalized_equations(equations), label)
            for label in ("prediction", "cost", "gradient", "update")
        },
        passed="".join(f", {name}" for name in parameters),
        forwarded="".join(f", {name}={name}" for name in parameters),
        prediction=function_body([kernel.prediction], {ETA: "eta"}, (ETA,)).results[0],
        cost=textbook.function(kernel.objective.value, "terms = {}", penalty_of(kernel)),
        gradient=textbook.function(slope.value, slope.name + " = {}", penalty_of(kernel)),
        penalty=penalty_context(kernel),
        slope={"name": slope.name, "variable": slope.variable, "sign": slope.sign},
        pointwise=[
            {"name": n, "summary": summary, **textbook.function(expr)} for n, summary, expr in pointwise
        ],
        distribution=distribution_parts(kernel.derivation),
        definitions=model_definitions(kernel, curve, censoring=_can_be_censored(kernel.derivation)),
    )
    return finish(text)
