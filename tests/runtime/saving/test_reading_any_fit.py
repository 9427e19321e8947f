"""`read_fit` needs no module, whatever the kind of model."""

import numpy as np
import pytest

from derive.generated import michaelis_menten, ordered_probit, softmax
from derive.runtime.result import read_fit


@pytest.mark.parametrize("module", [michaelis_menten, softmax, ordered_probit], ids=lambda m: m.MODEL.name)
def test_a_saved_fit_predicts_and_reads_as_it_did(module):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 10, 200)
    y = rng.normal(3 * x / (2 + x), 0.5)
    fit = module.fit(x, y if module is michaelis_menten else np.digitize(y, [1.5, 2.2]))
    for text in (fit.to_json(), fit.to_json().encode()):
        again = read_fit(text)
        assert type(again) is type(fit) and again.summary() == fit.summary()
        np.testing.assert_array_equal(again.predict(x), fit.predict(x))
