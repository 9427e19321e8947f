"""Files that the first release wrote open whole, and give what they gave then."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import derive
from derive.integrations.modules import model_module, transform_from_json
from derive.runtime.result import Fit, read_fit
from derive.runtime.results.blocks import Predictor
from derive.runtime.saving.fit_format import FIT_FORMAT
from derive.runtime.saving.schema import BOOLEAN, NUMBER, TEXT, FormatVersion, Record, SavedFormat
from derive.tables.saved import read_saved_fit, read_saved_transforms, saved_fit, saved_transforms
from tests.release.saved import NEW, assert_keeps, cases, run

V1 = Path(__file__).parents[1] / "fixtures" / "v1"


@pytest.mark.parametrize(("name", "expected"), cases(V1 / "fits"))
def test_fits(name, expected):
    text = (V1 / f"fits/{name}.json").read_text()
    fit = model_module(read_fit(text).model).from_json(text)
    assert_keeps(json.loads(text), json.loads(fit.to_json()))
    assert fit.summary() == expected["summary"]
    X = NEW[["a", "b"]].to_numpy() if fit.features is None else NEW
    found = {key: predictor.predict(NEW) for key, predictor in fit.predictors.items()}
    found[fit.predicts] = fit.predict(X, offset=NEW.u if fit.has_offset else None)
    for parameter, values in expected["predictions"].items():
        np.testing.assert_allclose(found[parameter], values, rtol=1e-12)


@pytest.mark.parametrize(("name", "expected"), cases(V1 / "transforms"))
def test_transforms(name, expected):
    text = (V1 / f"transforms/{name}.json").read_text()
    fitted = transform_from_json(text)
    assert_keeps(json.loads(text), json.loads(fitted.to_json()))
    np.testing.assert_allclose(fitted.transform(expected["x"]), expected["scores"], atol=1e-11)
    np.testing.assert_allclose(fitted.log_jacobian(expected["x"]), expected["log_jacobian"], atol=1e-11)
    np.testing.assert_allclose(fitted.inverse(expected["scores"]), expected["x"], atol=1e-9)


@pytest.mark.parametrize(("name", "expected"), cases(V1 / "tables", "fit"))
def test_fits_of_tables(name, expected):
    path = V1 / f"tables/{name}.json"
    assert_keeps(json.loads(path.read_text()), json.loads(saved_fit(*read_saved_fit(path.read_text()))))
    found = json.loads(run(f"predict '{path}' '{V1}/tables/new.csv' --json"))
    for column, values in expected.items():
        np.testing.assert_allclose(found[column], values, rtol=1e-11)


@pytest.mark.parametrize(("name", "expected"), cases(V1 / "tables", "gaussianize"))
def test_transforms_of_tables(name, expected, tmp_path):
    path = V1 / f"tables/{name}.json"
    again = saved_transforms(read_saved_transforms(path.read_text()))
    assert_keeps(json.loads(path.read_text()), json.loads(again))
    run(f"gaussianize '{V1}/tables/new.csv' -o '{tmp_path}/z.csv' --load '{path}'")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "z.csv")[[*expected]], pd.DataFrame(expected), atol=1e-11
    )


def test_a_polynomial_of_degree_0_is_saved(tmp_path):
    """It has no columns, and no recurrence to keep."""
    run(f"fit gaussian '{V1}/data.csv' --formula 'y ~ poly(a, 0)' --save '{tmp_path}/fit.json'")
    found = json.loads(run(f"predict '{tmp_path}/fit.json' '{V1}/tables/new.csv' --json"))
    np.testing.assert_allclose(found["prediction"], pd.read_csv(V1 / "data.csv").y.mean())


@pytest.mark.parametrize(("name", "expected"), cases(V1 / "specs"))
def test_specs(name, expected):
    module, data = derive.build(V1 / f"specs/{name}.toml"), pd.read_csv(V1 / "data.csv")
    column = expected["column"]
    assert expected["spec"] == module.SPEC
    if hasattr(module, "TRANSFORM"):
        found = module.fit(data[column]).transform(NEW[column])
    else:
        found = module.fit(data[["b"]], data[column]).predict(NEW)
    np.testing.assert_allclose(found, expected["values"], rtol=1e-7)


def test_every_field_of_a_fit_is_saved():
    """A new field needs a new version of the format."""
    keys = FIT_FORMAT.versions[-1].schema.keys
    unsaved = {"blocks"}  # which the other keys show
    assert {field.name for field in fields(Fit)} - set(keys) == unsaved
    assert set(keys["predictors"].entry.keys) | {"domain"} == {field.name for field in fields(Predictor)}


def test_older_versions_are_migrated_in_turn():
    versions = (
        FormatVersion(Record({"cm": NUMBER})),
        FormatVersion(Record({"mm": NUMBER}), lambda old: {"mm": 10 * old["cm"]}),
        FormatVersion(
            Record({"mm": NUMBER, "by": TEXT, "ok": BOOLEAN}), lambda old: {**old, "by": "", "ok": True}
        ),
    )
    first, last = SavedFormat("length", "length", versions[:1]), SavedFormat("length", "length", versions)
    migrated = last.loads(first.dumps({"cm": 2.5}))
    assert migrated == {"mm": 25, "by": "", "ok": True} == last.loads(last.dumps(migrated))
    with pytest.raises(ValueError, match="version 3.* up to 1: a newer release"):
        first.loads(last.dumps(migrated))
    with pytest.raises(ValueError, match="lacks 'mm'"):
        last.loads('{"format": "length", "version": 2, "cm": 2.5}')
