"""Two labels under a loss that is written for -1 and 1, or for 0 and 1."""

import numpy as np
import pytest
from scipy import special
from sklearn.svm import SVC

import derive
from derive.generated import focal, hinge, logistic
from derive.integrations.sklearn import Classifier

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 2))
IS_POSITIVE = rng.random(80) < special.expit(X @ [1, 2])
LINE, SIGNS = [[-2], [-1], [1], [2]], [-1, -1, 1, 1]


@pytest.mark.parametrize("labels", [SIGNS, [0, 0, 1, 1], ["no", "no", "yes", "yes"]])
def test_a_signed_loss_separates_any_two_labels(labels):
    assert Classifier("hinge").fit(LINE, labels).predict(LINE).tolist() == labels


def test_the_hinge_is_a_support_vector_machine():
    ours = Classifier("hinge", l2=1 / len(X)).fit(X, IS_POSITIVE)
    theirs = SVC(kernel="linear", C=1, tol=1e-10).fit(X, IS_POSITIVE)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-5)


def test_a_signed_density_gives_probabilities():
    spec = {"density": "expit(y*t)", "support": "signed", "parameters": {"t": "real"}}
    found = Classifier(spec, l2=0).fit(X, IS_POSITIVE).predict_proba(X)[:, 1]
    assert found == pytest.approx(logistic.fit(X, IS_POSITIVE).predict(X), abs=1e-9)


def test_a_focal_loss_with_no_focus_is_logistic_regression():
    found = focal.fit(X, IS_POSITIVE, fixed={"gamma": 0})
    assert found.coef == pytest.approx(logistic.fit(X, IS_POSITIVE).coef, rel=1e-8)


def test_a_signed_target_is_never_0():
    with pytest.raises(ValueError, match="y must be -1 or 1, .* row 1 holds 0"):
        hinge.fit(LINE, [-1, 0, 1, 1])


@pytest.mark.parametrize("loss", ["max(0, 1 - y*mu)", "log(1 + exp(-y*mu))"])
def test_a_loss_that_is_constant_for_one_class_is_refused(loss):
    with pytest.raises(ValueError, match='constant where y = 0.*support = "signed"'):
        Classifier({"loss": loss}).fit(LINE, SIGNS)
    with pytest.raises(derive.SpecError, match='(?s)constant where y = 0.*support = "signed"'):
        derive.build({"loss": loss, "support": "binary"})
