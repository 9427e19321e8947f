"""A data column in the textbook style. tests/emit/autodiff covers PyTorch and JAX."""

import numpy as np
import pytest
from scipy import special

from tests.formulas import artifact

x, y, trials = np.array([-1.0, 0.5, 2.0]), np.array([1.0, 3.0, 12.0]), np.array([5.0, 9.0, 12.0])


def test_the_textbook_style_takes_the_trials():
    module, slope = artifact("binomial").module_in("textbook"), trials * special.expit(0.7 * x) - y
    dW, db = module.gradient(x[:, None], y, np.array([0.7]), 0.0, trials=trials)
    assert [*dW, db] == pytest.approx([np.mean(x * slope), slope.mean()], rel=1e-13)
    W, b, _ = module.train(x[:, None], y, 300, 0.3, seed=0, trials=trials)
    assert module.gradient(x[:, None], y, W, b, trials=trials)[1] == pytest.approx(0, abs=1e-9)
