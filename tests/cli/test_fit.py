import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from formulaic.parser import DefaultFormulaParser
from sklearn.linear_model import ElasticNet

from derive.generated import gaussian


@pytest.fixture
def data(shell):
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"x": random.uniform(1, 5, 90), "g": random.choice(["b", "a", "c"], 90)})
    frame["k"], frame["w"] = random.choice([2, 10, 4], 90), random.integers(1, 4, 90)
    frame["n"] = random.poisson(frame.w * frame.x)
    frame["y"] = 1 + 2 * frame.x + (frame.g == "c") + random.normal(size=90)
    frame.to_csv("data.csv", index=False)
    return frame


def estimates(fit):
    return [fit["intercept"], *fit["coef"].values()]


def test_features_default_to_all_other_columns_in_file_order(shell, data):
    fit = shell.json("fit gaussian data.csv --target y")
    expected = smf.ols("y ~ x + g + k + w + n", data).fit()
    assert list(fit["coef"]) == ["x", "g[T.b]", "g[T.c]", "k", "w", "n"]
    assert fit["coef"] == pytest.approx(dict(expected.params.drop("Intercept")))
    assert fit["coef_se"] == pytest.approx(dict(expected.bse.drop("Intercept")))
    assert (fit["intercept"], fit["loglik"]) == pytest.approx((expected.params["Intercept"], expected.llf))
    assert "g[T.c]" in shell.run("fit gaussian data.csv --target y").stdout


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("--features W,x --features k", ["w", "x", "k"]),
        ("--exclude g,n --weights w", ["x", "k"]),
        ("--features k --categorical k", ["k[T.4]", "k[T.10]"]),
        ("--features g --no-intercept", ["g[a]", "g[b]", "g[c]"]),
        ("--formula '~ . - g - k' --offset n", ["x", "w"]),
        ("--formula '~ . - `g` - K - n'", ["x", "w"]),
        ("--formula 1", []),
    ],
)
def test_choosing_features(shell, data, options, names):
    assert list(shell.json(f"fit gaussian data.csv --target y {options}")["coef"]) == names


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("y ~ x*g + C(k)", None),
        ("y ~ 0 + g + g:x", None),
        ("y ~ np.log(x) + C(g, Sum) + C(k, Treatment(reference=4))", None),
        ("y ~ bs(x, df=5) + center(w)", None),
        ("y ~ cr(x, df=4, constraints='center')", None),
        ("y ~ (. - g - n)^2", "y ~ (x + k + w)**2"),
        ("y ~ poly(x, 3) + scale(w)", "y ~ x + I(x**2) + I(x**3) + w"),
        (
            "log(y) ~ I((x + w)^2 + 1) + I(g == 'a') + I(x > 3)",
            "np.log(y) ~ I((x + w)**2) + (g == 'a') + I(x > 3)",
        ),
        ("y ~ (X + w + k)^2", "y ~ (x + w + k)**2"),
    ],
)
def test_a_saved_formula_predicts_new_rows_as_statsmodels_does(shell, data, ours, theirs):
    theirs = (theirs or ours).replace("(g == 'a')", "I(g == 'a')")
    shell.run(f'fit gaussian data.csv --formula "{ours}" --save fit.json')
    new = data[data.g != "b"].head(7).drop(columns="y")  # other means, other ranges, and a level too few
    new[new.columns[::-1]].rename(columns=str.upper).to_csv("new.csv", index=False)
    expected = smf.ols(theirs, data).fit().predict(new)
    np.testing.assert_allclose(shell.json("predict fit.json new.csv")["prediction"], expected, rtol=1e-8)


@pytest.mark.parametrize(
    "terms", ["cr(x, df=5)", "cc(x, df=4)", "g*cr(x, df=3)", "0 + g + cr(x, df=4)", "0 + cr(x, df=4)"]
)
@pytest.mark.filterwarnings("ignore:The design matrix is rank")
def test_a_cubic_spline_does_not_repeat_the_intercept(shell, data, terms):
    fit = shell.json(f"fit gaussian data.csv --formula 'y ~ {terms}' --save fit.json")
    expected = smf.ols(f"y ~ {terms}", data).fit()
    assert fit["warnings"] == [] and len(fit["coef"]) + (terms[0] != "0") == expected.model.rank
    assert shell.json("predict fit.json data.csv")["prediction"] == pytest.approx(list(expected.fittedvalues))


