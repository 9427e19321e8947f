"""Intervals, events and truncation, named as a table's columns."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import derive
from derive.cli import main
from derive.generated import weibull

TABLE = pd.DataFrame(
    {
        "low": [0, 2, 3, 5, 4, 7, 6, 9, 2, 8],
        "high": [3, 2, 6, np.inf, 5, 9, 6, np.inf, 4, 12],
        "entry": [0, 1, 0, 2, 1, 0, 3, 1, 0, 2],
        "x": [0.1, 0.4, 0.2, 0.9, 0.5, 0.7, 0.3, 1.0, 0.6, 0.8],
    }
)
EXPECTED = weibull.fit(
    TABLE[["x"]], TABLE[["low", "high"]], censored="interval", truncated=(TABLE.entry, None)
)


@pytest.mark.parametrize(
    "target",
    [
        {"target": ("low", "high")},
        {"formula": "cbind(low, high) ~ x"},
        {"target": TABLE[["low", "high"]].to_numpy(), "features": ["x"]},
    ],
)
def test_intervals_in_python(target):
    fit = derive.fit("weibull", TABLE, **target, censored="interval", truncated=("entry", None))
    assert fit.estimates == pytest.approx(EXPECTED.estimates)


def fitted(tmp_path, table, line):
    table.to_csv(path := tmp_path / "t.csv", index=False)
    result = CliRunner().invoke(main, ["fit", "weibull", str(path), "--json", *line.split()])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("open_end", [np.inf, np.nan])
def test_intervals_on_the_command_line(tmp_path, open_end):
    line = f"--target low,high --censored interval --truncated entry, --save {tmp_path / 'fit.json'}"
    assert fitted(tmp_path, TABLE.replace(np.inf, open_end), line)["loglik"] == pytest.approx(EXPECTED.loglik)
    assert derive.load(tmp_path / "fit.json").predict(TABLE) == pytest.approx(EXPECTED.predict(TABLE))


def test_events_on_the_command_line(tmp_path):
    table = pd.DataFrame({"time": TABLE.low + 1, "died": np.isfinite(TABLE.high), "x": TABLE.x})
    expected = weibull.fit(table.x, table.time, event=table.died, truncated=(0.5, 50))
    found = fitted(tmp_path, table, "--target time --event died --truncated 0.5,50")
    assert found["loglik"] == pytest.approx(expected.loglik)


def test_a_plot_of_intervals(tmp_path):
    fitted(
        tmp_path,
        TABLE,
        f"--target low,high --censored interval --truncated entry --plot {tmp_path / 'a.png'}",
    )
    assert (tmp_path / "a.png").stat().st_size > 10_000


def test_one_column_is_no_interval():
    with pytest.raises(ValueError, match="columns of both ends"):
        derive.fit("weibull", TABLE, target="low", censored="interval")
