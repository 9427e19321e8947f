"""The key `penalty`, which is added to the mean loss."""

import numpy as np
import pytest
from scipy import optimize

import derive
from derive.errors import SpecError
from derive.generated import hinge
from derive.pipeline import check

SVM = {"family": "hinge", "penalty": "lam*w^2/2", "parameters": {"lam": 0.1}}
RNG = np.random.default_rng(0)
X = RNG.standard_normal((40, 2))
Y = X @ [1.0, -0.5] + RNG.standard_normal(40)


def test_a_support_vector_machine_has_no_bayesian_story():
    svm, labels, W = derive.build(SVM), np.sign(Y), np.array([0.3, -0.7])
    by_hand = np.maximum(0, 1 - labels * (X @ W + 0.2)).mean() + 0.1 * W @ W / 2
    assert svm.cost_function(X, labels, W, 0.2) == pytest.approx(by_hand)
    assert svm.fit(X, labels).coef == pytest.approx(hinge.fit(X, labels, l2=0.1).coef, abs=1e-6)
    text = derive.explain(SVM).text().lower()
    assert "penalty" in text and "prior" not in text and "posterior" not in text


def test_a_smooth_penalty_is_added_to_the_mean_loss():
    def by_hand(theta):
        return np.mean((Y - X @ theta[1:] - theta[0]) ** 2) + np.sum(np.sqrt(1 + theta[1:] ** 2) - 1)

    best = optimize.minimize(by_hand, np.zeros(3), tol=1e-9)
    fit = derive.build({"loss": "e^2", "penalty": "sqrt(1 + w^2) - 1"}).fit(X, Y)
    assert fit.coef == pytest.approx(best.x[1:], abs=1e-5)
    assert fit.objective == pytest.approx(best.fun)
    assert "posterior" not in fit.summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [
        SVM,
        {"family": "gaussian", "penalty": "abs(w)/5 + w^2 + 1"},
        {"loss": "e^2", "penalty": "lam*w^2", "parameters": {"lam": 2}},
        {"family": "softmax", "penalty": "log(1 + w^2)"},
        {"curve": "a*exp(-k*t)", "data": ["t"], "penalty": "w^2"},
    ],
)
def test_the_code_and_the_steps_of_a_penalty_pass_their_checks(spec):
    assert [finding for finding in check(spec) if not finding.passed] == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"penalty": "w^2", "prior": "exp(-w^2)"}, "beside `prior`"),
        ({"penalty": "-w^2"}, "falls to both sides"),
        ({"penalty": "1/w^2"}, "must be finite"),
        ({"penalty": "abs(w - 1)"}, "has a kink"),
    ],
)
def test_a_faulty_penalty_is_refused_by_its_key(keys, message):
    with pytest.raises(SpecError, match=message) as caught:
        derive.build({"loss": "e^2", **keys})
    assert caught.value.key == "penalty"