def test_formulaic_still_reads_the_columns_of_a_dot_from_the_key_that_is_passed():
    context = {"__formulaic_variables_available__": ["a", "b"]}
    assert list(map(str, DefaultFormulaParser().get_terms("0 + .", context=context).root)) == ["a", "b"]


def test_names_that_python_or_formulaic_would_trip_over(shell, data):
    names = {"x": "net pay (€)", "w": "class", "k": "Sepal.Length", "n": "1", "g": "Intercept"}
    data.rename(columns=names).to_csv("odd.csv", index=False)
    plain = shell.json("fit gaussian data.csv --target y")
    assert estimates(shell.json("fit gaussian odd.csv --target y")) == pytest.approx(estimates(plain))
    odd = "y ~ log(`net pay (€)`) + sqrt(`class`) + log(Sepal.Length) + `1`"
    plain = shell.json("fit gaussian data.csv --formula 'y ~ log(x) + sqrt(w) + log(k) + n'")
    assert estimates(shell.json(f"fit gaussian odd.csv --formula '{odd}'")) == pytest.approx(estimates(plain))


@pytest.mark.parametrize("options", ["--formula 'n ~ x + offset(log(w))'", "--formula n~x --offset log(w)"])
def test_offsets_are_saved(shell, data, options):
    expected = smf.glm("n ~ x", data, family=sm.families.Poisson(), exposure=data.w).fit(cov_type="HC0")
    fit = shell.json(f"fit poisson data.csv {options} --cov robust --save fit.json")
    assert estimates(fit) == pytest.approx(list(expected.params))
    assert fit["coef_se"]["x"] == pytest.approx(expected.bse["x"])
    assert shell.json("predict fit.json data.csv")["prediction"] == pytest.approx(list(expected.fittedvalues))


def test_weights_and_penalties(shell, data):
    fit = shell.json("fit gaussian data.csv --target y --features x,k --weights w --l1 .1 --l2 .1 --cov none")
    expected = ElasticNet(alpha=0.2, tol=1e-12).fit(data[["x", "k"]], data.y, sample_weight=data.w)
    assert estimates(fit) == pytest.approx([expected.intercept_, *expected.coef_])
    assert fit["coef_se"] is None


def test_a_regressed_parameter_is_predicted_too(shell, data):
    shell.run("fit gaussian data.csv --formula y~g --regress sigma=g --save fit.json")
    found, groups = shell.json("predict fit.json data.csv"), data.groupby("g").y
    assert found["prediction"] == pytest.approx(list(groups.transform("mean")))
    assert found["predicted_sigma"] == pytest.approx(list(groups.transform("std", ddof=0)))


def test_censoring_needs_words_or_explained_codes(shell):
    rows = enumerate([0, 0, 0, 1.2, 0.7, 2.9, 3.1, 4.8], 1)
    shell.write("tobit.csv", "x,y,seen\n" + "".join(f"{x},{y},{int(y > 0)}\n" for x, y in rows))
    line = "fit gaussian tobit.csv --target y --censored seen"
    assert "row 2, column 'seen'" in shell.refusal(line)
    fit = shell.json(f"{line} --censor-code 0=left --censor-code 1=exact")
    assert estimates(fit) == pytest.approx([-3.552863, 1.009968])


def test_a_target_of_two_labels(shell, data):
    data.assign(y=np.where(data.n > 5, "yes", "no")).to_csv("data.csv", index=False)
    line = "fit logistic data.csv --target y --features x"
    assert "--positive" in shell.refusal(line)
    assert "no, yes" in shell.refusal(f"{line} --positive Y")
    expected = sm.Logit(data.n > 5, sm.add_constant(data.x)).fit(disp=0).params
    assert estimates(shell.json(f"{line} --positive yes")) == pytest.approx(list(expected))


def test_a_typed_formula_with_a_changed_setting(shell, data):
    line = "fit --loss 'max(t*e, (t-1)*e)' --param t=unit:0.5 data.csv --formula y~1 --fixed t=0.25"
    assert shell.json(f"{line} --save fit.json")["intercept"] == pytest.approx(np.sort(data.y)[22])
    assert shell.json("predict fit.json data.csv")["prediction"][0] == pytest.approx(np.sort(data.y)[22])


