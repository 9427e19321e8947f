"""The files for PyTorch and JAX, each built once, and arguments to call them with."""

from functools import cache

import numpy as np
import pytest

from derive import catalog
from derive.symbolic.probes import trial_points
from tests import formulas
from tests.artifacts import compiled_once
from tests.emit.autodiff.network_losses import NETWORK_LOSSES

STYLES = ["torch", "jax"]
# The entries that neither library can hold, each with the reason that is given.
REFUSED = {
    "beta_to_normal": "`betaincc?`",
    "gamma_to_normal": "`gammaincinv`",
    "student_t_to_normal": "`student_cdf`",
    **dict.fromkeys(["box_cox", "yeo_johnson", "empirical"], "closed form"),
}
CLOSED_FORM_TRANSFORMS = [
    entry["name"]
    for entry in catalog.listing()
    if entry["kind"] == "transform" and entry["name"] not in REFUSED
]


def artifact(name):
    """A catalog entry, or a formula for a name like "typed gumbel". Some formulas share an entry's name."""
    kind, _, short = name.rpartition(" ")
    if kind == "typed":
        return formulas.artifact(short)
    if kind == "network":
        return compiled_once({"name": short, **NETWORK_LOSSES[short]})
    return compiled_once(name)


@cache
def built(name, style):
    pytest.importorskip(style)
    return artifact(name).module_in(style)


def arguments(name):
    """Return y, eta and the keywords for a few rows. Each keyword has a value for each row."""
    spec = artifact(name).spec
    points = trial_points(spec)

    def column(symbol):
        return np.array([float(point[symbol]) for point in points])

    keywords = {keyword.keyword: column(keyword.symbol) for keyword in spec.keywords}
    return column(spec.y), np.array([0.3, -1.7, 2.9, -0.6]), keywords
