"""Searches over the variables' intercepts for a start, across many orders of magnitude."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, product

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts
from derive.runtime.links import LINKS
from derive.runtime.problem.objective import Point, Problem

MOST_SEEDS = 400  # past this many combinations, a seeded sample of them serves
MOST_SEEDS_EXAMINED = 100  # each costs two passes
TRIAL_CELLS = 32768  # rows times moves evaluated at once, so that they stay in cache
SENSITIVITY_STEP = 1e-5  # relative; of the finite difference that tests a seed
SENSITIVITY_AGREEMENT, SENSITIVITY_NOISE = 0.1, 1e-7  # of that difference with the slope: relative, absolute
LEAST_SENSITIVITY = 3e-3  # a mean |slope| below this is the plateau near a parameter's limit

RAY_DISTANCES = (0, 0.5, 1.2, 3, 7, 15, 40)  # tried at once along each ray, in its units
MOST_RAY_SEARCHES = 60
LEAST_RAY_GAIN = 0.05  # of a log-likelihood, or relative for a plain loss; a smaller gain is Newton's job
STRETCH_TO_FINITE, LONGEST_STRETCH = 50, 1e30  # the rays are stretched while no move makes a row finite


def parameter_seeds(
    problem: Problem, spread: float, held: Sequence[int] = (), units: Sequence[float] = ()
) -> Matrix:
    """Return plausible values of the variables after eta on their link scales, with and without y's units.

    The variables at the places `held` get 0. `units` are further sizes to try.
    """
    guesses = {
        "real": [0.3, -0.3, 2.0, -2.0, spread, -spread, spread / 5, -spread / 5, *units, *np.negative(units)],
        "positive": [1.5, 5.0, spread, 4 * spread, spread * spread, 1 / spread, *units],
        "unit": [0.4, 0.15, 0.8],
    }
    choices = []
    for k, variable in enumerate(problem.variables[1:]):
        jitter = 1.01 + 0.03 * k % 0.2  # a formula is often singular or symmetric at round or equal values
        linked = LINKS[variable.parameter.link].link(np.array(guesses[variable.parameter.domain]) * jitter)
        choices.append(np.zeros(1) if k + 1 in held else linked[np.isfinite(linked)])
    if np.prod([float(len(values)) for values in choices]) <= MOST_SEEDS:
        return np.array(list(product(*choices)))
    random = np.random.default_rng(0)
    return np.array([[values[0], *random.choice(values, MOST_SEEDS)] for values in choices]).T


def best_seeds(
    problem: Problem,
    theta: Vector,
    spread: float,
    count: int,
    held: Sequence[int] = (),
    units: Sequence[float] = (),
) -> list[Vector]:
    """Return theta with each of the best few seeds added to its variables after eta, but for those `held`."""
    seeds = parameter_seeds(problem, spread, held, units)
    if not seeds.size:
        return [theta]
    ranked = ranked_starts(problem, theta, np.c_[np.zeros(len(seeds)), seeds])
    if held:  # they lie among the data, so the best seed is on no plateau
        return ranked[:count]
    return list(islice((seed for seed in ranked if is_sensitive(problem, seed)), count)) or ranked[:1]


def ranked_starts(problem: Problem, theta: Vector, moves: Matrix) -> list[Vector]:
    """Return theta after each of the best moves of the intercepts, the lowest loss first."""
    faults, losses = losses_after(problem, theta, moves)
    best = np.lexsort((losses, faults))[:MOST_SEEDS_EXAMINED]
    return [moved_intercepts(problem, theta, moves[at]) for at in best]


def is_sensitive(problem: Problem, theta: Vector) -> bool:
    """Tell whether each parameter matters here, and the value changes as its slope says.

    Near a parameter's limit the loss is a plateau, and far from the data it may be all rounding, and low.
    """
    unequal = np.linspace(1.0, 0.4, len(problem.variables) - 1)  # so that the changes cannot cancel
    scales = _sizes_of(problem, theta)
    here = problem.evaluate(theta, 2)
    there = problem.evaluate(
        moved_intercepts(problem, theta, SENSITIVITY_STEP * np.r_[0.0, unequal] * scales)
    )
    expected = (here.gradient + there.gradient) @ (there.theta - theta) / 2
    change = there.value - here.value
    agrees = abs(change - expected) <= SENSITIVITY_AGREEMENT * abs(expected) + SENSITIVITY_NOISE
    return bool(change != 0 and agrees and not is_on_plateau(problem, here))


def _sizes_of(problem: Problem, theta: Vector) -> list[float]:
    """Return a change that matters for each variable: 1 on a link scale, and else its own size."""
    return [1.0 if variable.is_linked else np.abs(theta[span]).sum() for variable, span in problem.placed()]


def is_on_plateau(problem: Problem, point: Point) -> bool:
    """Tell whether some variable after eta hardly matters at a point that has its second derivatives."""
    return not (np.multiply(point.slope_sizes, _sizes_of(problem, point.theta))[1:] > LEAST_SENSITIVITY).all()


def moved_intercepts(problem: Problem, theta: Vector, move: Vector) -> Vector:
    """Return theta with a move added to each variable's intercept."""
    theta = theta.copy()
    for (variable, span), amount in zip(problem.placed(), move, strict=True):
        if variable.basis.intercept:
            theta[span.start] += amount
    return theta


