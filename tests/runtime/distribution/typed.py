"""Twenty typed likelihoods, each with values for its parameters and the same law in scipy.stats."""

import numpy as np
from scipy import stats

P, R = "positive", "real"
SCALES, PLACES = [1e-4, 1.3, 2e5], [-40, 0.2, 900]


def noise(formula, **parameters):
    return {"noise": formula, "parameters": parameters}


def density(formula, support=P, **parameters):
    return {
        "density": formula,
        "support": support,
        "predicts": next(iter(parameters)),
        "parameters": parameters,
    }


def power_normal(m):
    """SciPy takes this quantile through 1 - q."""
    law = stats.powernorm(3, m, 2)
    law.ppf = lambda q: stats.norm(m, 2).ppf(-np.expm1(np.log1p(-q) / 3))
    return law


def logarithmic(p):
    """SciPy takes this survival function as 1 - cdf in some releases, so its terms are summed."""
    law = stats.logser(p, loc=-1)
    law.sf = lambda y: law.pmf(y + 1 + np.arange(3000)[:, np.newaxis, np.newaxis]).sum(axis=0)
    law.isf = lambda q: np.floor(np.log(q) / np.log(p))
    return law


TYPED = {
    "gumbel": (noise("exp(-e/s - exp(-e/s))/s", s=P), PLACES, {"s": 3}, lambda m: stats.gumbel_r(m, 3)),
    "secant": (noise("1/(pi*s*cosh(e/s))", s=P), PLACES, {"s": 3}, lambda m: stats.hypsecant(m, 3)),
    "exponential_power": (
        noise("k/(2*s*gamma(1/k)) * exp(-abs(e/s)^k)", s=P, k=P),
        PLACES,
        {"s": 0.5, "k": 1.4},
        lambda m: stats.gennorm(1.4, m, 0.5),
    ),
    "asymmetric_laplace": (
        noise("exp(-k*e)/(k + 1/k) if e > 0 else exp(e/k)/(k + 1/k)", k=P),
        PLACES,
        {"k": 2},
        lambda m: stats.laplace_asymmetric(2, m),
    ),
    "power_normal": (
        noise("c/(s*sqrt(2*pi)) * exp(-e^2/(2*s^2)) * Phi(-e/s)^(c - 1)", s=P, c=P),
        PLACES,
        {"s": 2, "c": 3},
        power_normal,
    ),
    "moyal": (
        noise("exp(-(e/s + exp(-e/s))/2)/(s*sqrt(2*pi))", s=P),
        PLACES,
        {"s": 0.01},
        lambda m: stats.moyal(m, 0.01),
    ),
    "johnson": (
        noise("d/sqrt(2*pi*(1 + e^2)) * exp(-(g + d*log(e + sqrt(e^2 + 1)))^2/2)", g=R, d=P),
        PLACES,
        {"g": 0.5, "d": 1.5},
        lambda m: stats.johnsonsu(0.5, 1.5, m),
    ),
    "rayleigh": (density("y/s^2 * exp(-y^2/(2*s^2))", s=P), SCALES, {}, lambda m: stats.rayleigh(scale=m)),
    "maxwell": (
        density("sqrt(2/pi) * y^2/s^3 * exp(-y^2/(2*s^2))", s=P),
        SCALES,
        {},
        lambda m: stats.maxwell(scale=m),
    ),
    "rate": (density("r*exp(-r*y)", r=P), SCALES, {}, lambda m: stats.expon(scale=1 / m)),
    "lomax": (
        density("a/s * (1 + y/s)^(-a - 1)", s=P, a=P),
        SCALES,
        {"a": 1.02},
        lambda m: stats.lomax(1.02, scale=m),
    ),
    "pareto": (density("a * y^(-a - 1)", [1, "inf"], a=P), [2.01, 2.5, 3], {}, lambda m: stats.lomax(m, 1)),
    "inverse_gamma": (
        density("s^a * y^(-a - 1) * exp(-s/y)/gamma(a)", s=P, a=P),
        SCALES,
        {"a": 3.5},
        lambda m: stats.invgamma(3.5, scale=m),
    ),
    "frechet": (
        density("k/s * (y/s)^(-k - 1) * exp(-(y/s)^(-k))", s=P, k=P),
        SCALES,
        {"k": 2.6},
        lambda m: stats.invweibull(2.6, scale=m),
    ),
    "burr": (
        density("c*k/s * (y/s)^(c - 1) * (1 + (y/s)^c)^(-k - 1)", s=P, c=P, k=P),
        SCALES,
        {"c": 2, "k": 1.5},
        lambda m: stats.burr12(2, 1.5, scale=m),
    ),
    "fatigue": (
        density("(y/s + 1)/(2*c*s*sqrt(2*pi*(y/s)^3)) * exp(-(y/s - 1)^2/(2*c^2*y/s))", s=P, c=P),
        SCALES,
        {"c": 0.7},
        lambda m: stats.fatiguelife(0.7, scale=m),
    ),
    "nakagami": (
        density("2*k^k/(gamma(k)*s^(2*k)) * y^(2*k - 1) * exp(-k*y^2/s^2)", s=P, k=P),
        SCALES,
        {"k": 2.2},
        lambda m: stats.nakagami(2.2, scale=m),
    ),
    "power": (density("a * y^(a - 1)", "unit", a=P), [0.2, 1, 6], {}, stats.powerlaw),
    "geometric": (
        density("p*(1 - p)^y", "count", p="unit"),
        [1e-5, 0.3, 0.93],
        {},
        lambda m: stats.geom(m, loc=-1),
    ),
    "logarithmic": (
        density("-p^(y + 1)/((y + 1)*log(1 - p))", "count", p="unit"),
        [0.1, 0.6, 0.95],
        {},
        logarithmic,
    ),
}
