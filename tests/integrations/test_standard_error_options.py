"""Clusters and types of weight reach the fit from Dask, scikit-learn and the command line."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner

from derive.cli import main
from derive.generated import huber
from derive.integrations.dask import fit
from derive.integrations.sklearn import Regressor
from tests.runtime.fits import simulated

X, y = simulated("gaussian")
ROWS = {
    "sample_weight": np.linspace(0.5, 2, len(y)),
    "cluster": np.char.add("g", (np.arange(300) % 30).astype(str)),
}
PEER = sm.WLS(y, sm.add_constant(X), ROWS["sample_weight"])
CLUSTERED = PEER.fit(cov_type="cluster", cov_kwds={"groups": np.arange(300) % 30}).bse[1:]


def chunked(values):
    return da.from_array(values, chunks=100)


def test_dask_joins_clusters_across_partitions():
    spread = {name: chunked(values) for name, values in ROWS.items()}
    assert fit(
        "gaussian", chunked(X), chunked(y), weight_type="precision", **spread
    ).coef_se == pytest.approx(CLUSTERED)
    assert fit(huber, chunked(X), chunked(y), cov="HC3").cov == pytest.approx(huber.fit(X, y, cov="HC3").cov)


def test_scikit_learn():
    assert Regressor(cov="auto", weight_type="sampling").fit(X, y, **ROWS).fit_.coef_se == pytest.approx(
        CLUSTERED
    )


def test_the_command_line(tmp_path):
    pd.DataFrame(X, columns=list("abc")).assign(y=y, **ROWS).to_csv(tmp_path / "data.csv", index=False)
    command = ["fit", "gaussian", str(tmp_path / "data.csv"), "--target", "y", "--json"]
    command += ["--weights", "sample_weight", "--weight-type", "sampling"]
    for options, expected in {
        "--cluster cluster": CLUSTERED,
        "--exclude cluster --cov HC3": PEER.fit(cov_type="HC3").bse[1:],
    }.items():
        report = json.loads(CliRunner().invoke(main, command + options.split()).stdout)
        assert list(report["coef_se"].values()) == pytest.approx(expected)