def test_gradient_descent_reports_the_tables_units(shell, data):
    line = "fit gaussian data.csv --target y --features x,k --solver gd"
    fit, expected = shell.json(f"{line} --save fit.json --plot fit.png"), smf.ols("y ~ x + k", data).fit()
    assert estimates(fit) == pytest.approx(list(expected.params)) and fit["converged"]
    assert len(fit["history"]) == 200 and fit["history"][-1] == pytest.approx(expected.ssr / 180)
    assert shell.json("predict fit.json data.csv")["prediction"] == pytest.approx(list(expected.fittedvalues))
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    short = shell.run(f"{line} --iterations 5")
    assert "NOT CONVERGED" in short.stdout and "step  cost" in short.stdout and "--iterations" in short.stderr
    assert "diverged" in shell.refusal(f"{line} --alpha 5")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ open('made', 'w')",
        "open('made', 'w') ~ x",
        "y ~ center(open('made', 'w')) ~ x",
        "y ~ {open('made', 'w')}",
        "y ~ np.save('made', x)",
        "y ~ I(x.to_csv('made'))",
        "y ~ bs(x, df=open('made', 'w'))",
        "y ~ C(g, open('made', 'w'))",
        "y ~ I([open('made', 'w') for _ in x])",
    ],
)
def test_a_formula_is_never_executed(shell, data, formula):
    assert "Error" in shell.refusal(f'fit gaussian data.csv --formula "{formula}"')


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("gaussian data.csv", "--target"),
        ("data.csv --target y", "SPEC"),
        ("gausian data.csv --target y", "did you mean `gaussian`"),
        ("box_cox data.csv --target y", "is a transform"),
        ("gaussian absent.csv --target y", "absent.csv"),
        ("gaussian data.csv --loss e^2 --target y", "either"),
        ("gaussian data.csv --target y --features y,x", "cannot also be a feature"),
        ("gaussian data.csv --target g", "row 2, column 'g'"),
        (
            "poisson data.csv --target y",
            "the target 'y' must be whole numbers, the model's support, but row 2",
        ),
        (
            "gaussian data.csv --formula 'y ~ log(x - 9)'",
            "row 2: log(x - 9) is not a finite number where x is",
        ),
        ("gaussian data.csv --formula 'y ~ I(9^9^9 * x)'", "not a finite number"),
        ("gaussian data.csv --formula 'y ~ poly(x, 100000)'", "at most 100"),
        ("gaussian data.csv --formula 'y ~ (x+w+k+n)^50'", "limit"),
        ("gaussian data.csv --formula 'y ~ C(x):C(y+1):C(x+1)'", "target"),
        ("gaussian data.csv --formula 'y ~ C(x):C(x+2):C(x+1)'", "past the limit of 20,000"),
        ("gaussian data.csv --formula 'y ~ log(poly(x, 2))'", "several columns"),
        ("gaussian data.csv --formula 'y ~ x +'", "cannot be read"),
        ("gaussian data.csv --formula 'y ~ x + (1|g)'", "random effects are not fitted. The term C(g)"),
        ("gaussian data.csv --formula 'y ~ (x || `g`)'", "--cluster `g`"),
        ("gaussian data.csv --formula 'y ~ x + x^2'", "I(x^2)"),
        ("gaussian data.csv --formula 'y ~ x*x'", "I(x^2)"),
        ("gaussian data.csv --formula 'y ~ g + x:w:x'", "I(x^2)"),
        ("gaussian data.csv --formula 'y ~ log(x)^2'", "I(log(x)^2)"),
        ("gaussian data.csv --formula 'y ~ g*`x`**3'", "I(`x`^3)"),
        ("gaussian data.csv --formula 'y ~ x^0.5'", "I(x^0.5)"),
        ("gaussian data.csv --formula 'y ~ (x - 1)^2'", "I(x^2)"),
        ("gaussian data.csv --formula y~x --regress sigma=x^2", "I(x^2)"),
        ("gaussian data.csv --formula 'y ~ (x'", "cannot be read"),
        ("gaussian data.csv --formula 'y ~ C(g, Treatment(7))'", "none of the levels a, b, c"),
        ("gaussian data.csv --target y --fixed nu=4", "nu"),
        ("gaussian data.csv --target y --fixed sigma=big", "NAME=NUMBER"),
        ("gaussian data.csv --target y --solver gd --l2 1", "--l2 does not go with"),
        ("gaussian data.csv --target y --alpha 1", "--alpha goes with"),
        ("student_t data.csv --target y --solver gd", "--fixed sigma=VALUE"),
        ("gaussian data.csv --target y --save ./data.csv", "also an input"),
        ("gaussian data.csv --target y --save a.png --plot a.png", "also the file of --save"),
        ("gaussian data.csv --target y --save fit.json --plot fit.doc", ".png"),
        ("gaussian data.csv --target y --save fit.json --plot data.csv/fit.png", "data.csv"),
    ],
)
def test_mistakes(shell, data, options, cause):
    assert cause in shell.refusal(f"fit {options}")


