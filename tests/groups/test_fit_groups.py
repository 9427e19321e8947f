"""Each group gets the fit that it would get alone, whether or not the groups are stepped together."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import derive
from derive.generated import dose_response, gaussian, huber, logistic, poisson, softmax
from derive.groups import fit as driver
from derive.runtime.alerts import FitWarning

COUNT = 6
ROWS = 24 * COUNT


def sigmoid(dose, low, high, middle, hill):
    return low + (high - low) / (1 + (middle / dose) ** hill)


@pytest.fixture
def plate():
    """Doses, responses and labels, in shuffled groups of unequal size."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(COUNT), [19, 22, 24, 24, 26, 29]))
    dose = 10 ** rng.uniform(-2, 2, ROWS)
    return dose, sigmoid(dose, 1, 10, 0.5 + groups / 4, 1.2) + rng.normal(0, 0.2, ROWS), groups


@pytest.fixture
def alone(monkeypatch):
    """A list that grows with each ordinary fit."""
    calls, prepare = [], driver.prepare_fit
    monkeypatch.setattr(driver, "prepare_fit", lambda *given: calls.append(given) or prepare(*given))
    return calls


def assert_as_alone(module, X, y, groups, **options):
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        fits = derive.fit_groups(module, X, y, groups, **options)
        for place, label in enumerate(fits.labels):
            rows = groups == label
            own = {key: value[rows] if np.ndim(value) else value for key, value in options.items()}
            fit = module.fit(X[rows], y[rows], **own)
            assert (fits.warnings[label], fits.converged[place]) == (fit.warnings, fit.converged)
            assert list(fits.estimates) == fit.names
            expected = [*fit.estimates.values(), *fit.standard_errors.values(), fit.loglik or np.nan]
            found = [*fits.estimates.values(), *fits.standard_errors.values(), fits.loglik]
            np.testing.assert_allclose(np.array(found)[:, place], expected, rtol=2e-5, atol=1e-6)
    return fits


def test_curves_with_no_start_match_scipy(plate, alone):
    dose, y, groups = plate
    fits = derive.fit_groups("dose_response", dose, y, groups)
    assert len(alone) == 1  # the one that vouches for the rest
    for label in range(COUNT):
        rows = groups == label
        best, cov = optimize.curve_fit(sigmoid, dose[rows], y[rows], [1, 10, 1, 1], xtol=1e-13, ftol=1e-13)
        row = fits.table().loc[label]
        assert list(row[["E0", "Emax", "EC50", "hill"]]) == pytest.approx(best, rel=1e-5)
        errors = row[["E0_se", "Emax_se", "EC50_se", "hill_se"]]
        assert list(errors) == pytest.approx(np.sqrt(cov.diagonal()), rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"start": {"E0": 0, "Emax": 8, "EC50": 1, "hill": 1}, "cov": None},
        {"fixed": {"E0": 1, "sigma": 0.2}, "offset": np.linspace(0, 0.1, ROWS)},
        {"sample_weight": np.arange(ROWS) % 4},
        {"sample_weight": np.linspace(0, 3, ROWS), "weight_type": "precision"},
        {"bounds": {"EC50": (None, 1.6)}},
    ],
    ids=lambda options: "+".join(options),
)
def test_options_of_a_curve_keep_groups_together(plate, alone, options):
    assert_as_alone(dose_response, *plate, **options)
    assert len(alone) <= 3


@pytest.mark.parametrize(
    "options",
    [{}, {"sample_weight": np.arange(ROWS) % 4}, {"offset": np.arange(ROWS) % 2 / 10}],
    ids=lambda options: "+".join(options),
)
def test_replicates_in_any_order_count_as_rows(plate, alone, options):
    dose, y, groups = plate
    assert_as_alone(dose_response, 2 ** np.round(np.log2(dose)), y, groups, **options)
    assert len(alone) == 1


@pytest.mark.parametrize(
    ("curve", "truth"),
    [
        ("A*x/sqrt(K^2 + x^2) + B", lambda x: 70 * x / np.hypot(3, x) + 5),  # a sign
        ("A*exp(-k*x) + B*exp(-r*x)", lambda x: 60 * np.exp(-2 * x) + 30 * np.exp(-0.15 * x)),  # an exchange
        ("B + A/(1 + exp((c - x)/w))", lambda x: 5 + 70 / (1 + np.exp(6 - x))),  # a sum
        ("50/(1 + (x/K)^2)", lambda x: 50 / (1 + (x / 3) ** 2)),  # nothing linear
    ],
)
def test_groups_are_labelled_as_fit_labels_each(curve, truth):
    rng = np.random.default_rng(0)
    x = np.tile(np.linspace(0.1, 12, 30), 24)
    groups = np.arange(24).repeat(30)
    y = truth(x * rng.uniform(0.6, 1.6, 24)[groups]) + rng.normal(0, 0.2, len(x))
    assert_as_alone(derive.build({"curve": curve, "data": ["x"]}), x, y, groups)


