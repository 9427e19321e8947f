"""Input that could be taken for something else is read rightly, or refused with its cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import derive
from derive.generated import (
    gamma,
    gaussian,
    logistic,
    negative_binomial,
    ordered_logit,
    poisson,
    softmax,
)
from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RANDOM.normal(size=200), "z": RANDOM.normal(size=200)})
TABLE["y"] = 1 + 2 * TABLE.x + RANDOM.normal(size=200)
TABLE["grade"] = np.digitize(TABLE.y, [0, 2])
WORDS = np.array(["low", "mid", "high"])[TABLE.grade]


@pytest.mark.parametrize(
    ("module", "columns", "target", "options"),
    [
        (gamma, ["shape", "z"], np.exp(TABLE.y), {}),
        (gaussian, ["sigma", "intercept"], TABLE.y, {}),
        (gaussian, ["x", "x"], TABLE.y, {}),
        (gaussian, ["sigma.z", "sigma.intercept"], TABLE.y, {"regress": {"sigma": TABLE[["z"]]}}),
        (ordered_logit, ["cut_0", "cut_1"], TABLE.grade, {}),
        (softmax, ["intercept", "intercept"], TABLE.grade, {}),
    ],
)
def test_a_column_that_bears_another_name_loses_nothing(module, columns, target, options):
    X = TABLE[["x", "z"]]
    fit, plain = module.fit(X.set_axis(columns, axis=1), target, **options), module.fit(X, target, **options)
    assert len(set(fit.names)) == len(fit.names)
    assert list(fit.estimates.values()) == list(plain.estimates.values())


def test_a_table_whose_column_is_named_as_a_parameter():
    table = pd.DataFrame({"shape": TABLE.x, "y": np.exp(TABLE.y)})
    fit = derive.fit("gamma", table, "y ~ shape")
    assert fit.estimates == {"intercept": fit.intercept, "shape (column)": fit.coef[0], **fit.params}
    plain = gamma.distribution(gamma.fit(TABLE.x, table.y), TABLE.x)
    np.testing.assert_allclose(fit.distribution(table).mean_se(), plain.mean_se())


@pytest.mark.parametrize(
    "y",
    [
        WORDS,
        np.where(TABLE.grade > 0, "high", "low"),
        pd.Series(WORDS, dtype="category"),
        pd.Categorical(WORDS, categories=pd.unique(WORDS)),
        pl.Series(WORDS, dtype=pl.Categorical),
    ],
)
def test_words_with_no_declared_order_are_refused(y):
    with pytest.raises(ValueError, match="no declared order.*levels"):
        ordered_logit.fit(TABLE.x, y)


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical(WORDS, ["low", "mid", "high"], ordered=True),
        pl.Series(WORDS, dtype=pl.Enum(["low", "mid", "high"])),
    ],
)
def test_a_declared_order_holds(y):
    assert ordered_logit.fit(TABLE.x, y).coef == pytest.approx(ordered_logit.fit(TABLE.x, TABLE.grade).coef)


@pytest.mark.parametrize(
    "call",
    [
        lambda shuffled: gaussian.fit(shuffled[["x"]], TABLE.y),
        lambda shuffled: gaussian.fit(TABLE[["x"]], TABLE.y, sample_weight=shuffled.grade),
        lambda shuffled: gaussian.fit(TABLE.x.to_numpy(), TABLE.y, regress={"sigma": shuffled[["z"]]}),
        lambda shuffled: softmax.fit(shuffled[["x"]], TABLE.grade),
        lambda shuffled: ordered_logit.fit(shuffled[["x"]], TABLE.grade),
        lambda shuffled: gaussian.fit(TABLE.x, TABLE.y, offset=TABLE.z).predict(shuffled.x, offset=TABLE.z),
    ],
)
def test_pandas_rows_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match="same index in different orders"):
        call(TABLE.sort_values("x"))


def test_unrelated_indexes_pair_by_position():
    fit = gaussian.fit(TABLE[["x"]].set_axis(TABLE.index + 500), TABLE.y)
    assert fit.coef[0] == pytest.approx(np.polyfit(TABLE.x, TABLE.y, 1)[0])


@pytest.mark.parametrize("loss", ["max(0, -y*mu)", "max(0, -y*mu)^2"])
def test_a_loss_with_no_margin_is_refused(loss):
    with pytest.raises(ValueError, match="the minimum is W = 0"):
        derive.build({"loss": loss, "support": "signed"}).fit([1, 2, 3, 4], [-1, 1, -1, 1])


@pytest.mark.parametrize(("module", "fixed"), [(poisson, {}), (negative_binomial, {"theta": 1e12})])
def test_a_row_with_no_exposure_and_no_events_says_nothing(module, fixed):
    offset = np.r_[-np.inf, np.log([1, 2, 1, 3, 2])]
    fit = module.fit(None, [0, 1, 3, 2, 7, 2], offset=offset, fixed=fixed)
    assert fit.intercept == pytest.approx(np.log(15 / 9)) and fit.n_obs == 5
    with pytest.raises(ValueError, match="offset must be finite, but has -inf in row 0"):
        module.fit(None, [1, 1, 3, 2, 7, 2], offset=offset, fixed=fixed)


def test_proportions_are_sent_to_binomial():
    with pytest.raises(ValueError, match="`binomial`"):
        logistic.fit([1, 2, 3], [0.2, 0.5, 1])


def test_a_collinear_column_leaves_the_errors_of_the_cuts():
    with pytest.warns(CollinearityWarning):
        errors = ordered_logit.fit(np.c_[TABLE.x, 2 * TABLE.x], TABLE.grade).standard_errors
    assert np.isnan(errors.pop("x1"))
    assert errors == pytest.approx(ordered_logit.fit(TABLE.x.to_numpy(), TABLE.grade).standard_errors)


@pytest.mark.parametrize("module", [poisson, softmax, ordered_logit])
def test_predictions_from_a_fit_that_did_not_converge_are_warned_of(module):
    with pytest.warns(ConvergenceWarning):
        fit = module.fit(TABLE.x, TABLE.grade, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="predictions come from"):
        fit.predict(TABLE.x)
