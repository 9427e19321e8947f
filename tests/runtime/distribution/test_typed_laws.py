"""Twenty typed likelihoods against scipy.stats. Each is built, so they run under `make test-slow`."""

import pytest

import derive
from tests.runtime.distribution.laws import assert_agrees
from tests.runtime.distribution.typed import TYPED


@pytest.mark.slow
@pytest.mark.parametrize("name", TYPED)
def test_methods_agree_with_scipy(name):
    spec, *case = TYPED[name]
    assert_agrees(derive.build(spec), *case)
