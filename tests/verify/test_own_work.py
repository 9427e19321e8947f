"""Hand-written formulas and functions: the right ones pass, and each planted slip is named."""

import numpy as np
import pytest
from scipy import special, stats

import derive


def slopes(X, y, W, b):
    return special.expit(X @ W + b) - y


def gradient(X, y, W, b):
    return X.T @ slopes(X, y, W, b) / len(y), slopes(X, y, W, b).mean()


def scaled(factor):
    return lambda X, y, W, b: tuple(factor(len(y)) * part for part in gradient(X, y, W, b))


def naive_loss(y, eta):
    return np.log(1 + np.exp(eta)) - y * eta


def softmax_gradient(X, y, W, b):
    residuals = special.softmax(X @ W + b, axis=1) - np.eye(len(b))[y]
    return X.T @ residuals / len(y), residuals.mean(axis=0)


def gamma_scores(x, *, shape, scale):
    law = stats.gamma(shape, scale=scale)
    return np.where(law.cdf(x) < 0.5, stats.norm.ppf(law.cdf(x)), stats.norm.isf(law.sf(x)))


@pytest.mark.parametrize(
    ("spec", "claims"),
    [
        (
            "logistic",
            {"gradient": gradient, "slope": "expit(eta) - y", "curvature": "expit(eta)*expit(-eta)"},
        ),
        ("logistic", {"slope": r"$\sigma(\eta) - y$", "loss": lambda y, eta: np.logaddexp(0, eta) - y * eta}),
        ("huber", {"slope": "-clip(e, -delta, delta)", "curvature": "abs(e) < delta"}),
        ("huber", {"loss_gradient": lambda y, eta: np.clip(eta - y, -1.345, 1.345)}),
        ("student_t", {"slope": "-(nu + 1)*e/(nu*sigma^2 + e^2)"}),
        ("gaussian", {"cost_function": lambda X, y, W, b: np.mean((y - X @ W - b) ** 2) / 2}),
        ("softmax", {"gradient": softmax_gradient}),
        (
            "michaelis_menten",
            {"cost_function": lambda X, y, W: np.mean((y - W[0] * X[:, 0] / (W[1] + X[:, 0])) ** 2) / 2},
        ),
        ("gamma_to_normal", {"transform": gamma_scores}),
    ],
)
def test_right_work_passes(spec, claims):
    report = derive.check(spec, **claims)
    assert report.ok, report
    assert len(report.findings) == len(claims)


@pytest.mark.parametrize(
    ("spec", "claim", "slip"),
    [
        ("logistic", {"slope": "y - expit(eta)"}, "opposite sign"),
        ("logistic", {"gradient": scaled(lambda m: 2)}, "constant factor of 2"),
        ("logistic", {"gradient": scaled(lambda m: m)}, "lacks the factor 1/m"),
        ("logistic", {"gradient": scaled(lambda m: 1 / m)}, "1/m too many"),
        ("poisson", {"slope": "1 - y/exp(eta)"}, "derivative of the link"),
        ("logistic", {"loss_gradient": lambda y, eta: special.expit(eta)[:, None] - y}, "wrong shape"),
        ("huber", {"slope": "-e if abs(e) <= delta else -sign(e)"}, "wrong in one case"),
        ("logistic", {"loss": naive_loss}, "overflows"),
        ("logistic", {"loss": lambda y, eta: naive_loss(y, eta) + 1}, "constant term of 1"),
        ("logistic", {"loss": lambda y, eta: {}["missing"]}, "raises KeyError: 'missing'"),
        ("logistic", {"curvature": "expit(eta)"}, "differs from the derived one"),
    ],
)
def test_each_slip_is_named_with_a_counter_example(spec, claim, slip):
    report = derive.check(spec, **claim)
    assert not report.ok
    assert slip in str(report)
    assert "\n        at " in str(report)


def test_backpropagation_by_hand():
    def backward(slope):
        def gradient(X, y, W, b):
            a = np.tanh(X @ W[0] + b[0])
            outer = (special.expit(a @ W[1] + b[1]) - y) / len(y)
            inner = np.outer(outer, W[1]) * slope(a)
            return [X.T @ inner, a.T @ outer], [inner.sum(axis=0), outer.sum()]

        return gradient

    network = {"family": "logistic", "hidden": ["tanh(z)"]}
    assert derive.check(network, gradient=backward(lambda a: 1 - a**2)).ok
    assert not derive.check(network, gradient=backward(lambda a: a * (1 - a))).ok


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(ValueError, match="did you mean `gradient`"):
        derive.check("logistic", gradiant=gradient)
    with pytest.raises(ValueError, match="one score for each row"):
        derive.check("softmax", slope="y")
    with pytest.raises(derive.SpecError, match="`slope`, column 1: unknown name `q`"):
        derive.check("logistic", slope="q - y")


def test_the_command_checks_formulas_and_a_file(shell):
    shell.write("mine.py", "import numpy as np\n\ndef loss_gradient(y, eta):\n    return y - np.exp(eta)\n")
    shell.write("broken.py", "1 / 0\n")
    shown = shell.run('check poisson --slope "exp(eta) - y" --code mine.py', status=1).stdout
    assert "ok      slope" in shown
    assert "FAILED  loss_gradient: it has the opposite sign" in shown
    assert "broken.py cannot be imported: ZeroDivisionError" in shell.refusal(
        "check poisson --code broken.py"
    )
