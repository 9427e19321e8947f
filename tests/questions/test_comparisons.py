"""Tests of nested fits and tables of AIC. The numbers are those of R's anova, lm, glm, nls and glm.nb."""

import numpy as np
import pandas as pd
import pytest

import derive
from derive.generated import (
    exponential,
    gamma,
    gaussian,
    gompertz,
    huber,
    logistic,
    michaelis_menten,
    negative_binomial,
    poisson,
    probit,
    softmax,
    student_t,
    weibull,
    zero_inflated_poisson,
)
from derive.runtime.alerts import FitWarning
from tests.questions.test_quantity import CONC, RATE

X = np.arange(12.0)
Y = np.array([2, 0, 5, 1, 9, 3, 14, 2, 21, 7, 30, 6])
TABLE = pd.DataFrame({"x": X, "y": Y, "z": Y + 1})


@pytest.mark.filterwarnings("ignore:.*may mislead")
@pytest.mark.parametrize("cov", ["auto", "robust", None])
def test_least_squares_takes_the_f_test(cov):
    fits = [derive.fit("gaussian", TABLE, formula, cov=cov) for formula in ("y ~ 1", "y ~ x + I(x^2)")]
    test = derive.anova(*fits)
    assert (test.df, test.df_resid) == (2, 9)
    assert test.statistic == pytest.approx(306.0772561 / 2 / (606.5894106 / 9))
    assert test.p_value == pytest.approx(0.15908, abs=5e-6)


@pytest.mark.parametrize("domain", ["real", "positive"])
def test_curves_take_the_f_test(domain, recwarn):
    raised = derive.build({"curve": "b + V*c/(K + c)", "data": ["c"], "parameters": {"b": domain}})
    smaller = derive.build({"curve": "V*c/(K + c)", "data": ["c"]})
    test = derive.anova(smaller.fit(CONC, RATE), raised.fit(CONC, RATE))
    assert test.statistic == pytest.approx(396.9201059 / (798.5287086 / 9))
    assert len(test.warnings) == (domain == "positive")


def test_other_fits_take_the_likelihood_ratio():
    test = derive.anova(poisson.fit(X, Y, fixed={"x0": 0}), poisson.fit(X, Y))
    assert (test.statistic, test.df) == (pytest.approx(38.1362131), 1)
    assert test.p_value == pytest.approx(6.5974e-10, rel=1e-4, abs=0)


def test_two_classes_are_tested_as_in_logistic_regression():
    tests = [derive.anova(*(m.fit(Z, Y > 5) for Z in (X, np.c_[X, X**2]))) for m in (softmax, logistic)]
    assert (tests[0].statistic, tests[0].df) == (pytest.approx(tests[1].statistic), 1)


def test_a_known_spread_takes_the_likelihood_ratio():
    fits = [gaussian.fit(columns, Y, fixed={"sigma": 2}) for columns in (X[:, None][:, :0], np.c_[X, X**2])]
    assert derive.anova(*fits).statistic == pytest.approx(306.0772561 / 4)


@pytest.mark.filterwarnings("ignore:.*did not converge", "ignore:.*may mislead")
@pytest.mark.parametrize(
    ("smaller", "larger"),
    [(poisson, negative_binomial), (poisson, zero_inflated_poisson), (gaussian, student_t)],
)
def test_a_limit_of_the_larger_family_is_an_edge(smaller, larger):
    y = np.r_[Y[:-1], 90]
    fits = smaller.fit(X, y), larger.fit(X, y)
    with pytest.warns(FitWarning, match="edge of its domain"):
        assert len(derive.anova(*fits).warnings) == 1


def test_a_bound_is_an_edge_and_an_inner_value_is_none():
    with pytest.warns(FitWarning, match="x is tested on the edge"):
        bounded = derive.fit("poisson", TABLE, "y ~ x", bounds=(0, np.inf))
        derive.anova(derive.fit("poisson", TABLE, "y ~ 1"), bounded)
    assert not derive.anova(exponential.fit(X, Y + 1), weibull.fit(X, Y + 1)).warnings


@pytest.mark.parametrize(
    ("smaller", "larger", "y"),
    [(gaussian, gamma, Y + 1), (poisson, gaussian, Y), (weibull, gamma, Y + 1), (logistic, probit, Y > 5)],
)
def test_a_family_or_a_link_that_the_larger_fit_lacks_is_warned_of(smaller, larger, y):
    fits = smaller.fit(X, y), larger.fit(np.c_[X, X**2], y)
    with pytest.warns(FitWarning, match="the p-value means nothing"):
        derive.anova(*fits)


def test_a_link_does_not_matter_to_an_intercept():
    assert not derive.anova(logistic.fit(None, Y > 5), probit.fit(X, Y > 5)).warnings


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*on the edge")
@pytest.mark.parametrize(
    ("smaller", "hazard", "edges"),
    [(gompertz, "c + a*exp(b*y)", ["c"]), (exponential, "a if y < 30 else (a*b if y < 70 else a*c)", [])],
)
def test_an_edge_is_found_whatever_the_parameters_are_called(smaller, hazard, edges):
    by_age, by_accident = np.random.default_rng(0).exponential(size=(2, 500))
    y = np.minimum(np.log1p(0.1 * by_age / 3e-5) / 0.1, by_accident / 0.005)
    larger = derive.build({"hazard": hazard, "predicts": "a", "parameters": dict.fromkeys("abc", "positive")})
    test = derive.anova(smaller.fit(None, y), larger.fit(None, y))
    assert [warning.split()[0] for warning in test.warnings] == edges


