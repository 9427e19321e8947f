"""Hand-written formulas and functions: the right ones pass, and each planted slip is named."""

import numpy as np
import pytest
from scipy import special, stats

import derive

WIDE_HUBER = {"loss": "e^2/2 if abs(e) <= 5000 else 5000*(abs(e) - 2500)"}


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


def slopes_in_mu_and_sigma(y, eta):
    e, sigma = y - eta[:, 0], np.exp(eta[:, 1])
    return np.column_stack([-e / sigma**2, 1 / sigma - e**2 / sigma**3])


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
        ("logistic", {"slope": r"$\hat y - y$", "curvature": r"$\hat y_i (1 - \hat y_i)$"}),
        (WIDE_HUBER, {"slope": "-clip(e, -5000, 5000)"}),
        ({"loss": "1e12*e^2"}, {"loss": lambda y, eta: 1e12 * (y**2 - 2 * y * eta + eta**2)}),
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
        ("poisson", {"curvature": "y/mu^2"}, "derivative of the link"),
        ("gaussian", {"slope": "-e"}, "lacks the factor 1/sigma^2"),
        ("poisson", {"loss": lambda y, eta: np.exp(eta) - y * eta}, "a term that does not depend on eta"),
        ("poisson", {"slope": "(y + 1)*(mu - y)"}, "a factor that does not depend on eta"),
        ("poisson", {"slope": "min(mu, 1e6) - y"}, "right at ordinary scores, and wrong at an extreme one"),
        ({"loss": "1e-12*e^2"}, {"slope": "1e-12*e"}, "constant factor of -1/2"),
        ("logistic", {"gradient": lambda X, y, W, b: gradient(X, y, W, 0)}, "right only where b is 0"),
        (
            "logistic",
            {"gradient": lambda X, y, W, b: (gradient(X, y, W, b)[0], slopes(X, y, W, b).sum())},
            "in `db` alone, it lacks the factor 1/m",
        ),
        (
            {"family": "gaussian", "predicts": ["mu", "sigma"]},
            {"loss_gradient": slopes_in_mu_and_sigma},
            "`sigma` alone, it lacks the derivative of the link",
        ),
        ("logistic", {"curvature": "expit(eta)"}, "differs from the derived one"),
    ],
)
def test_each_slip_is_named_with_a_counter_example(spec, claim, slip):
    report = derive.check(spec, **claim)
    assert not report.ok
    assert slip in str(report)
    assert "\n        at " in str(report)


@pytest.mark.parametrize(
    ("spec", "claim"),
    [
        (WIDE_HUBER, {"slope": "-e"}),
        ({"loss": "e^2 if abs(e) <= 1e-4 else 2e-4*abs(e) - 1e-8"}, {"slope": "-2e-4*sign(e)"}),
        ({"loss": "e^2 + max(0, 1 - abs(e - 5000))"}, {"slope": "-2*e"}),
        ({"loss": "e^2*(3 if y > 100 and w > 50 else 1)", "data": ["w"]}, {"slope": "-2*e"}),
        ({"loss": "e^2*(2 if y == 17 else 1)", "support": "count"}, {"slope": "-2*e"}),
        (
            {"curve": "a*x + b*max(0, x - 50)", "data": ["x"]},
            {"cost_function": lambda X, y, W: np.mean((y - W[0] * X[:, 0]) ** 2) / 2},
        ),
        (
            {**WIDE_HUBER, "hidden": ["tanh(z)"]},
            {
                "cost_function": lambda X, y, W, b: (
                    np.mean((y - np.tanh(X @ W[0] + b[0]) @ W[1] - b[1]) ** 2) / 2
                )
            },
        ),
    ],
)
def test_a_case_far_from_the_usual_scores_is_reached(spec, claim):
    assert "wrong in one case" in str(derive.check(spec, **claim))


def test_a_case_that_is_not_reached_is_named():
    report = derive.check({"loss": "e^2*(2 if y < 0 else 1)", "support": "positive"}, slope="-2*e")
    assert report.ok
    assert "none reaches one of the cases at column 6 of `loss`" in str(report)


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda y, eta: eta - y, "it must take `sigma`"),
        (lambda eta, y, sigma: (eta - y) / sigma**2, "in another order"),
        (lambda y, sigma: y, "it has other arguments"),
    ],
)
def test_a_function_with_other_arguments_is_told_which_it_needs(function, fault):
    report = str(derive.check("gaussian", loss_gradient=function))
    assert fault in report
    assert "should take (y, eta, *, sigma)" in report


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
    assert "in layer 1 of 2 alone" in str(derive.check(network, gradient=backward(lambda a: a * (1 - a))))


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(ValueError, match="did you mean `gradient`"):
        derive.check("logistic", gradiant=gradient)
    with pytest.raises(ValueError, match="one score for each row"):
        derive.check("softmax", slope="y")
    with pytest.raises(derive.SpecError, match="`slope`, column 1: unknown name `q`"):
        derive.check("logistic", slope="q - y")
    with pytest.raises(derive.SpecError, match="`p`, which is not the mean"):
        derive.check("binomial", slope="y_hat - y")


def test_the_command_checks_formulas_and_a_file(shell):
    code = "import numpy as np\n\ndef loss_gradient(y, eta):\n    return y - np.exp(eta)\n"
    shell.write("mine.py", code + "\ndef transform(X):\n    return X\n")  # which is no function of a model
    shell.write("broken.py", "1 / 0\n")
    shown = shell.run('check poisson --slope "exp(eta) - y" --code mine.py', status=1).stdout
    assert "ok      slope" in shown
    assert "FAILED  loss_gradient: it has the opposite sign" in shown
    assert "broken.py cannot be imported: ZeroDivisionError" in shell.refusal(
        "check poisson --code broken.py"
    )
