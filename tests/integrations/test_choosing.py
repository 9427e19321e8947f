import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from derive.generated import box_cox, empirical, gamma_to_normal, linear_to_normal, yeo_johnson
from derive.integrations.choosing import choose, slope_report, steep_ranges
from derive.runtime.alerts import FitWarning

RANDOM = np.random.default_rng(0)


def test_a_formula_is_chosen_where_one_fits():
    choice = choose(RANDOM.lognormal(size=600))
    assert choice.name in ("box_cox", "lognormal_to_normal")
    assert f"* {choice.name}" in choice.table()
    assert "does not apply" in {trial.name: trial.note for trial in choice.trials}["beta_to_normal"]


def test_two_modes_need_the_empirical_transform():
    x = np.r_[RANDOM.normal(-5, 1, 300), RANDOM.normal(5, 1, 300), np.nan]
    choice = choose(x, {"yeo_johnson": yeo_johnson, "empirical": empirical})
    assert choice.name == "empirical"
    assert choice.trials[0].distance < 0.2 < choice.trials[1].distance


def test_one_zero_rules_out_a_positive_family():
    choice = choose(np.r_[0, RANDOM.lognormal(size=99)], {"box_cox": box_cox, "yeo_johnson": yeo_johnson})
    assert (choice.name, choice.trials[1].distance) == ("yeo_johnson", None)


@pytest.mark.parametrize(("values", "message"), [([7] * 20, "'age' is constant"), ([1, 2, 3], "too few")])
def test_columns_that_cannot_be_compared(values, message):
    with pytest.raises(ValueError, match=message):
        choose(pd.Series(values, name="age"))


def test_the_worked_example_is_steep_at_both_ends():
    x = linear_to_normal.sample(5000, seed=0)
    low, high = steep_ranges(linear_to_normal.fit(x), x)
    assert low.high < 0.05 and high.low > 0.95
    assert "magnifies noise" in slope_report(linear_to_normal.fit(x), x)


def test_normal_data_is_steep_nowhere():
    x = RANDOM.normal(size=2000)
    assert steep_ranges(yeo_johnson.fit(x), x) == []


def test_rounded_values_next_to_an_end_get_a_transform_that_is_finite_there():
    x = np.random.default_rng(1).gamma(2, 5, 300).round().clip(1)
    choice = choose(x, {"gamma": gamma_to_normal, "box_cox": box_cox, "yeo_johnson": yeo_johnson})
    assert np.isfinite(choice.fitted.transform(0.0))
    assert "may well hold 0" in {trial.name: trial.note for trial in choice.trials}["gamma"]


def test_of_equally_good_candidates_the_finite_one_wins():
    x = np.random.default_rng(1).normal(1000, 50, 200)
    assert choose(x, {"box_cox": box_cox, "yeo_johnson": yeo_johnson}).name == "yeo_johnson"


def test_an_infinite_score_is_announced():
    choice = choose(
        pd.Series(np.random.default_rng(1).gamma(2, size=50), name="rain"), {"g": gamma_to_normal}
    )
    assert "no finite score at or past 0" in choice.table()
    with pytest.warns(FitWarning, match=r"'rain': 1 value\(s\) get an infinite score.*row 1 holds 0"):
        assert choice.fitted.transform([1, 0, np.inf])[1] == -np.inf


def test_a_sparse_column_is_refused():
    with pytest.raises(ValueError, match="sparse matrix"):
        choose(sparse.csr_array(np.arange(20.0)[:, None]))
