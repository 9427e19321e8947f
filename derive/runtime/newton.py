"""A safeguarded Newton method for smooth objectives, which reuses or samples the Hessian on large data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.curvature import (
    DenseCurvature,
    ImplicitCurvature,
    cholesky_root,
    lasso_gradient,
    length,
    solve_by_root,
    trusted_step,
)
from derive.runtime.objective import WIDE, Point, Problem, can_factor
from derive.runtime.progress import Budget, Outcome, Units, natural_units
from derive.runtime.rows import MemoryRows, Rows
from derive.runtime.search import line_search, never_rises
from derive.runtime.terms import with_chords


class Newton:
    """One run of the method. The gradient, and so the verdict, always comes from all the rows."""

    def __init__(
        self, problem: Problem, budget: Budget, sample: Rows | None = None, eta_unit: float | None = None
    ) -> None:
        self.problem, self.budget, self.eta_unit = problem, budget, eta_unit
        model, rows = problem.loss.model, problem.rows
        plain = problem.size <= WIDE and not problem.l1
        self.sample = sample if plain else None  # supplies the Hessian for as long as that works well
        self.reuses = plain and isinstance(rows, MemoryRows) and rows.count * problem.size**2 > 3e7
        self.has_chords = (model.residual or model.joints is not None) and problem.frames[0].size > 0
        self.reach = 0.0  # of the chords, which come into play once Newton's own steps fail
        self.radius = 3.0 if len(problem.frames) > 1 else 10.0
        self.last_length = np.inf
        self.trail: list[Vector] = []
        self.preconditioner: Callable[[Vector], Vector] | None = None
        self.is_slow = False  # whether conjugate gradients last cost more than a Hessian would

    def run(self, start: Vector | Point) -> Outcome:
        """Minimize from a starting point at which the objective is finite."""
        problem, budget = self.problem, self.budget
        point = start if isinstance(start, Point) else problem.evaluate(start, 1 if self.sample else 2)
        least_scale = 1.0 if problem.loss.model.likelihood else min(abs(point.value), 1.0)
        idle = 0
        self.trail = [point.theta]
        while not budget.spent:
            point = self._with_hessian(point)
            units = natural_units(problem, point, self.eta_unit)
            if units.rounding > 0.01 and len(problem.frames) > 1:
                return self._failure("unbounded", point, units)
            if not (point.finite and np.isfinite(point.hessian).all()):
                return self._failure("stalled", point, units)
            step, is_newton = self._step(point, units)
            size = length(step / units.each)
            rate, self.last_length = size / self.last_length if self.last_length < np.inf else 1.0, size
            promise = -problem.slope(point, step, 1)
            scale = 1.0 if problem.loss.model.likelihood else max(abs(point.value), least_scale)
            noise = 1e-13 * point.magnitude + (1e-8 * (point.magnitude + scale) if size < 1e-3 else 0.0)
            if not is_newton and self.sample is not None:
                self.sample, self.last_length, point = None, np.inf, replace(point, hessian=None)
                continue

            # Steps that are tiny and no longer shrink have met the rounding of the kernel.
            idle = idle + 1 if rate > 0.7 and size < 1e-7 + 100 * units.rounding else 0
            is_rough = promise < budget.gain * (1.0 if problem.loss.model.likelihood else point.magnitude)
            if is_newton and (self._is_close(size, rate, units) or idle >= 3 or is_rough):
                return self._finish(point, step)
            if not is_newton and self._is_stationary(point, units, idle):
                verdict = self._judge_stationary(point, units)
                if isinstance(verdict, Outcome):
                    return verdict
                point = verdict
                budget.record(point.value)
                continue
            can_trust = is_newton or problem.loss.model.convex
            is_fading = promise < 1e-9 * scale and rate > 0.5 and size > 1e-6
            if (
                is_fading
                and can_trust
                and self.sample is None
                and never_rises(problem, point, 30 * step, 1e-13 * point.magnitude + promise, promise)
            ):
                return Outcome(point.theta, point.value, "runaway", step / units.each)

            longest = 9.0 if promise > 1e-6 * scale and can_trust and not problem.l1 else 1.0
            order = 1 if self.reuses or self.sample or self.reach or problem.size > WIDE else 2
            after, share = line_search(problem, point, step, noise, order, longest)
            if share * size <= 1e-3 * budget.tol + units.rounding / 8 and not (is_newton and share >= 1):
                if is_newton and size < 1e-7 + 100 * units.rounding:
                    return self._finish(point, 0 * step)
                if self.sample is None and (self.reach or not self.has_chords):
                    return self._failure("stalled", point, units)
            budget.record(after.value)
            self._adapt(share, size, is_newton, length((after.theta - point.theta)[problem.spans[0]]))
            if self.reuses and is_newton and share > 0.5 and not self.reach:
                after = self._glide(point, after, units, noise)
            point = after if share else replace(point, hessian=None)
            self.trail.append(point.theta)
        point = self._with_hessian(point)
        return self._failure("budget", point, natural_units(problem, point, self.eta_unit))

    def _with_hessian(self, point: Point) -> Point:
        """Return the point with the Hessian that the next step should use."""
        problem = self.problem
        if self.reach:
            problem = replace(problem, terms=with_chords(problem.loss, problem.terms, self.reach))
        elif point.hessian is not None:
            return point
        self.curved = problem
        if self.sample is None:
            return problem.evaluate(point.theta, 2)
        sampled = replace(problem, rows=self.sample).evaluate(point.theta, 2)
        return replace(sampled, value=point.value, gradient=point.gradient)

    def _step(self, point: Point, units: Units) -> tuple[Vector, bool]:
        """Return the step, and whether it is Newton's own."""
        problem, each = self.problem, units.each
        lasso = (point.theta / each, problem.l1_rates * each) if problem.l1 else None
        curvature: DenseCurvature | ImplicitCurvature
        if problem.size <= WIDE:
            curvature = DenseCurvature(point.hessian * each * each[:, None], units.typical)
        else:
            curvature = self._implicit_curvature(point, units)
        scaled, is_newton = trusted_step(curvature, point.gradient * each, self.radius, lasso)
        if isinstance(curvature, ImplicitCurvature):
            self.is_slow = curvature.products > max(problem.size / 40, 50 * (not self.preconditioner))
        if lasso is None:
            return scaled * each, is_newton
        return np.where(lasso[0] + scaled == 0, -point.theta, scaled * each), is_newton  # zeros stay exact

    def _implicit_curvature(self, point: Point, units: Units) -> ImplicitCurvature:
        """Return the Hessian of a wide problem, preconditioned by a factor that is seldom made again."""
        problem, each = self.curved if self.reach else self.problem, units.each
        root = None
        if self.is_slow and not problem.l1 and can_factor(problem.rows, problem.size):
            root = cholesky_root(problem.evaluate(point.theta, 2, matrix=True).hessian)
        elif len(self.trail) == 1 and problem.frames[0].gram is not None:
            gram = linalg.block_diag(np.eye(problem.penalized.start), problem.frames[0].gram * point.bend[0])
            rest = np.diag(np.abs(point.hessian[problem.spans[0].stop :]))
            gram[: problem.penalized.start, : problem.penalized.start] = point.bend[0]
            root = cholesky_root(linalg.block_diag(gram, rest))
        if root is not None:
            self.preconditioner = lambda residual: solve_by_root(root, residual)
        times, factor = problem.hessian_operator(point.theta), self.preconditioner
        return ImplicitCurvature(
            lambda vector: each * times(each * vector),
            units.typical,
            point.hessian * each**2,
            factor and (lambda residual: factor(residual / each) / each),
            accuracy=min(max(self.last_length, 0.003), 0.05),
        )

    def _is_close(self, size: float, rate: float, units: Units) -> bool:
        """Tell whether the error left after a step of this length is within the tolerance."""
        return size * min(max(2 * rate, 0.03), 1.0) <= self.budget.tol + units.rounding

    def _finish(self, point: Point, step: Vector) -> Outcome:
        """Take the last step, which is too short to need another pass."""
        value = point.value + self.problem.slope(point, step, 1) / 2
        self.budget.record(value)
        return Outcome(point.theta + step, value)

    def _adapt(self, share: float, size: float, is_newton: bool, eta_move: float) -> None:
        """Set the radius, the chords and the source of the Hessian by how the last step went."""
        went_well = share >= 1
        self.radius = max(self.radius, 4 * share * size) if went_well else max(2 * share * size, 0.3)
        if len(self.problem.frames) > 1:
            self.radius = min(self.radius, 30.0)
        if not share:
            self.sample = None
        if self.has_chords and (self.reach or share < 0.3 or not is_newton):
            self.reach = eta_move or self.reach or np.inf
        if share != 1 or not is_newton:
            self.last_length = np.inf

    def _glide(self, before: Point, point: Point, units: Units, noise: float) -> Point:
        """Go on by BFGS updates of the last Hessian, at one gradient pass each, while the steps shrink fast."""
        problem, root = self.problem, cholesky_root(before.hessian)
        if root is None:
            return point
        inverse, slow = solve_by_root(root, np.eye(len(root))), 0
        while not self.budget.spent:
            inverse = _bfgs_update(inverse, point.theta - before.theta, point.gradient - before.gradient)
            step = -inverse @ point.gradient
            size = length(step / units.each)
            rate = size / length((point.theta - before.theta) / units.each)
            self.last_length = size / rate
            promise = -point.gradient @ step
            if self._is_close(size, rate, units) or promise < self.budget.gain * before.magnitude:
                return point
            slow += 1 if rate > 0.3 else 0
            trial = problem.evaluate(point.theta + step) if rate < 1.5 and slow < 4 else None
            if trial is None or not (trial.finite and trial.value <= point.value + noise):
                break
            before, point = point, trial
            self.budget.record(point.value)
        if size < 0.1 or len(self.trail) > 3:  # this near the optimum, the fault lies with the sample
            self.sample = None
        self.last_length = np.inf
        return point

    def _is_stationary(self, point: Point, units: Units, idle: int) -> bool:
        """Tell whether the gradient has cancelled to rounding."""
        gradient = lasso_gradient(point.gradient, point.theta, self.problem.l1_rates) * units.each
        return bool(
            (np.abs(gradient) <= (1e-8 if idle >= 3 else 1e-13 + units.rounding) * units.typical).all()
        )

    def _judge_stationary(self, point: Point, units: Units) -> Outcome | Point:
        """Judge a stationary point whose Hessian is not definite, or return a lower point beside a saddle."""
        problem, model = self.problem, self.problem.loss.model
        only_eta = model.convex and len(problem.frames) == 1
        if problem.size > WIDE or problem.l1 or (only_eta and model.joints is not None):
            # A convex loss with cases can have a flat floor, all of whose points are optima.
            return (
                self._finish(point, 0 * point.theta) if model.convex else self._failure("flat", point, units)
            )
        hessian = point.hessian * units.each * units.each[:, None]
        norms = np.sqrt(np.maximum(np.abs(hessian.diagonal()), units.typical))
        values, vectors = np.linalg.eigh(hessian / norms / norms[:, None])
        vectors = np.linalg.qr(vectors[:, : max((values < 1e-11).sum(), 1)] / norms[:, None] * norms.max())[0]
        for share in (1.0, -1.0, 0.1, -0.1, 0.01, -0.01) if values[0] < -1e-8 else ():
            trial = problem.evaluate(point.theta + share * vectors[:, 0] * units.each)
            if trial.finite and trial.value < point.value - 1e-13 * point.magnitude:
                return trial
        # Curvature can underflow on the way to infinity, which then is the way that we came.
        noise = 1e-12 * point.magnitude
        for origin in (self.trail[0], 0.0) if len(problem.frames) > 1 or not model.residual else ():
            came = vectors @ (vectors.T @ ((point.theta - origin) / units.each))
            behind, ahead = (
                never_rises(problem, point, k * came * units.each, noise, noise) for k in (-1, 30)
            )
            if ahead and not behind:
                return Outcome(point.theta, point.value, "runaway", came)
        if only_eta:
            return self._finish(point, 0 * point.theta)
        return Outcome(point.theta, point.value, "flat", np.abs(vectors).max(axis=1))

    def _failure(self, failure: str, point: Point, units: Units) -> Outcome:
        """Return a failure, with the drift of any other parameter that has gone a long way."""
        drift = np.zeros(self.problem.size)
        for parameter, span in zip(self.problem.loss.free, self.problem.spans[1:], strict=False):
            moved = (point.theta - self.trail[0])[span]
            far = 8.0 if parameter.link != "identity" else 1e3 * length(self.trail[0][span])
            drift[span] = moved if length(moved) > far else 0.0
        if len(self.problem.frames) > 1 and point.value < -300:  # a density of 1e130 is a spike
            failure = "unbounded"
        elif failure == "stalled" and drift.any():
            failure = "runaway"
        return Outcome(point.theta, point.value, failure, drift)


def _bfgs_update(inverse: Matrix, move: Vector, change: Vector) -> Matrix:
    """Return an inverse Hessian that also maps a change of the gradient to the move that caused it."""
    bend = move @ change
    if not bend > 0:
        return inverse
    image = inverse @ change
    half = np.outer(move, ((1 + change @ image / bend) * move / 2 - image) / bend)
    return inverse + half + half.T
