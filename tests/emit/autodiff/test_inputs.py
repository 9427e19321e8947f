"""The shapes, types, sizes and labels that a network's losses meet, in both libraries."""

import math
from functools import partial

import mpmath
import numpy as np
import pytest
from scipy import stats

from tests.artifacts import compiled_once
from tests.emit.autodiff.built import STYLES, built
from tests.lowering.test_limits import CONTINUOUS_BERNOULLI
from tests.models.classes.examples import compiled

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
F = torch.nn.functional
pytestmark = pytest.mark.parametrize("style", STYLES)


def value_and_slope(style, loss, y, eta, **keywords):
    """Return each row's loss and the slope of their sum in eta, in float32."""
    eta = np.float32(eta)
    if style == "jax":
        of_eta = partial(loss, y, **keywords)
        both = jax.jit(lambda eta: (of_eta(eta), jax.grad(lambda eta: of_eta(eta).sum())(eta)))
        return tuple(map(np.asarray, both(eta)))
    eta = torch.tensor(eta, requires_grad=True)
    value = loss(torch.tensor(y), eta, **keywords)
    return value.detach().numpy(), torch.autograd.grad(value.sum(), eta)[0].numpy()


def assert_as_pytorchs(style, loss, own, y, eta, **keywords):
    expected = value_and_slope("torch", lambda y, eta: own(eta, y, reduction="none", **keywords), y, eta)
    for ours, theirs in zip(value_and_slope(style, loss, y, eta), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize(
    ("name", "y", "eta", "keywords"),
    [
        ("logistic", (4, 8, 8), (4, 1, 8, 8), {}),
        ("logistic", (3, 5), (3, 5, 1), {}),
        ("poisson", (5, 5), (5, 5, 1), {}),
        ("poisson", (1, 5), (5, 1), {}),
        ("gaussian", (5, 5), (5, 5), {"sigma": (5, 5, 1)}),
        ("softmax", (5, 3), (3, 5, 4), {}),
        ("softmax", (15,), (3, 5, 4), {}),
        ("softmax", (3, 5), (3, 4, 5), {}),
    ],
)
def test_rows_are_never_paired_with_other_rows(style, name, y, eta, keywords):
    keywords = {keyword: np.ones(shape) for keyword, shape in keywords.items()}
    with pytest.raises((ValueError, RuntimeError), match=r"[Ss]hape"):
        built(name, style).loss(np.ones(y), np.ones(eta), **keywords)


def test_a_transform_does_not_pair_rows_with_other_rows(style):
    with pytest.raises(ValueError, match="other rows"):
        built("exponential_to_normal", style).transform(np.ones((3, 3)), rate=np.ones((3, 3, 1)))


@pytest.mark.parametrize(
    ("y", "eta", "sigma", "result"),
    [
        ((4,), (4, 1), (), (4,)),
        ((4, 3), (4, 3), (3,), (4, 3)),
        ((4, 3), (2, 4, 3), (4, 1), (2, 4, 3)),
        ((), (), (5,), (5,)),
    ],
)
def test_shapes_that_only_repeat_are_taken(style, y, eta, sigma, result):
    assert built("gaussian", style).loss(np.ones(y), np.ones(eta), sigma=np.ones(sigma)).shape == result


def test_large_integers_do_not_wrap_around(style):
    for y in (np.array([5_000_000_000]), [5_000_000_000], np.int64(5_000_000_000)):
        value = built("gaussian", style).loss(y, np.float32([5e9]), sigma=10**9)
        np.testing.assert_allclose(value, -stats.norm.logpdf(0, scale=1e9), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "y", "eta", "keywords", "law"),
    [
        ("poisson", 1e7, math.log(1e7), {}, stats.poisson),
        (
            "negative_binomial",
            1e8,
            math.log(1e8),
            {"theta": 500.0},
            lambda mu: stats.nbinom(500, 500 / (500 + mu)),
        ),
        ("binomial", 3e6, math.log(3 / 7), {"trials": 1e7}, lambda odds: stats.binom(1e7, odds / (1 + odds))),
    ],
)
def test_large_counts_keep_their_digits(style, name, y, eta, keywords, law):
    value, _ = value_and_slope(style, built(name, style).loss, np.float32(y), eta, **keywords)
    assert value.dtype == np.float32
    assert value == pytest.approx(-law(math.exp(np.float32(eta))).logpmf(y), rel=1e-6)


