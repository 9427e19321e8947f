"""`derive.fit` and `derive.load`, on data frames and paths."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import derive
from derive.generated import gaussian
from derive.runtime.alerts import CollinearityWarning
from derive.runtime.result import Fit

RANDOM = np.random.default_rng(2)
DATA = pd.DataFrame({"x": RANDOM.uniform(1, 5, 60), "g": RANDOM.choice(["b", "a", "c"], 60)})
DATA["w"] = RANDOM.integers(1, 4, 60)
DATA["n"] = RANDOM.poisson(DATA.w * DATA.x)
DATA["y"] = 1 + 2 * DATA.x + (DATA.g == "c") + RANDOM.normal(size=60)
DATA.index = DATA.index[::-1] + 100  # rows go by position, whatever their labels
DOSES = ["low", "mid", "high"]


def as_path(frame):
    frame.to_csv("table.csv", index=False)
    return "table.csv"


KINDS = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "dict": lambda frame: frame.to_dict("list"),
    "path": as_path,
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_formula_predicts_new_rows_also_once_saved_or_pickled(shell, kind):
    formula, before = "y ~ bs(x, df=4) + g*center(w)", DATA.copy()
    fit = derive.fit("gaussian", kind(DATA), formula)
    new = DATA[DATA.g != "a"].head(5)[["w", "g", "x"]]
    expected = smf.ols(formula, DATA).fit().predict(new).to_numpy()
    fit.save("fit.json")
    for each in (fit, derive.load("fit.json"), pickle.loads(pickle.dumps(fit))):
        assert isinstance(each, Fit) and each.summary() == fit.summary()
        np.testing.assert_allclose(each.predict(kind(new)), expected)
    assert shell.json(f"predict fit.json {as_path(new)}")["prediction"] == pytest.approx(expected)
    pd.testing.assert_frame_equal(DATA, before)


def test_a_target_with_chosen_features_or_none():
    assert derive.fit(gaussian, DATA, target="y", exclude="n", sample_weight="w").features == (
        "x",
        "g[T.b]",
        "g[T.c]",
    )
    assert derive.fit("gaussian", DATA, target=DATA.y * 2, features=["w", "x"]).features == ("w", "x")
    for plain in (
        derive.fit("gaussian", DATA, "y ~ 1"),
        derive.fit("gaussian", DATA, target="y", features=[]),
    ):
        assert plain.predict() == pytest.approx([DATA.y.mean()])
        assert plain.predict(DATA) == pytest.approx([DATA.y.mean()] * 60)


@pytest.mark.parametrize("as_arrays", [False, True])
def test_options_name_columns_or_are_arrays_that_lose_the_same_rows(as_arrays):
    table = DATA.assign(x=DATA.x.mask(DATA.index == 150))
    options = {"sample_weight": DATA.w, "offset": np.log(DATA.w.to_numpy())}
    with pytest.warns(UserWarning, match="left out 1 of 60 rows, which lack a value: 9"):
        fit = derive.fit(
            "poisson",
            table,
            "n ~ x",
            drop_missing=True,
            **(options if as_arrays else {"sample_weight": "w", "offset": "log(w)"}),
        )
    kept = table.dropna()
    expected = smf.glm(
        "n ~ x", kept, family=sm.families.Poisson(), exposure=kept.w, freq_weights=kept.w
    ).fit()
    assert list(fit.estimates.values()) == pytest.approx(list(expected.params))
    for offset in (np.log(kept.w), "log(w)") if as_arrays else (None,):
        assert fit.predict(kept, offset=offset) == pytest.approx(list(expected.fittedvalues))
    with pytest.raises(ValueError, match="needs offset=" if as_arrays else "leave out offset="):
        fit.predict(kept, offset=None if as_arrays else kept.w)


def test_an_offset_given_as_an_array_is_asked_for_after_loading(shell):
    derive.fit("poisson", DATA, "n ~ 1", offset=np.log(DATA.w)).save("fit.json")
    rate = DATA.n.sum() / DATA.w.sum()
    assert derive.load("fit.json").predict({"w": 2}, offset="log(w)") == pytest.approx([2 * rate])
    assert "no column is known" in shell.refusal(f"predict fit.json {as_path(DATA)}")


@pytest.mark.parametrize("terms", ["g", "~ C(g)", ["g"], pd.get_dummies(DATA.g, drop_first=True).to_numpy()])
def test_another_parameter_is_regressed_on_terms_names_or_a_matrix(terms):
    fit = derive.fit("gaussian", DATA[["g", "y"]], target="y", regress={"sigma": terms})
    spreads = np.log(DATA.groupby("g").y.std(ddof=0))
    assert fit.predictors["sigma"].coef == pytest.approx(list(spreads[1:] - spreads["a"]))
    assert fit.predict({"g": "b"}) == pytest.approx([DATA.y[DATA.g == "b"].mean()])


def test_censoring_by_words_or_codes():
    table = pd.DataFrame({"x": range(1, 9), "y": [0, 0, 0, 1.2, 0.7, 2.9, 3.1, 4.8]})
    by_words = derive.fit("gaussian", table, "y ~ x", censored=["left"] * 3 + ["exact"] * 5)
    codes = {"censored": "seen", "censor_code": {False: "left", True: "exact"}}
    by_codes = derive.fit("gaussian", table.assign(seen=table.y > 0), target="y", **codes)
    for fit in (by_words, by_codes):
        assert [fit.intercept, *fit.coef] == pytest.approx([-3.552863, 1.009968])


def ordered_doses(kind):
    rows = {"dose": DOSES[::-1] * 2, "y": [2.1, 1.1, 0.1, 1.9, 0.9, -0.1]}
    if kind.startswith("polars"):
        table = pl.DataFrame(rows, schema_overrides={"dose": pl.Enum(["none", *DOSES])})
        table.write_parquet("table.parquet")
    else:
        table = pd.DataFrame(rows).astype({"dose": pd.CategoricalDtype(["none", *DOSES], ordered=True)})
        table.to_parquet("table.parquet")
    return "table.parquet" if kind.endswith("file") else table


@pytest.mark.parametrize("kind", ["pandas", "polars", "pandas file", "polars file"])
def test_declared_levels_keep_their_order(shell, kind):
    table = ordered_doses(kind)
    assert derive.fit("gaussian", table, "y ~ C(dose, Poly)").coef == pytest.approx([2**0.5, 0])
    assert derive.fit("gaussian", table, target="y").features == ("dose[T.mid]", "dose[T.high]")


def test_the_order_of_plain_text_must_be_given(shell):
    path = as_path(ordered_doses("pandas"))
    for table in (path, pd.read_csv(path, dtype={"dose": "category"})):
        with pytest.raises(ValueError, match="nothing declares one for high, low, mid"):
            derive.fit("gaussian", table, "y ~ C(dose, Poly)")
    derive.fit("gaussian", path, f"y ~ C(dose, Poly, levels={DOSES})").save("fit.json")
    assert derive.load("fit.json").coef == pytest.approx([2**0.5, 0])
    assert derive.load("fit.json").predict({"dose": "mid"}) == pytest.approx([1])
    with pytest.raises(ValueError, match="lack 'high'"):
        derive.fit("gaussian", path, "y ~ C(dose, levels=['low', 'mid'])")


@pytest.mark.parametrize("words", [DOSES, ["low", "high"]])
def test_words_are_ordered_classes_only_in_a_declared_order(shell, words):
    codes = np.digitize(DATA.x + np.cos(np.arange(60)), [2.5, 3.5][: len(words) - 1])
    table = pd.DataFrame({"x": DATA.x, "y": pd.Categorical(np.array(words)[codes])})
    table.to_parquet("table.parquet")
    in_polars = pl.from_pandas(table)
    for given in (table, in_polars, "table.parquet", as_path(table)):
        with pytest.raises(ValueError, match="no declared order"):
            derive.fit("ordered_logit", given, "y ~ x")
    expected = derive.fit("ordered_logit", table.assign(y=codes), "y ~ x").coef
    in_pandas = table.assign(y=table.y.cat.set_categories(words, ordered=True))
    for given in (in_pandas, in_polars.cast({"y": pl.Enum(words)})):
        assert derive.fit("ordered_logit", given, "y ~ x").coef == pytest.approx(expected)
    line = "fit ordered_logit table.csv --target y"
    assert "levels" in shell.refusal(line)
    assert shell.json(f"{line} --levels {','.join(words)}")["coef"]["x"] == pytest.approx(expected[0])


@pytest.mark.parametrize(
    "target",
    [DATA.y, np.log(DATA.y), DATA.y.to_numpy(), np.log(DATA.y.to_numpy()), DATA.y > 7, (DATA.y - 7) ** 2],
)
@pytest.mark.parametrize("formula", [None, "~ ."])
def test_the_column_that_an_array_target_came_from_is_no_feature(target, formula):
    with pytest.warns(UserWarning, match=r"left out of the features.*'y' \(which the target"):
        fit = derive.fit("gaussian", DATA[["x", "y"]], formula, target=target)
    assert fit.coef == pytest.approx(np.polyfit(DATA.x, np.asarray(target, float), 1)[:1])


@pytest.mark.filterwarnings("error:left out")
def test_a_column_that_only_lent_the_target_its_name_is_a_feature():
    assert derive.fit("gaussian", DATA[["x"]], target=2 * DATA.x + np.cos(np.arange(60))).features == ("x",)


@pytest.mark.parametrize(
    ("name", "codes"),
    [("id", "{:03d}"), ("code", "{:03d}"), ("patient_id", "{}"), ("ID", "A{}"), ("Unnamed: 0", "{}")],
)
def test_an_identifier_is_a_feature_only_if_it_is_named(shell, name, codes):
    table = DATA[["x", "y"]].assign(**{name: [codes.format(row) for row in range(60)]})
    for given in (table, as_path(table)):
        with pytest.warns(UserWarning, match=rf"'{name}' \(an identifier"):
            assert derive.fit("gaussian", given, target="y").features == ("x",)
    assert shell.run(f"fit gaussian table.csv --formula 'y ~ . - `{name}`'").stderr == ""
    if codes[0] != "A":
        assert list(shell.json(f"fit gaussian table.csv --target y --features '{name}'")["coef"]) == [name]


def test_large_integers_beside_a_gap_stay_apart():
    groups = np.arange(60) % 6
    columns = {"x": DATA.x.tolist(), "y": DATA.y.tolist(), "g": [None, *(2**60 + groups[1:]).tolist()]}
    small = pd.DataFrame(columns).assign(g=groups)[1:]
    errors = smf.ols("y ~ x", small).fit(cov_type="cluster", cov_kwds={"groups": small.g}).bse
    frame = pl.DataFrame(columns)
    with pytest.warns(UserWarning, match="left out 1 of 60 rows"):
        for table, cluster in [(frame, "g"), (frame, frame["g"]), (frame.to_arrow(), "g"), (columns, "g")]:
            fit = derive.fit("gaussian", table, "y ~ x", cluster=cluster, cov="HC1", drop_missing=True)
            assert fit.coef_se == pytest.approx([errors["x"]])
            assert len(derive.fit("gaussian", table, "y ~ C(g)", drop_missing=True).coef) == 5


def test_numbers_declared_as_categories_or_text_are_dummies(shell):
    table = pd.DataFrame({"k": [10, 2, 4] * 2, "y": [5, 1, 9, 5.2, 1.2, 9.2]})
    table.astype({"k": "category"}).to_parquet("table.parquet")
    for given in (table.astype({"k": "category"}), table.astype({"k": str}), "table.parquet"):
        fit = derive.fit("gaussian", given, "y ~ k")
        assert dict(zip(fit.features, fit.coef, strict=True)) == pytest.approx({"k[T.4]": 8, "k[T.10]": 4})
    table.astype({"k": str}).to_parquet("table.parquet")
    with pytest.warns(UserWarning, match="text in column 'k' is read as numbers"):
        derive.fit("gaussian", "table.parquet", "y ~ k")


@pytest.mark.parametrize("formula", ["y ~ g*h", "y ~ 0 + g:h"])
def test_a_cell_that_the_data_lack_is_named(shell, formula):
    table = {"g": list("aaaabb"), "h": list("uuvvuu"), "y": [1, 1.2, 3, 3.2, 10, 10.2]}
    with pytest.warns(CollinearityWarning):
        derive.fit("gaussian", table, formula).save("fit.json")
    new = pd.DataFrame({"g": ["a", "b", "b"], "h": ["v", "v", "u"]})
    with pytest.warns(CollinearityWarning, match="prediction for row 1:"):
        assert derive.load("fit.json").predict(new) == pytest.approx([3.1, np.nan, 10.1], nan_ok=True)
    result = shell.run(f"predict fit.json {as_path(new)} --interval 0.9")
    assert "prediction for row 3:" in result.stderr and result.stderr.count("Warning") == 1
    assert result.stdout.splitlines()[2] == ",,"
    assert shell.run(f"predict fit.json {as_path(pd.DataFrame(table))}").stderr == ""


def test_gradient_descent_names_such_a_cell_too():
    table = {"g": list("aaaabb"), "h": list("uuvvuu"), "y": [1, 1.2, 3, 3.2, 10, 10.2]}
    with pytest.warns(CollinearityWarning, match="prediction for row 0:"):
        derive.fit("gaussian", table, "y ~ g*h", solver="gd").predict({"g": "b", "h": "v"})


def test_load_reads_what_to_json_wrote(shell):
    line = np.polyval(np.polyfit(DATA.x, DATA.y, 1), DATA.x)
    for X in (DATA[["x"]], DATA.x.to_numpy()):
        shell.write("fit.json", gaussian.fit(X, DATA.y).to_json())
        assert derive.load("fit.json").predict(X) == pytest.approx(line)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "target='COLUMN'"),
        ({"target": "z"}, "the table has no column 'z'"),
        ({"target": "y", "weights": "w"}, "no option 'weights'"),
        ({"target": "y", "sample_weight": [1, 2]}, "sample_weight has 2 rows, but the table has 60"),
        ({"target": "y", "sample_weight": -DATA.w}, "sample_weight must not be negative, but row 0"),
        ({"target": "y", "offset": DATA.x.shift()}, "row 0, column '<offset>'.*drop_missing=True"),
        ({"target": "y", "sample_weight": DATA.w.sort_values()}, "in another order"),
        ({"target": "y", "censored": "w"}, "censor_code={1: 'exact', 0: 'right'}"),
        ({"target": "y", "header_row": 2}, "header_row= says how to read a file"),
        ({"target": "y", "solver": "gd", "l2": 1}, "l2= does not go with solver='gd'"),
        ({"target": "y", "formula": "~ x", "features": "x"}, "give one of them"),
    ],
)
def test_mistakes_are_told_in_pythons_terms(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause) as error:
        derive.fit("gaussian", DATA, **options)
    assert "--" not in str(error.value)


def test_a_file_is_read_as_the_options_say(shell):
    shell.write("table.csv", "x;y\n1;1,500\n2;2,500\n4;5\n")
    with pytest.raises(ValueError, match="row 2, column 'y'.*decimal=','"):
        derive.fit("gaussian", "table.csv", "y ~ 1")
    assert derive.fit("gaussian", "table.csv", "y ~ 1", decimal=",").intercept == pytest.approx(3)
    with pytest.raises(TypeError, match="pandas or polars DataFrame"):
        derive.fit("gaussian", np.ones((3, 2)), "y ~ 1")


def test_tables_with_no_rows_one_row_or_numbered_columns():
    fit = derive.fit("gaussian", pd.DataFrame(DATA[["y", "x"]].to_numpy()), target=0)
    assert fit.coef == pytest.approx(np.polyfit(DATA.x, DATA.y, 1)[:1])
    assert fit.predict({1: []}).shape == (0,)
    with pytest.raises(TypeError, match="for one row"):
        fit.predict(DATA.iloc[0])
    with pytest.raises(ValueError, match="the table has no rows"):
        derive.fit("gaussian", DATA.head(0), "y ~ x")


def test_importing_derive_stays_light():
    script = "import sys, derive; print([m for m in ('numpy', 'pandas', 'sympy') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).strip() == "[]"
