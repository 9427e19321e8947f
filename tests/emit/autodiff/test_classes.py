"""Models of classes in PyTorch and JAX."""

import numpy as np
import pytest

from derive.verify.classes import check_class_autodiff
from tests.models.classes.examples import compiled

torch = pytest.importorskip("torch")
pytest.importorskip("jax")


@pytest.mark.parametrize(
    "style, name", [("torch", "focal"), ("torch", "each_against_all"), ("jax", "softmax")]
)
def test_derivatives_against_mpmath(style, name):
    artifact = compiled(name)
    findings = check_class_autodiff(artifact.spec, style, artifact.module_in(style))
    assert [finding for finding in findings if not finding.passed] == []


def test_label_smoothing_is_pytorchs_own():
    loss = compiled("smoothed").module_in("torch").Loss()
    eta, y = torch.tensor(np.random.default_rng(0).normal(size=(6, 4))), torch.tensor([0, 3, 1, 1, 2, 0])
    expected = torch.nn.functional.cross_entropy(eta, y, label_smoothing=0.1)
    for target in (y, y[:, None], torch.nn.functional.one_hot(y)):
        torch.testing.assert_close(loss(eta, target), expected)
    assert loss(eta, y + 1).isnan()
