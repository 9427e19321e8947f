"""The fitted distribution of a table's rows, in Python and by `derive predict`."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import derive
from derive.cli import main
from derive.generated import gamma, michaelis_menten

RANDOM = np.random.default_rng(3)
TABLE = pd.DataFrame(
    {"x": RANDOM.uniform(size=80), "group": ["a", "b"] * 40, "n": RANDOM.integers(5, 30, 80)}
)
TABLE["won"] = RANDOM.binomial(TABLE.n, 0.2 + 0.5 * TABLE.x)
TABLE["cost"] = RANDOM.gamma(3, TABLE.n * np.exp(TABLE.x))


def predict(tmp_path, fit, table, *options):
    fit.save(tmp_path / "fit.json")
    table.to_csv(tmp_path / "new.csv", index=False)
    files = [str(tmp_path / name) for name in ("fit.json", "new.csv")]
    return CliRunner().invoke(main, ["predict", *files, "--json", *options])


def test_categories_offsets_and_a_regressed_shape_are_encoded(tmp_path):
    fit = derive.fit("gamma", TABLE, "cost ~ x + group", offset="log(n)", regress={"shape": "group"})
    new = TABLE.head(4).assign(x=[0.1, np.nan, 0.5, 0.9])
    result = predict(tmp_path, fit, new, "--mean", "--quantile", "0.9", "--interval", "0.5", "--drop-missing")
    found = pd.DataFrame(json.loads(result.stdout))
    law = stats.gamma(found.predicted_shape, scale=found.prediction / found.predicted_shape)
    for name, values in {"mean": law.mean(), "quantile_0.9": law.ppf(0.9)}.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-10)
    ends = found[["lower_0.5", "upper_0.5"]].T
    np.testing.assert_allclose(ends.dropna(axis=1), fit.distribution(new.dropna()).prediction_interval(0.5))
    np.testing.assert_allclose(ends, law.interval(0.5), rtol=0.05)  # but for the error of the estimates
    assert found.iloc[1].isna().all()
    loaded = derive.load(tmp_path / "fit.json").distribution(new.dropna())
    np.testing.assert_allclose(loaded.std(), law.std()[[0, 2, 3]], rtol=1e-10)


def test_a_data_column_is_read_from_where_the_fit_read_it(tmp_path):
    fit = derive.fit("binomial", TABLE, "won ~ x", data={"trials": "n"})
    new, shares = TABLE.assign(trials=1), fit.predict(TABLE)
    for options, trials in (([], TABLE.n), (["--data", "trials=100"], 100), (["--data", "trials"], 1)):
        found = json.loads(predict(tmp_path, fit, new, "--mean", *options).stdout)
        np.testing.assert_allclose(found["mean"], trials * shares)


def test_a_file_from_before_data_columns_were_saved_asks_for_them(tmp_path):
    saved = json.loads(derive.fit("binomial", TABLE, "won ~ x", data={"trials": "n"}).to_json())
    del saved["table"]["data"]
    saved["table"]["version"] = 1
    (tmp_path / "old.json").write_text(json.dumps(saved))
    fit = derive.load(tmp_path / "old.json")
    with pytest.raises(ValueError, match="needs trials for each row"):
        fit.distribution(TABLE)
    np.testing.assert_allclose(
        fit.distribution(TABLE, data={"trials": "n"}).mean(), TABLE.n * fit.predict(TABLE)
    )


def test_saved_fits_of_arrays_and_curves_have_a_distribution(tmp_path):
    X = TABLE[["n"]].to_numpy()
    for module in (gamma, michaelis_menten):
        fit = module.fit(X, 9 * TABLE.n / (TABLE.n + 8) + TABLE.x)
        (tmp_path / "fit.json").write_text(fit.to_json())
        np.testing.assert_allclose(derive.load(tmp_path / "fit.json").distribution(X).mean(), fit.predict(X))


def test_a_fit_with_no_features_needs_no_table():
    found = derive.fit("poisson", TABLE, "won ~ 1").distribution()
    np.testing.assert_allclose(found.cdf([2, 9]), stats.poisson(TABLE.won.mean()).cdf([2, 9]))


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("log_cosh", ["--mean"], "'log_cosh', a model with a plain loss"),
        ("gamma", ["--interval", "95"], "0<x<1"),
        ("gamma", ["--data", "trials=3"], "goes with --mean"),
        ("gamma", ["--mean", "--data", "trials=3"], "no data column of gamma"),
    ],
)
def test_refusals(tmp_path, spec, options, message):
    result = predict(tmp_path, derive.fit(spec, TABLE, "cost ~ x"), TABLE, *options)
    assert result.exit_code == 2 and message in result.output
