"""Models with data whose true parameters are known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import optimize, special, stats

import derive
from tests.runtime.fits import TYPED, model

INTERCEPT, SLOPES = 0.3, np.array([0.5, -0.25, 0.0])
LOSSES = {  # typed here, with no name in the catalog
    "typed soft l1": {"loss": "sqrt(1 + e^2)"},
    "typed Lorentzian": {"loss": "log(1 + e^2/2)"},
    "typed Poisson deviance": {"loss": "exp(mu) - y*mu"},
}


@cache
def module_of(name):
    return derive.build({"name": "typed", **LOSSES[name]}) if name in LOSSES else model(name)


@dataclass(frozen=True)
class Scenario:
    """`draw(eta, rng)` gives y. The model's true intercept lies `shift` above that of eta."""

    model: str
    condition: str
    draw: Callable
    rows: int = 200
    units: float = 1.0
    shift: float = 0.0
    params: dict = field(default_factory=dict)  # the true values of other parameters
    options: dict = field(default_factory=dict)
    rare: int = 0  # the last column is a dummy that is set in so many rows
    clusters: int = 0  # that share a part of the noise and of the first column
    ties: bool = False  # the columns are dummies, and y is rounded

    @property
    def label(self):
        return f"typed `{TYPED[self.model].get('loss') or self.model}`" if self.model in TYPED else self.model

    def fit(self, rng):
        """Return the fit to a new sample, and the truth by name."""
        X, options, slopes = rng.normal(size=(self.rows, 3)), dict(self.options), SLOPES
        common = 0.0
        if self.rare:
            X[:, 2] = np.arange(self.rows) < self.rare
        if self.clusters:
            options["cluster"] = ids = np.arange(self.rows) % self.clusters
            X[:, 0], common = rng.normal(size=self.clusters)[ids], rng.normal(size=self.clusters)[ids]
        if self.ties:
            X, slopes = (X > 0) * 1.0, np.array([0.5, 1.0, 0.0])
        y = self.units * self.draw(INTERCEPT + X @ slopes + common, rng)
        truth = self.units * np.r_[INTERCEPT + self.shift, slopes]
        fit = module_of(self.model).fit(X, np.round(y) if self.ties else y, **options)
        return fit, dict(zip(fit.names, truth, strict=False)) | self.params


def plus(noise):
    return lambda eta, rng: eta + noise.rvs(len(eta), random_state=rng)


def binary(inverse_link):
    return lambda eta, rng: (rng.random(len(eta)) < inverse_link(eta)) * 1.0


def counts(eta, rng):
    return rng.poisson(np.exp(eta))


def spreading(eta, rng):
    return eta + rng.normal(size=len(eta)) * np.exp(eta - INTERCEPT)


def normal_expectile(tau):
    def balance(m):
        above = stats.norm.pdf(m) - m * stats.norm.sf(m)
        return tau * above - (1 - tau) * (above + m)

    return optimize.brentq(balance, -5, 5)


NORMAL = plus(stats.norm())
WELL_SPECIFIED = {  # name: the draw, and the true values of the other parameters
    "gaussian": (NORMAL, {"sigma": 1}),
    "student_t": (plus(stats.t(3)), {}),
    "cauchy": (plus(stats.cauchy()), {"scale": 1}),
    "laplace": (plus(stats.laplace()), {"scale": 1}),
    "logistic_noise": (plus(stats.logistic()), {"scale": 1}),
    "gumbel": (plus(stats.gumbel_r()), {"s": 1}),
    "lognormal": (lambda eta, rng: np.exp(rng.normal(eta)), {"sigma": 1}),
    "gamma": (lambda eta, rng: np.exp(eta) * rng.gamma(2, 1 / 2, len(eta)), {"shape": 2}),
    "weibull": (lambda eta, rng: np.exp(eta) * rng.weibull(2, len(eta)), {"shape": 2}),
    "inverse_gaussian": (lambda eta, rng: rng.wald(np.exp(eta), 4), {}),
    "beta": (lambda eta, rng: rng.beta(20 * special.expit(eta), 20 * special.expit(-eta)), {"phi": 20}),
    "logistic": (binary(special.expit), {}),
    "probit": (binary(special.ndtr), {}),
    "cloglog": (binary(lambda eta: -np.expm1(-np.exp(eta))), {}),
    "poisson": (counts, {}),
    "negative_binomial": (
        lambda eta, rng: counts(eta + np.log(rng.gamma(1, 1, len(eta))), rng),
        {"theta": 1},
    ),
    "zero_inflated_poisson": (lambda eta, rng: counts(eta, rng) * (rng.random(len(eta)) > 0.4), {}),
    "typed Poisson deviance": (counts, {}),
    **dict.fromkeys(["huber", "pseudo_huber", "log_cosh", "tukey", "quantile", "expectile"], (NORMAL, {})),
    **dict.fromkeys(["power", "insensitive", "typed soft l1", "typed Lorentzian"], (NORMAL, {})),
}


def well_specified(name, condition, **changes):
    draw, params = WELL_SPECIFIED[name]
    return Scenario(name, condition, draw, params=params, **changes)


def at_level(name, tau, rows):
    shift = stats.norm.ppf(tau) if name == "quantile" else normal_expectile(tau)
    return Scenario(
        name, f"tau {tau}, {rows} rows", NORMAL, rows, shift=shift, options={"fixed": {"tau": tau}}
    )


SCENARIOS = [
    *(well_specified(name, f"{rows} rows", rows=rows) for name in WELL_SPECIFIED for rows in (25, 200)),
    *(Scenario("linex", f"{rows} rows", NORMAL, rows, shift=0.5) for rows in (25, 200)),
    *(
        well_specified(name, f"dummy in {rare}", rows=100, rare=rare)
        for name in ("gamma", "laplace", "poisson", "huber", "quantile", "typed soft l1")
        for rare in (1, 4)
    ),
    *(
        well_specified(name, f"y times {units}", rows=500, units=units)
        for name, all_units in {
            "huber": (5, 100),
            "log_cosh": (100,),
            "typed soft l1": (1000,),
            "tukey": (2, 3, 20),
            "typed Lorentzian": (5,),
        }.items()
        for units in all_units
    ),
    *(at_level("quantile", *case) for case in ((0.9, 200), (0.99, 40), (0.99, 500), (0.99, 2500))),
    *(at_level("expectile", *case) for case in ((0.9, 100), (0.99, 500))),
    *(Scenario(name, "ties", plus(stats.norm(0, 2)), 500, ties=True) for name in ("quantile", "huber")),
    *(Scenario(name, "unequal variances", spreading) for name in ("huber", "quantile")),
    *(
        Scenario("gaussian", f"unequal variances, {cov}, 25 rows", spreading, 25, options={"cov": cov})
        for cov in ("robust", "HC3")
    ),
    *(Scenario("gaussian", f"{count} clusters", NORMAL, clusters=count) for count in (6, 40)),
    Scenario("huber", "10 clusters", NORMAL, clusters=10),
]
