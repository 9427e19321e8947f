"""Starting values for any model, in any units, found from its loss alone.

As for a generalized linear model, eta starts from a fit to a working response: a function of y on eta's
scale. That fit is made robust, and the other variables are then searched for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Any, TypeAlias

import numpy as np

from derive.runtime.arrays import Array, Values, Vector
from derive.runtime.data.blocks import CENSORING, SEEN_ABOVE, TWO_SIDED, Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.data.sampling import sample_marks
from derive.runtime.jets import Jet
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.numerics.quantiles import robust_size
from derive.runtime.problem.objective import WIDE, Problem
from derive.runtime.solvers.convex_start import mean_start
from derive.runtime.solvers.newton.curvature import DenseCurvature
from derive.runtime.solvers.newton.method import Newton
from derive.runtime.solvers.newton.trust_region import trust_region_step
from derive.runtime.solvers.outcome import INNER_ITERATIONS, Budget
from derive.runtime.solvers.start_search import (
    best_seeds,
    is_sensitive,
    moved_intercepts,
    parameter_seeds,
    ranked_starts,
    tuned_start,
)

Response: TypeAlias = Callable[[Vector], Vector]

JUDGING_ROWS, MOST_JUDGING_ROWS = 256, 300  # a start is judged on a sample of the first, past the second
FEWEST_EXACT_ROWS = 20  # with so many, censored rows are left out of that: a CDF can cost a hundredfold
FEWEST_MIDDLES = 5  # with fewer distinct intervals, a line may fit their middles exactly
SEEDS_FOR_SEVERAL_MODES = 4
MOST_VARIABLES_IN_UNITS = 5  # each multiplies the combinations by five
MISSED_OUTLIER = 10  # a loss so many times that of the sample shows a row that the sample lacked
NEAR_TIE = 0.01  # relative; among starts this close, the more robust is taken
ORDINARY_SIZE = 10.0  # for a y within this factor of 1, pure numbers serve as times and rates
DOMAIN_MARGIN = 1 / 4  # of a typical y: how far inside a link's domain a y on its edge is put

ROWS_PER_COEFFICIENT = 5  # with fewer, a fit leaves no residuals from which to judge the noise
HUBER_NARROWING = 2.5  # Huber's threshold is the median residual over this
MOST_REWEIGHTINGS, USUAL_REWEIGHTINGS = 400, 30  # more than usual only while the residuals still shrink
SETTLED_STEP, SETTLED_SPREAD = 0.02, 0.95  # a step relative to the spread; a spread relative to the last
EXACT_RESPONSE_FIT = 1e-15  # a spread this small beside the response is rounding
DISTINCT_FITS = 0.2  # in spreads; fits that differ by less make one start
DISTINCT_STARTS = 0.1  # in natural units; a small part of the first step that either run would take
NO_TRUST_REGION = 1e300
MINIMAX_POWERS, MINIMAX_TOLERANCE = (4, 16, 64, 256, 1024), 1e-3  # these norms approach the largest residual


def starting_points(problem: Problem) -> list[Vector]:
    """Return the points from which to run a solver on rows in memory, the most robust first."""
    structure = problem.structure
    if structure.convex and not problem.has_others and problem.eta.is_linked:  # any sane start will do
        theta = mean_start(problem)
        if np.isfinite(theta).all():
            return [theta]
        if problem.eta.parameter.domain == "unit" and not problem.eta.has_offsets:  # y counts the successes
            return [np.zeros(problem.size)]
    has_modes = _has_modes(problem)
    starts, values = _candidates(problem, SEEDS_FOR_SEVERAL_MODES if has_modes else 1)
    if structure.convex and not has_modes:
        return [starts[np.argmax(values <= values.min() + NEAR_TIE * abs(values.min()))]]
    finite = [start for start, value in zip(starts, values, strict=True) if value < np.inf]
    return _distinct(problem, finite) if finite[1:] else finite or starts[:1]


def _distinct(problem: Problem, starts: list[Vector]) -> list[Vector]:
    """Leave out each start that nearly repeats an earlier one, as tuning often makes two seeds do."""
    spread = residual_spread(problem, starts[0])
    kept: list[Vector] = []
    for start in starts:
        units = np.abs(start)  # a real parameter has no size but its own
        units[problem.spans[0]] = spread
        for variable, span in problem.placed():
            if variable.is_linked:
                units[span] = 1.0
        if not any((np.abs(start - other) <= DISTINCT_STARTS * units).all() for other in kept):
            kept.append(start)
    return kept


def _has_modes(problem: Problem) -> bool:
    others = [variable.parameter for variable in problem.variables[1:]]
    return len(others) > 2 or any(parameter.domain == "real" for parameter in others)


def quick_start(problem: Problem) -> Vector | None:
    """Return a rough start if the loss forgives one: it is smooth, convex in a linked eta, with one shape."""
    structure = problem.structure
    is_forgiving = structure.convex and structure.breakpoints is None and problem.eta.is_linked
    if not is_forgiving or len(problem.variables) != 2 or _has_modes(problem):
        return None
    assert isinstance(problem.rows, MemoryRows)
    small = replace(problem, rows=judging_rows(problem.rows))
    theta = problem.penalty.clipped(mean_start(problem))
    return best_seeds(small, theta, 1.0, 1, held=[0])[0]


def _candidates(problem: Problem, seed_count: int) -> tuple[list[Vector], Vector]:
    """Return starts and their objectives. The most robust fit of eta is tried with `seed_count` seeds."""
    assert isinstance(problem.rows, MemoryRows)
    small = replace(problem, rows=judging_rows(problem.rows))
    units = _units_of_y(small)
    response = _working_response(small, units)
    # With delayed entry, a term of the hazard that dies out before it is a plateau, which exact rows hide.
    has_cheap_hazard = problem.loss.model.right is not None and not problem.structure.location
    is_entered = has_cheap_hazard and SEEN_ABOVE in problem.rows.whole.columns
    if is_entered:
        small = replace(problem, rows=_sampled(problem.rows))
    fits = _response_fits(problem, response)
    if not problem.structure.location or problem.penalty.has_remainder:  # a prior may have a mode near 0
        fits.append(np.zeros(problem.size))
    fits = list(map(problem.penalty.clipped, fits))
    starts = []
    for fit in fits:
        spread = _residual_size(small, fit, response)
        seeds = best_seeds(small, fit, spread, seed_count if fit is fits[0] else 1, units=units)
        starts += [tuned_start(small, seed, spread) for seed in seeds]
    if units and all(_has_negative(problem, start) for start in starts):
        # A negative rate may suit a rough start only by switching its term off, so try positive ones too.
        rates = _seed_in_unit(problem, units[-1])
        starts.append(moved_intercepts(problem, fits[0], np.r_[0.0, rates]))
    if is_entered:
        starts = [start for start in starts if is_sensitive(small, start)] or starts
    values = _nan_as_inf([problem.evaluate(start).value for start in starts])
    expected = abs(small.evaluate(starts[0]).value) + (1.0 if problem.likelihood else 0.0)
    if not values[0] < MISSED_OUTLIER * expected:
        starts[0] = tuned_start(problem, starts[0], _residual_size(small, fits[0], response))
        values[0] = _nan_as_inf(problem.evaluate(starts[0]).value)
    if problem.structure.location and values.min() == np.inf:  # the noise may be bounded
        starts[0] = tuned_start(problem, _minimax_fit(problem, starts[0]), spread)
        values[0] = _nan_as_inf(problem.evaluate(starts[0]).value)
    return starts, values


def starts_in_units(problem: Problem) -> list[Vector]:
    """Return the best starts at which every variable matters, and has a size that y's units give it.

    The usual ones may switch a term of a hazard off, where they cannot find its scale.
    """
    assert isinstance(problem.rows, MemoryRows)
    small = replace(problem, rows=_sampled(problem.rows))
    units = _units_of_y(small)
    if not units or len(problem.variables) > MOST_VARIABLES_IN_UNITS:
        return []
    time, rate = units
    guesses = {
        "real": [1.1, time, rate, -rate],
        "positive": [1.1, time, rate, rate**2, np.exp(rate)],  # the last is a factor of growth, as in c^y
        "unit": [0.4],
    }
    parameters = [variable.parameter for variable in problem.variables]
    moves = np.array(list(product(*(LINKS[p.link].link(np.array(guesses[p.domain])) for p in parameters))))
    seeds = ranked_starts(small, np.zeros(problem.size), moves[np.isfinite(moves).all(axis=1)])
    return list(islice((seed for seed in seeds if is_sensitive(small, seed)), SEEDS_FOR_SEVERAL_MODES))


def _has_negative(problem: Problem, theta: Vector) -> bool:
    """Tell whether a real variable after eta has a negative intercept."""
    reals = [(v, span) for v, span in list(problem.placed())[1:] if v.parameter.domain == "real"]
    return any(variable.basis.intercept and theta[span.start] < 0 for variable, span in reals)


def _nan_as_inf(values: Any) -> Array:
    return np.where(np.isnan(values), np.inf, values)


def _sampled(rows: MemoryRows) -> MemoryRows:
    if rows.count <= MOST_JUDGING_ROWS:
        return rows
    index, hits = rows.draw(sample_marks(JUDGING_ROWS, rows.total))
    return MemoryRows(replace(rows.take(index), weight=None if hits.max() == 1 else hits))


def judging_rows(rows: MemoryRows) -> MemoryRows:
    """Return rows enough to judge a start by."""
    rows = _sampled(rows)
    block = rows.take(slice(None))
    if block.censoring is None:
        return rows
    if np.count_nonzero(block.censoring == 0) < FEWEST_EXACT_ROWS:
        block = _with_intervals_as_exact(block)
    exact = block.exact_rows()
    return rows if exact.count < FEWEST_EXACT_ROWS else MemoryRows(exact)


def _with_intervals_as_exact(block: Block) -> Block:
    """Take each bounded interval as its y, which is its middle, if those middles show the spread."""
    is_bounded = block.censoring == TWO_SIDED
    if len(np.unique(block.y[is_bounded])) < FEWEST_MIDDLES:
        return block
    return replace(block, columns={**block.columns, CENSORING: np.where(is_bounded, 0, block.censoring)})


def _typical_y(problem: Problem) -> float:
    return float(problem.mean(np.zeros(problem.size), lambda block, values: (np.abs(block.y),))[0]) or 1.0


def _units_of_y(problem: Problem) -> tuple[float, ...]:
    """Return the sizes of a time and a rate in y's units, unless residuals or pure numbers give them."""
    if problem.structure.location or problem.loss.model.support.whole or len(problem.variables) == 1:
        return ()
    typical = _typical_y(problem)
    return () if 1 / ORDINARY_SIZE < typical < ORDINARY_SIZE else (typical, 1 / typical)


