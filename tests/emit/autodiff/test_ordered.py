"""Ordered classes in PyTorch and JAX."""

import numpy as np
import pytest
from scipy import stats

from derive import SpecError
from derive.verify.stages import check_library
from tests.artifacts import compiled_once
from tests.emit.autodiff.built import STYLES, artifact, built

torch = pytest.importorskip("torch")
pytest.importorskip("jax")

CUTS = np.array([-1.0, 0.25, 2.0], dtype=np.float32)
SCALED = {
    "noise": "1/(pi*s*(1 + (e/s)^2))",
    "support": "ordered",
    "parameters": {"s": {"domain": "positive", "value": 2}},
}


@pytest.mark.parametrize(("style", "name"), [("torch", "ordered_probit"), ("jax", "ordered_logit")])
def test_derivatives_against_mpmath(style, name):
    findings = check_library(artifact(name).mathematics, style, built(name, style))
    assert [str(finding) for finding in findings if not finding.passed] == []


@pytest.mark.parametrize("style", STYLES)
def test_probabilities_are_differences_of_the_cdf(style):
    eta = np.float32([-2.0, 0.5, 3.0])
    expected = np.diff(stats.norm.cdf(CUTS - eta[:, None].astype(float)), prepend=0, append=1)
    module = built("ordered_probit", style)
    np.testing.assert_allclose(module.inverse_link(eta, CUTS), expected, rtol=1e-5)
    for cuts in (CUTS, np.tile(CUTS, (3, 1))):
        losses = module.loss(np.array([3, 1, 0]), eta[:, None], cuts)
        np.testing.assert_allclose(np.ravel(losses), -np.log(expected[[0, 1, 2], [3, 1, 0]]), rtol=1e-5)


@pytest.mark.parametrize("style", STYLES)
def test_a_bad_label_or_cuts_out_of_order_give_nan_and_an_ignored_label_zero(style):
    module, eta = built("ordered_logit", style), np.zeros(4, np.float32)
    np.testing.assert_equal(
        np.asarray(module.loss(np.array([4, -1, 0.5, -100]), eta, CUTS)), [np.nan] * 3 + [0]
    )
    assert np.isnan(np.asarray(module.loss(np.arange(4), eta, CUTS[[0, 2, 1]]))).all()


def test_a_parameter_of_the_noise_has_derivatives():
    module = compiled_once(SCALED).module_in("torch")
    arguments = [
        torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in ([0.3, -4, 9, 1], CUTS, 1.7)
    ]

    def loss(eta, cuts, s):
        return module.loss(torch.arange(4), eta, cuts, s=s)

    assert torch.autograd.gradcheck(loss, arguments)
    assert torch.autograd.gradgradcheck(loss, arguments)


def test_training_the_cuts_reaches_the_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.searchsorted(CUTS, X @ [1.0, -0.5] + rng.logistic(size=300))
    criterion = built("ordered_logit", "torch").Loss(classes=4).double()
    W = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([W, *criterion.parameters()], max_iter=50, tolerance_change=1e-14)

    def cost():
        optimizer.zero_grad()
        value = criterion(torch.tensor(X) @ W, torch.tensor(y))
        value.backward()
        return value

    optimizer.step(cost)
    found = torch.cat([W, criterion.params["cuts"]]).detach()
    fit = artifact("ordered_logit").module.fit(X, y)
    np.testing.assert_allclose(found, list(fit.estimates.values()), atol=1e-5)


def test_fixed_cuts_are_not_learned_and_must_suit_the_classes():
    Loss = built("ordered_logit", "torch").Loss
    assert list(Loss(4, cuts=torch.tensor(CUTS)).parameters()) == []
    with pytest.raises(ValueError, match="5 classes need 4 cuts"):
        Loss(5, cuts=torch.tensor(CUTS))
    with pytest.raises(ValueError, match="classes must be their number"):
        Loss("sum")


def test_a_noise_with_no_closed_cdf_is_refused():
    noise = "exp(-e^2/2)*(1 + sin(e)*tanh(e^2))/sqrt(2*pi)"
    with pytest.raises(SpecError, match="CDF is in closed form"):
        compiled_once({"noise": noise, "support": "ordered"}).module_in("torch")
