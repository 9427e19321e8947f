"""A model or a transform to the source of its file for PyTorch or JAX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from derive.emit.autodiff.derivatives import (
    Written,
    class_losses,
    refuse_missing_functions,
    value_then_slopes,
    written_functions,
)
from derive.emit.autodiff.libraries import LIBRARIES, Library
from derive.emit.autodiff.porting import ported_definitions
from derive.emit.autodiff.printer import printer_for
from derive.emit.autodiff.soft_labels import with_soft_labels
from derive.emit.code.citations import Equations, citations
from derive.emit.code.header import Import
from derive.emit.code.imports import finish
from derive.emit.code.names import placeholder
from derive.emit.code.scopes import global_names
from derive.emit.code.statements import function_body
from derive.emit.templates import render
from derive.errors import SpecError
from derive.lowering.elementwise import SCORE, Elementwise, lower_loss, lower_normalizing_map, lower_tails
from derive.lowering.kernel import ModelKernel
from derive.lowering.model import link_symbol
from derive.spec.classes import CLASS_COUNT
from derive.spec.prior import COEFFICIENT, prior_settings
from derive.spec.types import Column, ModelSpec, ParameterSpec, Spec
from derive.symbolic.links import ETA
from derive.symbolic.model import ERROR
from derive.symbolic.transform import TransformDerivation

_STANDARD_IMPORTS: dict[str, Import] = {
    "math": ("math", None),
    "Any": ("typing", "Any"),
    **{name: ("numbers", name) for name in ("Integral", "Real")},
    "partial": ("functools", "partial"),
    **{name: ("collections.abc", name) for name in ("Callable", "Iterator", "Sequence")},
    **{name: ("itertools", name) for name in ("islice", "takewhile")},
}
_EXPORTS = {"loss", "inverse_link", "penalty", "Loss", "transform", "inverse", "log_jacobian"}
_START_OFF_ZERO = 0.1  # for a parameter by which the loss divides


@dataclass(frozen=True)
class Public:
    """A function that users call."""

    name: str
    summary: str
    positional: list[str]
    keywords: Mapping[str, float | None]  # with their defaults
    conditions: Mapping[str, str]  # by argument, which becomes NaN where its condition fails
    labels: Sequence[str] = ()  # arguments that only choose a case, so that their NaN must be passed on
    can_ignore: bool = False  # it takes `ignore_index`, a label whose elements have no loss
    outputs: Sequence[str] = ()  # the names of the columns of `eta`, if it has several


def _both(tests: Sequence[str]) -> str:
    return " & ".join(f"({test})" for test in tests) if len(tests) > 1 else "".join(tests)


def _in_support(column: Column, names: Mapping[sp.Symbol, str], closed: bool) -> str:
    name = names[column.symbol]
    support = column.support
    if support.outcomes:
        return " | ".join(f"({name} == {outcome})" for outcome in support.outcomes)
    above, below = (">=", "<=") if closed else (">", "<")
    ends = [
        (relation, end) for relation, end in ((above, support.low), (below, support.high)) if end.is_finite
    ]
    return _both([f"{name} {relation} {names.get(end) or float(end)}" for relation, end in ends])


def _in_domain(parameters: Sequence[ParameterSpec]) -> dict[str, str]:
    """The ends count as inside, since a network's output may round to one."""
    bounds = {"real": [], "positive": [">= 0"], "unit": [">= 0", "<= 1"]}
    return {
        placeholder(p): _both([f"{placeholder(p)} {bound}" for bound in bounds[p.domain]]) for p in parameters
    }


def _defaults(parameters: Sequence[ParameterSpec]) -> dict[str, float | None]:
    return {placeholder(p): None if p.value is None else float(p.value) for p in parameters}


