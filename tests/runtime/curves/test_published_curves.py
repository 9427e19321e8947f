"""Curves against NIST's certified values and fits made in R. `make test-slow` runs all of NIST's problems."""

import json

import numpy as np
import pandas as pd
import pytest

import derive
from derive.pipeline import compile_spec
from tests.runtime.curves import nist

CASES = ["curve_dnase", "curve_indometh", "curve_puromycin", "curve_wtloss", "profile_bod"]
NOISE_CASES = ["curve_gamma_indometh", "curve_poisson_downs", "curve_student_t_calcium"]


@pytest.mark.parametrize("name", ["BoxBOD", "Gauss3", "MGH10"])
def test_certified_minima(reference, name):
    problem, module = nist.load(reference, name)
    assert nist.is_at_minimum(problem, module.fit(problem["columns"], problem["y"]))
    fit = module.fit(problem["columns"], problem["y"], problem["start1"])
    assert nist.digits(fit.estimates, problem["certified"]) > 9
    assert nist.digits(fit.standard_errors, problem["certified_se"]) > 7


@pytest.mark.slow
def test_every_certified_minimum_is_reached(reference):
    assert nist.main(reference) == 0


@pytest.mark.parametrize("name", CASES + NOISE_CASES)
def test_fits_made_in_r(reference, name):
    case = json.loads((reference / "more" / "cases" / f"{name}.json").read_text())
    table = pd.read_csv(reference / "more" / "data" / case["data"])
    family = "gaussian" if case["family"] == "normal" else case["family"]
    module = compile_spec({"curve": case["mean"], "data": case["features"], "family": family}).module
    y = table[case["target"]]
    fit = module.fit(table, y, fixed=case.get("fixed"))
    assert fit.estimates == pytest.approx(case["coef"] | case["params"], rel=1e-8)
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-8)
    observed = fit if name in NOISE_CASES else module.fit(table, y, cov="observed")
    assert observed.standard_errors == pytest.approx(case["se"], rel=1e-6)
    for key, error in case.get("se_classical", {}).items():
        assert fit.standard_errors[key] == pytest.approx(error, rel=1e-6)
    for point in case.get("predictions", []):
        (value,), (gradient,) = fit.linearize({key: [at] for key, at in point["at"].items()})
        expected = point["mean"], point["se_classical"]
        assert (value, np.sqrt(gradient @ fit.cov @ gradient)) == pytest.approx(expected, rel=1e-6)
    if "profile_95_f" in case:
        intervals = derive.profile_intervals(module, table, y)
        for key, ends in case["profile_95_f"].items():
            assert intervals[key] == pytest.approx(ends, rel=1e-7)
