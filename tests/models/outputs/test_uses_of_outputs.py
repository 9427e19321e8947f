"""A model with a list in `predicts`, in tables, on the command line and in other libraries."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import derive
from derive.cli import main
from derive.generated import gaussian
from derive.integrations.modules import model_module
from tests.models.outputs import specs

X, Y = specs.rows(100)
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})


def expected():
    fit = gaussian.fit(X, Y, regress={"sigma": X})
    return np.c_[fit.predict(X), fit.predictors["sigma"].predict(X)]


def test_a_fit_of_a_table_is_saved_and_predicts_every_output(tmp_path):
    derive.fit(specs.GAUSSIAN, TABLE, "y ~ a + b").save(tmp_path / "fit.json")
    fit = derive.load(tmp_path / "fit.json")
    assert fit.names[2:4] == ["mu.b", "sigma.intercept"]
    np.testing.assert_allclose(fit.predict(TABLE), expected())
    np.testing.assert_allclose(fit.distribution(TABLE).std(), expected()[:, 1])


def test_the_commands_write_a_column_for_each_output(tmp_path):
    data, saved = str(tmp_path / "data.csv"), str(tmp_path / "fit.json")
    TABLE.to_csv(data, index=False)
    spec = ["--family", "gaussian", "--predicts", "mu,sigma"]
    fitted = CliRunner().invoke(main, ["fit", *spec, data, "--target", "y", "--json", "--save", saved])
    assert json.loads(fitted.stdout)["outputs"] == {"mu": "identity", "sigma": "log"}
    predicted = pd.read_csv(io.StringIO(CliRunner().invoke(main, ["predict", saved, data, "--mean"]).stdout))
    assert list(predicted) == ["prediction", "predicted_sigma", "mean"]
    np.testing.assert_allclose(predicted, expected()[:, [0, 1, 0]])


@pytest.mark.slow
def test_a_plot_shows_the_residuals_of_each_row_s_own_distribution():
    from derive.integrations.plots import plot_residuals

    figure = plot_residuals(model_module(specs.GAUSSIAN).fit(X, Y), X, Y)
    mu, sigma = expected().T
    np.testing.assert_allclose(figure.axes[0].collections[0].get_offsets(), np.c_[mu, (Y - mu) / sigma])


@pytest.mark.slow
def test_what_takes_one_output_refuses_several():
    from derive.integrations.sklearn import Regressor

    for use in (
        lambda: Regressor(specs.GAUSSIAN).fit(X, Y),
        lambda: derive.fit(specs.GAUSSIAN, TABLE, target="y", solver="gd"),
    ):
        with pytest.raises(ValueError, match="several outputs"):
            use()
