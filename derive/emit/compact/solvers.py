"""Which short solver suits a model, from its derived facts; or why none is sound."""

from collections.abc import Iterator

from derive.errors import SpecError
from derive.lowering.kernel import ModelKernel
from derive.spec.types import LINK_RANGES

HINT = "build it with --style standalone, or --style linked"


def _is_program(kernel: ModelKernel) -> bool:
    """Tell a loss whose minimum in eta is that of a linear program, whatever its estimated parameter is."""
    derivation = kernel.derivation
    has_estimates = not kernel.spec.estimated or derivation.estimates is not None
    is_polygon = derivation.piecewise_linear and bool(derivation.breakpoints) and bool(kernel.convex)
    return is_polygon and has_estimates and kernel.curve is None


def _obstacles_of_labels(kernel: ModelKernel) -> Iterator[str]:
    spec = kernel.spec
    if spec.parameters or spec.columns or spec.curve:
        yield "classes with parameters, data columns or a curve"
    if kernel.softmax:
        weight = kernel.softmax.weight
        if weight is None or [weight.subs(spec.y, outcome) for outcome in (0, 1)] != [0, 1]:
            yield "classes under a loss other than the cross-entropy"
    if kernel.interval and (kernel.interval.cdf is None or kernel.interval.survival is None):
        yield "ordered classes whose noise has no closed CDF"


def _obstacles_of_rows(kernel: ModelKernel) -> Iterator[str]:
    spec, derivation = kernel.spec, kernel.derivation
    if derivation.support_moves:
        yield "a support that moves with the estimates"
    if derivation.jumps_with:
        yield f"a density that jumps with `{derivation.jumps_with[0]}`"
    if (derivation.kinked or derivation.cusped) and not _is_program(kernel):
        yield "a kink or a cusp, but for that of a convex, piecewise-linear regression"
    if spec.estimated and not derivation.likelihood:
        yield "a plain loss with an estimated parameter"
    for p in spec.estimated if spec.curve else (spec.predicts, *spec.estimated):
        if p.link == "inverse" or LINK_RANGES[p.link] not in (p.domain, "unit") and p.domain != "real":
            yield f"a link that can take `{p.name}` out of its domain"
    is_iterated = derivation.residual and not (spec.curve or spec.estimated or derivation.kinked)
    for p in (*spec.parameters, *(spec.curve.coefficients if spec.curve else ())):
        if p.unit and not (p.unit == "scale" and is_iterated):
            yield f"`{p.name}` in units of the residuals of this model"
    if kernel.curve and (spec.shared or kernel.curve.corners):
        yield "a curve with a kink that moves, or with a coefficient that its family shares"
    if kernel.curve and not (kernel.curve.typed.columns and kernel.curve.typed.estimated):
        yield "a curve with no column or no coefficient"


def _obstacles(kernel: ModelKernel) -> Iterator[str]:
    """Yield each trait of a model that needs the full solvers."""
    if kernel.prior:
        yield "a prior on the coefficients (its `fit` takes `l2`)"
    if kernel.spec.outputs:
        yield "several predicted parameters"
    yield from _obstacles_of_labels(kernel) if kernel.spec.has_labels else _obstacles_of_rows(kernel)


def solver_of(kernel: ModelKernel) -> str:
    """Return "squares", "program" or "newton". Raise a SpecError if none of them is sound."""
    if obstacle := next(_obstacles(kernel), None):
        raise SpecError(f"the compact style cannot fit {obstacle}", hint=HINT)
    derivation = kernel.derivation
    if kernel.spec.has_labels:
        return "newton"
    if derivation.kinked:
        return "program"
    return "squares" if derivation.least_squares and derivation.estimates else "newton"
