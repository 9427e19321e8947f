"""Losses whose formula changes case: what happens at the joints, and the solver for those with kinks."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.curvature import length
from derive.runtime.frames import EPSILON
from derive.runtime.hinges import Hinges, clearance, either_side, split_at_kinks
from derive.runtime.newton import Newton
from derive.runtime.objective import Problem
from derive.runtime.progress import Budget, Outcome
from derive.runtime.rows import Block, MemoryRows, Parts
from derive.runtime.screening import solve_smooth
from derive.runtime.search import runs_away
from derive.runtime.starts import typical_residual
from derive.runtime.terms import bridge_joints


@dataclass(frozen=True)
class Joints:
    """What a loss does at its joints. That can depend on its settings, so it is measured."""

    shape: str = (
        "smooth"  # or "kink" (the slope jumps), "cusp" (unbounded curvature) or "jump" (the value does)
    )
    unit: float = 0.0  # the typical distance of eta from a joint
    moving: bool = False  # whether a joint depends on an estimated parameter
    width: float = 0.0  # a distance from a joint that is too small to matter

    def bridged(self, problem: Problem) -> Problem:
        """Return the problem with its derivatives defined on the kinks and cusps too."""
        if self.shape not in ("kink", "cusp"):
            return problem
        return replace(problem, terms=bridge_joints(problem.loss, self.width))


def joint_distances(problem: Problem, theta: Vector) -> Vector:
    """Return, for rows in memory, how far eta lies above the nearest joint."""
    read = problem.reader(theta)
    assert isinstance(problem.rows, MemoryRows)

    def distance(block: Block) -> Vector:
        values = read(block)
        return values[0] - problem.loss.nearest_joint(block, values)

    return problem.rows.collect(distance)


def examine_joints(problem: Problem, theta: Vector) -> Joints:
    """Measure the joints on rows in memory, by how the jumps across them change with the distance."""
    model, rows, read = problem.loss.model, problem.rows, problem.reader(theta)
    assert isinstance(rows, MemoryRows)
    if model.joints is None or not (model.kinked or model.cusped):
        return Joints()
    distances = joint_distances(problem, theta)
    targets = rows.collect(lambda block: problem.loss.nearest_joint(block, read(block)))
    unit = typical_residual(distances, targets, rows.weights) or 1.0

    def task(block: Block) -> Parts:
        block = block.take(slice(None, None, max(len(block.y) // 1000, 1)))
        values, counts = read(block), np.zeros(3)
        joints = problem.loss.joints(block, values)
        moved = problem.loss.joints(block, [values[0], *(value + 0.1 for value in values[1:])])
        for joint in joints:
            gap = 10 * clearance(problem, joint, unit)
            near, far = (either_side(problem, block, values, joint, gap * times) for times in (1, 16))
            (value_near, slope_near, _), (value_far, slope_far, _) = np.abs(
                [near[1] - near[0], far[1] - far[0]]
            )
            reach = np.abs(near[:, 0]).sum(axis=0) * 1e-9 + 1e3 * gap * np.abs(far[:, 1]).sum(axis=0)
            jumps = (value_near > reach) & (value_near > 0.99 * value_far)
            is_sharp = (slope_near > 1e-9 * np.abs(near[0, 1])) & (slope_far < 15 * slope_near)
            cusps = is_sharp & (np.abs(near[:, 2]).sum(axis=0) > 1.05 * np.abs(far[:, 2]).sum(axis=0))
            cusps &= model.cusped & (gap * np.abs(near[:, 2]).sum(axis=0) > 1e-6 * slope_near)
            counts += [jumps.sum(), cusps.sum(), is_sharp.sum()]
        return counts, not np.array_equal(joints, moved)

    counts, moving = rows.reduce(task)
    shape = next(
        (name for name, count in zip(("jump", "cusp", "kink"), counts, strict=True) if count), "smooth"
    )
    if shape == "smooth" and model.cusped and problem.loss.free:
        shape = "cusp"  # an estimated power may yet fall below 2
    width = 1e-9 * unit + 1e-13 * length(theta[problem.spans[0]])
    return Joints() if shape == "smooth" else Joints(shape, unit, bool(moving), width)


def solve_kinked(problem: Problem, theta: Vector, joints: Joints, budget: Budget) -> Outcome:
    """Minimize over W and b with the kinks kept exact, in turn with any other parameters.

    One iteration solves a convex piecewise-linear loss. Any other takes a few, as Newton's method would.
    """
    main, model, unit = problem.spans[0], problem.loss.model, joints.unit
    point = problem.evaluate(theta)
    farthest = 1e12 * (unit + length(point.theta[main]))
    is_curved = not model.piecewise_linear or problem.rows.reduce(lambda block: (block.side is not None,))[0]
    solved, damping, idle = None, 0.0, 0
    while True:
        hinges: Hinges = split_at_kinks(problem, point.theta, unit)
        if solved is not None and hinges.is_like(solved):
            break
        if budget.spent:
            return Outcome(point.theta, point.value, "budget")
        x, force = point.theta[main], hinges.size.sum() + length(hinges.linear)
        if damping:
            stiffness = damping * force / unit
            quadratic = hinges.quadratic + stiffness * np.eye(len(x))
            hinges = replace(hinges, linear=hinges.linear - stiffness * x, quadratic=quadratic)
        found = hinges.minimize(x, is_near=bool(budget.history))
        if found is None:  # the model has no minimum, though the loss may
            if damping:
                return Outcome(point.theta, point.value, "stalled")
            damping = 0.01
            continue

        step = np.zeros(problem.size)
        step[main] = found - x
        promise, size = -hinges.rise(x, found), length(step) / unit
        noise = 1e-13 * (abs(point.value) + force * (unit + length(x)))
        for share in 0.5 ** np.arange(30):
            after = problem.evaluate(
                np.r_[found, point.theta[main.stop :]] if share == 1 else point.theta + share * step
            )
            if after.value <= point.value - 1e-4 * share * promise + noise:
                break
        else:
            return Outcome(point.theta, point.value, "stalled")
        if is_curved and promise <= 1e-7 * force * unit and size > 1e-4:
            drift = np.r_[hinges.unopposed(found - x), step[main.stop :]]
            if length(drift) > 1e-4 * unit and runs_away(problem, point, drift, promise + noise, noise):
                return Outcome(point.theta, point.value, "runaway", drift / unit)
        if damping and length(found) > farthest:
            return Outcome(point.theta, point.value, "runaway", step / unit)
        solved, damping = hinges if share == 1 else None, damping / 10 if damping > 1e-14 else 0.0

        if problem.loss.free:
            if np.abs(joint_distances(problem, after.theta)).mean() <= 100 * EPSILON * length(found):
                return Outcome(after.theta, after.value, "unbounded")
            newton = Newton(problem.holding_eta(after.theta), Budget(budget.tol, 200))
            rest = newton.run(after.theta[main.stop :]).within(after.theta, slice(main.stop, None))
            after = problem.evaluate(rest.theta)
            if rest.failure:
                return replace(
                    rest, value=after.value, failure="moving kink" if joints.moving else rest.failure
                )
        point, idle = after, idle + 1 if promise <= 1e-12 * force * unit else 0
        budget.record(point.value)
        if len(budget.history) > 1 and (size <= budget.tol + 8 * EPSILON * length(x) / unit or idle >= 4):
            break
    return Outcome(point.theta, point.value, "moving kink" if joints.moving else None)


def solve_cusped(problem: Problem, theta: Vector, joints: Joints, budget: Budget) -> Outcome:
    """Minimize by Newton's method, with each cusp rounded off over a width too small to matter."""
    model = problem.loss.model
    outcome = solve_smooth(joints.bridged(problem), theta, budget, eta_unit=joints.unit)
    value = problem.mean(outcome.theta, lambda block, values: problem.terms(0, block, values))[0]
    value += problem.penalty(outcome.theta)
    # Rounding it off shows in the objective only if the cusp is steeper than a kink, as in sqrt(abs(e)).
    is_steep = not model.convex and abs(value - outcome.value) > 1e-8 * (abs(value) + model.likelihood)
    return replace(outcome, value=value, failure=outcome.failure or ("cusp" if is_steep else None))
