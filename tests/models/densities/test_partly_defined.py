"""Formulas that jump in a parameter, or that are densities for only some rows or parameter values."""

import warnings
from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats

import derive
from derive.errors import SpecError
from derive.generated import student_t
from derive.pipeline import compile_spec
from derive.spec.loading import load
from derive.symbolic.model import derive_model

RATE_AND_POINT = {"predicts": "r", "support": "positive", "parameters": {"r": "positive", "h": "positive"}}
SPECS = {
    "up to t": {"density": "1/t if y<t else 0", "support": "positive", "parameters": {"t": "positive"}},
    "zipf": {
        "density": "y^(-s)/zeta(s) if y >= 1 else 0",
        "support": "count",
        "parameters": {"s": "positive"},
    },
    "pareto": {
        "density": "a*m^a/y^(a + 1) if y >= m else 0",
        "support": "positive",
        "data": {"m": "positive"},
        "parameters": {"a": "positive"},
    },
    "window": {
        "density": "k*abs(y/h)^(k - 1)/(2*h) if y^2 < h^2 else 0",
        "predicts": "k",
        "parameters": {"k": "positive", "h": "positive"},
    },
    "change of hazard": {"density": "r*exp(-r*y) if y < h else 2*r*exp(r*h - 2*r*y)", **RATE_AND_POINT},
    "guarded": {
        "density": "r*exp(-r*y) if h < 1e-6 else r*(1 + h*r*y)^(-1/h - 1)",
        **RATE_AND_POINT,
    },
    "parabola": {"noise": "3*(h^2 - e^2)/(4*h^3) if e^2 < h^2 else 0", "parameters": {"h": "positive"}},
}


@cache
def built(name):
    return compile_spec(SPECS[name])


@pytest.mark.parametrize("name", ["up to t", "zipf"])
def test_a_build_gives_no_false_warning(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        built(name).warn_of_inaccuracy()


def test_the_check_of_the_mass_says_where_the_formula_is_undefined():
    mass = built("zipf").check_code(True)[0]
    assert mass.passed and "undefined for every y at s = 0.6" in mass.detail


@pytest.mark.parametrize("exponent", [1.15, 4.0])
@pytest.mark.slow
def test_zipfs_exponent_is_fitted_above_its_pole(exponent):
    y = stats.zipf.rvs(exponent, size=300, random_state=0).astype(float)
    best = optimize.minimize_scalar(lambda s: -stats.zipf.logpmf(y, s).sum(), bounds=(1.01, 9))
    fit = built("zipf").module.fit(None, y)
    assert fit.converged and np.exp(fit.intercept) == pytest.approx(best.x, rel=1e-4)


def test_a_law_that_is_infinite_at_a_count_of_zero_is_told_how_to_start_at_one():
    with pytest.raises(SpecError, match="if y >= 1 else 0"):
        derive.build({**SPECS["zipf"], "density": "y^(-s)/zeta(s)"})


def test_a_power_law_above_a_column_is_accurate_far_into_its_tails():
    assert [str(finding) for finding in built("pareto").check_code(False) if not finding.passed] == []


@pytest.mark.parametrize("name", ["window", "change of hazard"])
def test_a_parameter_in_which_the_density_jumps_must_be_held(name):
    y, module = np.random.default_rng(0).uniform(0, 2, 50), built(name).module
    with pytest.raises(ValueError, match="estimating 'h' is not supported: the formula jumps"):
        module.fit(None, y)
    assert module.fit(None, y, fixed={"h": 2.5}).converged


@pytest.mark.parametrize("name", ["parabola", "guarded"])
def test_a_density_whose_cases_meet_is_not_refused(name):
    assert derive_model(load(SPECS[name]), censoring=False).jumps_with == ()


def test_a_summary_names_the_distribution_of_its_p_values():
    x, noise = np.random.default_rng(0).standard_t(4, size=(2, 20))
    fit = student_t.fit(x, noise, fixed={"nu": 4})
    *_, statistic, p_value, _, _ = next(r for r in fit.summary().splitlines() if r.startswith("x0")).split()
    assert float(p_value) > 2 * stats.norm.sf(abs(float(statistic)))
    assert "P>|t|" in fit.summary()