def _working_response(problem: Problem, units: Sequence[float]) -> Response:
    """Return the function of y that, taken as eta, has the least loss: its link, log |y| or minus either."""
    if problem.structure.location:
        return lambda y: y
    origin = np.zeros(problem.size)
    parameter = problem.eta.parameter
    typical = _typical_y(problem)

    def response(domain: str, link: str, sign: int, fold: Response, y: Vector) -> Vector:
        low, high = DOMAIN_ENDS[domain]
        y = fold(y)
        has_unit_scale = problem.loss.model.support.whole or domain == "unit"
        margin = DOMAIN_MARGIN * (min(typical, 1.0) if has_unit_scale else typical)
        inside = np.where(y <= low, low + margin, np.where(y >= high, high - margin, y))
        return sign * LINKS[link].link(inside)

    options = [partial(response, parameter.domain, parameter.link, sign, np.asarray) for sign in (1, -1)]
    options += [partial(response, "positive", "log", sign, np.abs) for sign in (1, -1)]
    seeds = [parameter_seeds(problem, 1.0)[0], *(_seed_in_unit(problem, unit) for unit in units)]
    trials = list(product(options, seeds))
    losses = problem.mean(
        origin,
        lambda block, _: [problem.terms(0, block, [option(block.y), *seed]).value for option, seed in trials],
    )
    return trials[np.argmin(_nan_as_inf(losses))][0]


