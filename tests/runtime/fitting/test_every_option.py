"""Every keyword of `fit` with every kind of model, against likelihoods typed by hand for SciPy."""

import pickle
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from scipy import optimize, sparse, special

import derive
from derive.generated import gaussian, logistic, michaelis_menten, ordered_logit, quantile, softmax, student_t
from derive.runtime.numerics.designs import Indicator, Joined
from derive.runtime.result import read_fit

RANDOM = np.random.default_rng(0)
ROWS = 300
X = RANDOM.normal(size=(ROWS, 2)) + [0, 3]
Z = RANDOM.normal(size=ROWS)
T = RANDOM.uniform(0, 5, ROWS)
LATENT = X @ [1, -0.5] + RANDOM.logistic(size=ROWS)
GRADES = np.digitize(LATENT, [-2.5, -1, 0])
LABELS = (np.c_[0 * Z, X @ [1, 0.2], 1 - X[:, 0]] + RANDOM.gumbel(size=(ROWS, 3))).argmax(axis=1)
DECAYED = 5 * np.exp(-0.7 * T) + RANDOM.normal(size=ROWS) / 3
SPREAD = 1 + X @ [2, -1] + RANDOM.normal(size=ROWS) * np.exp(Z / 3)


@cache
def decay():
    return derive.build({"curve": "A*exp(-k*t)", "data": ["t"], "parameters": {"k": "positive"}})


def normal_loss(errors, sigma):
    return np.mean(errors**2 / (2 * sigma**2) + np.log(sigma) + np.log(2 * np.pi) / 2)


def line(v, prefix=""):
    return v.get(f"{prefix}intercept", 0) + X @ [v[f"{prefix}x0"], v[f"{prefix}x1"]]


def class_loss(v, offset=0.0, shares=None):
    log_p = special.log_softmax(np.c_[0 * Z, line(v, "1."), line(v, "2.")] + offset, axis=1)
    shares = np.eye(3)[LABELS] if shares is None else shares
    return -(shares * log_p).sum() / shares.sum()


def below(v, grades, scale=1.0, offset=0.0):
    """P(y <= grades)."""
    edges = np.array([-np.inf, v["cut_0"], v["cut_1"], v["cut_2"], np.inf])
    return special.expit((edges[grades + 1] - line(v) - offset) / scale)


def grade_loss(v, **more):
    return -np.log(np.maximum(below(v, GRADES, **more) - below(v, GRADES - 1, **more), 1e-300)).mean()


class Kind(NamedTuple):
    fit: object  # takes the options
    loss: object  # the mean loss, of the estimates by name
    offset: object  # a value for it, and the loss with that
    targets: list  # estimates to hold or bound, each with a value away from the optimum


KINDS = {
    "plain": Kind(
        lambda **o: gaussian.fit(X, SPREAD, regress={"sigma": Z}, **o),
        lambda v, offset=0: normal_loss(
            SPREAD - line(v) - offset, np.exp(v["sigma.intercept"] + v["sigma.x0"] * Z)
        ),
        Z,
        [("intercept", 0.3), ("x0", 1.5), ("sigma.x0", 0.1), ("sigma.intercept", -0.2)],
    ),
    "one spread": Kind(
        lambda **o: gaussian.fit(X, SPREAD, **o),
        lambda v, offset=0: normal_loss(SPREAD - line(v) - offset, v["sigma"]),
        Z,
        [("intercept", 0.3), ("x1", -1.5), ("sigma", 0.8)],
    ),
    "curve": Kind(
        lambda **o: decay().fit(T, DECAYED, **o),
        lambda v, offset=0: normal_loss(DECAYED - v["A"] * np.exp(-v["k"] * T) - offset, v["sigma"]),
        Z / 10,
        [("A", 4.0), ("k", 0.5), ("sigma", 0.2)],
    ),
    "classes": Kind(
        lambda **o: softmax.fit(X, LABELS, **o),
        class_loss,
        np.c_[Z, -Z, T] / 3,
        [("1.x0", 0.3), ("2.intercept", -1.0)],
    ),
    "ordered": Kind(
        lambda **o: ordered_logit.fit(X, GRADES, **o),
        grade_loss,
        Z / 3,
        [("x0", 0.5), ("cut_1", -2.0), ("cut_0", -4.0)],
    ),
}
TARGETS = [
    pytest.param(kind, *each, id=f"{name}-{each[0]}") for name, kind in KINDS.items() for each in kind.targets
]


