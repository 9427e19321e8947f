from importlib import import_module

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

from derive.generated import gaussian, huber, poisson
from derive.integrations import plots
from derive.runtime.data.ranges import range_columns
from derive.runtime.distribution.residuals import quantile_residuals
from derive.runtime.links import LINKS
from derive.runtime.model import Support
from tests.runtime.distribution.laws import distribution_at

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 1))
Y = 1 + 2 * X[:, 0] + RANDOM.normal(size=60)
PROBABILITIES = np.array([1e-12, 1e-3, 0.3, 0.6, 0.999])


def points(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


def law_of(name, eta, **params):
    module = import_module(f"derive.generated.{name}")
    return distribution_at(module, LINKS[module.MODEL.predicts.link].inverse(eta), params).law


@pytest.mark.parametrize(
    ("name", "params", "eta", "law"),
    [
        ("gaussian", {"sigma": 1e-6}, 0.001, stats.norm(0.001, 1e-6)),
        ("student_t", {"sigma": 1e6, "nu": 3}, 0, stats.t(3, 0, 1e6)),
        ("student_t", {"sigma": 1, "nu": 0.5}, 0, stats.t(0.5)),
        ("laplace", {"scale": 2}, 1, stats.laplace(1, 2)),
        ("gamma", {"shape": 0.05}, np.log(3), stats.gamma(0.05, scale=60)),
        ("gamma", {"shape": 0.5}, np.log(3), stats.gamma(0.5, scale=6)),
        ("beta", {"phi": 10}, special.logit(0.3), stats.beta(3, 7)),
    ],
)
def test_quantile_residuals_are_the_normal_scores_of_the_cdf(name, params, eta, law):
    found = quantile_residuals(law_of(name, np.full(5, eta), **params), {"y": law.ppf(PROBABILITIES)})
    np.testing.assert_allclose(found, stats.norm.ppf(PROBABILITIES), atol=3e-3)


@pytest.mark.parametrize("mean", [0.3, 40, 1000, 1e6])
def test_a_counts_residual_lies_within_its_step_of_the_cdf(mean):
    law = stats.poisson(mean)
    y = law.ppf(PROBABILITIES)
    found = quantile_residuals(law_of("poisson", np.full(5, np.log(mean))), {"y": y})
    assert np.all(found > stats.norm.ppf(law.cdf(y - 1)) - 3e-3)
    assert np.all(found < stats.norm.ppf(law.cdf(y)) + 3e-3)


def test_truncated_residuals_are_scores_of_the_truncated_law():
    y = np.array([8.01, 8.2, 8.9])
    columns, _ = range_columns(Support(), 3, y, None, None, (8, 9))
    found = quantile_residuals(law_of("gaussian", np.zeros(3), sigma=1), columns)
    assert found == pytest.approx(stats.norm.ppf(stats.truncnorm(8, 9).cdf(y)), rel=1e-8)


def test_censored_residuals_are_normal():
    y = np.random.default_rng(1).normal(size=600)
    sides = np.select([y < -0.5, y > 0.2], ["left", "right"], "exact")
    columns, _ = range_columns(Support(), 600, y.clip(-0.5, 0.2), sides, None, None)
    found = quantile_residuals(law_of("gaussian", np.zeros(600), sigma=1), columns)
    assert stats.kstest(found, "norm").pvalue > 0.05


def test_the_four_panels_show_the_fit():
    fit = gaussian.fit(X, Y)
    figure = plots.plot_fit(fit, X, Y)
    cost, fitted, residuals, qq = figure.axes
    line = np.polyval(np.polyfit(X[:, 0], Y, 1), X[:, 0])
    assert list(cost.lines[0].get_ydata()) == fit.history
    np.testing.assert_allclose(points(fitted), [line, Y])
    np.testing.assert_allclose(points(residuals)[1], stats.zscore(Y - line), atol=1e-3)
    np.testing.assert_allclose(points(qq)[0], stats.norm.ppf((stats.rankdata(Y - line) - 0.5) / 60))
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_single_panels_draw_on_given_axes():
    fit, figure = huber.fit(X, Y), Figure()
    axes = figure.subplots(1, 3)
    for plot, ax in zip((plots.plot_fitted, plots.plot_residuals, plots.plot_residual_qq), axes, strict=True):
        assert plot(fit, X, Y, ax=ax) is figure
    np.testing.assert_allclose(points(axes[1])[1], Y - fit.predict(X))
    costs = gaussian.train(X, Y, seed=0)[2]
    np.testing.assert_array_equal(plots.plot_cost(costs).axes[0].lines[0].get_ydata(), costs)


def test_the_plots_take_the_data_as_the_fit_did():
    fit = gaussian.fit(X, Y, regress={"sigma": X}, offset=X[:, 0])
    with pytest.raises(ValueError, match="regress"):
        plots.plot_residuals(fit, X, Y, offset=X[:, 0])
    weights = np.arange(60) % 2
    figure = plots.plot_residuals(fit, X, Y, offset=X[:, 0], regress={"sigma": X}, sample_weight=weights)
    expected = (Y - fit.predict(X, offset=X[:, 0])) / fit.predictors["sigma"].predict(X)
    np.testing.assert_allclose(points(figure.axes[0])[1], expected[1::2], atol=1e-3)


def test_many_rows_are_sampled_and_the_title_says_so():
    many, counts = np.tile(X, (100, 1)), np.tile(np.round(Y**2), 100)
    assert "3,000 of 6,000" in plots.plot_fitted(poisson.fit(many, counts), many, counts).axes[0].get_title()


def test_losses_beside_their_influence():
    losses, influences = plots.plot_losses("gaussian", ("huber", {"delta": 2})).axes
    e, square = losses.lines[0].get_data()
    np.testing.assert_allclose(square, e**2 / 2, atol=1e-12)
    np.testing.assert_allclose(losses.lines[1].get_ydata(), special.huber(2, e), atol=1e-12)
    np.testing.assert_allclose(influences.lines[1].get_ydata(), e.clip(-2, 2), atol=1e-12)
    eta, influence = plots.plot_losses("logistic", y=1).axes[1].lines[0].get_data()
    np.testing.assert_allclose(influence, special.expit(-eta))
    with pytest.raises(ValueError, match="y=1"):
        plots.plot_losses("logistic")
    with pytest.raises(ValueError, match="no parameter 'nu'"):
        plots.plot_losses(("huber", {"nu": 2}))
