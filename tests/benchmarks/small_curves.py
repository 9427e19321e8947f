"""Dose-response curves of 24 rows: thousands beside a loop of curve_fit, and one beside lmfit."""

from functools import partial

import lmfit
import numpy as np
from scipy import optimize

import derive
from derive.generated import dose_response
from tests.benchmarks.race import Race

START = {"E0": 1.0, "Emax": 10.0, "EC50": 1.0, "hill": 1.0}
KINDS = ("same doses", "missing wells", "own doses", "noisy")


def sigmoid(dose, E0, Emax, EC50, hill):
    return E0 + (Emax - E0) / (1 + (EC50 / dose) ** hill)


def plates(kind, count):
    """Return the doses and the responses of each of so many curves."""
    rng = np.random.default_rng(0)
    doses = np.tile(np.logspace(-2, 2, 8).repeat(3), (count, 1))
    if kind == "own doses":
        doses *= rng.lognormal(0, 0.3, doses.shape)
    truth = rng.uniform([0.5, 8, 0.3, 0.7], [1.5, 12, 3, 1.8], (count, 4))
    noise = rng.normal(0, 0.6 if kind == "noisy" else 0.3, doses.shape)
    responses = sigmoid(doses, *truth.T[:, :, None]) + noise
    is_kept = rng.random(doses.shape) >= (0.1 if kind == "missing wells" else 0.0)
    return [(x[kept], y[kept]) for x, y, kept in zip(doses, responses, is_kept, strict=True)]


def many_curves(kind):
    curves = plates(kind, 5000)
    dose, y = map(np.concatenate, zip(*curves, strict=True))
    groups = np.arange(len(curves)).repeat([len(x) for x, _ in curves])

    def misfit(coefficients):
        """The root mean square residual, since a steep curve leaves its coefficients undetermined."""
        return np.sqrt(np.mean((y - sigmoid(dose, *np.array(coefficients)[:, groups])) ** 2))

    def ours():
        estimates = derive.fit_groups(dose_response, dose, y, groups).estimates
        return misfit([estimates[name] for name in START])

    def peer():
        return misfit(
            np.transpose(
                [optimize.curve_fit(sigmoid, *rows, [*START.values()], maxfev=20_000)[0] for rows in curves]
            )
        )

    return Race(dose, ours, {"a loop of curve_fit": peer}, 5, agreement=1e-5)


def lmfit_fit(dose, y):
    return lmfit.Model(sigmoid).fit(y, dose=dose, **START)


def one_curve(kind, start, target):
    [(dose, y)] = plates(kind, 1)

    def ours():
        return dose_response.fit(dose, y, start).predict(dose)

    return Race(dose, ours, {"lmfit": lambda: lmfit_fit(dose, y).best_fit}, target, agreement=1e-4)


def profiles(kind):
    [(dose, y)] = plates(kind, 1)

    def ours():
        intervals = derive.profile_intervals(dose_response, dose, y, start=START)
        return np.array([intervals[name] for name in START])

    def peer():
        intervals = lmfit_fit(dose, y).conf_interval(sigmas=[0.95])
        return np.array([[intervals[name][end][1] for end in (0, -1)] for name in START])

    return Race(dose, ours, {"lmfit": peer}, 2, agreement=1e-3)


JOBS = {
    "many_curves": {kind: partial(many_curves, kind) for kind in KINDS},
    "one_curve": {kind: partial(one_curve, kind, START, 2) for kind in KINDS[::2]},
    "one_curve_search": {kind: partial(one_curve, kind, None, 1) for kind in KINDS[::2]},
    "curve_profiles": {kind: partial(profiles, kind) for kind in KINDS[::2]},
}
