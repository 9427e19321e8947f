"""`regress={"K": "0 + group"}`. The numbers are those of R's nls, anova and AIC on its Puromycin data."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import derive
from derive.cli.fit import fit as fit_command
from derive.generated import gaussian
from derive.integrations.plots import plot_curve
from tests.questions.test_quantity import CONC, RATE

TABLE = pd.DataFrame(
    {
        "conc": np.r_[CONC, CONC[:-1]],
        "rate": np.r_[RATE, 67, 51, 84, 86, 98, 115, 131, 124, 144, 158, 160],
        "state": ["treated"] * 12 + ["untreated"] * 11,
    }
)
CURVE = {"curve": "V*conc/(K + conc)"}
APART = {"V": "0 + state", "K": "state - 1"}
NAMES = ["V.state[treated]", "V.state[untreated]", "K.state[treated]", "K.state[untreated]"]
ESTIMATES = np.array([212.6837431, 160.2800464, 0.06412128165, 0.04770818481])
V, K = np.repeat(ESTIMATES.reshape(2, 2), [12, 11], axis=1)
FITTED = V * TABLE.conc / (K + TABLE.conc)


@pytest.fixture(scope="module")
def fit():
    return derive.fit(CURVE, TABLE, "rate ~ conc", regress=APART)


def test_each_level_has_its_own_coefficient(fit):
    assert fit.names == [*NAMES, "sigma"]
    np.testing.assert_allclose([fit.estimates[name] for name in NAMES], ESTIMATES, rtol=1e-6)
    errors = [fit.standard_errors[name] for name in NAMES]
    np.testing.assert_allclose(errors, [6.608094, 6.896014, 0.007876792, 0.008281156], rtol=1e-4)


def test_a_ratio_of_potencies(fit):
    ratio = derive.quantity(fit, "`K.state[treated]`/`K.state[untreated]`")
    assert ratio.estimate == pytest.approx(1.344031049, rel=1e-6)
    assert ratio.se == pytest.approx(0.2858080, rel=1e-4)


def test_the_levels_are_tested_against_one_curve(fit):
    pooled = derive.fit(CURVE, TABLE, "rate ~ conc")
    test = derive.anova(pooled, fit)
    assert (test.statistic, test.df, test.df_resid) == (pytest.approx(24.13767, rel=1e-6), 2, 19)
    table = derive.compare({"pooled": pooled, "apart": fit})
    np.testing.assert_allclose([*table.aic, table.bic["apart"]], [178.6001159, 203.6802750, 184.2775870])


def test_the_fit_predicts_and_is_drawn_after_saving(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded = derive.load(tmp_path / "fit.json")
    assert loaded.estimates == fit.estimates
    np.testing.assert_allclose(loaded.predict(TABLE), FITTED, rtol=1e-6)
    np.testing.assert_allclose(loaded.distribution(TABLE[12:]).ppf(0.5), FITTED[12:], rtol=1e-6)
    lines = plot_curve(loaded, TABLE).axes[0].lines
    assert [line.get_label() for line in lines] == ["state[treated]", "state[untreated]"]
    for line, (most, half) in zip(lines, ESTIMATES.reshape(2, 2).T, strict=True):
        conc, rate = line.get_data()
        np.testing.assert_allclose(rate, most * conc / (half + conc), rtol=1e-6)


def test_a_second_column_gives_a_line_for_each_of_few_values_and_else_a_mark_for_each_row():
    inhibited = {"curve": "V*conc/(K + conc)/(1 + k*dose)"}
    table = TABLE.assign(dose=np.where(TABLE.state == "treated", 0, 2.5))
    lines = plot_curve(derive.fit(inhibited, table, target="rate"), table, along="conc").axes[0].lines
    assert [line.get_label() for line in lines] == ["dose = 0", "dose = 2.5"]
    table["dose"] += np.linspace(0, 0.1, len(table))
    fit = derive.fit(inhibited, table, target="rate")
    (marks,) = plot_curve(fit, table, along="conc").axes[0].lines
    np.testing.assert_allclose(marks.get_ydata(), fit.predict(table))


def test_a_formula_with_no_target_is_not_taken_for_the_columns_of_a_curve():
    with pytest.raises(ValueError, match="name the target"):
        derive.fit({"curve": "V*conc/(K + dose)"}, TABLE.assign(dose=1.0), "rate")


def test_profiles_are_those_of_confint():
    found = derive.profile_intervals(CURVE, TABLE, "rate ~ conc", regress=APART)
    expected = [(198.8888, 227.4556), (145.8528, 176.2802), (0.048561, 0.083542), (0.031587, 0.069659)]
    np.testing.assert_allclose([found[name] for name in NAMES], expected, rtol=3e-4)  # R interpolates


def test_a_level_may_be_held():
    held = derive.fit(CURVE, TABLE, "rate ~ conc", regress=APART, fixed={NAMES[2]: 0.05})
    assert [held.estimates[name] for name in NAMES[2:]] == pytest.approx([0.05, ESTIMATES[3]], rel=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_a_spread_for_each_level_needs_no_start_in_any_unit(unit):
    Z, y = pd.get_dummies(TABLE.state).to_numpy(float), unit * TABLE.rate
    found = gaussian.fit(Z[:, 1], y, regress={"sigma": Z}, fixed={"sigma.intercept": None})
    assert found.names == ["intercept", "x0", "sigma.x0", "sigma.x1"]
    np.testing.assert_allclose(np.exp(found.predictors["sigma"].coef), y.groupby(TABLE.state).std(ddof=0))


def test_the_command_takes_it(tmp_path):
    TABLE.to_csv(tmp_path / "rates.csv", index=False)
    words = ["michaelis_menten", str(tmp_path / "rates.csv"), "--formula", "rate ~ conc", "--json"]
    words += ["--regress", "Vmax=0 + state", "--regress", "K=0 + state"]
    words += ["--quantity", "ratio=exp(`K.state[treated]` - `K.state[untreated]`)"]
    report = json.loads(CliRunner().invoke(fit_command, words).output)
    assert report["quantities"]["ratio"]["estimate"] == pytest.approx(1.344031049, rel=1e-6)


def test_what_has_no_meaning_is_refused():
    with pytest.raises(ValueError, match="nothing to estimate"):
        derive.fit("gaussian", TABLE, "rate ~ conc", regress={"sigma": "0"})
    with pytest.raises(ValueError, match="cuts already"):
        derive.fit("ordered_logit", TABLE, "conc ~ rate", regress={"scale": "0 + state"})