@pytest.mark.parametrize("module", [gaussian, poisson, logistic, huber, softmax], ids=lambda m: m.MODEL.name)
def test_regressions(module, alone):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 2))
    counts = rng.poisson(np.exp(0.4 * X[:, 0]))
    y = {logistic: counts > 0, softmax: np.minimum(counts, 2)}.get(module, counts)
    assert_as_alone(module, X, y, np.arange(200) % 5)
    assert len(alone) == (5 if module in (huber, softmax) else 1)


def test_separated_collinear_and_oddly_weighted_groups_get_their_own_warnings():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(240, 2))
    groups = np.arange(240) % 6
    y = np.where(groups == 2, X[:, 0] > 0, rng.random(240) < 0.5)
    X[groups == 3, 1] = 1.0
    fits = assert_as_alone(logistic, X, y, groups, sample_weight=np.where(groups == 4, 1.5, 1.0))
    assert [label for label, texts in fits.warnings.items() if texts] == [2, 3, 4]


def test_a_group_with_no_effect_gets_the_ordinary_search(plate):
    dose, y, groups = plate
    y[groups == 3] = np.random.default_rng(3).normal(size=24)
    assert_as_alone(dose_response, dose, y, groups)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("curve", "function"),
    [
        ("a*exp(-((x - c)/d)^2)", lambda x, g: 3 * np.exp(-(((x - 2 - g) / 1.5) ** 2))),
        ("a*exp(-k*x) + b*exp(-m*x)", lambda x, g: 5 * np.exp(-2 * x) + (2 + g) * np.exp(-0.2 * x)),
        ("a/(x - b)", lambda x, g: 1 / (x + 1.2 - g / 2)),
        ("k/(V*(k - m))*(exp(-m*x) - exp(-k*x))", lambda x, g: (2 + g) * (np.exp(-x / 5) - np.exp(-2 * x))),
    ],
    ids=["signs", "order", "poles", "twins"],
)
def test_curves_with_several_minima(curve, function):
    x = np.tile(np.linspace(0.2, 10, 24), COUNT)
    groups = np.arange(COUNT).repeat(24)
    y = function(x, groups) + np.random.default_rng(4).normal(0, 0.03, ROWS)
    assert_as_alone(derive.build({"curve": curve, "data": ["x"]}), x, y, groups)


def test_bad_groups_do_not_stop_the_rest(plate):
    dose, y, groups = plate
    y[np.flatnonzero(groups == 0)[2]] = np.nan
    groups[np.flatnonzero(groups == 5)[0]] = 9
    with pytest.warns(FitWarning, match="2 of 7 groups; first for 0: not fitted: y"):
        fits = derive.fit_groups(dose_response, {"dose": dose}, y, groups)
    assert list(fits.converged) == [False, *[True] * 5, False]
    assert list(np.isnan(fits.estimates["EC50"])) == list(~fits.converged)
    assert "only 1 rows" in fits.warnings[9][0]


def test_frames_sparse_matrices_and_text_labels():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.normal(size=(40, 2)), columns=["loglik", "y"], index=rng.permutation(40))
    wells = pd.Categorical(list("dcba") * 10, categories=list("zdcba"))
    fits = derive.fit_groups(gaussian, frame[["loglik"]], frame.y, wells)
    slopes = [np.polyfit(*frame[wells == label].to_numpy().T, 1)[0] for label in "abcd"]
    assert list(fits.labels) == list("abcd")
    assert fits.estimates["loglik"] == pytest.approx(slopes)
    assert fits.table()["loglik"].shape == (4, 2)
    from_sparse = derive.fit_groups(
        gaussian, sparse.coo_matrix(frame[["loglik"]]), list(frame.y), list(wells)
    )
    assert list(from_sparse.estimates.values())[1] == pytest.approx(slopes)


def test_refusals(plate):
    dose, y, groups = plate
    with pytest.raises(ValueError, match="X must have a row for each of the 143 in groups, not 144"):
        derive.fit_groups(dose_response, dose, y, groups[1:])
    with pytest.raises(ValueError, match="groups has no label in row 0"):
        derive.fit_groups(dose_response, dose, y, [None, *groups[1:]])
    with pytest.raises(ValueError, match="same index in different orders"):
        derive.fit_groups(dose_response, dose, pd.Series(y), pd.Series(groups)[::-1])
    with pytest.raises(ValueError, match=r"no group could be fitted.*dose"):
        derive.fit_groups(dose_response, -dose, y, groups)
    with pytest.raises(ValueError, match="slope"):
        derive.fit_groups(dose_response, dose, y, groups, fixed={"slope": 1})
    with pytest.raises(TypeError, match="weights"):
        derive.fit_groups(dose_response, dose, y, groups, weights=y)
