"""Classes whose scores are curves, against a likelihood that is written out here."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import derive
from tests.emit.documents import readers

SPEC = {"curve": "a + b*exp(-k*x)", "data": ["x"], "support": "classes"}
TRUTH = np.array([-1, 3, 0.5, 1, -4, 0.3])
LABELS = np.array(["bus", "car", "walk"])
RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, 900)


def scores(theta):
    return np.column_stack([0 * X, *(a + b * np.exp(-k * X) for a, b, k in np.reshape(theta, (2, 3)))])


PLACES = (scores(TRUTH) + RNG.gumbel(size=(len(X), 3))).argmax(axis=1)
Y = LABELS[PLACES]


def losses(theta, offset=0.0):
    return -special.log_softmax(scores(theta) + offset, axis=1)[np.arange(len(X)), PLACES]


def slopes(function, theta, step=1e-4):
    return (
        np.stack([function(theta + move) - function(theta - move) for move in step * np.eye(6)], -1)
        / 2
        / step
    )


def best(objective, start=TRUTH):
    return optimize.minimize(objective, start, method="BFGS", jac="3-point", tol=1e-9).x


def values(fit):
    return np.array(list(fit.estimates.values()))


@pytest.fixture(scope="module")
def model():
    return derive.build(SPEC)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_fit_needs_no_start_in_any_unit(model, unit):
    fit = model.fit(unit * X, Y)
    assert fit.names == ["car.a", "car.b", "car.k", "walk.a", "walk.b", "walk.k"]
    theta = best(lambda at: losses(at).sum())
    np.testing.assert_allclose(values(fit) * [1, 1, unit, 1, 1, unit], theta, rtol=1e-5)
    assert fit.loglik == pytest.approx(-losses(theta).sum())
    saved = model.from_json(fit.to_json())
    np.testing.assert_allclose(saved.predict(unit * X), special.softmax(scores(theta), axis=1), atol=1e-6)


@pytest.mark.slow
def test_a_power_is_found_beyond_the_limit_at_which_it_is_a_logarithm():
    rng = np.random.default_rng(8)
    x = rng.uniform(0.1, 10, 40_000)
    truth = np.array([[-1.77, 1.76, 0.53], [-2.79, 1.69, 0.33], [-0.38, 1.89, 0.69]])
    true_scores = np.column_stack([0 * x, *(a + b * x**c for a, b, c in truth)])
    y = (true_scores + rng.gumbel(size=true_scores.shape)).argmax(axis=1)
    fit = derive.build(SPEC | {"curve": "a + b*x^c"}).fit(x, y)
    assert fit.converged
    assert fit.loglik > special.log_softmax(true_scores, axis=1)[np.arange(len(x)), y].sum()


def test_each_kind_of_standard_error_is_that_of_the_row_derivatives(model):
    theta = values(model.fit(X, Y))
    first, second = slopes(losses, theta), slopes(lambda at: slopes(losses, at), theta)
    bread = np.linalg.inv(second.sum(axis=0))
    left_out = np.linalg.solve(second.sum(axis=0) - second, first[..., None])[..., 0]
    sandwich = bread @ first.T @ first @ bread
    expected = {"auto": bread, "robust": sandwich, "HC1": sandwich * 900 / 894, "HC3": left_out.T @ left_out}
    for cov, matrix in expected.items():
        found = list(model.fit(X, Y, cov=cov).standard_errors.values())
        np.testing.assert_allclose(found, np.sqrt(matrix.diagonal()), rtol=1e-4)


def test_options_name_one_class_s_coefficient(model):
    offset = np.random.default_rng(1).normal(size=(len(X), 3)) / 3
    fit = model.fit(X, Y, offset=offset, fixed={"car.k": 0.4}, l2=0.01, penalty_factor={"walk.b": 1})
    free = best(
        lambda at: 900 * 0.005 * at[3] ** 2 + losses(np.insert(at, 2, 0.4), offset).sum(), np.delete(TRUTH, 2)
    )
    np.testing.assert_allclose(values(fit), free, rtol=1e-5)
    assert model.fit(X, Y, bounds={"car.k": (2, 3)}).estimates["car.k"] == 2
    with pytest.raises(ValueError, match="it has car.a, car.b"):
        model.fit(X, Y, fixed={"k": 0.4})


def test_a_table_gives_one_class_a_coefficient_for_each_group():
    table = pd.DataFrame({"x": X, "mode": Y, "town": np.where(np.arange(len(X)) % 2, "p", "q")})
    fit = derive.fit(SPEC, table, target="mode", regress={"car.a": "town"})
    is_q = (table.town == "q").to_numpy()[:, None]
    theta = best(lambda at: losses(at[:6], at[6] * is_q * [0, 1, 0]).sum(), np.r_[TRUTH, 0])
    expected = special.softmax(scores(theta[:6]) + theta[6] * is_q * [0, 1, 0], axis=1)
    np.testing.assert_allclose(fit.predict(table), expected, atol=1e-6)


@pytest.mark.parametrize("style", ["linked", "textbook"])
def test_the_functions_take_a_column_of_coefficients_for_each_class(style):
    module, W = derive.build(SPEC, style=style), TRUTH.reshape(2, 3).T
    assert module.cost_function(X, PLACES, W) == pytest.approx(losses(TRUTH).mean())
    np.testing.assert_allclose(
        module.gradient(X, PLACES, W).T.ravel(), slopes(losses, TRUTH).mean(axis=0), atol=1e-6
    )


def test_a_name_that_the_loss_has_too_is_refused():
    spec = {**SPEC, "density": "((1 - a)*p + a/K)^y", "parameters": {"a": "unit"}}
    with pytest.raises(derive.SpecError, match="each class has its own coefficients"):
        derive.build(spec)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"curve": "a*sin(x)", "prior": "exp(-w^2/2)"},
        {"loss": "-y*(1 - p)^g*log(p)", "curve": "a*t*x/(1 + x^2) + b", "parameters": {"g": 2, "t": 3}},
        {
            "density": "((1 - s)*p + s/K)^y",
            "curve": "a + b*u",
            "define": {"u": "exp(-k*x)"},
            "parameters": {"s": "unit"},
        },
    ],
)
def test_the_code_and_the_steps_pass_their_checks(changes):
    report = derive.check(SPEC | changes)
    assert report.ok, report


@pytest.mark.slow
def test_a_standalone_file_fits_alike(model):
    assert derive.build(SPEC, style="standalone").fit(X, Y).estimates == model.fit(X, Y).estimates


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"support": "ordered", "curve": "b*exp(-k*x)"}])
def test_the_notebook_of_labels_on_a_curve_runs(changes):
    costs = readers.run_notebook(derive.explain(SPEC | changes).notebook())["costs"]
    assert costs[-1] < costs[0]
