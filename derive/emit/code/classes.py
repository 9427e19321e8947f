"""A model of classes to the source of its module, and of its textbook file."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from derive.emit.code.imports import finish
from derive.emit.code.names import placeholder
from derive.emit.code.parts.definitions import parameter_fields, prior_parts, support_fields
from derive.emit.code.parts.distribution import distribution_parts
from derive.emit.code.parts.kernels import SolverFunctions
from derive.emit.code.parts.prior import penalized_equations, penalty_context, penalty_of
from derive.emit.code.printer import Printer
from derive.emit.code.statements import Writer
from derive.emit.templates import render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.functions import TextbookPrinter, citations, keywords_of
from derive.lowering.classes import ClassKernel
from derive.spec.classes import CLASS_COUNT
from derive.symbolic.links import ETA

_LOCALS = ("X", "Y", "Z", "P", "G", "W", "K", "y", "b", "log_P", "log_odds", "one_hot")


def _statements(kernel: ClassKernel, name: str, expr: sp.Expr, target: type[Printer]) -> list[str]:
    """Return the lines that leave in `name` a value for each row and class."""
    spec = kernel.spec
    names = {
        spec.y: "Y",
        ETA: "eta",
        CLASS_COUNT.symbol: "K",
        **{k.symbol: placeholder(k) for k in spec.keywords},
    }
    columns = [placeholder(column) for column in spec.columns if expr.has(column.symbol)]
    writer = Writer([expr], names, (*spec.per_row, ETA), output_names=(name, *_LOCALS), target=target)
    value = writer.expression(expr, wrap=True)
    lines = [f"{column} = np.reshape({column}, (-1, 1))" for column in columns]
    return [*lines, *writer.take_lines(), *f"{name} = {value}".split("\n")]


def _functions(kernel: ClassKernel, equations: Mapping[str, int], checked: bool) -> str:
    """Return the functions that read like the derivation."""
    spec, target = kernel.spec, Printer if checked else TextbookPrinter
    bodies: dict[str, Any] = {"weights": None, "terms": None}
    if kernel.weight is None:
        bodies["terms"] = _statements(kernel, "terms", kernel.term.loss.value, target)
        bodies["slopes"] = _statements(kernel, "slopes", kernel.term.loss.first[0], target)
    elif kernel.weight != spec.y:
        bodies["weights"] = _statements(kernel, "C", kernel.weight, target)
    return render(
        "python/class_functions.py.jinja",
        checked=checked,
        cite=citations(penalized_equations(equations)),
        penalty=penalty_context(kernel.term, target),
        keywords=keywords_of([spec.formula.expr, penalty_of(kernel.term)], spec.keywords),
        passed="".join(f", {placeholder(keyword)}" for keyword in spec.keywords),
        whole="negative log-likelihood" if spec.form == "density" else "loss",
        **bodies,
    )


def _definitions(kernel: ClassKernel) -> str:
    spec, write = kernel.spec, SolverFunctions(kernel.term)
    functions = [write.rows("class_term", "one class's term at its log odds eta", kernel.term.loss)]
    (of_prior, fields), prior = prior_parts(kernel.term, write), kernel.term.derivation.prior
    structure = {"convex": "True"} if kernel.convex and (prior is None or prior.convex) else {}
    if kernel.weight is not None:
        summary = "Return c, where one class's term is -c log(p)"
        functions.append(write.values("weight_of_log", summary, "y", kernel.weight))
        structure["log_linear"] = "weight_of_log"
    return render(
        "python/definitions.py.jinja",
        functions=[*functions, *of_prior],
        curve=None,
        prior=fields,
        edges=None,
        fields={"exact": "class_term", "target": "CLASS_TARGET"},
        structure=structure,
        solvers=["CLASSES"],
        name=spec.name,
        title=spec.title,
        toml=spec.toml,
        likelihood=spec.form == "density",
        predicts=parameter_fields(spec.predicts),
        parameters=[parameter_fields(parameter) for parameter in spec.parameters],
        support="classes=()",
        columns={column.name: support_fields(column.support) for column in spec.columns},
    )


def class_module(kernel: ClassKernel, equations: Mapping[str, int]) -> str:
    """Return the module's source. `equations` gives the derivation's equation numbers, by label."""
    spec = kernel.spec
    summary = (
        f"The scores Z = X @ W + b give {spec.predicts.name}, the probability of each of K classes, through "
        "the softmax. X is (m, n), W is (n, K), and y holds labels from 0 or is one-hot. The functions down "
        "to `loss_hessian` read like the derivation. For real work, use `fit`, which takes any labels."
    )
    text = render(
        "python/model.py.jinja",
        title=spec.title,
        summary=summary,
        toml=spec.toml,
        curve=None,
        classes=_functions(kernel, equations, checked=True),
        pointwise=[],
        penalty=None,
        distribution=distribution_parts(kernel.term.derivation),
        definitions=_definitions(kernel),
    )
    return finish(text)


def textbook_classes(kernel: ClassKernel, equations: Mapping[str, int]) -> str:
    """Return the source of the textbook file."""
    spec, functions = kernel.spec, _functions(kernel, equations, checked=False)
    return self_contained(
        render("textbook/classes.py.jinja", title=spec.title, toml=spec.toml, functions=functions)
    )