def _seed_in_unit(problem: Problem, unit: float) -> Vector:
    """Return the first seed of the variables after eta, each times a unit unless it is a share."""
    scaled = []
    for variable, value in zip(problem.variables[1:], parameter_seeds(problem, 1.0)[0], strict=True):
        link = LINKS[variable.parameter.link]
        scaled.append(value if variable.parameter.domain == "unit" else link.link(unit * link.inverse(value)))
    return np.array(scaled)


def residuals_from(problem: Problem, theta: Vector, response: Response) -> Vector:
    """Return the response less eta, for rows in memory."""
    rows = problem.rows
    read = problem.reader(theta)
    assert isinstance(rows, MemoryRows)
    return rows.collect(lambda block: response(block.y) - read(block)[0])


def _residual_size(problem: Problem, theta: Vector, response: Response) -> float:
    assert isinstance(problem.rows, MemoryRows)
    return robust_size(residuals_from(problem, theta, response), problem.rows.weights) or 1.0


def residual_spread(problem: Problem, theta: Vector) -> float:
    """Return a change of eta that matters: a typical residual, or else 1 on a link scale."""
    return (
        1.0
        if problem.eta.is_linked
        else _residual_size(problem, theta, LINKS[problem.eta.parameter.link].link)
    )


def _huber_problem(problem: Problem, response: Response, spread: float) -> Problem:
    """Return one reweighted least-squares problem of Huber's loss. At an infinite spread it is unweighted."""

    def terms(order: int, block: Block, values: Sequence[Values]) -> Jet:
        error = values[0] - response(block.y)
        weight = 1.0 if spread == np.inf else 1 / np.maximum(HUBER_NARROWING * np.abs(error) / spread, 1.0)
        return Jet(0.0, [weight * error], [weight])

    basis = problem.eta.basis
    is_penalized = problem.penalty.is_nonsmooth or problem.penalty.has_smooth_part
    if basis.size > WIDE or (is_penalized and ROWS_PER_COEFFICIENT * basis.size > problem.rows.total):
        basis = basis.only(np.arange(0))
    return problem.of_eta_alone(terms).without_penalty().with_eta_basis(basis)


