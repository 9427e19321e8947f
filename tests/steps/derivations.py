"""Derivations for the tests, each made once."""

from functools import cache

from derive.emit.documents.explanation import Explanation
from derive.notation.text import Plain
from tests.artifacts import compiled_once

POSITIVE = "positive"
SETTING = {"domain": POSITIVE, "value": 2}
TITLE = r"50% of a_b & c #1: $x$ \ σ é 中 <b> {x} ~^ [a](b) *c* `d`"
TYPED = {
    "clashing": {
        "title": TITLE,
        "noise": "exp(-abs(e)/(b*m*n*W*alpha*i*x*L*J*f*p))/(2*b*m*n*W*alpha*i*x*L*J*f*p)",
        "parameters": {"b": POSITIVE, **dict.fromkeys(["m", "n", "W", "alpha", *"ixLJfp"], SETTING)},
    },
    "odd_names": {
        "loss": "log_sigma*e^2 + σ*abs(e)^3 + 名前*e^4 + a_name_that_is_far_too_long*e^6",
        "parameters": dict.fromkeys(["log_sigma", "σ", "名前", "a_name_that_is_far_too_long"], SETTING),
    },
    "rate_called_e": {"density": "e*exp(-e*y)", "support": POSITIVE, "parameters": {"e": POSITIVE}},
    "mixture": {
        "noise": "w*phi(e/s)/s + (1 - w)*phi(e/t)/t",
        "parameters": {"s": POSITIVE, "t": POSITIVE, "w": "unit"},
    },
    "skew_laplace": {
        "noise": "t*(1-t)/s*exp(-t*e/s) if e >= 0 else t*(1-t)/s*exp((1-t)*e/s)",
        "parameters": {"s": POSITIVE, "t": "unit"},
    },
    "truncated": {
        "density": "0 if y == 0 else mu^y*exp(-mu)/(factorial(y)*(1 - exp(-mu)))",
        "support": "count",
        "parameters": {"mu": POSITIVE},
    },
    "typed_tweedie": {
        "loss": "-y*mu^(1-p)/(1-p) + mu^(2-p)/(2-p)",
        "support": [0, "inf"],
        "parameters": {"mu": POSITIVE, "p": 1.5},
    },
    "discrete_weibull": {
        "density": "exp(-(y/s)^k) - exp(-((y + 1)/s)^k)",
        "predicts": "s",
        "support": "count",
        "parameters": {"s": POSITIVE, "k": POSITIVE},
    },
    "spike": {"kind": "transform", "density": "x^(-0.99)/100", "support": "unit"},
    "power": {"loss": "abs(e)^p", "parameters": {"p": 1.5}},
    "relative": {"loss": "(e/y)^2", "support": POSITIVE},
    "typed_hinge": {"loss": "max(0, 1 - (2*y - 1)*mu)", "support": "binary"},
    "long": {"loss": " + ".join(f"{k}*log(1 + (e/{k + 1})^2)" for k in range(1, 19))},
    "sinh_arcsinh": {
        "kind": "transform",
        "map": "sinh(d*asinh(x) - g)",
        "parameters": {"d": POSITIVE, "g": "real"},
    },
    "folded_normal": {
        "kind": "transform",
        "density": "phi(x - c) + phi(x + c)",
        "support": POSITIVE,
        "parameters": {"c": POSITIVE},
    },
    "triangle": {"kind": "transform", "density": "4*x if x < 1/2 else 4*(1 - x)", "support": "unit"},
    "unnormalized": {"kind": "transform", "density": "2 - x^2", "support": "unit", "normalize": True},
}


def artifact(name):
    return compiled_once({"name": name, **TYPED[name]} if name in TYPED else name)


@cache
def explanation(name) -> Explanation:
    return artifact(name).explanation


def shown(name, label):
    """Return the lines of a labelled equation as text."""
    steps = artifact(name).steps
    step = next(step for step in steps if label in step.labels)
    return [" = ".join(map(Plain(steps.glyphs), line.terms)) for line in step.lines]