def assert_minimizes(fit, objective, held=()):
    """No move of the estimates that are not held lowers an objective, from the fit's own point."""
    known = fit.params | fit.estimates
    free = [name for name in fit.names if name not in held]
    start = np.array([known[name] for name in free])
    found = optimize.minimize(lambda x: objective(known | dict(zip(free, x, strict=True))), start, tol=1e-12)
    assert fit.converged
    np.testing.assert_allclose(found.x, start, atol=2e-5)
    return found.fun


@pytest.mark.parametrize(("kind", "name", "value"), TARGETS)
def test_any_estimate_can_be_fixed(kind, name, value):
    fit = kind.fit(fixed={name: value})
    assert (fit.params | fit.estimates)[name] == value
    assert fit.loglik == pytest.approx(-ROWS * assert_minimizes(fit, kind.loss, [name]))
    assert fit.aic == pytest.approx(2 * (len(kind.fit().names) - 1) - 2 * fit.loglik)
    assert all(error > 0 for other, error in fit.standard_errors.items() if other != name)
    assert read_fit(fit.to_json()).summary() == fit.summary()


@pytest.mark.parametrize(("kind", "name", "value"), TARGETS)
def test_any_estimate_can_be_bounded(kind, name, value):
    free = kind.fit().estimates
    assert value < free[name]
    fit = kind.fit(bounds=(None, {name: value}))
    assert fit.estimates[name] == pytest.approx(value, rel=1e-12)
    assert_minimizes(fit, kind.loss, [name])
    assert kind.fit(bounds={name: (value, None)}).estimates == pytest.approx(free, abs=1e-7)
    assert "reached by 1 of" in read_fit(fit.to_json()).summary()


@pytest.mark.parametrize(("kind", "name", "value"), TARGETS)
def test_any_estimate_can_be_given_a_start(kind, name, value):
    free = kind.fit()
    assert kind.fit(start={name: value}).estimates == pytest.approx(free.estimates, abs=1e-7)
    assert kind.fit(start=free.estimates).n_iter <= 2


@pytest.mark.parametrize(
    ("kind", "factors"),
    [
        ("plain", {"x0": 0, "x1": 0, "sigma.x0": 3, "intercept": 0.5}),
        ("ordered", {"x0": 2, "x1": 0, "cut_0": 0.1}),
    ],
)
@pytest.mark.parametrize(("l1", "l2"), [(0, 0.2), (0.01, 0)])
def test_any_estimate_can_be_penalized(kind, factors, l1, l2):
    def objective(v):
        return KINDS[kind].loss(v) + sum(
            f * (l1 * abs(v[n]) + l2 / 2 * v[n] ** 2) for n, f in factors.items()
        )

    fit = KINDS[kind].fit(l1=l1, l2=l2, penalty_factor=factors)
    assert fit.objective == pytest.approx(assert_minimizes(fit, objective))


def test_a_curve_is_penalized_on_its_natural_scale():
    fit = decay().fit(T, DECAYED, l2=0.3, penalty_factor={"k": 1})

    def objective(v):
        return np.mean((DECAYED - v["A"] * np.exp(-v["k"] * T)) ** 2) / 2 + 0.15 * v["k"] ** 2

    assert fit.objective == pytest.approx(assert_minimizes(fit, objective, ["sigma"]))
    assert fit.params["sigma"] == pytest.approx(np.sqrt(np.mean((DECAYED - fit.predict(T)) ** 2)))
    assert 0 < fit.standard_errors["k"] < decay().fit(T, DECAYED).standard_errors["k"]
    with pytest.raises(ValueError, match="penalty_factor=\\{'A': 1\\}"):
        decay().fit(T, DECAYED, l2=0.3)


