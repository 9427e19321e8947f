"""The options that curves, classes and ordered classes take from a table, against the same on arrays."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import derive
from derive.cli import main
from derive.generated import michaelis_menten, ordered_logit, softmax

RNG = np.random.default_rng(0)
ROWS = 150
LEVELS = ["poor", "fair", "good"]
TABLE = pd.DataFrame(RNG.normal(size=(ROWS, 4)), columns=["x", "u", "v", "w"])
TABLE[["bus", "car", "walk"]] = RNG.poisson(2, (ROWS, 3))
TABLE["conc"] = RNG.uniform(0.2, 10, ROWS)
TABLE["rate"] = 5 * TABLE.conc / (2 + TABLE.conc) + TABLE.u + RNG.normal(0, 0.2, ROWS)
PLACES = np.digitize(TABLE.x + RNG.logistic(size=ROWS), [-1, 1])
TABLE["grade"] = np.take(LEVELS, PLACES)
COUNTS, OFFSETS = ["bus", "car", "walk"], ["u", "v", "w"]


@pytest.fixture
def through_files(tmp_path):
    """Return what fits a table by the command, and gives the saved fit with the command's predictions."""

    def run(spec, table, *options):
        data, saved, output = (str(tmp_path / name) for name in ("data.csv", "fit.json", "out.csv"))
        table.to_csv(data, index=False)
        for arguments in (
            ["fit", spec, data, *options, "--save", saved],
            ["predict", saved, data, "-o", output],
        ):
            result = CliRunner().invoke(main, arguments)
            assert result.exit_code == 0, result.output
        return derive.load(saved), pd.read_csv(output)

    return run


def test_a_curve_takes_an_offset_and_options_by_name(through_files):
    options = "--target rate --offset u --bounds K=,1.8 --start Vmax=4 --l2 0.01 --penalty-factor Vmax=1"
    fit, predicted = through_files("michaelis_menten", TABLE, *options.split())
    expected = michaelis_menten.fit(
        TABLE, TABLE.rate, offset=TABLE.u, bounds={"K": (None, 1.8)}, l2=0.01, penalty_factor={"Vmax": 1}
    )
    assert fit.estimates == pytest.approx(expected.estimates, rel=1e-7)
    assert predicted.prediction.to_numpy() == pytest.approx(expected.predict(TABLE, offset=TABLE.u), rel=1e-6)


def test_cross_validation_picks_the_penalty_of_a_curve():
    fit = derive.fit(
        "michaelis_menten", TABLE, target="rate", offset="u", regress={"Vmax": "x + v"}, cv=3, l1=[1, 0.01]
    )
    assert list(fit.path.params) == ["Vmax.x", "Vmax.v"] and fit.l1 == 1 and fit.estimates["Vmax.v"] == 0


def test_classes_take_columns_of_counts_and_of_offsets(through_files):
    options = ["--formula", "cbind(bus, car, walk) ~ x", "--offset", "u,v,w", "--fixed", "car.x=0.5"]
    fit, predicted = through_files("softmax", TABLE, *options)
    expected = softmax.fit(TABLE[["x"]], TABLE[COUNTS], offset=TABLE[OFFSETS], fixed={"car.x": 0.5})
    assert fit.estimates == pytest.approx(expected.estimates, rel=1e-8)
    shares = expected.predict(TABLE[["x"]], offset=TABLE[OFFSETS])
    assert predicted[[f"probability_{name}" for name in COUNTS]].to_numpy() == pytest.approx(shares)


@pytest.mark.parametrize("target", [COUNTS, "bus,car,walk", TABLE[COUNTS]], ids=["list", "text", "frame"])
def test_counts_and_offsets_in_python(target):
    offsets = TABLE[OFFSETS].to_numpy()
    fit = derive.fit("softmax", TABLE, target=target, features="x", offset=offsets)
    expected = softmax.fit(TABLE[["x"]], TABLE[COUNTS], offset=offsets)
    assert fit.classes.tolist() == COUNTS
    assert fit.predict(TABLE, offset=offsets) == pytest.approx(expected.predict(TABLE[["x"]], offset=offsets))


@pytest.mark.parametrize("levels", [LEVELS, [1, 2, 10]])
def test_ordered_classes_take_ranges_and_a_regressed_scale(through_files, levels):
    ends = np.array(levels, object)[np.c_[PLACES - 1, PLACES]]  # (low, high], as for any interval
    ends[PLACES == 0, 0] = -np.inf
    ends[(PLACES > 0) & (np.arange(ROWS) < 40)] = levels[0], np.inf
    table = (
        TABLE[["x", "u"]].assign(low=ends[:, 0], high=ends[:, 1]).map(lambda v: "" if v == np.inf else str(v))
    )
    options = "--target low,high --censored interval --features x --regress scale=u --levels"
    fit, predicted = through_files("ordered_logit", table, *options.split(), ",".join(map(str, levels)))
    scale = {"scale": TABLE[["u"]]}
    expected = ordered_logit.fit(TABLE[["x"]], ends, censored="interval", levels=levels, regress=scale)
    assert fit.classes.tolist() == levels and fit.estimates == pytest.approx(expected.estimates, rel=1e-8)
    shares = expected.predict(TABLE[["x"]], regress=scale)
    assert predicted[[f"probability_{level}" for level in levels]].to_numpy() == pytest.approx(shares)
