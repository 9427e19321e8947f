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
CURED_WEIBULL = {
    "cdf": "share*(1 - exp(-(y/scale)^shape))",
    "support": "positive",
    "predicts": "scale",
    "parameters": {"scale": "positive", "shape": "positive", "share": "unit"},
}


CONWAY_MAXWELL = {
    "density": "lam^y/factorial(y)^nu",
    "normalize": True,
    "support": "count",
    "predicts": "lam",
    "parameters": {"lam": "positive", "nu": "positive"},
}


@cache
def module_of(name):
    typed = {**LOSSES, "cured": CURED_WEIBULL, "typed Conway-Maxwell": CONWAY_MAXWELL}
    return derive.build({"name": "typed", **typed[name]}) if name in typed else model(name)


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
    columns: int = 3  # of a scenario with a prior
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

    def hits(self, rng):
        """Tell whether each interval of a new sample holds the truth. Return None if there are none."""
        fit, truth = self.fit(rng)
        if fit.cov is None:
            return None
        intervals = dict(zip(fit.names, fit.conf_int(), strict=True))
        return [holds(intervals[name], value) for name, value in truth.items()]


def holds(interval, value):
    return (interval[0] <= value) & (value <= interval[1])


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
    "typed Conway-Maxwell": (counts, {"nu": 1}),
    "typed Poisson deviance": (counts, {}),
    **dict.fromkeys(["huber", "pseudo_huber", "log_cosh", "tukey", "quantile", "expectile"], (NORMAL, {})),
    **dict.fromkeys(["power", "insensitive", "typed soft l1", "typed Lorentzian"], (NORMAL, {})),
}


TRIALS = {"data": {"trials": 10}}
SPECIAL_TARGETS = {  # name: the draw, the true values of the other parameters, and options
    "exponential": (lambda eta, rng: rng.exponential(np.exp(eta)), {}, {}),
    "log_logistic": (lambda eta, rng: np.exp(rng.logistic(eta, 1 / 3)), {"shape": 3}, {}),
    "gev": (plus(stats.genextreme(-0.1)), {"scale": 1, "shape": 0.1}, {}),
    "generalized_pareto": (lambda eta, rng: np.exp(eta) * 5 * rng.pareto(5, len(eta)), {"shape": 0.2}, {}),
    "tweedie": (lambda eta, rng: rng.gamma(counts(eta, rng), 1.0), {}, {}),
    "binomial": (lambda eta, rng: rng.binomial(10, special.expit(eta)), {}, TRIALS),
    "beta_binomial": (
        lambda eta, rng: rng.binomial(10, rng.beta(5 * special.expit(eta), 5 * special.expit(-eta))),
        {"precision": 5},
        TRIALS,
    ),
}
CURVES = {  # name: the curve, and its true coefficients
    "michaelis_menten": (lambda x, Vmax, K: Vmax * x / (K + x), {"Vmax": 10, "K": 2}),
    "exponential_decay": (
        lambda x, A, k, plateau: A * np.exp(-k * x) + plateau,
        {"A": 8, "k": 0.4, "plateau": 2},
    ),
}


class CurveScenario(Scenario):
    """`draw(x, **params)` is the curve, to which unit normal noise is added."""

    def fit(self, rng):
        x = np.linspace(0.1, 10, self.rows)
        return module_of(self.model).fit(x, rng.normal(self.draw(x, **self.params))), self.params


class PriorScenario(Scenario):
    """The slopes are drawn from the standard normal prior, as an interval of the posterior assumes."""

    def fit(self, rng):
        X, slopes = rng.normal(size=(self.rows, self.columns)), rng.normal(size=self.columns)
        fit = module_of(self.model).fit(X, self.draw(INTERCEPT + X @ slopes, rng), **self.options)
        return fit, dict(zip(fit.names, [INTERCEPT, *slopes[:3]], strict=False))


class OrderedScenario(Scenario):
    """`draw` gives the latent value, which the cut points in `params` turn into classes."""

    def fit(self, rng):
        X = rng.normal(size=(self.rows, 3))
        y = np.searchsorted(list(self.params.values()), self.draw(X @ SLOPES, rng))
        if len(set(y)) <= len(self.params):  # without a class, the cut points are other ones
            return self.fit(rng)
        return module_of(self.model).fit(X, y), {
            f"x{j}": slope for j, slope in enumerate(SLOPES)
        } | self.params


class SoftmaxScenario(Scenario):
    """Three classes, whose scores are 0, eta and -eta."""

    def fit(self, rng):
        X = rng.normal(size=(self.rows, 3))
        y = self.draw(np.outer(INTERCEPT + X @ SLOPES, [0, 1, -1]), rng)
        if len(set(y)) < 3:
            return self.fit(rng)
        fit, line = module_of(self.model).fit(X, y), np.r_[INTERCEPT, SLOPES]
        return fit, dict(zip(fit.names[-2 * len(line) :], np.r_[line, -line], strict=True))


def other_kinds(rows):
    """Yield the scenarios of special targets, curves and classes."""
    condition, cuts = f"{rows} rows", {"cut_0": -0.5, "cut_1": 0.7}
    for name, (draw, params, options) in SPECIAL_TARGETS.items():
        yield Scenario(name, condition, draw, rows, params=params, options=options)
    for name, (curve, params) in CURVES.items():
        yield CurveScenario(name, condition, curve, rows, params=params)
    for name, noise in (("ordered_logit", stats.logistic()), ("ordered_probit", stats.norm())):
        yield OrderedScenario(name, condition, plus(noise), rows, params=cuts)
    yield SoftmaxScenario("softmax", condition, lambda z, rng: (z + rng.gumbel(size=z.shape)).argmax(1), rows)


def well_specified(name, condition, **changes):
    draw, params = WELL_SPECIFIED[name]
    return Scenario(name, condition, draw, params=params, **changes)


def in_units(name, units, **fixed):
    """Return a scenario in which y is so many times as large, and these settings do not follow it."""
    condition = ", ".join([f"y times {units}", *(f"{setting} fixed" for setting in fixed)])
    return well_specified(name, condition, rows=500, units=units, options={"fixed": fixed})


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
    in_units("huber", 5, delta=1.345),
    in_units("huber", 100, delta=1.345),
    in_units("log_cosh", 100),
    in_units("typed soft l1", 1000),
    in_units("tukey", 2, c=4.685),
    in_units("tukey", 3, c=4.685),
    in_units("tukey", 20),
    in_units("typed Lorentzian", 5),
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
    *other_kinds(25),
    *other_kinds(200),
    Scenario("ridge", "noise of scale 20", plus(stats.norm(0, 20))),
    Scenario("ridge", "noise of scale 20, robust", plus(stats.norm(0, 20)), options={"cov": "robust"}),
    Scenario("ridge", "noise of scale 0.01, 25 rows", plus(stats.norm(0, 0.01)), 25),
    PriorScenario("ridge", "noise of scale 20, slopes from the prior", plus(stats.norm(0, 20))),
    PriorScenario("ridge", "the same, 30 rows and 60 columns", plus(stats.norm(0, 20)), 30, columns=60),
    *(
        Scenario("linex", f"noise of scale 2, {rows} rows", plus(stats.norm(0, 2)), rows, shift=2)
        for rows in (25, 200)
    ),
]
