"""Interval censoring, events and truncation, against published fits and SciPy's likelihoods."""

import inspect
import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from derive.emit.code.bundle import standalone
from derive.generated import gaussian, huber, inverse_gaussian, laplace, logistic, poisson, weibull
from derive.integrations import dask
from derive.integrations.modules import model_module

rng = np.random.default_rng(5)
x = rng.normal(size=120)
time = 0.3 + np.exp(1 + x / 2) * rng.weibull(1.5, 120)
counts = rng.poisson(np.exp(1 + x / 2)).astype(float)
PUBLISHED = [
    "interval_weibull_bcdeter",
    "interval_lognormal_bcdeter",
    "delayed_entry_weibull_channing",
    "truncated_normal_mroz_working",
    "zero_truncated_poisson_medpar",
    "zero_truncated_negbin_medpar",
]


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_fits(reference, name):
    case = json.loads((reference / "more/cases" / f"{name}.json").read_text())
    data = pd.read_csv(reference / "more/data" / case["data"])
    if case["target"] is None:
        y, options = data[[case["lower"], case["upper"]]], {"censored": "interval"}
    else:
        low = data[case["entry"]] if case["entry"] else case["truncated_below"]
        y, options = data[case["target"]], {"truncated": (low, None), "event": data.get(case["event"])}
    fit = model_module({"normal": "gaussian"}.get(case["family"], case["family"])).fit(
        data[case["features"]], y, **options
    )
    expected = [case["intercept"], *case["coef"].values(), *(case["params"] or {}).values()]
    assert list(fit.estimates.values()) == pytest.approx(expected, rel=1e-7)
    assert list(fit.standard_errors.values()) == pytest.approx(list(case["se"].values()), rel=1e-6)
    assert fit.loglik == pytest.approx(case["loglik"], rel=1e-10)


def assert_maximizes(fit, law, low, high, above, up_to):
    """`law(eta, *parameters)` is SciPy's distribution."""

    @np.errstate(divide="ignore")
    def loglik(theta):
        rows = law(theta[0] + theta[1] * x[: len(low)], *theta[2:])
        density = rows.pmf(low) if hasattr(rows, "pmf") else rows.pdf(low)
        mass = rows.cdf(np.minimum(high, up_to)) - rows.cdf(np.maximum(low, above))
        return np.log(np.where(low == high, density, mass) / (rows.cdf(up_to) - rows.cdf(above))).sum()

    theta = np.array(list(fit.estimates.values()))
    assert fit.converged and fit.loglik == pytest.approx(loglik(theta), rel=1e-10)
    assert -optimize.minimize(lambda t: -loglik(t), theta, method="Nelder-Mead").fun < fit.loglik + 1e-8


LAWS = {
    weibull: lambda eta, shape: stats.weibull_min(shape, scale=np.exp(eta)),
    inverse_gaussian: lambda eta, shape: stats.invgauss(np.exp(eta) / shape, scale=shape),
    laplace: stats.laplace,
}


@pytest.mark.parametrize("module", LAWS, ids=lambda module: module.MODEL.name)
def test_every_kind_of_row_under_truncation(module):
    kind = np.arange(120) % 4
    low = np.choose(kind, [time, np.floor(time), -np.inf, time * 0.7])
    high = np.choose(kind, [time, np.floor(time) + 1, time * 1.5, np.inf])
    above, up_to = np.where(x > 1, 0.25, 0), np.where(x > 0, 40, np.inf)
    fit = module.fit(x, np.c_[low, high], censored="interval", truncated=(above, up_to))
    assert_maximizes(fit, LAWS[module], low, high, above, up_to)


def test_grouped_and_truncated_counts():
    y = counts + 1
    low, high = np.where(y < 3, y, 2 * np.ceil(y / 2) - 2), np.where(y < 3, y, 2 * np.ceil(y / 2))
    low, high = np.where(y > 6, 6, low), np.where(y > 6, np.inf, high)
    fit = poisson.fit(x, np.c_[low, high], censored="interval", truncated=(0, None))
    assert_maximizes(fit, lambda eta: stats.poisson(np.exp(eta)), low, high, 0, np.inf)


def test_three_ways_to_say_right_censored():
    seen, y = time < 4, np.minimum(time, 4)
    by_words = weibull.fit(x, y, censored=np.where(seen, "exact", "right"))
    assert weibull.fit(x, y, event=seen).estimates == by_words.estimates
    assert (
        weibull.fit(x, np.c_[y, np.where(seen, y, np.inf)], censored="interval").estimates
        == by_words.estimates
    )


def test_very_narrow_intervals_give_the_exact_fit():
    narrow, exact = gaussian.fit(x, np.c_[time, time + 1e-12], censored="interval"), gaussian.fit(x, time)
    assert narrow.estimates == pytest.approx(exact.estimates, rel=1e-9)
    assert narrow.loglik == pytest.approx(exact.loglik + np.log(time + 1e-12 - time).sum(), rel=1e-12)


def test_partitions_give_the_fit_in_memory():
    y = np.c_[
        np.where(np.arange(120) < 60, time, np.floor(time)),
        np.where(np.arange(120) < 60, time, np.ceil(time)),
    ]
    X, ends, entry = (da.from_array(a, chunks=60) for a in (x[:, None], y, time / 3))
    spread = dask.fit(weibull, X, ends, censored="interval", truncated=(entry, 99))
    whole = weibull.fit(x, y, censored="interval", truncated=(time / 3, 99))
    assert spread.estimates == pytest.approx(whole.estimates, rel=1e-8)
    spread = dask.fit(weibull, X, ends[:, 1], event=ends[:, 0] == ends[:, 1])
    assert spread.estimates == pytest.approx(weibull.fit(x, y[:, 1], event=y[:, 0] == y[:, 1]).estimates)


def test_the_file_of_a_plain_loss_carries_none_of_it():
    assert "def interval_loss" in standalone(inspect.getsource(weibull))
    plain = standalone(inspect.getsource(huber))
    assert "def interval_loss" not in plain and "def range_columns" not in plain


@pytest.mark.parametrize(
    ("module", "y", "options", "message"),
    [
        (weibull, [1, 2], {"event": [1, 2]}, "event must be true or 1 .* row 1 holds 2"),
        (weibull, [1, 2], {"event": [1, 0], "censored": ["exact"] * 2}, "give one of them"),
        (weibull, [1, 2], {"censored": "interval"}, "two columns"),
        (weibull, [[1, 2], [3, 2]], {"censored": "interval"}, r"low end .* row 1 has \(3, 2\]"),
        (weibull, [[1, 2], [3, np.nan]], {"censored": "interval"}, "inf for an open end"),
        (weibull, [[1, 2], [-3, 0]], {"censored": "interval"}, "room in the model's support"),
        (poisson, [[1, 2], [2.2, 2.8]], {"censored": "interval"}, "room in the model's support"),
        (poisson, [1, 0], {"truncated": (0, None)}, r"row 1 has 0 with the limits \(0, inf\]"),
        (weibull, [1, 2], {"truncated": 0.5}, "a pair"),
        (weibull, [1, 2], {"truncated": (3, 1)}, "low limit below"),
        (weibull, [1, 2], {"truncated": ([0, np.nan], None)}, r"truncated\[0\] .* row 1"),
        (huber, [1, 2], {"truncated": (0, None)}, "truncated rows are not supported .* plain loss"),
        (logistic, [1, 0], {"event": [1, 0]}, "its target is a class"),
    ],
)
def test_refusals(module, y, options, message):
    with pytest.raises(ValueError, match=message):
        module.fit(None, y, **options)