def _minimax_fit(problem: Problem, theta: Vector) -> Vector:
    """Return theta with eta moved until the largest residual is nearly as small as it can be."""

    def terms(power: int, scale: float, order: int, block: Block, values: Sequence[Values]) -> Jet:
        error = (values[0] - block.y) / scale
        even = error ** (power - 2)
        return Jet(even * error**2 / power, [even * error / scale], [(power - 1) * even / scale**2])

    for power in MINIMAX_POWERS:
        scale = np.abs(residuals_from(problem, theta, np.asarray)).max() or 1.0
        norms = problem.of_eta_alone(partial(terms, power, scale)).without_penalty()
        found = Newton(norms, Budget(MINIMAX_TOLERANCE, INNER_ITERATIONS)).run(theta[problem.spans[0]])
        theta = found.within(theta, problem.spans[0]).theta
    return theta


def _response_fits(problem: Problem, response: Response) -> list[Vector]:
    """Return a robust convex fit of the working response, and least squares too where that differs."""
    structure = problem.structure
    theta = np.zeros(problem.size)
    fits = []
    spread = np.inf
    rounding = EXACT_RESPONSE_FIT * _residual_size(problem, theta, response)
    # Newton's method forgives a poor start only to a smooth convex loss that is not a robust one itself.
    is_forgiving = structure.convex and not structure.location and structure.breakpoints is None
    for _ in range(1 if is_forgiving else MOST_REWEIGHTINGS):
        squares = _huber_problem(problem, response, spread)
        if not squares.size:
            return [theta]
        point = squares.evaluate(theta[: squares.size], 2)
        curvature = DenseCurvature(point.hessian, np.full(squares.size, point.curvature_sizes[0]))
        step = trust_region_step(curvature, point.gradient, NO_TRUST_REGION)[0]
        theta[: squares.size] += step
        fits.append(theta.copy())
        last_spread = spread
        spread = _residual_size(problem, theta, response)
        is_slow = np.abs(step).max() < SETTLED_STEP * spread or len(fits) >= USUAL_REWEIGHTINGS
        if spread < rounding or (is_slow and spread > SETTLED_SPREAD * last_spread):
            break
    return [theta] if np.abs(fits[-1] - fits[0]).max() < DISTINCT_FITS * spread else [fits[-1], fits[0]]
