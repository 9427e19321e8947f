"""The Gompertz-Makeham law with delayed entry, beside its likelihood and gradient written out by hand."""

from functools import partial

import numpy as np
from scipy import optimize

import derive
from tests.benchmarks.race import Race

ROWS = 8000
FORMULAS = {
    "hazard": "c + rate*exp(growth*y)",
    "density": "(c + rate*exp(growth*y))*exp(-c*y - rate/growth*(exp(growth*y) - 1))",
}
UNITS = {"years": 1.0, "days": 365.25}


def lives(unit):
    """Return a 0/1 feature, the ages at entry and at exit, and whether each exit was a death."""
    rng = np.random.default_rng(0)
    x, entry = rng.integers(0, 2, ROWS).astype(float), rng.uniform(40, 80, ROWS)
    rate, growth, accidents = 3e-5 * np.exp(0.4 * x), 0.095, 0.004
    by_age = np.log(np.exp(growth * entry) + growth * rng.exponential(size=ROWS) / rate) / growth
    death = np.minimum(by_age, entry + rng.exponential(1 / accidents, ROWS))
    return x, unit * entry, unit * np.minimum(death, entry + 20), death < entry + 20


def by_hand(theta, x, entry, y, event):
    """Return the mean loss and its gradient in the intercept, the slope, log(growth) and log(c)."""
    rate, growth, c = np.exp(theta[0] + theta[1] * x), np.exp(theta[2]), np.exp(theta[3])
    first, last = rate * np.exp(growth * entry), rate * np.exp(growth * y)
    ageing, accidents, share = (last - first) / growth, c * (y - entry), event * last / (c + last)
    by_eta = ageing - share
    by_growth = y * last - entry * first - ageing - share * growth * y
    gradient = [by_eta, by_eta * x, by_growth, accidents - event + share]
    return np.mean(ageing + accidents - event * np.log(c + last)), np.mean(gradient, axis=1)


def makeham(key, unit):
    x, entry, y, event = rows = lives(unit)
    parameters = dict.fromkeys(("rate", "growth", "c"), "positive")
    module = derive.build(
        {key: FORMULAS[key], "support": "positive", "predicts": "rate", "parameters": parameters}
    )

    def ours():
        fit = module.fit(x[:, np.newaxis], y, event=event, truncated=(entry, None))
        return np.array([fit.intercept, *fit.coef, np.log(fit.params["growth"]), np.log(fit.params["c"])])

    def peer():
        start = np.log([1e-4 / unit, 1, 0.08 / unit, 1e-3 / unit])  # as a life table would suggest
        return optimize.minimize(by_hand, start, rows, "BFGS", jac=True, tol=1e-8).x

    return Race(y, ours, {"BFGS by hand": peer}, 0, agreement=1e-4)


JOBS = {
    "makeham": {
        f"{key} in {name}": partial(makeham, key, unit) for key in FORMULAS for name, unit in UNITS.items()
    }
}
