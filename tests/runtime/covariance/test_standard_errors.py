"""The named estimators, clusters and types of weight, against R, statsmodels and textbook formulas."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, stats

import derive
from derive.generated import gaussian, huber, logistic, poisson, quantile
from derive.runtime.alerts import FitWarning
from derive.runtime.result import read_fit
from tests.runtime.fits import simulated

pytestmark = pytest.mark.filterwarnings("error::derive.runtime.alerts.FitWarning")

x = np.arange(1.0, 9)
y = np.array([2.1, 3.9, 6.2, 7.8, 10.3, 11.7, 14.4, 15.8])
precisions = 1 / np.array([0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.4]) ** 2


def errors(fit):
    return np.r_[fit.intercept_se, fit.coef_se]


@pytest.mark.parametrize("name", ["robust_ols_prestige", "cluster_ols_grunfeld", "cluster_poisson_epil"])
def test_sandwiches_agree_with_r(reference, name):
    case = json.loads((reference / "more/cases" / f"{name}.json").read_text())
    table = pd.read_csv(reference / "more/data" / case["data"])
    module = poisson if case["family"] == "poisson" else gaussian
    asked = {"classical": {}, "HC0": {"cov": "robust"}, "HC1": {"cov": "HC1"}, "HC3": {"cov": "HC3"}}
    if case["cluster"]:
        ids = table[case["cluster"]]
        asked["cluster_HC0" if module is poisson else "cluster_HC1"] = {"cluster": ids}
        asked.setdefault("cluster_HC1", {"cluster": ids, "cov": "HC1"})
    for key, options in asked.items():
        fit = module.fit(table[case["features"]], table[case["target"]], **options)
        size = 1 + len(fit.coef)
        assert fit.cov[:size, :size] == pytest.approx(
            np.array(case["cov_by_type"][key]), rel=1e-6, abs=1e-16
        ), key


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_small_sample_sandwiches_against_statsmodels(cov):
    X, target = simulated("gaussian", 40)
    fit = gaussian.fit(X, target, cov=cov)
    assert errors(fit) == pytest.approx(sm.OLS(target, sm.add_constant(X)).fit(cov_type=cov).bse, rel=1e-10)
    assert fit.cov_type == cov and cov in fit.summary()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_clusters_that_span_blocks_against_statsmodels(layout):
    X, target = simulated("gaussian", 70_000)
    ids = np.arange(len(X)) % 50
    peer = sm.OLS(target, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": ids}, use_t=True)
    fit = gaussian.fit(layout(X), target, cluster=np.char.add("firm ", ids.astype(str)))
    assert fit.conf_int()[:4] == pytest.approx(peer.conf_int(), rel=1e-9)
    assert (fit.cov_type, fit.df_resid) == ("cluster", 49) and "50 clusters" in fit.summary()


@pytest.mark.parametrize("module", [huber, quantile])
def test_copies_of_rows_in_one_cluster_add_no_information(module):
    X, target = simulated("huber", 2001)
    once = module.fit(X, target)
    thrice = module.fit(X, target, sample_weight=np.full(2001, 3), cluster=np.arange(2001))
    assert errors(thrice) == pytest.approx(
        errors(once), rel=0.15 if module is quantile else 1e-3
    )  # it has a bandwidth


def test_one_treated_cluster_is_warned_of():
    rng, ids = np.random.default_rng(0), np.arange(400) % 40
    with pytest.warns(FitWarning, match="errors of x0 .* one cluster"):
        gaussian.fit(ids == 0, rng.normal(size=400), cluster=ids)


@pytest.mark.parametrize("scale", [1, 1 / precisions.sum()])
def test_precision_weights_against_statsmodels(scale):
    fit = gaussian.fit(x, y, sample_weight=scale * precisions, weight_type="precision")
    peer = sm.WLS(y, sm.add_constant(x), scale * precisions).fit()
    assert fit.coef_se[0] == pytest.approx(0.0375, abs=5e-5)
    assert fit.conf_int()[:2] == pytest.approx(peer.conf_int(), rel=1e-10)
    sigma = np.sqrt(peer.ssr / 8)
    assert [fit.loglik, fit.n_obs, fit.params["sigma"]] == pytest.approx([peer.llf, 8, sigma])
    assert fit.params_se["sigma"] == pytest.approx(sigma / 4)


def test_precision_weights_with_a_known_level_of_noise():
    fit = gaussian.fit(x, y, sample_weight=precisions, weight_type="precision", fixed={"sigma": 1})
    design = sm.add_constant(x)
    assert fit.cov == pytest.approx(np.linalg.inv(design.T * precisions @ design))
    assert fit.loglik == pytest.approx(stats.norm.logpdf(y, fit.predict(x), precisions**-0.5).sum())


@pytest.mark.parametrize(("cov", "theirs"), [("auto", "HC0"), ("HC1", "HC1"), ("HC3", "HC3")])
def test_sampling_weights_give_a_sandwich_at_any_scale(cov, theirs):
    X, target = simulated("gaussian")
    weight = np.random.default_rng(0).uniform(1, 3, len(X))
    peer = sm.WLS(target, sm.add_constant(X), weight).fit(cov_type=theirs)
    for scale in (1e-4, 1e4):
        fit = gaussian.fit(X, target, sample_weight=scale * weight, weight_type="sampling", cov=cov)
        assert errors(fit) == pytest.approx(peer.bse, rel=1e-9) and fit.n_obs == len(X)


@pytest.mark.parametrize("weight", [precisions, precisions / precisions.sum()])
def test_fractional_weights_of_no_stated_type_warn(weight):
    with pytest.warns(FitWarning, match="weight_type"):
        gaussian.fit(x, y, sample_weight=weight)
    for options in ({"cov": None}, {"weight_type": "frequency"}):
        assert not gaussian.fit(x, y, sample_weight=weight, **options).warnings


def test_a_known_level_of_noise_is_used():
    expected = 5 / np.sqrt(((x - x.mean()) ** 2).sum())
    for fit in (gaussian.fit(x, y, fixed={"sigma": 5}), derive.build({"noise": "phi(e/5)/5"}).fit(x, y)):
        assert fit.coef_se[0] == pytest.approx(expected) and fit.df_resid is None


def test_estimates_by_name_and_the_saved_form():
    fit = gaussian.fit(x, y, sample_weight=precisions, weight_type="precision")
    assert fit.estimates == {"intercept": fit.intercept, "x0": fit.coef[0], "sigma": fit.params["sigma"]}
    assert list(fit.standard_errors.values()) == pytest.approx(np.sqrt(fit.cov.diagonal()))
    assert fit.correction is not None and "precision" in fit.summary()
    assert read_fit(fit.to_json()).summary() == fit.summary()
    assert np.isnan(gaussian.fit(x, y, cov=None).standard_errors["x0"])


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (huber, {"weight_type": "precision"}, "only for least squares"),
        (huber, {"weight_type": "survey"}, "weight_type must be"),
        (logistic, {"weight_type": "sampling", "cov": "observed"}, "needs a sandwich"),
        (huber, {"cluster": x, "cov": "HC3"}, "not supported with cluster"),
        (huber, {"cluster": np.ones(8)}, "at least two"),
        (huber, {"cluster": x[:5]}, "cluster has 5 rows"),
        (huber, {"cluster": ["a", "b", None, *"aabbb"]}, "label for each row, but row 2"),
    ],
)
def test_what_cannot_be_done_is_refused(module, options, message):
    with pytest.raises(ValueError, match=message):
        module.fit(x, x % 2, **options)
