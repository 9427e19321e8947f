"""Both libraries against mpmath and against the NumPy style."""

import contextlib

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from derive.cli import main
from derive.verify.autodiff import check_autodiff, with_truths
from tests.emit.autodiff.built import CLOSED_FORM_TRANSFORMS, STYLES, arguments, artifact, built
from tests.emit.autodiff.network_losses import NETWORK_LOSSES
from tests.formulas import CATALOG_MODELS

TYPED = [
    *(f"typed {name}" for name in ("gumbel", "mixture", "three_exponentials", "truncated_poisson")),
    *(f"typed {name}" for name in ("insensitive", "gompertz", "gompertz_by_rate", "beta_binomial")),
    *(f"network {name}" for name in NETWORK_LOSSES),
]


def in_double(module):
    return module.jax.enable_x64() if hasattr(module, "jax") else contextlib.nullcontext()


@pytest.mark.parametrize("name", [*CATALOG_MODELS, *CLOSED_FORM_TRANSFORMS, *TYPED])
def test_values_and_derivatives_match_mpmath(name):
    modules = {style: built(name, style) for style in STYLES}
    truths = with_truths(artifact(name).mathematics)
    findings = [
        (style, f) for style, module in modules.items() for f in check_autodiff(truths, style, module)
    ]
    failed = [(style, finding) for style, finding in findings if not finding.passed]
    assert [f"{style}: {finding}" for style, finding in failed] == []


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", CATALOG_MODELS)
def test_a_model_agrees_with_numpy(name, style):
    module, linked = built(name, style), artifact(name).module
    y, eta, keywords = arguments(name)
    with in_double(module):
        np.testing.assert_allclose(
            module.loss(y, eta, **keywords), linked.loss(y, eta, **keywords), rtol=1e-11
        )
        np.testing.assert_allclose(module.inverse_link(eta), linked.prediction(eta[:, None], [1.0], 0.0))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", CLOSED_FORM_TRANSFORMS)
def test_a_transform_agrees_with_numpy(name, style):
    module, linked = built(name, style), artifact(name).module
    params = {p.keyword: 1.7 for p in artifact(name).spec.parameters}
    z = np.linspace(-5, 5, 21)
    x = linked.inverse(z, **params)
    with in_double(module):
        for function, at in (("transform", x), ("inverse", z), ("log_jacobian", x)):
            expected = getattr(linked, function)(at, **params)
            np.testing.assert_allclose(getattr(module, function)(at, **params), expected, 1e-10, 1e-12)


@pytest.mark.parametrize("style", STYLES)
def test_scores_hold_where_the_tail_underflows(style):
    x = np.array([0.0, 50.0, 95.0, 3e3, 1e6], dtype=np.float32)
    expected = artifact("exponential_to_normal").module.transform(x, rate=1.0)
    np.testing.assert_allclose(built("exponential_to_normal", style).transform(x, rate=1.0), expected, 1e-6)


@pytest.mark.parametrize("style", STYLES)
def test_counts_keep_their_digits_at_any_dispersion(style):
    y, theta = np.meshgrid(np.float32([0, 1, 7, 60]), np.float32([1e-6, 0.3, 2.9, 40, 1e4, 1e7]))
    expected = -stats.nbinom.logpmf(y.astype(float), theta.astype(float), 1 / (1 + 1 / theta.astype(float)))
    value = built("negative_binomial", style).loss(y, np.float32(0), theta=theta)
    np.testing.assert_allclose(value, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("style", STYLES)
def test_the_command_passes_a_stable_loss_and_fails_an_unstable_one(style):
    pytest.importorskip(style)
    good = CliRunner().invoke(main, ["check", "log_cosh", "--style", style])
    assert good.exit_code == 0 and "ok      loss in float32" in good.output
    bad = CliRunner().invoke(main, ["check", "--loss", "asinh(exp(e))", "--style", style])
    assert bad.exit_code == 1 and "FAILED  loss in float32" in bad.output