def test_a_typed_deviance_keeps_its_digits_at_large_values(style):
    spec = {"loss": "y*log(y/mu) - y + mu", "support": "positive", "parameters": {"mu": "positive"}}
    y, eta = 10**7, np.float32(16.119)
    value, slope = value_and_slope(style, compiled_once(spec).module_in(style).loss, np.float32(y), eta)
    with mpmath.workdps(30):
        mu = mpmath.exp(float(eta))
        assert value == pytest.approx(float(y * mpmath.log(y / mu) - y + mu), rel=1e-6)
        assert slope == pytest.approx(float(mu - y), rel=1e-6)


def test_a_large_shape_keeps_its_digits(style):
    value = built("gamma", style).loss(np.float32(1), np.float32(0), shape=1e6)
    assert float(value) == pytest.approx(-stats.gamma.logpdf(1, 1e6, scale=1e-6), rel=1e-6)


def test_classes_may_be_ruled_out_and_rows_ignored(style):
    eta = [[1, -math.inf, -math.inf], [1, 2, -math.inf], [0, 3, 1], [-math.inf, 0, 1]]
    loss = built("softmax", style).loss
    assert_as_pytorchs(style, loss, F.cross_entropy, np.array([0, 0, -100, 2]), eta)
    value, _ = value_and_slope(style, loss, np.array([1, 2, 7, 9]), eta, ignore_index=9)
    np.testing.assert_array_equal(value, [math.inf, math.inf, math.nan, 0])


@pytest.mark.parametrize(("name", "data"), [("focal", {}), ("each_against_all", {"w": 2.0})])
def test_a_class_that_is_ruled_out_is_as_if_absent(style, name, data):
    loss, y = partial(compiled(name).module_in(style).loss, **data), np.array([1])
    value, slope = value_and_slope(style, loss, y, [[0.5, -0.2, -math.inf]])
    expected = value_and_slope(style, loss, y, [[0.5, -0.2]])
    np.testing.assert_allclose(value, expected[0], rtol=1e-6)
    np.testing.assert_allclose(slope, np.c_[expected[1], 0], rtol=1e-6)
    np.testing.assert_array_equal(np.c_[value_and_slope(style, loss, y, [[-math.inf, 1]])], 0)


def test_soft_labels_give_pytorchs_losses(style):
    eta = np.random.default_rng(0).normal(size=(3, 3))
    y = np.float32([[0.2, 0.8, 0], [0.1, 0.3, 0.6], [2, 0, 1]])
    assert_as_pytorchs(style, built("softmax", style).loss, F.cross_entropy, y, eta)
    smoothed = compiled("smoothed").module_in(style).loss
    assert_as_pytorchs(style, smoothed, F.cross_entropy, y[:2], eta[:2], label_smoothing=0.1)
    binary = built("logistic", style).loss
    assert_as_pytorchs(style, binary, F.binary_cross_entropy_with_logits, y[:2], 30 * eta[:2])


def test_a_soft_label_gives_the_expected_loss_of_any_binary_model(style):
    y, eta = np.float32([0.3, 1, -100]), [0.7, -1.2, math.nan]
    value, slope = value_and_slope(style, built("probit", style).loss, y, eta)
    log_cdf = stats.norm.logcdf
    np.testing.assert_allclose(value, [-0.3 * log_cdf(0.7) - 0.7 * log_cdf(-0.7), -log_cdf(-1.2), 0], 1e-6)
    assert slope[2] == 0


@pytest.mark.parametrize("eta", [0.0, 1e-4, -0.02])
def test_a_removable_singularity_has_its_limit(style, eta):
    loss = compiled_once(CONTINUOUS_BERNOULLI).module_in(style).loss
    value, slope = value_and_slope(style, loss, np.float32(0.3), eta)
    # The loss is log((exp(eta) - 1) / eta) - y eta, whose series begins so.
    assert value == pytest.approx(0.2 * eta + eta**2 / 24, abs=1e-6)
    assert slope == pytest.approx(0.2 + eta / 12, rel=1e-5)
