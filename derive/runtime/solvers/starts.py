"""Starting values for any model, in any units, found from its loss alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np

from derive.runtime.arrays import Matrix, Values, Vector
from derive.runtime.data.rows import Block, MemoryRows, Parts, sample_marks
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.problem.objective import WIDE, Problem
from derive.runtime.solvers.trust_region import DenseCurvature, trusted_step


def weighted_quantile(values: Vector, weight: Vector | None, share: Any = 0.5) -> Any:
    """Return a quantile that treats a whole-number weight as so many copies."""
    if weight is None and np.ndim(share) == 0:
        place = max(int(np.ceil(share * len(values))) - 1, 0)
        return np.partition(values, place)[place]
    return np.quantile(values, share, weights=weight, method="inverted_cdf")


def robust_size(values: Vector, weight: Vector | None = None) -> float:
    """Return the median of the magnitudes that are finite and not zero, or 0 if there are none."""
    sizes = np.abs(values)
    used = np.isfinite(sizes) & (sizes > 0)
    if not used.any():
        return 0.0
    return float(weighted_quantile(sizes[used], None if weight is None else weight[used]))


def typical_residual(residuals: Vector, targets: Vector, weight: Vector | None = None) -> float:
    """Return a size for residuals that neither a few outliers nor a majority of exact fits can sway."""
    finite = np.abs(residuals[np.isfinite(residuals)])
    floor = min(finite.sum() / max(len(finite), 1), robust_size(targets) or np.inf) / 100
    return max(robust_size(residuals, weight), floor, 1e-14 * robust_size(targets))


def starting_points(problem: Problem) -> list[Vector]:
    """Return the points from which to run a solver on rows in memory, the most robust first."""
    model, rows, free = problem.loss.model, problem.rows, problem.loss.free
    assert isinstance(rows, MemoryRows)
    flat = np.zeros(problem.size)
    if model.convex and not free and model.predicts.link != "identity":  # any sane start will do
        y, offset = problem.mean(flat, lambda block, values: (block.y, values[0]))
        flat[: int(problem.frames[0].intercept)] = LINKS[model.predicts.link].link(y) - offset
        if np.isfinite(flat).all():
            return [flat]
        flat = np.zeros(problem.size)

    small = replace(problem, rows=_few_rows(rows))
    response = _working_response(small)
    bases = [] if model.residual else [flat]
    bases = [*_response_fits(problem, response), *bases]
    has_modes = len(free) > 2 or any(parameter.domain == "real" for parameter in free)
    starts = [
        tuned_start(small, seed, spread)
        for base in bases
        for spread in [_residual_size(small, base, response)]
        for seed in _best_seeds(small, base, spread, 4 if has_modes and base is bases[0] else 1)
    ]
    values = _nan_as_inf([problem.evaluate(start).value for start in starts])
    if not values[0] < 10 * (abs(small.evaluate(starts[0]).value) + model.likelihood):  # it missed an outlier
        starts[0] = tuned_start(problem, starts[0], _residual_size(small, bases[0], response))
        values[0] = _nan_as_inf(problem.evaluate(starts[0]).value)
    if model.convex and not has_modes:
        return [
            starts[np.argmax(values <= values.min() + 0.01 * abs(values.min()))]
        ]  # near ties go to the robust
    return [start for start, value in zip(starts, values, strict=True) if value < np.inf] or starts[:1]


def _nan_as_inf(values: Any) -> Any:
    return np.where(np.isnan(values), np.inf, values)


def _few_rows(rows: MemoryRows) -> MemoryRows:
    """Return rows enough to judge a start by: exact ones if possible, since a CDF can cost a hundredfold."""
    if rows.count > 300:
        index, hits = rows.draw(sample_marks(256, rows.total))
        rows = MemoryRows(replace(rows.take(index), weight=hits))
    block = rows.take(slice(None))
    if block.side is None or np.sum(block.side == 0) < 20:
        return rows
    return MemoryRows(replace(block.take(block.side == 0), side=None))


def _working_response(problem: Problem) -> Callable[[Vector], Vector]:
    """Return the function of y that, taken as eta, has the least loss: its link, log |y| or minus either."""
    model = problem.loss.model
    if model.residual:
        return lambda y: y
    typical = problem.mean(np.zeros(problem.size), lambda block, values: (np.abs(block.y),))[0] or 1.0

    def response(domain: str, link: str, sign: int, fold: Any, y: Vector) -> Vector:
        (low, high), y = DOMAIN_ENDS[domain], fold(y)
        margin = min(typical, 1.0 if model.support.whole or domain == "unit" else np.inf) / 4
        return sign * LINKS[link].link(
            np.where(y <= low, low + margin, np.where(y >= high, high - margin, y))
        )

    own = model.predicts.domain, model.predicts.link
    options = [partial(response, *own, sign, np.asarray) for sign in (1, -1)]
    options += [partial(response, "positive", "log", sign, np.abs) for sign in (1, -1)]
    seed = _seeds(problem, 1.0)[0]
    losses = problem.mean(
        np.zeros(problem.size),
        lambda block, _: [problem.terms(0, block, [option(block.y), *seed])[0] for option in options],
    )
    return options[np.argmin(_nan_as_inf(losses))]


def _residual_size(problem: Problem, theta: Vector, response: Callable[[Vector], Vector]) -> float:
    rows, read = problem.rows, problem.reader(theta)
    assert isinstance(rows, MemoryRows)
    return robust_size(rows.collect(lambda block: response(block.y) - read(block)[0]), rows.weights) or 1.0


def _response_fits(problem: Problem, response: Callable[[Vector], Vector]) -> list[Vector]:
    """Return a robust convex fit of the working response, and least squares too where that differs."""
    theta, fits, width = np.zeros(problem.size), [], np.inf

    def terms(order: int, block: Block, values: Sequence[Values]) -> Sequence[Values]:
        error = values[0] - response(block.y)
        weight = 1.0 if width == np.inf else 1 / np.maximum(2.5 * np.abs(error) / width, 1.0)
        return (0.0, weight * error, weight)[: order + 1]

    squares = replace(problem.holding_others(terms), l1=0.0, l2=0.0)
    size, frame = squares.size, problem.frames[0]
    if size > WIDE or ((problem.l1 or problem.l2) and 5 * size > problem.rows.total):
        # Such a fit would be slow, or would leave no residuals from which to judge the noise.
        squares = replace(squares, frames=(frame.only(np.arange(0)),))
        size = squares.size
    rounding = 1e-15 * _residual_size(problem, theta, response)
    model = problem.loss.model
    # Newton's method forgives a poor start only to a smooth convex loss that is not a robust one itself.
    rounds = 1 if model.convex and not model.residual and model.breakpoints is None else 400
    for _ in range(rounds if size else 0):  # Huber's loss by reweighting, narrower than the median residual
        point = squares.evaluate(theta[:size], 2)
        curvature = DenseCurvature(point.hessian, np.full(size, point.bend[0]))
        step = trusted_step(curvature, point.gradient, 1e300)[0]
        theta[:size] += step
        fits.append(theta.copy())
        former, width = width, _residual_size(problem, theta, response)
        is_slow = np.abs(step).max() < 0.02 * width or len(fits) >= 30
        if width < rounding or (is_slow and width > 0.95 * former):
            break
    if not fits or np.abs(fits[-1] - fits[0]).max() < 0.2 * width:
        return [theta]
    return [fits[-1], fits[0]]


def _seeds(problem: Problem, spread: float) -> Matrix:
    """Return plausible values of the other parameters on their link scales, with and without y's units.

    None is round and no two are equal, since a formula is often singular or symmetric at such a point.
    """
    choices = []
    for k, parameter in enumerate(problem.loss.free):
        values: Any = {
            "real": [0.3, -0.3, 2.0, -2.0, spread, -spread, spread / 5, -spread / 5],
            "positive": [1.5, 5.0, spread, 4 * spread, spread**2, 1 / spread],
            "unit": [0.4, 0.15, 0.8],
        }[parameter.domain]
        linked = LINKS[parameter.link].link(np.array(values) * (1.01 + 0.03 * k % 0.2))
        choices.append(linked[np.isfinite(linked)])
    if np.prod([float(len(values)) for values in choices]) <= 400:
        return np.array(list(product(*choices)))
    random = np.random.default_rng(0)
    return np.array([[values[0], *random.choice(values, 400)] for values in choices]).T


def _best_seeds(problem: Problem, theta: Vector, spread: float, count: int) -> list[Vector]:
    """Return theta with each of the best few seeds as its other parameters."""
    seeds = _seeds(problem, spread)
    if not seeds.size:
        return [theta]
    moves = np.c_[np.zeros(len(seeds)), seeds]
    ranked = [
        _moved(problem, theta, moves[at]) for at in np.lexsort(_losses_after(problem, theta, moves)[::-1])
    ]
    return list(islice((seed for seed in ranked[:100] if _is_lively(problem, seed)), count)) or ranked[:1]


def _is_lively(problem: Problem, theta: Vector) -> bool:
    """Tell whether each parameter matters here, and the value changes as its slope says.

    Near a parameter's limit the loss is a plateau, and far from the data it may be all rounding, and low.
    """
    nudge = 1e-5 * np.r_[0.0, np.linspace(1.0, 0.4, len(problem.frames) - 1)]
    scales = [
        np.abs(theta[span]).sum() if p.link == "identity" else 1.0 for p, _, _, span in problem.variables()
    ]
    here, there = problem.evaluate(theta, 2), problem.evaluate(_moved(problem, theta, nudge * scales))
    expected = (here.gradient + there.gradient) @ (there.theta - theta) / 2
    change = there.value - here.value
    is_resolved = change != 0 and abs(change - expected) <= 0.1 * abs(expected) + 1e-7
    return bool(is_resolved and (np.multiply(here.pull, scales)[1:] > 3e-3).all())


def _moved(problem: Problem, theta: Vector, move: Vector) -> Vector:
    """Return theta with a move added to each variable's intercept."""
    theta = theta.copy()
    for frame, span, amount in zip(problem.frames, problem.spans, move, strict=True):
        theta[span.start : span.start + frame.intercept] += amount
    return theta