def test_predict_keeps_each_row_in_its_place(shell):
    shell.write("data.csv", "x,g,y\n1,a,3\n2,a,5\n1,b,4\n4,b,10\n")
    shell.run("fit gaussian data.csv --target y --save fit.json")
    shell.write("new.csv", "id,g,x\n007,b,1.50\n008,a,\n009,a,0\n")
    assert "row 3, column 'x'" in shell.refusal("predict fit.json new.csv -o out.csv")
    shell.run("predict fit.json new.csv --drop-missing --append -o out.csv")
    out = pd.read_csv("out.csv", dtype={"id": str, "x": str})
    assert list(out.id) == ["007", "008", "009"] and out.x[0] == "1.50"
    np.testing.assert_allclose(out.prediction, [5, np.nan, 1])
    assert shell.run("predict fit.json data.csv").stdout.startswith("prediction\n")
    assert "already has a column" in shell.refusal("predict fit.json out.csv --append --drop-missing")
    shell.write("new.csv", "g,x\na,1\nz,1\n")
    assert "row 3: g is 'z', which the fit never saw" in shell.refusal("predict fit.json new.csv")


def test_saved_fits_pass_between_python_and_the_command_line(shell, data):
    made = gaussian.fit(data[["w", "x"]], data.y)
    shell.write("python.json", made.to_json())
    assert shell.json("predict python.json data.csv")["prediction"] == pytest.approx(made.predict(data))
    shell.run("fit gaussian data.csv --target y --features w,x --save fit.json")
    assert gaussian.from_json(Path("fit.json").read_text()).coef == pytest.approx(made.coef)
    shell.write("python.json", gaussian.fit(data.x.to_numpy(), data.y).to_json())
    assert "without names" in shell.refusal("predict python.json data.csv")


def test_a_fit_saved_in_version_1_still_predicts(shell, root):
    """It was fitted without noise to y = 2 x^2 + 3 [g is b] + z^3 + u + log(w), which its terms span."""
    shell.write("new.csv", "x,g,z,u,w\n2,b,0.5,0.25,1\n3,a,0.25,0.5,2\n")
    saved = root / "tests/fixtures/v1/known_answers/table_fit.json"
    found = shell.json(f"predict '{saved}' new.csv")["prediction"]
    assert found == pytest.approx([11.375, 18.515625 + np.log(2)])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"poly(x, 2)"', "\"open('made', 'w')\"", "is not allowed"),
        ('"table": {"version": 1', '"table": {"version": 99', "newer release"),
        ('"knots"', '"nodes"', "damaged"),
        ('"levels"', '"labels"', "damaged"),
        ('["a", "b"]', '["b", "a"]', "damaged"),
        ('"derive-fit"', '"other"', "not a saved fit"),
    ],
)
def test_a_changed_file_is_refused_and_never_executed(shell, root, old, new, cause):
    text = (root / "tests/fixtures/v1/known_answers/table_fit.json").read_text()
    assert old in text
    shell.write("fit.json", text.replace(old, new))
    shell.write("new.csv", "x,g,z,u,w\n2,b,0.5,0.25,1\n3,a,0.25,0.5,2\n4,a,0.3,0.4,2\n")
    assert cause in shell.refusal("predict fit.json new.csv")


def test_the_base_install_fits_a_catalog_model_without_sympy_and_names_missing_extras(shell, data):
    script = """
import sys
sys.modules.update(dict.fromkeys(["sympy", "matplotlib", "sklearn", "openpyxl"]))
from click.testing import CliRunner
from derive.cli import main
assert "Example" in CliRunner().invoke(main, "fit --help").output and "pandas" not in sys.modules
for more in ("data.csv --json", "data.csv --plot a.png", "data.xlsx"):
    print(CliRunner().invoke(main, f"fit gaussian {more} --target y").output.replace("\\n", ""))
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).splitlines()
    assert json.loads(lines[0])["converged"]
    assert "derive-mle[plot]" in lines[1] and "derive-mle[tables]" in lines[2]


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="there are no pseudo-terminals here")
def test_progress_shows_only_on_a_terminal(capsys):
    from derive.tables.progress import progress_bar

    ends = os.openpty()
    with open(ends[0]), open(ends[1], "w") as terminal, progress_bar("Fitting", file=terminal) as bar:
        assert not bar.disable
    assert progress_bar("Fitting").disable