@pytest.mark.filterwarnings("ignore:.*on the edge", "ignore:.*bound")
def test_an_estimate_that_ends_on_its_bound_is_still_tested():
    bounded = derive.fit("poisson", TABLE, "y ~ x", bounds=(-np.inf, 0))
    test = derive.anova(derive.fit("poisson", TABLE, "y ~ 1"), bounded)
    assert (test.statistic, test.df, len(test.warnings)) == (pytest.approx(0, abs=1e-9), 1, 1)


def test_compare_puts_the_least_aic_first():
    table = derive.compare({"poisson": poisson.fit(X, Y), "wider": negative_binomial.fit(X[::-1], Y[::-1])})
    assert ([*table.index], [*table]) == (["wider", "poisson"], ["loglik", "parameters", "aic", "bic"])
    expected = [[-34.76069171, 3, 75.52138343, 76.97610338], [-50.00692189, 2, 104.01384378, 104.98365708]]
    np.testing.assert_allclose(table, expected, rtol=1e-8)


def test_other_kinds_of_model_see_the_same_rows():
    assert (
        len(derive.compare({"line": gaussian.fit(CONC, RATE), "curve": michaelis_menten.fit(CONC, RATE)}))
        == 2
    )
    table = derive.compare({"two": logistic.fit(X, Y > 5), "many": softmax.fit(X, Y > 5)})
    assert table.aic["two"] == pytest.approx(table.aic["many"])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: gaussian.fit(X[1:], Y[1:]), "12 and 11 rows"),
        (lambda: gaussian.fit(X, np.sqrt(Y)), "values of y"),
        (lambda: derive.fit("gaussian", TABLE, "z ~ x"), "'y' and 'z'"),
        (lambda: huber.fit(X, Y), "plain loss"),
    ],
)
def test_fits_that_cannot_be_compared_are_refused(other, message):
    first, second = derive.fit("gaussian", TABLE, "y ~ 1"), other()
    with pytest.raises(ValueError, match=message):
        derive.anova(first, second)
    with pytest.raises(ValueError, match=message):
        derive.compare({"first": first, "second": second})


def test_targets_with_the_same_sums_are_told_apart():
    low, other = Y > 5, X > 5
    with pytest.raises(ValueError, match="row by row"):
        derive.anova(logistic.fit(None, other), logistic.fit(X, low))
    scores = [(values - values.mean()) / values.std() for values in (Y, X**2)]
    with pytest.raises(ValueError, match="values of y"):
        derive.anova(gaussian.fit(None, scores[0]), gaussian.fit(X, scores[1]))
    ranks = TABLE.assign(y=X[::-1], z=np.roll(X, 5))
    with pytest.raises(ValueError, match="'y' and 'z'"):
        derive.anova(*(derive.fit("poisson", ranks, formula) for formula in ("y ~ 1", "z ~ x")))


@pytest.mark.filterwarnings("ignore:.*may mislead")
def test_a_test_needs_the_same_weights_and_a_ranking_does_not():
    options = {"sample_weight": 1 + X, "weight_type": "precision"}
    plain, weighted = gaussian.fit(None, Y), gaussian.fit(X, Y, **options)
    with pytest.raises(ValueError, match="same weights"):
        derive.anova(plain, weighted)
    assert derive.anova(gaussian.fit(None, Y, **options), weighted).df == 1
    assert len(derive.compare({"plain": plain, "weighted": weighted})) == 2


def test_counted_rows_are_the_rows_that_they_stand_for():
    counts = 1 + np.arange(12) % 3
    repeated = logistic.fit(None, np.repeat(Y > 5, counts))
    assert derive.anova(repeated, logistic.fit(X, Y > 5, sample_weight=counts)).df == 1


@pytest.mark.parametrize("model", [logistic, softmax])
def test_a_saved_fit_still_knows_its_rows(model):
    smaller = model.from_json(model.fit(None, Y > 5).to_json())
    assert derive.anova(smaller, model.fit(X, Y > 5)).df == 1
    with pytest.raises(ValueError, match="same rows and target"):
        derive.anova(smaller, model.fit(X, Y > 6))


def test_the_fits_of_a_standalone_file_are_compared():
    module = derive.build("poisson", style="standalone")
    fits = module.fit(None, Y), module.fit(X, Y)
    assert derive.anova(*fits).statistic == pytest.approx(38.1362131)
    assert derive.compare(dict(zip("ab", fits, strict=True))).aic["b"] == pytest.approx(104.01384378)
    with pytest.raises(TypeError, match="not dict"):
        derive.anova(fits[0], {})


def test_a_column_that_only_the_smaller_fit_reads_is_warned_of():
    table = TABLE.assign(u=X % 5, v=X % 2)
    with pytest.warns(FitWarning, match="only the smaller fit reads u"):
        derive.anova(*(derive.fit("poisson", table, formula) for formula in ("y ~ u", "y ~ x + v")))
    nested = (derive.fit("poisson", table, formula) for formula in ("y ~ x", "y ~ poly(x, 2)"))
    assert not derive.anova(*nested).warnings


def test_a_test_that_does_not_hold_is_refused():
    line = gaussian.fit(X, Y)
    with pytest.raises(ValueError, match="smaller fit comes first"):
        derive.anova(gaussian.fit(np.c_[X, X**2], Y), line)
    with pytest.raises(ValueError, match="penalty"):
        derive.anova(line, gaussian.fit(np.c_[X, X**2], Y, l2=1))
    with pytest.raises(ValueError, match="lower likelihood"):
        derive.anova(line, gaussian.fit(np.c_[X == 2, X == 5], Y))
