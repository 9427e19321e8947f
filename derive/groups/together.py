"""The fits that many groups can make together. Whatever is in doubt is left for the ordinary `fit`."""

from collections.abc import Iterator

import numpy as np

from derive.groups.arguments import GroupedArguments, Places
from derive.groups.curves import curve_minima
from derive.groups.descent import descend
from derive.groups.inference import infer
from derive.groups.result import SomeFits
from derive.groups.stack import Stack
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.fitting.layout import Layout
from derive.runtime.fitting.request import FitRequest
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Problem

FEWEST_GROUPS = 4  # in a stack; with fewer, its set-up costs as much as their fits
MOST_ROWS = 1000  # in a group; past this, a fit's own set-up matters little, and its search sees more
MOST_COEFFICIENTS = 16  # the steps cost their cube in calls of NumPy
STACK_CELLS = 150_000  # rows times groups, which bounds the memory, and the time between signs of progress
_NOT_STACKED = ("censored", "event", "truncated", "cluster")  # options whose groups are fitted alone


def stackable(given: GroupedArguments) -> Iterator[Places]:
    """Yield sets of groups whose sizes differ by less than a factor of 2, so that padding wastes little."""
    arguments = given.arguments
    if (
        given.request.model.target
        or arguments.regress
        or any(getattr(arguments, n) is not None for n in _NOT_STACKED)
    ):
        return
    octaves = np.where(given.sizes <= MOST_ROWS, np.frexp(given.sizes)[1], 0)
    octaves[list(given.apart)] = 0
    for octave in np.unique(octaves[octaves > 0]):
        groups = np.flatnonzero(octaves == octave)
        if len(groups) >= FEWEST_GROUPS:
            yield from np.array_split(groups, -(-len(groups) * given.sizes[groups].max() // STACK_CELLS))


@np.errstate(all="ignore")
def fit_together(given: GroupedArguments, groups: Places) -> SomeFits | None:
    """Return the fits of those of some groups that are beyond doubt, if there are any."""
    groups = given.acceptable(groups)
    if len(groups) < FEWEST_GROUPS:
        return None
    request, rows = given.plan(groups)
    if request.model.scale_settings is not None or not rows.count:
        return None
    problem = Layout(request, rows).problem()
    curve = CurveProblem(problem) if request.model.curve else None
    if not (_is_plain(request) and _can_step(problem, curve)):
        return None
    if curve is None:
        stack = Stack.of(problem.loss, None, rows.whole, given.sizes[groups], request.fit_intercept)
        found = descend(stack, np.zeros((len(stack.design), stack.count)))
    else:
        stack = Stack.of(curve.family.loss, curve.curve, rows.whole, given.sizes[groups], False)
        if (minima := curve_minima(curve, stack)) is None:
            return None
        found = minima
    theta, variances, loglik, is_sound = infer(stack, found, request)
    is_trusted = found.converged & is_sound
    if request.bounds is not None:  # a minimum inside them is also the best that they allow
        limits = problem.penalty
        is_trusted &= (np.greater(theta.T, limits.low) & np.less(theta.T, limits.high)).all(axis=1)
    if request.weight_type is None:  # `fit` asks what other weights mean
        is_trusted &= (stack.weight == np.floor(stack.weight)).all(axis=0)
    if not is_trusted.any():
        return None
    names = [label for block in problem.blocks for label in block.labels]
    links = [LINKS[block.link] for block in problem.blocks for _ in block.labels]
    estimates = np.array([link.inverse(row) for link, row in zip(links, theta, strict=True)])
    errors = np.sqrt(variances) * np.abs([link.slope(row) for link, row in zip(links, theta, strict=True)])
    if request.cov is None:
        errors[:] = np.nan
    if not request.model.likelihood:
        loglik[:] = np.nan
    return SomeFits(
        groups[is_trusted], names, estimates[:, is_trusted], errors[:, is_trusted], loglik[is_trusted]
    )


def _is_plain(request: FitRequest) -> bool:
    """Tell whether a fit has no penalty, and the usual errors and budget."""
    usual = FitRequest.__dataclass_fields__
    has_own_budget = any(getattr(request, n) != usual[n].default for n in ("tol", "max_iter", "callback"))
    is_penalized = request.l1 or request.l2 or request.model.prior
    has_usual_errors = request.cov in ("auto", None) and request.weight_type != "sampling"
    return has_usual_errors and not (has_own_budget or is_penalized)


def _can_step(problem: Problem, curve: CurveProblem | None) -> bool:
    """Tell least squares, and a convex likelihood of counts. `fit` reviews the rows of any other model."""
    family = problem if curve is None else curve.family
    model = family.loss.model
    facts = model.structure
    if model.outputs or model.edges or model.mass_warnings or facts.kinked or facts.cusped:
        return False
    if curve is None:
        size = len(problem.blocks[0].labels)
        has_bounds = np.isfinite(problem.penalty.low).any() or np.isfinite(problem.penalty.high).any()
        if problem.blocks[0].fixed is not None or has_bounds:
            return False
    else:
        size = curve.size
        if curve.shared or curve.curve.curve.kinks or curve.curve.domain != "real":
            return False
    if not 0 < size <= MOST_COEFFICIENTS:
        return False
    if family.is_quadratic:
        estimated = sum(parameter.value is None for parameter in model.parameters)
        return not family.has_others or (estimated == 1 and facts.estimates is not None)
    return (
        curve is None and model.likelihood and model.support.whole and facts.convex and not family.has_others
    )
