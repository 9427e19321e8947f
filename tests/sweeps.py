"""Costly checks of the whole catalog: `make test` runs a sample, and `make test-slow` the other entries."""

import pytest

from derive import catalog

SAMPLE = {
    *("gaussian", "student_t", "gamma", "weibull"),  # continuous likelihoods
    *("logistic", "poisson", "binomial", "zero_inflated_poisson"),  # outcomes, counts and a data column
    *("huber", "quantile", "lasso"),  # cases, a kink and a prior
    *("generalized_pareto", "michaelis_menten"),  # a moving support and a curve
    *("softmax", "ordered_logit"),  # classes
    *("linear_to_normal", "gamma_to_normal", "box_cox", "empirical"),  # each form of transform
}
assert set(catalog.names()) >= SAMPLE
_LEFT_OUT = set(catalog.names()) - SAMPLE


def swept(names):
    """Return the names as test cases, of which the catalog entries outside the sample are slow."""
    return [pytest.param(name, marks=pytest.mark.slow) if name in _LEFT_OUT else name for name in names]


def batches(names):
    """Return two cases for a test of many names at once: the sample, and a slow one with all."""
    sample = [name for name in names if name not in _LEFT_OUT]
    return [pytest.param(sample, id="sample"), pytest.param(names, id="all", marks=pytest.mark.slow)]
