"""Long columns are fitted and transformed in threads, which changes no result and no message."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from derive.generated import box_cox, empirical, yeo_johnson

X = np.sinh(np.random.default_rng(0).standard_normal((70_000, 3)))


@pytest.mark.parametrize("module", [empirical, yeo_johnson])
def test_any_number_of_threads_gives_the_same_scores(module):
    with threadpool_limits(1):
        alone = np.column_stack([module.fit(x).transform(x) for x in X.T])
    with threadpool_limits(3):
        np.testing.assert_array_equal(module.fit(X).transform(X), alone)


def test_the_first_bad_row_is_the_one_that_is_named():
    fitted, bad = box_cox.fit(np.exp(X[:100] / 9)), np.abs(X)
    bad[[40_000, 69_000], 1] = -1
    with threadpool_limits(3), pytest.raises(ValueError, match="column 1 of x .* row 40000 holds -1"):
        fitted.transform(bad)
