import json
import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from derive import catalog
from derive.generated import box_cox, empirical, gamma_to_normal, yeo_johnson

NAMES = [entry["name"] for entry in catalog.listing() if entry["kind"] == "transform"]
TABLE = np.random.default_rng(0).lognormal(-3, 0.5, size=(200, 2))


@pytest.mark.parametrize("name", NAMES)
def test_columns_nan_saving_and_pickling(name):
    module = import_module(f"derive.generated.{name}")
    x = TABLE + (name == "pareto_to_normal")
    x[3, 1] = np.nan
    x.flags.writeable = False
    fitted = module.fit(x)
    z = fitted.transform(x)
    alone = module.fit(np.delete(x[:, 1], 3))
    np.testing.assert_array_equal(z[:, 1], alone.transform(x[:, 1]))
    assert {name: values[1] for name, values in fitted.params.items()} == alone.params
    assert np.isnan([z[3, 1], fitted.log_jacobian(x)[3, 1]]).all()
    np.testing.assert_allclose(fitted.inverse(z), x, rtol=1e-11)
    for copy in (module.from_json(fitted.to_json()), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.transform(x), z)
        assert copy.to_json() == fitted.to_json()


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    module=st.sampled_from([box_cox, yeo_johnson, empirical, gamma_to_normal]),
    seed=st.integers(0, 999),
    unit=st.integers(-12, 12),
    offset=st.sampled_from([0, 1, 50]),
)
def test_transforms_rise_and_round_trip(module, seed, unit, offset):
    random = np.random.default_rng(seed)
    x = np.unique(offset + random.gamma(random.uniform(0.5, 9), size=60)) * 10.0**unit
    fitted = module.fit(x)
    z = fitted.transform(x)
    assert (np.diff(z) > 0).all()
    np.testing.assert_allclose(fitted.inverse(z), x, rtol=1e-9)
    middle, step = (x[30] + x[31]) / 2, (x[31] - x[30]) / 100
    slope = (fitted.transform(middle + step) - fitted.transform(middle - step)) / (2 * step)
    assert fitted.log_jacobian(middle) == pytest.approx(np.log(slope), abs=1e-5)


def test_integers_lists_and_float32_are_read_as_numbers():
    x = [3, 200, 7, 250, 12, 90]
    expected = yeo_johnson.fit(np.array(x, dtype=float)).transform(x)
    for same in (np.array(x, dtype=np.uint8), np.array(x, dtype=np.float32), pd.Series(x, dtype="Int64")):
        np.testing.assert_array_equal(yeo_johnson.fit(same).transform(same), expected)


def test_named_columns_are_matched_by_name():
    frame = pd.DataFrame(TABLE * [1, 100], columns=["a", "b"])
    fitted = box_cox.fit(frame)
    np.testing.assert_array_equal(fitted.transform(frame[["b", "a"]]), fitted.transform(frame)[:, ::-1])
    with pytest.raises(ValueError, match="one column named 'b'"):
        fitted.transform(frame.rename(columns={"b": "c"}))
    with pytest.raises(ValueError, match="column 'b' must lie in the support"):
        fitted.transform(frame * [1, -1])


def test_module_functions_take_a_value_for_each_column():
    fitted = gamma_to_normal.fit(TABLE)
    np.testing.assert_array_equal(gamma_to_normal.transform(TABLE, **fitted.params), fitted.transform(TABLE))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: box_cox.fit([1, np.inf]), "finite or NaN, but row 1 holds inf"),
        (lambda: box_cox.fit([np.nan]), "no values"),
        (lambda: box_cox.fit(["1", "2"]), "must hold numbers"),
        (lambda: box_cox.fit(np.ones((2, 2, 2))), "shape is"),
        (lambda: box_cox.fit(TABLE, fixed={"lambda": 1}), "no parameter 'lambda'; it has lam"),
        (lambda: box_cox.fit(TABLE, fixed={"lam": [1, 2, 3]}), "one for each of the 2"),
        (lambda: box_cox.fit(TABLE).transform([1, 2]), "has 1 column.s., but the fit has 2"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "a newer release is needed"),
        ({"format": "derive-fit"}, "not a saved transform"),
        ({"spec": yeo_johnson.SPEC, "name": "yeo_johnson"}, "of 'yeo_johnson', not of 'box_cox'"),
        ({"columns": [{"params": {}, "centre": 1}]}, "damaged: it lacks 'lam'"),
        ({"columns": []}, "damaged"),
    ],
)
def test_foreign_or_damaged_files_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        box_cox.from_json(json.dumps(json.loads(box_cox.fit(TABLE).to_json()) | change))


@pytest.mark.parametrize(
    ("module", "expected"),
    [(box_cox, -np.sqrt(1.5)), (empirical, -0.967421566101701), (gamma_to_normal, 0.337474963764202)],
)
def test_version_1_files_still_open(root, module, expected):
    """Each was fitted to [1, e, e^2]: the map with lam = 0, and the density with shape 1 and scale 1."""
    text = (root / f"tests/fixtures/v1/known_answers/{module.TRANSFORM.name}.json").read_text()
    assert module.from_json(text).transform(1) == pytest.approx(expected, rel=1e-12)
