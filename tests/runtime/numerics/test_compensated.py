"""Double-double arithmetic against exact fractions, and least squares that keeps its digits by it."""

from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from scipy import sparse

from derive.generated import gaussian
from derive.runtime.numerics.compensated import SlicedMatrix, two_product, two_sum
from tests.runtime.fits import estimates

exact = np.vectorize(Fraction, otypes=[object])


def test_sums_and_products_lose_nothing():
    a, b = np.random.default_rng(0).normal(size=(2, 50)) * 10.0 ** np.arange(-25, 25)
    assert (exact(two_sum(a, b[::-1])).sum(axis=0) == exact(a) + exact(b[::-1])).all()
    assert (exact(two_product(a, b)).sum(axis=0) == exact(a) * exact(b)).all()


def test_matrix_products_have_far_more_digits_than_a_double():
    rng, units = np.random.default_rng(0), np.array([1e-9, 1, 1e12])
    A, right, left = rng.normal(size=(200, 3)) * units, rng.normal(size=3) / units, rng.normal(size=200)
    sliced = SlicedMatrix(A)
    for product, matrix, vector in ((sliced.times, A, right), (sliced.transposed_times, A.T, left)):
        error = exact(product(vector, 1e-17 * vector)).sum(axis=0)
        error -= exact(matrix) @ (exact(vector) + exact(1e-17 * vector))
        assert (np.abs(error) < 1e-27 * (np.abs(matrix) @ np.abs(vector))).all()


@pytest.mark.parametrize(
    ("layout", "powers", "l2"), [(np.array, 6, 0), (np.array, 6, 3), (sparse.csr_array, 2, 0)]
)
def test_ill_conditioned_least_squares_is_solved_to_rounding(layout, powers, l2):
    rng = np.random.default_rng(0)
    X = rng.uniform(20, 30, (30, 1)) ** np.arange(1, powers + 1)
    y, offset, weight = 1e3 * rng.normal(size=30), rng.normal(size=30), rng.integers(1, 9, 30)
    A, W = sp.Matrix(exact(np.c_[np.ones(30), X])), sp.diag(*weight.tolist()) / int(weight.sum())
    solution = (A.T * W * A + sp.diag(0, *[l2] * powers)).LUsolve(
        A.T * W * sp.Matrix(exact(y) - exact(offset))
    )
    fit = gaussian.fit(layout(X), y, offset=offset, sample_weight=weight, l2=l2)
    assert estimates(fit) == pytest.approx([float(value) for value in solution], rel=2e-15, abs=0)
