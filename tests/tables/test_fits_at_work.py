"""A fit to a table in plots, profiles and `linearize`, against the same fit to arrays."""

import numpy as np
import pandas as pd
import pytest

import derive
from derive.generated import weibull
from derive.integrations import plots

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"load": RNG.uniform(2, 8, 40), "kind": ["a", "b"] * 20, "failed": RNG.random(40) < 0.8})
TABLE["hours"] = RNG.weibull(3, 40) * 10 / TABLE.load
X = np.c_[np.log(TABLE.load), TABLE.kind == "b"]
FORMULA = "hours ~ log(load) + kind"
OF_TABLE = derive.fit("weibull", TABLE, FORMULA, event="failed", regress={"shape": "kind"})
ROWS = {"event": TABLE.failed, "regress": {"shape": X[:, 1:]}}
OF_ARRAYS = weibull.fit(X, TABLE.hours, **ROWS)


def dots(figure):
    return np.vstack([each.get_offsets() for ax in figure.axes for each in ax.collections])


def test_a_plot_reads_the_table():
    expected = dots(plots.plot_fit(OF_ARRAYS, X, TABLE.hours, **ROWS))
    np.testing.assert_allclose(dots(plots.plot_fit(OF_TABLE, TABLE, event="failed")), expected, atol=1e-7)
    np.testing.assert_allclose(dots(plots.plot_fit(OF_TABLE, TABLE)), expected, atol=1e-7)
    np.testing.assert_allclose(dots(plots.plot_fit(OF_TABLE, X, TABLE.hours, **ROWS)), expected, atol=1e-7)


def test_a_plot_takes_y_apart_from_the_table():
    figure = plots.plot_fitted(OF_TABLE, TABLE[["kind", "load"]], TABLE.hours)
    np.testing.assert_allclose(dots(figure), np.c_[OF_TABLE.predict(TABLE), TABLE.hours])
    with pytest.raises(TypeError, match="needs y"):
        plots.plot_fitted(OF_ARRAYS, X)


def test_a_plot_takes_labels_and_drops_missing_rows():
    table = TABLE.assign(load=TABLE.load.where(TABLE.index > 0))
    options = {"positive": "b", "drop_missing": True}
    with pytest.warns(UserWarning):
        fit = derive.fit("logistic", table, "kind ~ log(load)", **options)
        figure = plots.plot_fitted(fit, table, **options)
    np.testing.assert_array_equal(dots(figure)[:, 1], X[1:, 1])
    classes = derive.fit("softmax", TABLE, "kind ~ log(load)")
    expected = plots.plot_fitted(classes.encoded, X[:, :1], TABLE.kind)
    drawn = plots.plot_fitted(classes, TABLE).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(drawn, expected.axes[0].lines[0].get_xydata())


def test_a_curve_is_drawn_from_the_columns_that_it_was_fitted_to():
    table = TABLE.assign(rate=5 * TABLE.load / (2 + TABLE.load) + RNG.normal(0, 0.05, 40))
    ax = plots.plot_curve(derive.fit("michaelis_menten", table, "rate ~ load"), table).axes[0]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), table[["load", "rate"]])
    assert ax.get_ylabel() == "rate"


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"target": "rate", "event": "failed", "truncated": (0, None)}, ["data", "right-censored"]),
        ({"target": ("rate", "upper"), "censored": "interval", "offset": "shift"}, ["interval-censored"]),
    ],
)
def test_a_curve_is_drawn_with_its_censored_rows(options, labels):
    table = TABLE.assign(rate=5 * TABLE.load / (2 + TABLE.load) + np.sin(TABLE.index) / 10, shift=0.5)
    table["upper"] = table.rate + 0.01
    ax = plots.plot_fit(derive.fit("michaelis_menten", table, features=["load"], **options), table).axes[0]
    rows = ax.collections[: len(labels)]
    assert [each.get_label() for each in rows] == labels
    drawn = np.concatenate([each.get_offsets()[:, 1] for each in rows])
    np.testing.assert_allclose(np.sort(drawn), np.sort(table.rate), atol=0.01)


def test_classes_are_drawn_from_counts_and_with_a_regressed_scale():
    table = TABLE.assign(grade=np.digitize(TABLE.hours, [1.5, 2.5]), good=TABLE.index % 4, bad=2)
    ordered = derive.fit("ordered_logit", table, "grade ~ load", regress={"scale": "kind"})
    drawn = [line.get_xdata()[0] for line in plots.plot_fitted(ordered, table).axes[0].lines[:3]]
    np.testing.assert_allclose(drawn, ordered.predict(table).mean(axis=0))
    counted = derive.fit("softmax", table, "~ load", target=["good", "bad"])
    assert plots.plot_fitted(counted, table).axes[0].lines[0].get_ydata() == pytest.approx([60 / 140])


def test_linearize_and_scores_read_the_table():
    values, gradient = OF_TABLE.linearize(TABLE)
    np.testing.assert_allclose(values, np.log(OF_TABLE.predict(TABLE)))
    np.testing.assert_allclose(gradient, np.c_[np.ones(40), X, np.zeros((40, 2))])
    np.testing.assert_allclose(OF_TABLE.scores(TABLE), values)
    np.testing.assert_allclose(OF_TABLE.linearize(X)[0], values)


def test_a_profile_reads_the_table():
    found = derive.profile_intervals("weibull", TABLE, FORMULA, event="failed")
    expected = derive.profile_intervals(weibull, X, TABLE.hours, event=TABLE.failed)
    assert [*found] == ["intercept", "log(load)", "kind[T.b]", "shape"]
    np.testing.assert_allclose([*found.values()], [*expected.values()], rtol=1e-6)
