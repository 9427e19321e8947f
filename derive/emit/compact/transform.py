"""A transform's derivation to its compact file: the textbook functions, and a `fit` of one feature."""

import sympy as sp

from derive.emit.code.citations import Equations
from derive.emit.code.names import placeholder
from derive.emit.compact import values
from derive.emit.compact.solvers import HINT
from derive.emit.templates import literal, render
from derive.emit.textbook.assembly import self_contained
from derive.emit.textbook.functions import Keywords
from derive.emit.textbook.transform import transform_context
from derive.errors import SpecError
from derive.spec.types import ParameterSpec
from derive.symbolic.transform import TransformDerivation


def _refuse_unsound(derivation: TransformDerivation) -> None:
    spec = derivation.spec
    estimated = [p.symbol for p in spec.parameters if p.value is None]
    if estimated and sp.Tuple(spec.support.low, spec.support.high).has(*estimated):
        raise SpecError("the compact style cannot fit a support that moves with the estimates", hint=HINT)
    if estimated and spec.normalize and derivation.density == derivation.typed:
        raise SpecError("the compact style cannot fit a density whose mass has no closed form", hint=HINT)


def _is_location(derivation: TransformDerivation, p: ParameterSpec) -> bool:
    """Tell a real parameter that the density has only as x less it, and that so has the units of x."""
    spec = derivation.spec
    if spec.form != "density" or spec.formula is None or p.domain != "real":
        return False
    return not spec.formula.expr.xreplace({spec.x: spec.x + p.symbol}).has(p.symbol)


def compact_transform(derivation: TransformDerivation, equations: Equations) -> str:
    """Return the file's source. Raise a SpecError for a transform that needs the full solvers."""
    _refuse_unsound(derivation)
    spec = derivation.spec
    context = transform_context(derivation, equations)

    def passed(keywords: Keywords, holder: str) -> str:
        """Return the keywords of a call, with their values from an emitted dict."""
        names = [declared.split(":")[0] for declared in keywords.declared]
        used = [p for p in spec.parameters if placeholder(p) in names]
        return "".join(f", {placeholder(p)}={holder}[{literal(p.name)}]" for p in used)

    text = render(
        "compact/transform.py.jinja",
        form=spec.form,
        passed=passed,
        locations=[p.name for p in spec.parameters if _is_location(derivation, p)],
        estimated=[values.estimated(p) for p in spec.parameters if p.value is None],
        domains=values.domains(spec.parameters),
        defaults=values.defaults(spec.parameters),
        support_check=values.support_check("x", "x", spec.support),
        **context,
    )
    return self_contained(text)