def test_a_curve_takes_bounds_as_curve_fit_does():
    bounds = ([0, 0], [4.5, 10])
    expected = optimize.curve_fit(lambda t, A, k: A * np.exp(-k * t), T, DECAYED, bounds=bounds, xtol=1e-14)[
        0
    ]
    assert list(decay().fit(T, DECAYED, bounds=bounds).params.values())[:2] == pytest.approx(
        expected, rel=1e-5
    )


def test_a_curve_under_a_kink_takes_bounds():
    module = derive.build({"curve": "A*exp(-k*t)", "data": ["t"], "family": "laplace"})
    fit, held = module.fit(T, DECAYED, bounds={"A": (None, 4)}), module.fit(T, DECAYED, fixed={"A": 4})
    assert fit.converged and fit.params == pytest.approx(held.params)


def test_a_curve_takes_a_sparse_matrix_in_regress():
    dummy = (Z > 0) * 1.0
    dense = decay().fit(T, DECAYED, regress={"k": dummy})
    fit = decay().fit(T, DECAYED, regress={"k": sparse.csr_array(dummy[:, None])})
    assert fit.estimates == pytest.approx(dense.estimates) and fit.cov == pytest.approx(dense.cov)


@pytest.mark.parametrize("module", [quantile, student_t])
def test_other_solvers_hold_an_intercept_and_a_coefficient(module):
    fit = module.fit(X, SPREAD, fixed={"intercept": 0.5, "x1": -0.8}, cov=None)
    rest = module.fit(X[:, 0], SPREAD, offset=0.5 - 0.8 * X[:, 1], fit_intercept=False, cov=None)
    assert [fit.intercept, *fit.coef] == pytest.approx([0.5, rest.coef[0], -0.8])
    bounded = module.fit(X, SPREAD, fixed={"x1": -0.8}, bounds={"intercept": (0.7, None)}, cov=None)
    assert bounded.coef == pytest.approx(module.fit(X, SPREAD, fixed={"intercept": 0.7, "x1": -0.8}).coef)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_takes_an_offset(name):
    kind = KINDS[name]
    fit = kind.fit(offset=kind.offset)
    assert fit.loglik == pytest.approx(
        -ROWS * assert_minimizes(fit, lambda v: kind.loss(v, offset=kind.offset))
    )


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("option", ["fixed", "start", "penalty_factor"])
def test_a_name_of_no_estimate_is_refused(name, option):
    with pytest.raises(ValueError, match=f"{option} names 'nothing'"):
        KINDS[name].fit(**{option: {"nothing": 1}})


def test_classes_predict_with_their_offset():
    offset = KINDS["classes"].offset
    fit = softmax.fit(X, LABELS, offset=offset, l2=0.1)
    expected = special.softmax(X @ fit.coef + fit.intercept + offset, axis=1)
    np.testing.assert_allclose(fit.predict(X, offset=offset), expected)
    slopes = X.T @ (expected - np.eye(3)[LABELS]) / ROWS + 0.1 * fit.coef
    np.testing.assert_allclose(slopes, 0, atol=1e-9)


@pytest.mark.parametrize("shares", [RANDOM.integers(0, 4, (ROWS, 3)), RANDOM.dirichlet([1, 2, 3], ROWS)])
def test_classes_take_counts_and_soft_labels(shares):
    fit = softmax.fit(X, shares)
    mean = assert_minimizes(fit, lambda v: class_loss(v, shares=shares))
    assert fit.loglik == pytest.approx(-shares.sum() * mean) and not fit.warnings


def test_ordered_classes_take_a_scale_for_each_row():
    fit = ordered_logit.fit(X, GRADES, regress={"scale": Z})
    assert fit.names == ["x0", "x1", "scale.x0", "cut_0", "cut_1", "cut_2"]
    assert_minimizes(fit, lambda v: grade_loss(v, scale=np.exp(v["scale.x0"] * Z)))
    found = read_fit(fit.to_json()).predict(X, regress={"scale": Z})[:, 0]
    np.testing.assert_allclose(found, below(fit.estimates, 0, np.exp(fit.estimates["scale.x0"] * Z)))

    typed = derive.build({"family": "logistic_noise", "support": "ordered"}).fit(
        X, GRADES, regress={"scale": Z}
    )
    assert typed.estimates == pytest.approx(fit.estimates) and typed.cov == pytest.approx(fit.cov)


