"""Paths over estimates other than the coefficients of X, and for a target of counts."""

import numpy as np
import pytest
from scipy import optimize

import derive
from derive.generated import exponential_decay, gaussian, michaelis_menten, softmax

RNG = np.random.default_rng(0)
ROWS = 120
X, Z = RNG.normal(size=(2, ROWS, 3))
CONC = RNG.uniform(0.2, 10, ROWS)
RATE = (5 + Z[:, 0]) * CONC / (2 + CONC) + RNG.normal(0, 0.2, ROWS)
Y = X @ [1.0, 0.0, -0.5] + np.exp(0.5 * Z[:, 0]) * RNG.normal(size=ROWS)
FOLDS = np.arange(ROWS) % 3


def test_a_curves_held_out_loss_is_that_of_scipys_ridge_fits():
    y = 3 * np.exp(-0.7 * CONC) + 0.4 + RNG.normal(0, 0.1, ROWS)
    strengths = [1.0, 0.01]
    path = derive.fit_path(
        exponential_decay, CONC, y, l2=strengths, folds=FOLDS, penalty_factor={"plateau": 1}
    )

    def errors(w, rows):
        return (y - w[0] * np.exp(-w[1] * CONC) - w[2])[rows]

    def held_out(l2, fold):
        train = fold != FOLDS
        found = optimize.least_squares(
            lambda w: np.r_[errors(w, train) / np.sqrt(train.sum()), np.sqrt(l2) * w[2]],
            [3, 0.7, 0.4],
            xtol=1e-14,
            ftol=1e-14,
        )
        return np.mean(errors(found.x, ~train) ** 2) / 2

    expected = [np.mean([held_out(l2, fold) for fold in range(3)]) for l2 in strengths]
    assert path.cv_loss == pytest.approx(expected, rel=1e-5)
    assert list(path.params) == ["plateau"] and path.params["plateau"][0] < path.params["plateau"][1]


@pytest.mark.parametrize(
    ("module", "design", "y", "options"),
    [
        (michaelis_menten, CONC, RATE, {"regress": {"Vmax": Z}}),
        (
            gaussian,
            None,
            Y,
            {"regress": {"sigma": Z}, "penalty_factor": {f"sigma.x{j}": 1 for j in range(3)}},
        ),
    ],
)
def test_a_default_path_starts_where_the_first_regressed_coefficient_enters(module, design, y, options):
    path = derive.fit_path(module, design, y, folds=None, **options)
    estimates = np.column_stack(list(path.params.values()))
    assert not estimates[0].any() and (estimates[1] != 0).tolist() == [True, False, False]
    alone = module.fit(design, y, l1=path.l1[20], **options).estimates
    assert estimates[20] == pytest.approx([alone[name] for name in path.params], abs=1e-7)
    assert path.summary().splitlines()[-1].split()[-1] == "3"


@pytest.mark.parametrize("options", [{"fixed": {"x0": 0.3}}, {"penalty_factor": {"intercept": 1}}])
def test_a_path_of_least_squares_keeps_options_by_name(options):
    path = derive.fit_path(gaussian, X, Y + 1, l1=[0.3, 0.03], folds=None, **options)
    for place, l1 in enumerate(path.l1):
        alone = gaussian.fit(X, Y + 1, l1=l1, **options)
        assert path.coef[place] == pytest.approx(alone.coef, abs=1e-8)
        assert path.intercept[place] == pytest.approx(alone.intercept, abs=1e-8)


def test_a_row_of_counts_stays_in_one_fold():
    counts = RNG.poisson(1.0, (ROWS, 3))
    counts[-1] = 0
    rows, labels = (np.repeat(index, counts[counts > 0]) for index in np.nonzero(counts))
    path = derive.fit_path(softmax, X, counts, l2=[0.1, 0.01], folds=3)
    assert path.folds.shape == (ROWS,) and path.folds[-1] == -1
    long = derive.fit_path(softmax, X[rows], labels, l2=[0.1, 0.01], folds=path.folds[rows])
    assert path.cv_loss == pytest.approx(long.cv_loss, rel=1e-8)