def _source(
    library: Library,
    spec: Spec,
    functions: Mapping[str, Elementwise],
    names: Mapping[sp.Symbol, str],
    composed: Sequence[Written] = (),
    **context: Any,
) -> str:
    """Render the file, add the stable functions that it calls, and write its imports."""
    target = printer_for(library.style)
    for function in functions.values():
        refuse_missing_functions(function, target)
    written = [w for name, f in functions.items() for w in written_functions(name, f, names, target)]
    context |= {
        "library": library,
        "title": spec.title,
        "toml": spec.toml,
        "functions": [*written, *composed],
    }
    context["in_turn"] = None
    if "loss" in functions and library.is_eager:
        count = 1 + len(spec.parameters)  # with eta
        context["in_turn"] = value_then_slopes(functions["loss"], count, names, target)
    template = f"python/autodiff/{library.style}.py.jinja"
    stable = ported_definitions(global_names(render(template, stable="", **context)), library)
    known = {**_STANDARD_IMPORTS, **library.imports}
    text = render(template, stable=stable, **context)
    return finish(
        text, lambda source: [known[name] for name in global_names(source) if name in known], _EXPORTS
    )


def _estimated(kernel: ModelKernel, library: Library) -> list[dict[str, Any]]:
    """Return how `Loss` holds each estimated parameter: on its link scale, and at first 0."""
    held = []
    for parameter, natural in kernel.natural.items():
        if parameter in kernel.spec.outputs:
            continue
        attribute = f"{parameter.link}_{parameter.name}"
        variable = link_symbol(parameter)
        value = function_body([natural], {variable: f"self.{attribute}"}, target=printer_for(library.style))
        at_zero = kernel.derivation.loss.xreplace({parameter.symbol: natural.xreplace({variable: sp.S.Zero})})
        start = _START_OFF_ZERO if at_zero.has(sp.nan, sp.zoo) else 0.0
        held.append(
            {"keyword": parameter.keyword, "attribute": attribute, "value": value.results[0], "start": start}
        )
    return held


def _public_penalty(spec: ModelSpec) -> list[Public]:
    settings = prior_settings(spec)
    summary = "Return -log prior of each weight. `loss` leaves it out: add its sum to the sum of the losses"
    if spec.has_penalty:
        summary = "Return the penalty on each weight. `loss` leaves it out: add its sum to the mean loss"
    return (
        []
        if spec.prior is None
        else [Public("penalty", summary, ["w"], _defaults(settings), _in_domain(settings))]
    )


def _family_source(style: str, kernel: ModelKernel, equations: Equations) -> str:
    """Return the file that holds `loss` and `inverse_link`."""
    library = LIBRARIES[style]
    spec = kernel.derivation.spec
    names = {spec.y: "y", ETA: "eta", **{k.symbol: placeholder(k) for k in spec.keywords}}
    conditions = {names[column.symbol]: _in_support(column, names, column.closed) for column in spec.data}
    functions = lower_loss(kernel)
    outputs = [placeholder(p) if p.link == "identity" else f"{p.link}_{p.name}" for p in spec.outputs]
    names |= dict(zip(functions["loss"].predictors, outputs, strict=False))
    parameters = [parameter for parameter in spec.parameters if parameter not in spec.outputs]
    by_case = functions["loss"].value.has(sp.Piecewise)
    labels = [names[column.symbol] for column in spec.data if column.support.outcomes and by_case]
    is_binary = tuple(spec.support.outcomes or ()) == (0, 1)
    if is_binary:
        functions["loss"] = with_soft_labels(functions["loss"])
        conditions["y"] = "(y >= 0) & (y <= 1)"
    whole = "negative log-likelihood" if kernel.derivation.likelihood else "loss"
    public = [
        Public(
            "loss",
            f"Return each element's {whole}{citations(equations)['loss']}",
            ["y", "eta"],
            _defaults(parameters) | dict.fromkeys(map(placeholder, spec.columns)),
            conditions | _in_domain(parameters),
            [label for label in labels if not (is_binary and label == "y")],
            can_ignore=is_binary,
            outputs=outputs,
        ),
    ]
    if outputs:
        links = ", ".join(f"{p.name} ({p.link} link)" for p in spec.outputs)
        meaning = f"outputs eta, (..., {len(outputs)}), give {links}. Their axis counts in no shape"
    else:
        link = "" if spec.predicts.link == "identity" else f" through the {spec.predicts.link} link"
        meaning = f"output eta gives {spec.predicts.name}{link}"
        public.append(
            Public("inverse_link", f"Return the {spec.predicts.name} that eta stands for", ["eta"], {}, {})
        )
    names[COEFFICIENT] = "w"
    return _source(
        library,
        spec,
        functions,
        names,
        summary=f"A loss for {library.title}. A network's {meaning}.",
        public=[*public, *_public_penalty(spec)],
        outputs=[p.name for p in spec.outputs],
        module={
            "keywords": [k.keyword for k in spec.unpredicted],
            "estimated": _estimated(kernel, library),
            "can_ignore": is_binary,
        },
    )


