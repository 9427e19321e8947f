"""Losses as people type them for networks. Those that the catalog has in the same form are left to it."""

P = "positive"
NETWORK_LOSSES = {
    "weighted_focal": {
        "loss": "-a*y*(1 - mu)^g*log(mu) - (1 - a)*(1 - y)*mu^g*log(1 - mu)",
        "support": "binary",
        "parameters": {"mu": "unit", "g": 2, "a": 0.25},
    },
    "gaussian_by_variance": {"noise": "exp(-e^2/(2*v))/sqrt(2*pi*v)", "parameters": {"v": P}},
    "gaussian_by_log_variance": {
        "noise": "exp(-(s + e^2*exp(-s))/2)/sqrt(2*pi)",
        "parameters": {"s": "real"},
    },
    "log_cosh_by_softplus": {"loss": "e + log(1 + exp(-2*e)) - log(2)"},
    "smooth_l1": {"loss": "e^2/(2*b) if abs(e) < b else abs(e) - b/2", "parameters": {"b": 1.0}},
    "pinball": {"loss": "max(q*e, (q - 1)*e)", "parameters": {"q": 0.9}},
    "poisson_kernel": {"loss": "mu - y*log(mu)", "support": "count", "parameters": {"mu": P}},
    "negative_binomial_by_dispersion": {
        "density": "gamma(y + 1/a)/(gamma(1/a)*factorial(y))*(1 + a*mu)^(-1/a)*(a*mu/(1 + a*mu))^y",
        "support": "count",
        "predicts": "mu",
        "parameters": {"mu": P, "a": P},
    },
    "scaled_linex": {"loss": "2/a^2*(exp(a*e) - a*e - 1)", "parameters": {"a": 0.5}},
    "charbonnier": {"loss": "sqrt(e^2 + eps^2)", "parameters": {"eps": 0.001}},
    "barron": {
        "loss": "abs(a - 2)/a*(((e/c)^2/abs(a - 2) + 1)^(a/2) - 1)",
        "parameters": {"a": 1.0, "c": 1.0},
    },
}
