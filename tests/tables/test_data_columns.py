"""Data columns and signed classes in a table."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

from derive.cli import main
from derive.generated import binomial

TABLE = pd.DataFrame(
    {"dose": [-2, -1, 1, 2], "dead": [1, 2, 4, 8], "trials": [5, 9, 6, 10], "ill": ["no", "no", "yes", "yes"]}
)
EXPECTED = binomial.fit(TABLE[["dose"]], TABLE.dead, data={"trials": TABLE.trials})


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def written(folder, table):
    table.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def coefficients(*arguments):
    result = run("fit", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["coef"]


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ("trials", []),
        ("litter", ["--data", "trials=litter"]),
        ("count", ["--data", "trials=count"]),
        ("trials", ["--solver", "gd", "--iterations", 500]),
    ],
)
def test_a_data_column_is_found_by_name_and_is_no_feature(tmp_path, column, options):
    path = written(tmp_path, TABLE.drop(columns="ill").rename(columns={"trials": column}))
    found = coefficients("binomial", path, "--target", "dead", *options)
    assert found == pytest.approx({"dose": EXPECTED.coef[0]}, rel=1e-6)


def test_a_typed_formula_names_its_data(tmp_path):
    typed = ["--loss", "w*e^2", "--data", "w=positive:trials", "--formula", "dead ~ dose"]
    weighted = ["--weights", "trials", "--formula", "dead ~ dose"]
    path = written(tmp_path, TABLE)
    assert coefficients(path, *typed) == pytest.approx(coefficients("gaussian", path, *weighted))


def test_a_number_is_a_constant_column(tmp_path):
    found = coefficients(
        "binomial", written(tmp_path, TABLE), "--formula", "dead ~ dose", "--data", "trials=10"
    )
    assert found["dose"] == pytest.approx(binomial.fit(TABLE.dose, TABLE.dead, data={"trials": 10}).coef[0])


def test_a_saved_fit_predicts_without_the_data(tmp_path):
    coefficients(
        "binomial", written(tmp_path, TABLE), "--formula", "dead ~ dose", "--save", tmp_path / "fit.json"
    )
    result = run("predict", tmp_path / "fit.json", written(tmp_path, TABLE[["dose"]]), "--json")
    assert json.loads(result.stdout)["prediction"] == pytest.approx(EXPECTED.predict(TABLE.dose))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="trials"), "say which holds it with --data trials=COLUMN"),
        (TABLE.assign(trials=[5, 9, -6, 10]), "row 4 holds -6"),
    ],
)
def test_faulty_data_is_named_in_the_table_s_terms(tmp_path, table, message):
    result = run("fit", "binomial", written(tmp_path, table), "--formula", "dead ~ dose")
    assert result.exit_code == 2
    assert message in result.output


def test_the_positive_label_of_a_signed_loss_is_1_and_the_other_minus_1(tmp_path):
    options = [written(tmp_path, TABLE), "--formula", "ill ~ dose", "--positive", "no", "--l2", 0.01]
    assert coefficients("hinge", *options) == pytest.approx({"dose": -1})
    refused = run("fit", "--loss", "max(0, 1 - y*mu)", *options)
    assert refused.exit_code == 2
    assert "constant where y = 0" in refused.output