def _losses_after(problem: Problem, theta: Vector, moves: Matrix) -> tuple[Vector, Vector]:
    """For each move of the intercepts, return how many rows have no finite loss, and the loss of the rest."""
    read = problem.reader(theta)

    def task(block: Block) -> Parts:
        values, count = read(block), len(block.y)
        bare, faults, losses = replace(block, designs=()), [], []
        for some in np.array_split(moves, -(-len(moves) // max(32768 // count, 1))):
            tiled = bare.take(np.tile(np.arange(count), len(some)))
            moved = [
                (np.zeros(count) + value + move[:, None]).ravel()
                for value, move in zip(values, some.T, strict=True)
            ]
            loss = tiled.weighted(problem.terms(0, tiled, moved)[0]).reshape(len(some), count)
            finite = np.isfinite(loss)
            faults.append((~finite).sum(axis=1))
            losses.append(np.where(finite, loss / problem.rows.total, 0.0).sum(axis=1))
        return np.concatenate(faults), np.concatenate(losses)

    faults, losses = problem.rows.reduce(task)
    return faults, losses


def tuned_start(problem: Problem, theta: Vector, spread: float) -> Vector:
    """Move one intercept at a time, by steps of any size, until none is grossly wrong."""
    model, rays = problem.loss.model, []
    for k, (parameter, frame, _, _) in enumerate(problem.variables()):
        units = (
            [1.0]
            if parameter.link != "identity"
            else [spread]
            if k == 0 and model.residual
            else [1.0, spread]
        )
        axis = np.eye(len(problem.frames))[k]
        rays += [sign * unit * axis for unit in units for sign in (1, -1) if frame.intercept]
    if not rays:
        return theta
    stretch = 1.0
    for _ in range(60):
        moves = np.array(rays)[:, None] * stretch * np.array([0, 0.5, 1.2, 3, 7, 15, 40])[:, None]
        found = _losses_after(problem, theta, moves.reshape(-1, len(problem.frames)))
        faults, losses = (values.reshape(moves.shape[:2]) for values in found)
        if faults.min() == faults[0, 0] > 0 and stretch < 1e30:
            stretch *= 50  # nothing within reach mends a row, so look further
            continue
        if faults.min() < faults[0, 0]:
            ray, at = np.unravel_index(np.lexsort((losses.ravel(), faults.ravel()))[0], faults.shape)
        else:
            # Going on only while each step gains keeps a parameter off the plateau near its limit.
            slack = 0.05 if model.likelihood else 0.05 * np.abs(losses[:, 1:])
            gains = (np.diff(losses) < -slack) & (faults[:, 1:] == faults[0, 0])
            ends = np.cumprod(gains, axis=1).sum(axis=1)
            ray = np.argmin(losses[np.arange(len(rays)), ends])
            at = ends[ray]
        if at == 0:
            break
        theta = _moved(problem, theta, moves[ray, at])
        stretch = stretch * 20 if at == moves.shape[1] - 1 and not model.likelihood else 1.0
    return theta
