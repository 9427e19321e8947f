"""Ordered classes, against published fits and likelihoods written with SciPy."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

import derive
from derive.cli import main
from derive.generated import logistic, ordered_logit, ordered_probit
from derive.integrations.modules import model_module
from derive.integrations.sklearn import Classifier, Regressor, negative_loss
from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning

rng = np.random.default_rng(3)
X = rng.normal(size=(300, 2))
y = np.digitize(X @ [1.0, -0.5] + rng.standard_t(3, 300), [-1.5, 0.0, 0.4, 2.0])
WORDS = ["none", "mild", "fair", "bad", "worst"]
TABLE = pd.DataFrame({"pain": np.take(WORDS, y), "a": X[:, 0], "b": X[:, 1]})
NOISES = {  # the first has no closed CDF
    "quartic": ({"noise": "exp(-e^4)/(2*gamma(5/4))"}, lambda: stats.gennorm(4)),
    "student": ({"family": "student_t", "parameters": {"sigma": 1}}, stats.t),
}


@cache
def built(name, style=None):
    return derive.build({**NOISES[name][0], "support": "ordered"}, style=style)


@pytest.mark.parametrize("name", ["ordered_logit", "ordered_probit"])
def test_published_fits(reference, name):
    case = json.loads((reference / "more/cases" / f"{name}_wine.json").read_text())
    data = pd.read_csv(reference / "more/data" / case["data"])
    fit = model_module(name).fit(data[case["features"]], data[case["target"]])
    expected = case["coef"] | {f"cut_{k}": cut for k, cut in enumerate(case["cuts"])}
    assert fit.estimates == pytest.approx(expected, rel=1e-7)
    assert fit.standard_errors == pytest.approx(case["se"], rel=1e-6)
    assert fit.loglik == pytest.approx(case["loglik"], rel=1e-10)
    for each in case["predictions"]:
        assert fit.predict(pd.DataFrame([each["at"]]))[0] == pytest.approx(each["probabilities"], rel=1e-7)


@pytest.mark.parametrize("name", NOISES)
def test_any_noise_maximizes_scipys_likelihood(name):
    def probabilities(theta):
        below = NOISES[name][1](*theta[2:-4]).cdf(theta[-4:] - (X @ theta[:2])[:, None])
        return np.diff(below, prepend=0, append=1)

    def cost(theta):
        return -np.log(probabilities(theta)[np.arange(len(y)), y]).sum()

    fit = built(name).fit(X, y)
    theta = np.array(list(fit.estimates.values()))
    assert fit.converged and fit.loglik == pytest.approx(-cost(theta), rel=1e-10)
    assert fit.predict(X) == pytest.approx(probabilities(theta), abs=1e-10)
    assert np.abs(optimize.approx_fprime(theta, cost)).max() < 1e-3
    steps = 1e-4 * np.eye(len(theta))
    hessian = [
        [cost(theta + a + b) - cost(theta + a - b) - cost(theta - a + b) + cost(theta - a - b) for a in steps]
        for b in steps
    ]
    assert np.sqrt(fit.cov.diagonal()) == pytest.approx(
        np.sqrt(np.linalg.inv(np.divide(hessian, 4e-8)).diagonal()), rel=1e-3
    )


def test_two_classes_are_logistic_regression_in_any_units():
    stamps = X * [1e3, 1e-4] + [1.7e9, 0]
    fit, binary = ordered_logit.fit(stamps, y > 1), logistic.fit(stamps, y > 1)
    assert fit.coef == pytest.approx(binary.coef, rel=1e-8)
    assert fit.params["cut_0"] == pytest.approx(-binary.intercept, rel=1e-8)
    assert fit.params_se["cut_0"] == pytest.approx(binary.intercept_se, rel=1e-6)


def test_remote_classes_keep_their_digits():
    cost = ordered_probit.cost_function([[1.0]], [1], [-40.0], [-1.0, 1.0])
    assert cost == pytest.approx(765.08315656437754, rel=1e-14)
    assert ordered_logit.gradient([[1.0]], [1], [800.0], [-1.0, 1.0])[0] == pytest.approx([1.0])


@pytest.mark.parametrize("name", ["ordered_logit", "quartic"])
def test_the_styles_agree(name):
    styles = ("linked", "textbook", "standalone")[: 2 if name in NOISES else 3]
    linked, *others = (built(name, s) if name in NOISES else derive.build(name, s) for s in styles)
    problem = (X[:5] / 4, y[:5], np.array([0.3, -0.2]), np.array([-1.0, -0.2, 0.1, 0.9]))
    for module in others:
        assert module.cost_function(*problem) == pytest.approx(linked.cost_function(*problem), rel=1e-9)
        assert np.hstack(module.gradient(*problem)) == pytest.approx(np.hstack(linked.gradient(*problem)))


def test_descent_reaches_the_fit():
    W, cuts, _ = ordered_logit.train(X, y, iterations=300, alpha=0.7, seed=0)
    assert np.r_[W, cuts] == pytest.approx(list(ordered_logit.fit(X, y).estimates.values()), abs=1e-3)


def test_a_declared_order_is_kept_and_saved(tmp_path):
    expected = ordered_logit.fit(X, y).predict(X)
    declared = TABLE.assign(pain=pd.Categorical(TABLE.pain, ["unused", *WORDS], ordered=True))
    derive.fit("ordered_logit", declared, "pain ~ a + b").save(tmp_path / "fit.json")
    loaded = derive.load(tmp_path / "fit.json")
    assert loaded.classes.tolist() == WORDS and loaded.predict(TABLE) == pytest.approx(expected)
    fit = ordered_logit.from_json(ordered_logit.fit(X, declared.pain).to_json())
    assert fit.classes.tolist() == WORDS and fit.predict(X) == pytest.approx(expected)
    with pytest.raises(ValueError, match="no declared order: bad, fair"):
        ordered_logit.fit(X, TABLE.pain)


def test_the_command_line(tmp_path):
    TABLE.to_csv(data := str(tmp_path / "t.csv"), index=False)
    line = ["fit", "ordered_logit", data, "--target", "pain", "--levels", ",".join(WORDS)]
    assert "cut_3" in CliRunner().invoke(main, [*line, "--save", str(tmp_path / "f.json")]).output
    found = json.loads(CliRunner().invoke(main, ["predict", str(tmp_path / "f.json"), data, "--json"]).stdout)
    assert found["probability_mild"] == pytest.approx(ordered_logit.fit(X, y).predict(X)[:, 1])


def test_classifier():
    estimator = pickle.loads(pickle.dumps(Classifier("ordered_probit", l2=0.0).fit(X, 10 * y)))
    fit = ordered_probit.fit(X, y)
    assert estimator.predict_proba(X) == pytest.approx(fit.predict(X))
    assert (estimator.predict(X) == 10 * fit.predict(X).argmax(axis=1)).all()
    assert negative_loss(estimator, X, 10 * y) == pytest.approx(fit.loglik / len(y))


def test_classifier_fits_in_the_declared_order_and_answers_in_the_sorted_one():
    estimator = Classifier("ordered_logit", l2=0.0).fit(X, pd.Series(pd.Categorical(TABLE.pain, WORDS)))
    assert estimator.classes_.tolist() == sorted(WORDS)
    assert estimator.predict_proba(X) == pytest.approx(
        ordered_logit.fit(X, y).predict(X)[:, np.argsort(WORDS)]
    )


def test_a_fit_of_typed_noise_can_be_pickled():
    fit = built("student").fit(X, y, fixed={"nu": 4})
    assert pickle.loads(pickle.dumps(fit)).predict(X[:3]) == pytest.approx(fit.predict(X[:3]))


def test_what_cannot_be_estimated_is_said():
    with pytest.warns(CollinearityWarning, match="x2"):
        ordered_logit.fit(np.c_[X, np.ones(len(y))], y)
    with pytest.warns(ConvergenceWarning):
        assert not ordered_logit.fit(np.arange(9.0), np.arange(9) // 3).converged


def test_refusals():
    with pytest.raises(derive.SpecError, match="needs a `noise`"):
        derive.build({"family": "poisson", "support": "ordered"})
    with pytest.raises(ValueError, match="levels lacks 4"):
        ordered_logit.fit(X, y, levels=[0, 1, 2, 3])
    with pytest.raises(ValueError, match="use Classifier"):
        Regressor("ordered_logit").fit(X, y)
