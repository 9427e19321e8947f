"""How long `derive.build` takes on typed formulas of every kind, each in a new process."""

import re
from functools import reduce

import numpy as np

from tests.benchmarks.scaling import seconds_in_new_process

MOST_MEDIAN, MOST_SECONDS = 2, 10
POSITIVE = "positive"


def loss(formula, **parameters):
    return {"loss": formula, "parameters": {name: {"value": value} for name, value in parameters.items()}}


def density(formula, support, predicts, **parameters):
    return {"density": formula, "support": support, "predicts": predicts, "parameters": parameters}


def noise(formula, **parameters):
    """Return the density of y, given that of the error e."""
    return density(re.sub(r"\be\b", "(y - m)", formula), "real", "m", m="real", **parameters)


def transform(key, formula, support="real", **parameters):
    return {"kind": "transform", key: formula, "support": support, "parameters": parameters}


FORMULAS = {
    "power loss": loss("abs(e)^p", p=1.5),
    "fair loss": loss("c^2 * (abs(e)/c - log(1 + abs(e)/c))", c=1.4),
    "lopsided log cosh": loss("(k if e > 0 else 1) * log(cosh(e/c))", k=2, c=1),
    "biweight": loss("1 - (1 - (e/c)^2)^3 if abs(e) < c else 1", c=4.685),
    "16 nested max": loss(reduce(lambda inner, k: f"max({inner}, {k}*e - {k * k}/4)", range(1, 17), "-e")),
    "hyperbolic secant": noise("1/(2*s*cosh(pi*e/(2*s)))", s=POSITIVE),
    "skew normal": noise("2/s * exp(-(e/s)^2/2)/sqrt(2*pi) * Phi(a*e/s)", s=POSITIVE, a="real"),
    "generalized normal": noise("b/(2*s*gamma(1/b)) * exp(-abs(e/s)^b)", s=POSITIVE, b=POSITIVE),
    "two normals": noise(
        "(w*exp(-(e/s)^2/2)/s + (1 - w)*exp(-(e/t)^2/2)/t)/sqrt(2*pi)", w="unit", s=POSITIVE, t=POSITIVE
    ),
    "johnson su": noise(
        "d/(s*sqrt(2*pi*(1 + (e/s)^2))) * exp(-(g + d*asinh(e/s))^2/2)", s=POSITIVE, d=POSITIVE, g="real"
    ),
    "burr": density(
        "c*k/s*(y/s)^(c - 1)/(1 + (y/s)^c)^(k + 1)", POSITIVE, "s", s=POSITIVE, c=POSITIVE, k=POSITIVE
    ),
    "wald": density(
        "sqrt(k/(2*pi*y^3)) * exp(-k*(y - m)^2/(2*m^2*y))", POSITIVE, "m", m=POSITIVE, k=POSITIVE
    ),
    "fatigue life": density(
        "(sqrt(y/b) + sqrt(b/y))/(2*a*y*sqrt(2*pi)) * exp(-(y/b + b/y - 2)/(2*a^2))",
        POSITIVE,
        "b",
        b=POSITIVE,
        a=POSITIVE,
    ),
    "kumaraswamy": density("a*b*y^(a - 1)*(1 - y^a)^(b - 1)", "unit", "a", a=POSITIVE, b=POSITIVE),
    "geometric": density("p*(1 - p)^y", "count", "p", p="unit"),
    "inflated poisson": density(
        "(q if y == 0 else 0) + (1 - q)*m^y*exp(-m)/gamma(y + 1)", "count", "m", m=POSITIVE, q="unit"
    ),
    "decay curve": {"curve": "a*exp(-k*t) + c", "data": {"t": "real"}},
    "dose curve": {"curve": "low + (high - low)/(1 + (mid/dose)^slope)", "data": {"dose": POSITIVE}},
    "signed power map": transform("map", "sinh(d*asinh(x) - g)", d=POSITIVE, g="real"),
    "shifted log map": transform("map", "log(x + c)", POSITIVE, c=POSITIVE),
    "lomax transform": transform("density", "a/s*(1 + x/s)^(-a - 1)", POSITIVE, a=POSITIVE, s=POSITIVE),
    "maxwell transform": transform("density", "sqrt(2/pi)*x^2/s^3*exp(-x^2/(2*s^2))", POSITIVE, s=POSITIVE),
    "quartic transform": {**transform("density", "exp(-x^4 + x^2)"), "normalize": True},
    "no antiderivative": {
        **transform("density", "exp(-sqrt(1 + x^2))*(2 + sin(x))/(1 + x^2)"),
        "normalize": True,
    },
    "semicircle transform": transform("density", "2/pi*sqrt(1 - x^2)", [-1, 1]),
}


def builds():
    """Yield the median and the longest time to build a formula."""
    times = {
        name: seconds_in_new_process(
            "import derive.pipeline", f"derive.build({ {'name': 'typed', **spec}!r})"
        )
        for name, spec in FORMULAS.items()
    }
    median, slowest = np.median(list(times.values())), max(times, key=times.get)
    yield f"{len(times)} typed formulas: median {median:.2f} s (under {MOST_MEDIAN} s)", median < MOST_MEDIAN
    yield (
        f"slowest, {slowest}: {times[slowest]:.2f} s (at most {MOST_SECONDS} s)",
        times[slowest] <= MOST_SECONDS,
    )


CHECKS = {"builds": builds}
