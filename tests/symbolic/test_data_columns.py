"""Models with a second column of data, against formulas worked by hand."""

from dataclasses import replace

import pytest
import sympy as sp
from scipy import stats

from derive import SpecError
from derive.lowering.model import lower_model
from derive.spec.fields import read_support
from derive.spec.loading import load
from derive.spec.types import Column
from derive.symbolic.links import ETA
from derive.symbolic.model import COST, derive_model
from derive.symbolic.probes import trial_points

NORMAL = "exp(-e^2/(2*sigma^2))/(sigma*sqrt(2*pi))"
SIGMA = {"sigma": {"domain": "positive", "value": 1}}
sigma, s = sp.symbols("sigma s", positive=True)


def with_data(table, **supports):
    """Return a spec in which some of the declared settings have become columns of data."""
    spec = load(table)
    symbols = {p.name: p.symbol for p in spec.parameters}
    columns = tuple(Column(symbols[name], read_support(support, ())) for name, support in supports.items())
    others = tuple(p for p in spec.parameters if p.name not in supports)
    return replace(spec, data=spec.data + columns, parameters=others)


@pytest.fixture(scope="module")
def known_sigma():
    return derive_model(with_data({"noise": NORMAL, "parameters": SIGMA}, sigma="positive"))


def test_a_known_sigma_weights_the_objective(known_sigma):
    y = known_sigma.spec.y
    assert known_sigma.factor == 1
    assert sp.expand(known_sigma.in_eta(known_sigma.objective) - (y - ETA) ** 2 / (2 * sigma**2)) == 0
    assert known_sigma.least_squares == (y, sigma**-2, 0)


def test_the_kernels_of_a_known_sigma(known_sigma):
    kernel = lower_model(known_sigma)
    row, law = {known_sigma.spec.y: 1.5, ETA: 0.25, sigma: 2}, stats.norm(0.25, 2)
    assert kernel.convex is True
    assert kernel.constant.has(sigma)
    for expr, expected in [
        (kernel.exact.value + kernel.constant, -law.logpdf(1.5)),
        (kernel.objective.first[0], -1.25 / 4),
        (kernel.exact.second[0], 1 / 4),
        (kernel.left.value, -law.logcdf(1.5)),
        (kernel.right.value, -law.logsf(1.5)),
    ]:
        assert float(expr.subs(row)) == pytest.approx(expected, rel=1e-13)


def test_a_common_scale_still_leaves_the_objective():
    table = {"noise": NORMAL.replace("sigma", "(s*sigma)"), "parameters": {"s": "positive", **SIGMA}}
    derivation = derive_model(with_data(table, sigma="positive"))
    assert (derivation.factor, derivation.least_squares.curvature) == (s**-2, sigma**-2)
    assert derivation.estimates == (sp.sqrt(2 * COST),)


def test_a_shape_by_row_has_no_closed_form_estimate():
    # The term sigma*log(s) differs by row, so the minimum depends on more than the cost.
    table = {"noise": "sqrt(s^sigma)*exp(-s*e^2/2)", "parameters": {"s": "positive", **SIGMA}}
    assert derive_model(with_data(table, sigma="positive"), censoring=False).estimates is None


def test_the_factor_stays_within_cases():
    table = {"noise": "exp(-e/sigma)/(2*sigma) if e > 0 else exp(e/sigma)/(2*sigma)", "parameters": SIGMA}
    derivation = derive_model(with_data(table, sigma="positive"), censoring=False)
    row = {derivation.spec.y: 1, ETA: 4, sigma: 2}
    assert derivation.in_eta(derivation.objective).subs(row) == sp.Rational(3, 2)
    assert derivation.kinked and derivation.piecewise_linear


def test_breakpoints_and_jumps_that_depend_on_data():
    huber = {"loss": "e^2/2 if abs(e) < sigma else sigma*abs(e) - sigma^2/2", "parameters": SIGMA}
    derivation = derive_model(with_data(huber, sigma="positive"))
    assert {place - derivation.spec.y for place in derivation.breakpoints} >= {-sigma, sigma}
    assert not derivation.kinked
    with pytest.raises(SpecError, match="jumps by .* sigma = "):
        derive_model(with_data({**huber, "loss": "e^2 if abs(e) < sigma else abs(e)"}, sigma="positive"))


@pytest.mark.parametrize(("support", "convex"), [([0, 5], True), ("real", False)])
def test_the_support_of_a_column_decides_convexity(support, convex):
    spec = with_data({"loss": "w*e^2", "parameters": {"w": 1}}, w=support)
    assert lower_model(derive_model(spec)).convex is convex


@pytest.mark.parametrize("support", ["real", "positive", "unit", "binary", "count", [-3, 2], ["-inf", 1]])
def test_trial_points_cover_each_column_within_its_support(support):
    table = {"loss": "(mu - a*y - b)^2", "support": support, "parameters": {"a": 1, "b": 1}}
    spec = with_data(table, a=support, b=support)
    columns = {tuple(point[column.symbol] for point in trial_points(spec)) for column in spec.data}
    assert len(columns) == 3
    for values in columns:
        assert spec.support.low <= min(values) < max(values) <= spec.support.high
