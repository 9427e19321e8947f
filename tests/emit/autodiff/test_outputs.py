"""Several outputs in both libraries, against gradients that are typed by hand."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from derive.verify.autodiff import check_autodiff, with_truths
from tests.artifacts import compiled_once
from tests.emit.autodiff.built import STYLES
from tests.models.outputs import specs


def crps(y, mu, log_sigma):
    sigma = np.exp(log_sigma)
    z = (y - mu) / sigma
    by_sigma = 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    return specs.crps(y, mu, sigma), [1 - 2 * stats.norm.cdf(z), sigma * by_sigma]


def evidential(y, g, *logs):
    nu, a, beta = np.exp(logs)
    e, omega = y - g, 2 * beta * (1 + nu)
    total = nu * e**2 + omega
    by_omega = (a + 1.5) / total - (1 + a) / omega
    by_g = -2 * e * ((a + 1.5) * nu / total + 0.01 * (2 * nu + a))
    by_nu = -0.5 / nu + (a + 1.5) * e**2 / total + 2 * beta * by_omega + 0.02 * (e**2 + np.log(nu) / nu)
    by_a = np.log(total / omega) + special.digamma(1 + a) - special.digamma(a + 1.5) + 0.01 * e**2
    return specs.evidential(y, g, nu, a, beta), [by_g, nu * by_nu, a * by_a, omega * by_omega]


def zero_inflated(y, logit, mu, log_sigma):
    z = (np.log(np.where(y > 0, y, 1)) - mu) / np.exp(log_sigma)
    lognormal = -stats.lognorm.logpdf(np.where(y > 0, y, 1), np.exp(log_sigma), scale=np.exp(mu))
    value = np.where(y > 0, np.logaddexp(0, logit) + lognormal, np.logaddexp(0, -logit))
    by_logit = np.where(y > 0, special.expit(logit), -special.expit(-logit))
    return value, [by_logit, (y > 0) * -z / np.exp(log_sigma), (y > 0) * (1 - z**2)]


BY_HAND = {"crps": crps, "evidential": evidential, "zero_inflated": zero_inflated}
SPECS = {
    "crps": specs.CRPS,
    "evidential": specs.EVIDENTIAL,
    "zero_inflated": specs.ZERO_INFLATED | {"predicts": ["p", "mu", "sigma"]},
    "one_scale": specs.ZERO_INFLATED,
}
Y = np.float32([0, 0.3, 0, 2.5, 7, 0])


@cache
def built(name, style):
    pytest.importorskip(style)
    return compiled_once(SPECS[name]).module_in(style)


def value_and_gradient(module, y, eta):
    if hasattr(module, "jax"):
        return module.loss(y, eta), module.jax.grad(lambda at: module.loss(y, at).sum())(eta)
    at = module.torch.tensor(eta, requires_grad=True)
    value = module.loss(y, at)
    return value.detach(), module.torch.autograd.grad(value.sum(), at)[0]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", BY_HAND)
def test_gradients_match_those_typed_by_hand(name, style):
    eta = np.random.default_rng(0).normal(size=(len(Y), len(SPECS[name]["predicts"]))).astype("float32")
    eta[:4, 0] = [17, 17, -90, 90]
    value, gradient = value_and_gradient(built(name, style), Y, eta)
    expected, slopes = BY_HAND[name](Y.astype(float), *eta.astype(float).T)
    np.testing.assert_allclose(value, expected, rtol=1e-6)  # the rounding of float32
    np.testing.assert_allclose(gradient, np.transpose(slopes), rtol=1e-6, atol=1e-30)


@pytest.mark.parametrize("name", ["crps", "one_scale"])
def test_values_and_derivatives_match_mpmath(name):
    modules = {style: built(name, style) for style in STYLES}
    truths = with_truths(compiled_once(SPECS[name]).mathematics)
    findings = [f for style, module in modules.items() for f in check_autodiff(truths, style, module)]
    assert [str(finding) for finding in findings if not finding.passed] == []


@pytest.mark.parametrize("style", STYLES)
def test_the_last_axis_holds_the_outputs(style):
    module, eta = built("crps", style), np.linspace(-1, 1, 12, dtype="float32").reshape(2, 3, 2)
    assert module.loss(Y.reshape(2, 3), eta).shape == module.loss(Y.reshape(2, 3, 1), eta).shape == (2, 3)
    natural = np.stack([eta[..., 0], np.exp(eta[..., 1])], axis=-1)
    np.testing.assert_allclose(module.inverse_link(eta), natural, rtol=1e-6)
    with pytest.raises(ValueError, match="last axis of 2"):
        module.loss(Y, Y)


def test_the_module_learns_only_what_the_network_does_not_predict():
    module = built("one_scale", "torch")
    criterion, eta = module.Loss(), module.torch.zeros(len(Y), 2)
    assert [name for name, _ in criterion.named_parameters()] == ["log_sigma"]
    expected = specs.zero_inflated(Y, 0.5, 0.0, 1.0).mean()
    assert criterion(eta, module.torch.tensor(Y)).item() == pytest.approx(expected, rel=1e-6)
    with pytest.raises(TypeError, match="no parameter 'mu'"):
        module.Loss(mu=0.0)
