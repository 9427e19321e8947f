"""Scenarios for intervals made from a fit: of means, predictions and quantities, and by profiles."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

import derive
from tests.calibration.scenarios import CURVES, INTERCEPT, holds, module_of

NEW_ROWS = 20
SPREAD_OF_ETA = 0.5


@dataclass(frozen=True)
class LawScenario:
    """`law(eta)` is the true distribution of y, from scipy.stats. The columns are normal."""

    model: str
    law: Callable
    rows: int
    columns: int
    params: dict = field(default_factory=dict)  # the true values of other parameters
    seen: float = 1.0  # y is censored at this quantile of a row whose columns are 0

    @property
    def label(self):
        return self.model

    @property
    def condition(self):
        shape = f"{self.rows} × {self.columns}"
        return shape if self.seen == 1 else f"{shape}, {1 - self.seen:.0%} censored"

    @property
    def slopes(self):
        return np.full(self.columns, SPREAD_OF_ETA / np.sqrt(max(self.columns, 1)))

    def law_at(self, X):
        return self.law(INTERCEPT + X @ self.slopes)

    def sample(self, rng):
        """Return X, y and the options of `fit`."""
        X = rng.normal(size=(self.rows, self.columns))
        y = self.law_at(X).rvs(random_state=rng)
        if self.seen == 1:
            return X, y, {}
        end = self.law(INTERCEPT).ppf(self.seen)
        return X, np.minimum(y, end), {"event": y < end}


class PredictionScenario(LawScenario):
    def hits(self, rng):
        """Fit a sample, and return how often its intervals hold at new rows."""
        X, y, options = self.sample(rng)
        module = module_of(self.model)
        fit = module.fit(X, y, **options)
        if fit.cov is None:
            return None
        new = rng.normal(size=(NEW_ROWS, self.columns))
        return self.rates(fit, module.distribution(fit, new), self.law_at(new))

    def rates(self, fit, found, truth):
        """Return the share of new rows whose mean is held, and the chance that their y is."""
        low, high = found.prediction_interval()
        below = low - 1 if module_of(self.model).MODEL.support.whole else low
        return [
            holds(found.mean_interval(), truth.mean()).mean(),
            (truth.cdf(high) - truth.cdf(below)).mean(),
        ]


class QuestionScenario(PredictionScenario):
    def rates(self, fit, found, truth):
        """Return how often a ratio of estimates, the share beyond a median and a first decile are held."""
        median = truth.median()
        return [
            holds(derive.quantity(fit, "intercept/x0").interval, INTERCEPT / self.slopes[0]),
            holds(found.sf_interval(median), truth.sf(median)).mean(),
            holds(found.ppf_interval(0.1), truth.ppf(0.1)).mean(),
        ]


@dataclass(frozen=True)
class CuredScenario:
    """Weibull times, which a share of the rows never reach. Every row is followed until `end`."""

    rows: int
    share: float  # that has the event
    model = label = "cured"
    law = stats.weibull_min(1.5)
    end = 3.0  # by then, 99.4% of the events have come

    @property
    def condition(self):
        return f"{self.rows} rows, {1 - self.share:.0%} cured"

    def hits(self, rng):
        """Tell whether the cured share, a survival probability, and an early and a late quantile are held."""
        y = np.where(rng.random(self.rows) < self.share, self.law.rvs(self.rows, random_state=rng), np.inf)
        module = module_of(self.model)
        fit = module.fit(None, np.minimum(y, self.end), event=y < self.end)
        if fit.cov is None:
            return None
        found = module.distribution(fit)
        times, quantiles = np.c_[[1.0, np.inf]], np.c_[self.law.ppf([0.2, 0.95])]
        survival = holds(found.sf_interval(times), 1 - self.share * self.law.cdf(times))
        return np.ravel(
            [survival, holds(found.ppf_interval(self.share * self.law.cdf(quantiles)), quantiles)]
        )


@dataclass(frozen=True)
class ResponseScenario:
    """The inverse of y is linear with normal noise. Near y = 100, the power moves all the estimates."""

    rows: int
    model = label = "box_cox_regression"

    @property
    def condition(self):
        return f"{self.rows} rows"

    def hits(self, rng):
        """Tell how often the power, a decile, a survival probability and a new y are held."""
        module, x, new = module_of(self.model), rng.uniform(size=self.rows), rng.uniform(size=NEW_ROWS)
        fit = module.fit(x, 100 / rng.normal(1 + x, 0.15))
        found, inverse = module.distribution(fit, new), stats.norm(1 + new, 0.15)
        low, high = found.prediction_interval()
        return [
            holds(derive.quantity(fit, "lam").interval, -1.0),
            holds(found.ppf_interval(0.1), 100 / inverse.ppf(0.9)).mean(),
            holds(found.sf_interval(100 / inverse.median()), 0.5).mean(),
            (inverse.cdf(100 / low) - inverse.cdf(100 / high)).mean(),
        ]


@dataclass(frozen=True)
class RatioScenario:
    """Two groups of a Michaelis-Menten curve, whose K differ by a factor of 2."""

    rows: int  # in each group
    model = label = "michaelis_menten"

    @property
    def condition(self):
        return f"a ratio of potencies, 2 × {self.rows} rows"

    def hits(self, rng):
        table = {
            "conc": np.tile(np.geomspace(0.25, 16, self.rows), 2),
            "group": np.repeat(["a", "b"], self.rows),
        }
        table["rate"] = rng.normal(10 * table["conc"] / (np.repeat([2, 1], self.rows) + table["conc"]), 0.5)
        fit = derive.fit(self.model, table, "rate ~ conc", regress={"K": "0 + group"})
        return [holds(derive.quantity(fit, "exp(`K.group[a]` - `K.group[b]`)").interval, 2.0)]


class ProfileScenario(LawScenario):
    def hits(self, rng):
        """Tell for each estimate whether its profile interval holds the truth."""
        X, y, options = self.sample(rng)
        truth = {"intercept": INTERCEPT} | {f"x{j}": slope for j, slope in enumerate(self.slopes)}
        return profile_hits(self.model, X, y, truth | self.params, options)


@dataclass(frozen=True)
class CurveProfileScenario:
    """Normal noise around a curve. With `precisions`, each row has its own variance."""

    model: str
    rows: int
    precisions: bool = False

    @property
    def label(self):
        return self.model

    @property
    def condition(self):
        return f"{self.rows} rows" + (", precision weights" if self.precisions else "")

    def hits(self, rng):
        curve, truth = CURVES[self.model]
        x = np.linspace(0.5, 10, self.rows)
        weight = 100 / x if self.precisions else np.ones(self.rows)
        y = rng.normal(curve(x, **truth), 0.5 / np.sqrt(weight))
        options = {"sample_weight": weight, "weight_type": "precision"} if self.precisions else {}
        return profile_hits(self.model, x, y, truth | {"sigma": 0.5}, options)


def profile_hits(model, X, y, truth, options):
    try:
        intervals = derive.profile_intervals(module_of(model), X, y, **options)
    except ValueError as error:
        if "no maximum to profile" not in str(error):
            raise
        return None
    return [holds(intervals[name], value) for name, value in truth.items()]


LAWS = {  # name: the law at eta, and the true values of the other parameters
    "gaussian": (stats.norm, {"sigma": 1}),
    "lognormal": (lambda eta: stats.lognorm(1, scale=np.exp(eta)), {"sigma": 1}),
    "gamma": (lambda eta: stats.gamma(2, scale=np.exp(eta) / 2), {"shape": 2}),
    "weibull": (lambda eta: stats.weibull_min(1.5, scale=np.exp(eta)), {"shape": 1.5}),
    "laplace": (stats.laplace, {"scale": 1}),
    "beta": (lambda eta: stats.beta(20 * special.expit(eta), 20 * special.expit(-eta)), {"phi": 20}),
    "poisson": (lambda eta: stats.poisson(np.exp(eta)), {}),
    "negative_binomial": (lambda eta: stats.nbinom(1, special.expit(-eta)), {"theta": 1}),
    "logistic": (lambda eta: stats.bernoulli(special.expit(eta)), {}),
}


def of_law(kind, name, rows, columns, **changes):
    law, params = LAWS[name]
    return kind(name, law, rows, columns, params, **changes)


PREDICTIONS = [
    *(of_law(PredictionScenario, name, *shape) for name in LAWS for shape in ((12, 3), (100, 20), (200, 3))),
    of_law(PredictionScenario, "weibull", 500, 0, seen=0.04),
    of_law(PredictionScenario, "lognormal", 60, 3, seen=0.5),
]
QUESTIONS = [
    *(of_law(QuestionScenario, name, 25, 1) for name in ("gaussian", "gamma", "weibull", "poisson")),
    of_law(QuestionScenario, "weibull", 60, 1, seen=0.5),
    CuredScenario(60, share=0.6),
    CuredScenario(200, share=0.35),
    ResponseScenario(30),
    ResponseScenario(200),
    RatioScenario(6),
]
PROFILES = [
    CurveProfileScenario("michaelis_menten", 6),
    CurveProfileScenario("michaelis_menten", 12, precisions=True),
    of_law(ProfileScenario, "gaussian", 8, 3),
    of_law(ProfileScenario, "gamma", 8, 2),
    of_law(ProfileScenario, "weibull", 20, 1, seen=0.5),
    of_law(ProfileScenario, "poisson", 12, 1),
    of_law(ProfileScenario, "logistic", 25, 1),
]
