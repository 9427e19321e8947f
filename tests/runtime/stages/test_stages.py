"""Data columns, an offset and a penalty for any variable, and solving from a start."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from derive.generated import gaussian
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.blocks import Block, join_blocks
from derive.runtime.data.rows import MemoryRows
from derive.runtime.fitting.fit import prepare_fit
from derive.runtime.fitting.layout import Layout
from derive.runtime.fitting.request import FitRequest
from derive.runtime.fitting.solvers import NEWTON
from derive.runtime.jets import Jet, compose
from derive.runtime.model import DataColumn, Model, Parameter, Support
from derive.runtime.problem.penalties import Penalty
from derive.runtime.solvers.outcome import Budget
from tests.runtime.fits import estimates, model, simulated


def test_a_second_derivative_is_found_by_its_variables():
    terms = Jet.from_flat(["f", "a", "b", "c", "aa", "ab", "ac", "bb", "bc", "cc"], 3)
    assert [terms.at(0, 2), terms.at(1, 1), terms.at(1, 2), terms.at(2, 2)] == ["ac", "bb", "bc", "cc"]


def test_composing_gives_the_derivatives_of_the_whole():
    """u*exp(v), where u = a*b and v is the variable c itself."""
    a, b, c = np.random.default_rng(0).normal(size=(3, 5))
    inner = Jet(a * b, [b, a, 0], [0, 1, 0, 0, 0, 0])
    power = np.exp(c)
    outer = Jet(a * b * power, [power, a * b * power], [0, power, a * b * power])
    found = compose(outer, [inner, 2], 3, 2)
    np.testing.assert_allclose(found.first, np.array([b, a, a * b]) * power)
    assert found.at(0, 0) == found.at(1, 1) == 0  # bare zeros
    np.testing.assert_allclose([found.at(j, 2) for j in range(3)], found.first)
    np.testing.assert_allclose(found.at(0, 1), power)


def test_columns_are_cut_and_joined_alike():
    first = Block((np.ones((2, 1)),), {"y": np.array([1.0, 2]), "dose": np.array([3.0, 4])})
    second = Block((np.zeros((1, 1)),), {"y": np.array([5.0])}, weight=np.array([2.0]))
    block = join_blocks([first, second]).take([2, 1])
    assert (block.y.tolist(), block.columns["dose"].tolist(), block.weight.tolist()) == (
        [5, 2],
        [0, 4],
        [2, 1],
    )


def test_a_data_column_reaches_the_kernel():
    def binomial(order, y, eta, trials):
        p = 1 / (1 + np.exp(-eta))
        return (trials * np.logaddexp(0, eta) - y * eta, trials * p - y, trials * p * (1 - p))[: order + 1]

    counts = Support(0, closed=True, whole=True)
    predicts, data = Parameter("p", "unit", "logit"), (DataColumn("trials", counts),)
    rates = Model(
        name="rates",
        title="Rates",
        spec="",
        likelihood=True,
        predicts=predicts,
        parameters=(),
        support=counts,
        exact=binomial,
        data=data,
    )
    rows = RowArguments([0, 0, 1, 1], [1, 2, 9, 3], data={"trials": [4, 8, 10, 6]}).checked(rates)
    prepared = prepare_fit(FitRequest(rates), [NEWTON], rows)
    fit, _ = prepared.report(*prepared.solve())
    np.testing.assert_allclose(fit.predict([0, 1]), [3 / 12, 12 / 16])
    with pytest.raises(ValueError, match="trials.* must be whole numbers.*row 1"):
        RowArguments([0, 1], [1, 2], data={"trials": [4, 8.5]}).checked(rates)


def test_a_later_variable_has_its_own_offset_and_penalty():
    rng = np.random.default_rng(0)
    x, z, known = rng.normal(size=(3, 200))
    y = 1 + x + np.exp(0.5 * z + known) * rng.normal(size=200)
    rows = MemoryRows(Block((x[:, None], z[:, None]), {"y": y, "known": known}))
    problem = Layout(FitRequest(gaussian.MODEL, regressed=("sigma",)), rows).problem()
    mean, spread = problem.variables
    spread = replace(spread, offset="known").with_block(penalty=Penalty(l1=0.1, l2=2.0))
    solution = NEWTON.prepare(replace(problem, variables=(mean, spread))).solve(Budget(1e-10, 100))

    def objective(t):
        log_density = stats.norm.logpdf(y, t[0] + t[1] * x, np.exp(t[2] + t[3] * z + known))
        return -log_density.mean() + 0.1 * abs(t[3]) + t[3] ** 2

    found = np.hstack([np.r_[line] for line in solution.problem.coefficients(solution.theta)])
    np.testing.assert_allclose(found, optimize.minimize(objective, [1, 1, 0, 0.2], tol=1e-9).x, atol=1e-5)


@pytest.mark.parametrize("name", ["gaussian", "logistic", "student_t", "quantile"])
@pytest.mark.parametrize("l1", [0.0, 0.01])
def test_a_prepared_fit_is_solved_again_from_its_own_answer_at_once(name, l1):
    module, (X, y) = model(name), simulated(name)
    X = X + [0, 1e6, 0]
    X[:, 2] = X[:, 0] + (1 if l1 else 1e-5) * X[:, 2]  # a shifted column, and a nearly collinear one
    rows = RowArguments(X, y).checked(module.MODEL)
    prepared = prepare_fit(FitRequest(module.MODEL, l1=l1), module.SOLVERS, rows)
    first, _ = prepared.solve()
    again, _ = prepared.report(*prepared.solve(first.problem.coefficients(first.theta)))
    assert again.converged and again.n_iter <= 2
    np.testing.assert_allclose(estimates(again), estimates(module.fit(X, y, l1=l1)), rtol=1e-6)
