"""Every likelihood of the catalog against scipy.stats. The typed ones run under `make test-slow`."""

import tomllib
from importlib import import_module

import pytest

from derive import catalog
from tests.runtime.distribution.laws import CATALOG, assert_agrees

MODULES = {name: import_module(f"derive.generated.{name}") for name in catalog.names()}
LIKELIHOODS = [name for name, module in MODULES.items() if hasattr(module, "CLOSED_FORMS")]


def family_of(name):
    """A curve, or a model with a prior, has the law of the entry with the same density."""
    keys = ("noise", "density")
    formula = {key: value for key, value in tomllib.loads(MODULES[name].SPEC).items() if key in keys}
    same = (n for n in CATALOG if n in MODULES and formula.items() <= tomllib.loads(MODULES[n].SPEC).items())
    return name if name in CATALOG else next(same)


@pytest.mark.parametrize("name", [name for name in LIKELIHOODS if MODULES[name].MODEL.curve is None])
def test_methods_agree_with_scipy(name):
    assert_agrees(MODULES[name], *CATALOG[family_of(name)])
