"""Typed models that are in no catalog entry, each with a pattern that plain differentiation gets wrong."""

from derive import catalog
from tests.artifacts import compiled_once

ORDERED = [name for name in catalog.names() if 'support = "ordered"' in catalog.text(name)]
_OF_CLASSES = [*ORDERED, *(name for name in catalog.names() if 'support = "classes"' in catalog.text(name))]
CATALOG_MODELS = [
    e["name"] for e in catalog.listing() if e["kind"] == "model" and e["name"] not in _OF_CLASSES
]


def _density(formula, support, predicts, **parameters):
    return {"density": formula, "support": support, "predicts": predicts, "parameters": parameters}


P = "positive"
TYPED = {
    "gumbel": {"noise": "exp(-e/s - exp(-e/s))/s", "parameters": {"s": P}},
    "skew_normal": {"noise": "2/s*phi(e/s)*Phi(a*e/s)", "parameters": {"s": P, "a": "real"}},
    "mixture": {"noise": "w*phi(e) + (1 - w)*phi(e/t)/t", "parameters": {"t": P, "w": "unit"}},
    "normal_interval": {"noise": "(Phi(1 - e) - Phi(-1 - e))/2"},
    "logistic_interval": {"loss": "-log(1/(1 + exp(-1 - e)) - 1/(1 + exp(1 - e)))"},
    "hyperbolic_secant": {"noise": "1/(2*s*cosh(pi*e/(2*s)))", "parameters": {"s": P}},
    "exponentially_modified": {
        "noise": "l/2*exp(l/2*(l - 2*e))*erfc((l - e)/sqrt(2))",
        "parameters": {"l": P},
    },
    "probit_by_erf": _density(
        "((1 + erf(t/sqrt(2)))/2)^y*((1 - erf(t/sqrt(2)))/2)^(1 - y)", "binary", "t", t="real"
    ),
    "binomial_by_powers": _density(
        "binomial(y + r - 1, y)*r^r*mu^y/(r + mu)^(r + y)", "count", "mu", mu=P, r=P
    ),
    "truncated_poisson": _density("0 if y == 0 else mu^y/(factorial(y)*(exp(mu) - 1))", "count", "mu", mu=P),
    "beta_binomial": _density(
        "binomial(10, y)*beta(y + mu*k, 10 - y + (1 - mu)*k)/beta(mu*k, (1 - mu)*k) if y <= 10 else 0",
        "count",
        "mu",
        mu="unit",
        k=P,
    ),
    "inflated_geometric": _density("w*(y == 0) + (1 - w)*p*(1 - p)^y", "count", "p", p="unit", w="unit"),
    "log_logistic": _density("(b/a)*(y/a)^(b - 1)/(1 + (y/a)^b)^2", P, "a", a=P, b=P),
    "gompertz": _density("b*h*exp(h + b*y - h*exp(b*y))", P, "h", h=P, b=P),
    "gompertz_by_rate": _density("r*exp(g*y)*exp(-r/g*(exp(g*y) - 1))", P, "r", r=P, g=P),
    "scaled_sinh": {"loss": "exp(mu)*sinh(y) - mu"},
    "cauchy_with_log_link": {"noise": "1/(pi*(1 + e^2))", "parameters": {"mu": P}},
    "focal": {
        "loss": "-y*(1 - mu)^g*log(mu) - (1 - y)*mu^g*log(1 - mu)",
        "support": "binary",
        "parameters": {"mu": "unit", "g": 2},
    },
    "tweedie": {
        "loss": "mu^(2 - p)/(2 - p) - y*mu^(1 - p)/(1 - p)",
        "support": [0, "inf"],
        "parameters": {"mu": P, "p": 1.9},
    },
    "poisson_deviance": {"loss": "y*log(y/mu) - y + mu", "support": "count", "parameters": {"mu": P}},
    "ratio_of_exponentials": {"loss": "(exp(e) - 1)^2/(exp(e) + 1)^2"},
    "three_exponentials": {"loss": "log(exp(e) + exp(-2*e) + 1)"},
    "logistic_by_tanh": {"noise": "(1 - tanh(e)^2)/2"},
    "powers_of_numbers": {"loss": "log(2^e + 3^(-e))"},
    "skewed_logit": _density("(p^a)^y*(1 - p^a)^(1 - y)", "binary", "p", p="unit", a=P),
    "power": {"loss": "abs(e)^p", "parameters": {"p": 1.5}},
    "insensitive": {"loss": "max(0, abs(e) - eps)", "parameters": {"eps": 0.5}},
}


def artifact(name):
    """The compiled catalog entry or typed model, made once for all tests."""
    return compiled_once({"name": name, **TYPED[name]} if name in TYPED else name)
