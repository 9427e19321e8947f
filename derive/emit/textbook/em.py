"""The function `em_step` of a mixture's textbook file."""

from collections.abc import Iterable, Mapping
from typing import Any

import sympy as sp

from derive.emit.code.citations import Equations, citations
from derive.emit.code.names import placeholder
from derive.emit.code.statements import Writer, function_body
from derive.emit.templates import render
from derive.emit.textbook.functions import TextbookPrinter, annotation
from derive.lowering.kernel import ModelKernel
from derive.lowering.model import RowLowering
from derive.spec.types import ParameterSpec
from derive.symbolic.links import ETA, INVERSE_LINKS, LINKS
from derive.symbolic.mixture import COUNT, ClosedStep, MixtureDerivation, derive_mixture

_FREE = sp.Symbol("<free>", real=True)  # what Newton's method moves: a parameter on its link scale


class _Updates:
    """Writes the statements of each step. They keep the predictors and the parameters up to date."""

    def __init__(self, kernel: ModelKernel, mixture: MixtureDerivation) -> None:
        spec = kernel.derivation.spec
        self.mixture = mixture
        self.lowering = RowLowering(kernel.derivation)
        later = {p: sp.Symbol(f"<eta {p.name}>", real=True) for p in spec.outputs[1:]}
        self.etas = {spec.predicts: ETA, **later}
        self.values = {p.symbol: INVERSE_LINKS[p.link](eta) for p, eta in later.items()}
        self.names = {spec.y: "y", COUNT: "m", _FREE: "free"}
        self.names |= {p.symbol: placeholder(p) for p in spec.unpredicted}
        self.names |= {eta: f"eta_{k}" if later else "eta" for k, eta in enumerate(self.etas.values())}
        self.names |= {share: f"gamma_{k}" for k, share in enumerate(mixture.shares, 1)}
        self.rows = (*spec.per_row, *self.etas.values(), *mixture.shares, _FREE)

    def _lowered(self, exprs: Iterable[sp.Expr]) -> list[sp.Expr]:
        return [self.lowering.finished(self.lowering.row(expr, self.values)) for expr in exprs]

    def _body(self, exprs: list[sp.Expr]) -> dict[str, list[str]]:
        return function_body(exprs, self.names, self.rows, target=TextbookPrinter)._asdict()

    def _printed(self, expr: sp.Expr, more: Mapping[sp.Symbol, str]) -> str:
        return TextbookPrinter({**self.names, **more}, ())(expr)

    def e_step(self) -> list[str]:
        """Return the statements that put the logarithm of each component in a row of `logs`."""
        logs = self._lowered(self.mixture.logs)
        lines = []
        writer = Writer(logs, self.names, self.rows, target=TextbookPrinter)
        for k, (log, (_, place)) in enumerate(zip(logs, self.mixture.components, strict=True)):
            value = "{}" if place is None else f"np.where(y == {place}, {{}}, -np.inf)"
            lines += writer.ending_in(f"logs[{k}] = {value}", log)
        return lines

    def _ascent(self, expected: sp.Expr) -> dict[str, list[str]]:
        """Return the body that gives each row's term of Q, with its slope and its curvature in _FREE."""
        value, (slope,), (curvature,) = self.lowering.derivatives(expected, [_FREE])
        return self._body([value, slope, curvature])

    def of_predictor(self, parameter: ParameterSpec) -> dict[str, Any]:
        eta = self.etas[parameter]
        squares = self.mixture.squares[parameter]
        column = f"[:, {list(self.etas).index(parameter)}]" if len(self.etas) > 1 else ""
        update = {"eta": self.names[eta], "theta": f"theta{column}"}
        if squares:
            return {**update, "squares": self._body(self._lowered(squares))}
        expected = self.lowering.row(self.mixture.expected, self.values)
        return {**update, "ascent": self._ascent(expected.xreplace({eta: _FREE}))}

    def _closed(self, step: ClosedStep) -> dict[str, Any]:
        body = self._body(self._lowered(step.sums.values()))
        sums = {name: f"np.sum({text})" for name, text in zip(step.sums, body["results"], strict=True)}
        value = self._printed(step.value, sums)
        roots = {1: value, 2: f"np.sqrt({value})"}
        return {"lines": body["lines"], "value": roots.get(step.power, f"({value}) ** (1 / {step.power})")}

    def of_parameter(self, parameter: ParameterSpec) -> dict[str, Any]:
        update = {"name": placeholder(parameter), "key": parameter.keyword}
        if step := self.mixture.steps[parameter]:
            return {**update, **self._closed(step)}
        natural = INVERSE_LINKS[parameter.link](_FREE)
        expected = self.lowering.row(self.mixture.expected, {**self.values, parameter.symbol: natural})
        start, value = self._lowered([LINKS[parameter.link](parameter.symbol), natural])
        return {
            **update,
            "ascent": self._ascent(expected),
            "start": self._printed(start, {}),
            "value": self._printed(value, {}),
        }


def em_source(kernel: ModelKernel, equations: Equations) -> str:
    """Return the source of `em_step`, or nothing if the model is no mixture."""
    mixture = None if kernel.curve or kernel.layers else derive_mixture(kernel.derivation)
    if mixture is None:
        return ""
    spec = kernel.derivation.spec
    updates = _Updates(kernel, mixture)
    source = render(
        "textbook/em.py.jinja",
        cite=citations(equations),
        keywords=[f"{placeholder(each)}: {annotation(each)}" for each in spec.unpredicted],
        columns=list(map(placeholder, spec.columns)),
        returned={p.keyword: placeholder(p) for p in spec.parameters if p not in spec.outputs},
        shares=[updates.names[share] for share in mixture.shares],
        logs=updates.e_step(),
        predictors=list(map(updates.of_predictor, updates.etas)),
        parameters=list(map(updates.of_parameter, mixture.steps)),
    )
    return source.strip()
