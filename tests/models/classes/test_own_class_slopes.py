"""The short way to the slopes of cross-entropy, against mpmath."""

import mpmath
import numpy as np
import pytest

from derive.runtime.stages.softmax import LARGEST_UNSHIFTED_SCORE, own_class_slopes


@pytest.mark.parametrize("has_baseline", [False, True])
@pytest.mark.parametrize("reach", [1.0, 40.0, LARGEST_UNSHIFTED_SCORE])
def test_each_value_and_slope_keeps_its_digits(has_baseline, reach):
    rng = np.random.default_rng(0)
    scores, places, first = rng.uniform(-reach, reach, (4, 12)), np.arange(12) % 4, int(has_baseline)
    scores[:first] = 0.0
    values, slopes = own_class_slopes(places.astype(float), scores[first:], has_baseline)
    with mpmath.workdps(300):
        for row, place in enumerate(places):
            powers = [mpmath.exp(score) for score in scores[:, row]]
            p = [power / sum(powers) for power in powers]
            expected = [-mpmath.log(p[place]), *(p[k] - int(k == place) for k in range(first, 4))]
            np.testing.assert_allclose([values[row], *slopes[:, row]], np.array(expected, float), rtol=2e-15)
