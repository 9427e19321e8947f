"""Times means and quantiles of 1e5 distinct rows: python -m tests.benchmarks.distribution"""

import time

import numpy as np

import derive
from tests.runtime.distribution.laws import distribution_at
from tests.runtime.distribution.typed import TYPED

ROWS = 100_000
RANDOM = np.random.default_rng(0)
SPREAD = np.exp(RANDOM.normal(size=ROWS))
CASES = {
    "weibull": ("weibull", SPREAD, {"shape": 1.7}),
    "gamma": ("gamma", SPREAD, {"shape": 0.7}),
    "Birnbaum-Saunders, no closed form": (TYPED["fatigue"][0], SPREAD, {"c": 0.7}),
    "the same, with its shape regressed": (
        TYPED["fatigue"][0],
        SPREAD,
        {"c": RANDOM.uniform(0.3, 1.5, ROWS)},
    ),
    "Johnson's SU noise, no closed moment": (TYPED["johnson"][0], 50 * np.log(SPREAD), {"g": 0.5, "d": 1.5}),
    "poisson, means near 5": ("poisson", 5 * SPREAD, {}),
    "poisson, means near 5,000": ("poisson", 5000 * SPREAD, {}),
    "negative_binomial, means near 50": ("negative_binomial", 50 * SPREAD, {"theta": 0.8}),
    "beta_binomial, up to 100 trials": (
        "beta_binomial",
        SPREAD / (1 + SPREAD),
        {"precision": 9, "trials": RANDOM.integers(1, 101, ROWS)},
    ),
}


def seconds(method, *arguments):
    start = time.process_time()
    method(*arguments)
    return time.process_time() - start


if __name__ == "__main__":
    print("| Model | `mean()` | `ppf(0.9)` |\n| --- | --- | --- |")
    for label, (spec, regressed, others) in CASES.items():
        found = distribution_at(derive.build(spec), regressed, others)
        times = seconds(found.mean), seconds(found.ppf, 0.9)
        print(f"| {label} |", " | ".join(f"{each:.2f}" for each in times), "|", flush=True)
