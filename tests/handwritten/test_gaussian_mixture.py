"""The EM step of two Gaussians, against the one that is written out by hand."""

import numpy as np
import pytest
from scipy.stats import norm

from tests.artifacts import compiled_once
from tests.models.mixtures import GAUSSIANS, REALS


def test_em_step_is_that_of_the_textbook():
    y, w, m1, m2, s1, s2 = REALS, 0.4, -1.0, 2.0, 1.5, 0.8
    first = w * norm.pdf(y, m1, s1)
    r = first / (first + (1 - w) * norm.pdf(y, m2, s2))
    new_m1 = np.sum(r * y) / np.sum(r)
    new_m2 = np.sum((1 - r) * y) / np.sum(1 - r)
    new_s1 = np.sqrt(np.sum(r * (y - new_m1) ** 2) / np.sum(r))
    new_s2 = np.sqrt(np.sum((1 - r) * (y - new_m2) ** 2) / np.sum(1 - r))

    em_step = compiled_once(GAUSSIANS).module_in("textbook").em_step
    _, b, params = em_step(np.empty((len(y), 0)), y, np.empty(0), m1, m2=m2, s1=s1, s2=s2, w=w)
    assert b == pytest.approx(new_m1, rel=1e-12)
    assert params == pytest.approx({"m2": new_m2, "s1": new_s1, "s2": new_s2, "w": r.mean()}, rel=1e-12)