def test_an_ordered_class_may_be_known_only_as_a_range():
    is_vague = (Z > 0) & (GRADES > 1)  # only known to be above 1
    fit = ordered_logit.fit(X, np.where(is_vague, 1, GRADES), event=~is_vague)

    def loss(v):
        return -np.log(np.where(is_vague, 1 - below(v, 1), below(v, GRADES) - below(v, GRADES - 1))).mean()

    assert_minimizes(fit, loss)
    ends = np.c_[np.where(is_vague, 1, GRADES), np.where(is_vague, np.inf, GRADES)]
    assert ordered_logit.fit(X, ends, censored="interval").estimates == pytest.approx(fit.estimates)


def test_ordered_classes_may_be_truncated():
    limit = np.where((Z > 0) & (GRADES > 0), 0, -np.inf)
    fit = ordered_logit.fit(X, GRADES, truncated=(limit, None))
    assert_minimizes(fit, lambda v: grade_loss(v) + np.log(np.where(limit == 0, 1 - below(v, 0), 1)).mean())


@pytest.mark.parametrize(
    ("name", "module", "y"), [("classes", softmax, LABELS), ("ordered", ordered_logit, GRADES)]
)
def test_profiles_of_classes_end_where_the_deviance_is_chi_squared(name, module, y):
    best, kind = module.fit(X, y), KINDS[name]
    intervals = derive.profile_intervals(module, X, y)
    for estimate, _ in kind.targets:
        for end in intervals[estimate]:
            deviance = 2 * (best.loglik - kind.fit(fixed={estimate: end}).loglik)
            assert deviance == pytest.approx(3.841459, rel=1e-5)


@pytest.mark.parametrize("name", KINDS)
def test_a_fit_is_made_of_blocks_and_holds_no_functions(name):
    fit = KINDS[name].fit()
    assert sum(block.size for block in fit.blocks.values()) == len(fit.names) == len(fit.cov)
    assert b"derive.built" not in pickle.dumps(fit) and b"generated" not in pickle.dumps(fit)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()


@pytest.mark.parametrize(
    ("module", "y"), [(gaussian, SPREAD), (logistic, LATENT > -1), (softmax, LABELS), (quantile, SPREAD)]
)
@pytest.mark.parametrize("options", [{}, {"l1": 0.01}, {"cov": "HC3"}, {"cluster": np.arange(ROWS) % 30}])
def test_a_predictor_may_have_several_designs(module, y, options):
    random = np.random.default_rng(1)
    first, second = random.integers(-1, 4, ROWS), random.integers(-1, 2, ROWS)
    rare = sparse.csr_array((T * (Z > 0))[:, None])
    design = Joined([X + [0, 1e4], Indicator(first, 4), rare, Indicator(second, 2)])
    dense = np.c_[X + [0, 1e4], first[:, None] == range(4), rare.toarray(), second[:, None] == range(2)]
    fit, expected = module.fit(design, y, **options), module.fit(dense, y, **options)
    assert fit.objective == pytest.approx(expected.objective, rel=1e-9)
    if module is not quantile:  # whose optimum may be a range
        np.testing.assert_allclose(fit.predict(design), expected.predict(dense), atol=1e-6)
        assert fit.standard_errors == pytest.approx(expected.standard_errors, rel=1e-5, nan_ok=True)


@pytest.mark.filterwarnings("error")
def test_a_ridge_shares_a_curves_slope_between_equal_columns():
    rng = np.random.default_rng(0)
    conc, group = rng.uniform(0.1, 10, 200), rng.integers(0, 2, (200, 1))
    rate = (5 + group[:, 0]) * conc / (2 + conc) + rng.normal(0, 0.3, 200)
    twice = michaelis_menten.fit(conc, rate, regress={"Vmax": np.c_[group, group]}, l2=0.02).estimates
    once = michaelis_menten.fit(conc, rate, regress={"Vmax": group}, l2=0.01).estimates
    assert [twice["Vmax.x0"], twice["Vmax.x1"]] == pytest.approx([once["Vmax.x0"] / 2] * 2, rel=1e-6)
