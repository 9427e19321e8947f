"""A curve's minimum in each group of a stack, and whether it is beyond doubt the one that `fit` finds."""

import numpy as np

from derive.groups.algebra import inverse_diagonal
from derive.groups.descent import Descents, descend
from derive.groups.stack import CACHED_CELLS, Stack
from derive.groups.starts import SharedSearch
from derive.runtime.arrays import Indices, Mask, Matrix
from derive.runtime.curves.problem import CurveProblem
from derive.runtime.curves.search import SAME_MINIMUM
from derive.runtime.curves.solver import SAME_OBJECTIVE
from derive.runtime.curves.warning_signs import curve_warnings
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.links import LINKS
from derive.runtime.solvers.outcome import Outcome

# A fit is vague if its residuals keep much of the spread of y, or a coefficient has a large relative error.
CLEAR = 0.3  # below this share, one descent is enough
VAGUE = 0.7  # above it, the minima are too many and too shallow for any but the ordinary search
AGREED = 0.8  # unless the curve fits closely, and this share of the descents end at its minimum
FIRST_STEPS = 12  # most groups need half as many; the few that need more go on beside their rivals
RIVAL_RANKS = [1, 2, 3, 5, 8, 12, 17, 23, 30, 40, 50]  # of further starts: the best, and some of other basins
PARTS_OF_A_GAP = 4  # between two rows, at whose ends the curve is seen


def curve_minima(problem: CurveProblem, stack: Stack) -> Descents | None:
    """Return each group's minimum, as converged only if it is beyond doubt; None if none can be."""
    shared = SharedSearch(stack.merged)
    given = problem.given_start()
    names = [parameter.name for parameter in problem.curve.free]
    if all(name in given for name in names):
        start = problem.coordinates(np.array([given[name] for name in names]))[: problem.size]
        found = descend(stack.merged, np.tile(start[:, None], stack.count))
        found.converged[~(_vagueness(stack, shared, found) < CLEAR).all(axis=0)] = False
    elif shared.is_feasible and not given.keys() & set(names):
        found = _searched(stack, shared)
    else:
        return None
    for group in np.flatnonzero(found.converged & _turns_between_rows(stack.merged, found.theta)):
        rows = Block((), {name: values[:, group] for name, values in stack.columns.items()})
        outcome = Outcome(np.r_[found.theta[:, group], np.zeros(problem.family.size)], found.value[group])
        found.converged[group] = not curve_warnings(problem.on(MemoryRows(rows)), outcome)
    return found


def _searched(stack: Stack, shared: SharedSearch) -> Descents:
    """Descend from each group's best candidate, and from several more unless that leaves no doubt."""
    found = descend(stack.merged, shared.starts(np.arange(stack.count), [0]), FIRST_STEPS)
    if not shared.search.kinds:  # linear in all its coefficients
        return found
    is_clear = (_vagueness(stack, shared, found) < CLEAR).all(axis=0) & shared.is_simple
    unclear = np.flatnonzero(~(found.converged & is_clear))
    if len(unclear):
        found.put(unclear, _best_of_rivals(stack, shared, unclear, found.theta[:, unclear]))
    trusted = np.flatnonzero(found.converged)
    labelled = shared.labelled(found.theta[:, trusted])
    is_changed = (labelled != found.theta[:, trusted]).any(axis=0)
    if is_changed.any():
        found.put(
            trusted[is_changed], descend(stack.merged.take(trusted[is_changed]), labelled[:, is_changed])
        )
    return found


def _best_of_rivals(stack: Stack, shared: SharedSearch, groups: Indices, first: Matrix) -> Descents:
    """Return the best descent of each of some groups, from where its `first` ended, or another start."""
    count = 1 + len(RIVAL_RANKS)
    further = shared.starts(groups, RIVAL_RANKS).reshape(len(first), len(groups), -1)
    starts = np.dstack([first, further]).reshape(len(first), -1)
    rivals = descend(stack.merged.take(groups.repeat(count)), starts, rivals=count)
    # One that has converged wins a tie.
    merits = np.nan_to_num(rivals.value * (1 - SAME_OBJECTIVE * rivals.converged), nan=np.inf)
    merits = merits.reshape(-1, count)
    best = rivals.take(count * np.arange(len(groups)) + merits.argmin(axis=1))
    agreement = (merits * (1 - SAME_MINIMUM) < best.value[:, None]).mean(axis=1)
    of_residuals, of_errors = _vagueness(stack.take(groups), shared, best)
    is_agreed = (agreement >= AGREED) & (of_residuals < CLEAR) & shared.is_simple
    best.converged[~((np.maximum(of_residuals, of_errors) < VAGUE) | is_agreed)] = False
    return best


def _vagueness(stack: Stack, shared: SharedSearch, found: Descents) -> Matrix:
    """Return (2, g): each group's residuals' share of the spread, and the largest of its relative errors."""
    target, curvature, _ = stack.parabolas()
    weight = stack.weight * curvature
    deviations = target - (weight * target).sum(axis=0) / weight.sum(axis=0)
    share = np.sqrt(2 * found.value / (weight * deviations**2).sum(axis=0))
    spare = np.count_nonzero(weight, axis=0) - len(found.theta)
    errors = np.sqrt(inverse_diagonal(found.hessian) * 2 * found.value / spare)
    relative = [np.zeros(stack.count)]
    for place, kind in shared.search.kinds.items():
        if shared.pooled.parameters[place].link != "identity":
            relative.append(errors[place])
        elif kind != "position":  # whose size says nothing
            relative.append(errors[place] / np.abs(found.theta[place]))
    return np.array([share, np.max(relative, axis=0)])


def _turns_between_rows(stack: Stack, theta: Matrix) -> Mask:
    """Tell for each group whether its curve both rises and falls between two rows, as it does at a pole."""
    assert stack.curve is not None
    column, *others = stack.curve.columns(stack.block)
    if others:  # `fit` looks for no pole there
        return np.zeros(stack.count, bool)
    natural = np.array([LINKS[p.link].inverse(row) for p, row in zip(stack.curve.free, theta, strict=True)])
    ends = np.sort(column, axis=0)
    width = max(CACHED_CELLS // (PARTS_OF_A_GAP * len(ends)), 1)
    turns = []
    for piece in (slice(start, start + width) for start in range(0, stack.count, width)):
        points = np.linspace(ends[:-1, piece], ends[1:, piece], PARTS_OF_A_GAP + 1)
        values = stack.curve.natural(0, [points], list(natural[:, piece])).value
        changes = np.diff(np.broadcast_to(values, points.shape), axis=0)
        turns.append(~((changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)).all(axis=0))
    return np.concatenate(turns)