def _labels_source(style: str, kernel: ModelKernel, equations: Equations) -> str:
    """Return the file of classes: `loss` sums the derived term over them, or joins the noise's two tails."""
    library = LIBRARIES[style]
    spec = kernel.spec
    lowered = lower_loss(kernel)
    keywords = kernel.derivation.spec.keywords  # for a softmax, with the number of classes last
    names = {
        spec.y: "y",
        ETA: "eta",
        ERROR: "e",
        COEFFICIENT: "w",
        **{k.symbol: placeholder(k) for k in keywords},
    }
    if kernel.softmax:
        term = replace(lowered["loss"], discrete=lowered["loss"].discrete | {CLASS_COUNT.symbol})
        functions: dict[str, Elementwise] = {"term": with_soft_labels(term)}
        composed = []
        meaning = "outputs eta are the scores of the classes"
    elif kernel.derivation.cdf is None:
        problem = f"the {style} style needs a noise whose CDF is in closed form, for ordered classes"
        raise SpecError(problem, "noise", hint="type it as `cdf`, or use the standalone style")
    else:
        functions = lower_tails(kernel)
        composed = class_losses(functions["below"], names)
        meaning = "output eta is the centre of the latent value"
    in_support = {names[column.symbol]: _in_support(column, names, column.closed) for column in spec.columns}
    whole = "negative log-likelihood" if kernel.derivation.likelihood else "loss"
    return _source(
        library,
        spec,
        functions | ({"penalty": lowered["penalty"]} if spec.prior else {}),
        names,
        composed,
        summary=f"A loss for {library.title}. A network's {meaning}.",
        public=_public_penalty(spec),
        module={
            "keywords": [*(["cuts"] if spec.ordered else []), *(k.keyword for k in spec.keywords)],
            "estimated": _estimated(kernel, library),
            "can_ignore": True,
        },
        classes={
            "ordered": spec.ordered,
            "summary": f"Return each row's {whole}{citations(equations)['loss']}",
            "keywords": _defaults(spec.parameters) | dict.fromkeys(in_support),
            "conditions": _in_domain(spec.parameters) | in_support,
        },
    )


def model_source(style: str, kernel: ModelKernel, equations: Equations) -> str:
    """Return the file of a model's loss. A curve is left out, since it stands where a network would."""
    return (_labels_source if kernel.spec.has_labels else _family_source)(style, kernel, equations)


def transform_source(style: str, derivation: TransformDerivation, equations: Equations) -> str:
    """Return the file that holds `transform`, `inverse` and `log_jacobian`."""
    library = LIBRARIES[style]
    spec = derivation.spec
    if not derivation.closed_inverse:
        problem = f"the {style} style needs a density whose CDF and inverse are in closed form"
        raise SpecError(f"{problem}. {derivation.method}", hint="use the standalone style")
    names = {spec.x: "x", SCORE: "z", **{p.symbol: placeholder(p) for p in spec.parameters}}
    keywords = _defaults(spec.parameters)
    in_domain = _in_domain(spec.parameters)
    in_support = {"x": _in_support(spec.feature, names, closed=True)} | in_domain
    cite = citations(equations)
    public = [
        Public("transform", f"Return z = Phi^-1(F(x)){cite['transform']}", ["x"], keywords, in_support),
        Public("inverse", f"Return x = F^-1(Phi(z)){cite['inverse']}", ["z"], keywords, in_domain),
        Public("log_jacobian", f"Return log dz/dx{cite['slope']}", ["x"], keywords, in_support),
    ]
    summary = f"A transform for {library.title}, which takes a feature with this density to N(0, 1)."
    functions = lower_normalizing_map(derivation)
    return _source(library, spec, functions, names, summary=summary, public=public, module=None)
