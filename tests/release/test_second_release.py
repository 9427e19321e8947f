"""Files that the second release wrote open whole, and give what they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import derive
from derive import catalog
from derive.integrations.modules import model_module, transform_from_json
from derive.runtime.result import read_fit
from tests.release.saved import NEW, NEW_FILE, assert_keeps, cases, run

V2 = Path(__file__).parents[1] / "fixtures" / "v2"


@pytest.mark.parametrize(("name", "expected"), cases(V2 / "fits"))
def test_fits(name, expected):
    text = (V2 / f"fits/{name}.json").read_text()
    fits = [read_fit(text)]
    if fits[0].model in catalog.names():  # whose spec may have changed since
        fits.append(model_module(fits[0].model).from_json(text))
    options = {"regress": {"A": NEW[["b"]]}} if name == "regressed_curve" else {}
    for fit in fits:
        assert_keeps(json.loads(text), json.loads(fit.to_json()))
        assert fit.summary() == expected["summary"]
        found = fit.predict(NEW.u.to_numpy() if name == "curve" else NEW, **options)
        np.testing.assert_allclose(found, expected["predictions"], rtol=1e-12)


@pytest.mark.parametrize(("name", "expected"), cases(V2 / "transforms"))
def test_transforms(name, expected):
    text = (V2 / f"transforms/{name}.json").read_text()
    fitted = transform_from_json(text)
    assert_keeps(json.loads(text), json.loads(fitted.to_json()))
    np.testing.assert_allclose(fitted.transform(expected["x"]), expected["scores"], atol=1e-11)
    np.testing.assert_allclose(fitted.log_jacobian(expected["x"]), expected["log_jacobian"], atol=1e-11)


@pytest.mark.parametrize(("name", "expected"), cases(V2 / "tables"))
def test_fits_of_tables(name, expected, tmp_path):
    path = V2 / f"tables/{name}.json"
    derive.load(path).save(tmp_path / "again.json")
    assert_keeps(json.loads(path.read_text()), json.loads((tmp_path / "again.json").read_text()))
    found = json.loads(run(f"predict '{path}' '{NEW_FILE}' --json"))
    for column, values in expected.items():
        assert found[column] == (values if isinstance(values[0], str) else pytest.approx(values, rel=1e-11))


def test_a_cdf_beside_a_curve_may_be_that_of_its_default_family():
    spec = {"curve": "a*x/(b + x)", "data": ["x"], "cdf": "Phi(e/sigma)"}
    assert 'noise = "1/(sqrt(2*pi)*sigma) * exp(-e^2/(2*sigma^2))"' in derive.build(spec).SPEC