def losses_after(problem: Problem, theta: Vector, moves: Matrix) -> tuple[Vector, Vector]:
    """For each move of the intercepts, return how many rows have no finite loss, and the loss of the rest."""
    read = problem.reader(theta)

    def task(block: Block) -> Parts:
        values = read(block)
        count = block.count
        bare = replace(block, designs=())
        faults = []
        losses = []
        for some in np.array_split(moves, np.ceil(len(moves) / max(TRIAL_CELLS // count, 1))):
            tiled = bare.take(np.tile(np.arange(count), len(some)))
            pairs = zip(values, some.T, strict=True)
            moved = [(np.zeros(count) + value + move[:, None]).ravel() for value, move in pairs]
            loss = tiled.weighted(problem.terms(0, tiled, moved).value).reshape(len(some), count)
            finite = np.isfinite(loss)
            faults.append((~finite).sum(axis=1))
            losses.append(np.where(finite, loss / problem.rows.total, 0.0).sum(axis=1))
        return np.concatenate(faults), np.concatenate(losses)

    faults, losses = problem.rows.reduce(task)
    return faults, losses


def _rays(problem: Problem, spread: float, held: Sequence[int]) -> Matrix:
    """Return the moves of one intercept at a time, up and down, in each unit that it may have."""
    rays = []
    for k, (variable, axis) in enumerate(zip(problem.variables, np.eye(len(problem.variables)), strict=True)):
        if not variable.basis.intercept or k in held:
            continue
        units = [1.0] if variable.is_linked else [1.0, spread]
        if k == 0 and problem.structure.location:
            units = units[-1:]
        rays += [sign * unit * axis for unit in units for sign in (1, -1)]
    return np.array(rays)


def _best_on_rays(faults: Matrix, losses: Matrix, likelihood: bool) -> tuple[int, int]:
    """Return a ray and a distance along it. The first column of each matrix is the present point."""
    if faults.min() < faults[0, 0]:
        return divmod(int(np.lexsort((losses.ravel(), faults.ravel()))[0]), faults.shape[1])
    # Going on only while each step gains keeps a parameter off the plateau near its limit.
    least_gain = LEAST_RAY_GAIN if likelihood else LEAST_RAY_GAIN * np.abs(losses[:, 1:])
    gains = (np.diff(losses) < -least_gain) & (faults[:, 1:] == faults[0, 0])
    ends = np.count_nonzero(np.logical_and.accumulate(gains, axis=1), axis=1)
    ray = int(np.argmin(losses[np.arange(len(ends)), ends]))
    return ray, ends[ray]


def tuned_start(problem: Problem, theta: Vector, spread: float = 1.0, held: Sequence[int] = ()) -> Vector:
    """Move one intercept at a time, by steps of any size, until none is grossly wrong (a pattern search)."""
    rays = _rays(problem, spread, held)
    stretch = 1.0
    if not len(rays):
        return theta
    for _ in range(MOST_RAY_SEARCHES):
        moves = rays[:, None] * stretch * np.array(RAY_DISTANCES)[:, None]  # (rays, distances, variables)
        found = losses_after(problem, theta, moves.reshape(-1, len(problem.variables)))
        faults, losses = (values.reshape(moves.shape[:2]) for values in found)
        if faults.min() == faults[0, 0] > 0 and stretch < LONGEST_STRETCH:
            stretch *= STRETCH_TO_FINITE
            continue
        ray, distance = _best_on_rays(faults, losses, problem.likelihood)
        if distance == 0:
            break
        theta = moved_intercepts(problem, theta, moves[ray, distance])
        stretch = 1.0
    return theta
