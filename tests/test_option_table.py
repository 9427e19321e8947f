"""Each cell of the manual's table of options is run. It works, or is refused for the reason given there."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest

import derive
from derive.emit.styles import STYLES
from derive.integrations.modules import model_module
from derive.pipeline import compile_spec
from tests.manual.options import KINDS, OPTIONS_PAGE, ROWS, option_table, reason, table_span
from tests.manual.pages import read

pytestmark = pytest.mark.filterwarnings("ignore::derive.runtime.alerts.FitWarning")

RNG = np.random.default_rng(0)
COUNT = 240
X = pd.DataFrame({"conc": RNG.uniform(0.5, 6, COUNT)})
Z = RNG.normal(size=(COUNT, 1))
Y = 5 * X.conc.to_numpy() / (2 + X.conc.to_numpy()) + 0.3 * RNG.standard_t(4, COUNT)
GRADES = np.digitize(Y + RNG.normal(0, 0.5, COUNT), [2.5, 3.3])
IS_CENSORED = (GRADES < 2) & (np.arange(COUNT) % 7 == 0)


@dataclass
class Case:
    spec: object
    y: np.ndarray
    name: str  # of an estimate that a penalty can shrink
    regressed: str  # a parameter
    outputs: int = 1

    @cached_property
    def module(self):
        return model_module(self.spec)

    @cached_property
    def plain(self):
        return self.fit()

    def fit(self, **options):
        fit = self.module.fit(X, self.y, **options)
        assert fit.converged
        return fit

    def on_table(self, **options):
        return derive.fit(self.module, X.assign(y=self.y), target="y", **options)


TWO_OUTPUTS = {"family": "student_t", "predicts": ["mu", "sigma"]}
TEMPERED = {"density": "(a/K + (1 - a)*p)^y", "support": "classes", "parameters": {"a": "unit"}}
CASES = {
    "a likelihood": Case("gaussian", Y, "conc", "sigma"),
    "a plain loss": Case("expectile", Y, "conc", "tau"),
    "a curve": Case("michaelis_menten", Y, "Vmax", "K"),
    "several outputs": Case(TWO_OUTPUTS, Y, "mu.conc", "nu", 2),
    "classes": Case("softmax", GRADES, "2.conc", "a", 3),
    "ordered classes": Case("ordered_logit", GRADES, "conc", "scale"),
}


def keyword_values(case):
    """Return for each keyword the options that use it, all of which change an estimate or its error."""
    estimate, factor = case.plain.estimates[case.name], {"penalty_factor": {case.name: 2}}
    return {
        "sample_weight": {"sample_weight": np.arange(COUNT) % 3},
        "cluster": {"cluster": np.arange(COUNT) // 4},
        "cov": {"cov": "HC3"},
        "offset": {"offset": 0.1 * (Z * np.arange(1, 1 + case.outputs)).squeeze()},
        "regress": {"regress": {case.regressed: Z}},
        "fixed": {"fixed": {case.name: 0.9 * estimate}},
        "l1": {"l1": 0.01, **factor},
        "l2": {"l2": 0.01, **factor},
        "penalty_factor": {"l2": 0.01, **factor},
        "bounds": {"bounds": {case.name: (None, 0.9 * estimate)}},
        "censored": {"censored": np.where(IS_CENSORED, "right", "exact")},
        "event": {"event": ~IS_CENSORED},
        "truncated": {"truncated": (np.where(case.y > 1.5, 0, -np.inf), None)},
        "levels": {"levels": [2, 1, 0]},
    }


def by_keyword(case, name):
    fit, plain = case.fit(**keyword_values(case)[name]), case.plain
    return (fit.estimates, fit.standard_errors) != (plain.estimates, plain.standard_errors)


def by_start(case):
    return case.fit(start={case.name: 1.0}).estimates == pytest.approx(case.plain.estimates, rel=1e-6)


def by_path(case):
    path = derive.fit_path(case.module, X, case.y, l2=[1.0, 1e-4], folds=2, penalty_factor={case.name: 1})
    return path.best.l2 == 1e-4


def by_profile(case):
    low, high = derive.profile_intervals(case.module, X, case.y)[case.name]
    return low < case.plain.estimates[case.name] < high


def by_descent(case):
    held = case.plain.params
    fit = case.on_table(solver="gd", fixed=held)
    return fit.coef == pytest.approx(case.plain.coef, rel=1e-6)


def by_plot(case):
    pytest.importorskip("matplotlib")
    from derive.integrations.plots import plot_residuals

    return bool(plot_residuals(case.plain, X, case.y).axes)


def by_dask(case):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    from derive.integrations.dask import fit

    table = dd.from_pandas(X.assign(y=case.y), npartitions=2)
    with dask.config.set(scheduler="synchronous"):
        return fit(case.module, table[["conc"]], table.y).estimates == pytest.approx(case.plain.estimates)


def by_booster(case):
    lightgbm = pytest.importorskip("lightgbm")
    from derive.integrations.boosters import LightGBMObjective

    objective = LightGBMObjective(case.module, case.y)
    options = {**objective.params, "verbose": -1, "num_threads": 1}
    return np.ptp(objective.predict(lightgbm.train(options, lightgbm.Dataset(X, case.y), 2), X)) > 0


def by_estimator(case):
    pytest.importorskip("sklearn")
    from derive.integrations.sklearn import Classifier, Regressor

    estimator = (Classifier if case.y is GRADES else Regressor)(case.module, l2=0.0).fit(X, case.y)
    return estimator.fit_.estimates == pytest.approx(case.plain.estimates)


USES = {
    "scikit-learn": by_estimator,
    "start": by_start,
    "fit_path": by_path,
    "profile_intervals": by_profile,
    "distribution": lambda case: np.ptp(case.on_table().distribution(X).mean()) > 0,
    "a table": lambda case: case.on_table().predict(X) == pytest.approx(case.plain.predict(X)),
    "gradient descent": by_descent,
    "a plot of residuals": by_plot,
    "Dask": by_dask,
    "a booster": by_booster,
}


SLOW = (*STYLES, "Dask", "profile_intervals", "a booster", "a plot of residuals", "scikit-learn")


def run(name, case):
    if name in STYLES:
        return "def " in compile_spec(case.spec).source_in(name)
    return USES[name](case) if name in USES else by_keyword(case, name)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in SLOW else [])
        for names in ROWS
        for name in names
    ],
)
def test_a_cell(name, kind):
    case = CASES[kind]
    if (name, kind) == ("regress", "classes"):
        case = Case(TEMPERED, GRADES, "2.conc", "a", 3)
    if (why := reason(name, kind)) is None:
        assert run(name, case)
    else:
        words = why.removeprefix("each other parameter ")
        opening = "" if name == "compact" else "(?s)not supported for .*"  # a style is refused at build
        with pytest.raises(ValueError, match=opening + re.escape(words)):
            run(name, case)


def test_the_page_has_the_table_that_the_code_gives():
    assert read(OPTIONS_PAGE)[slice(*table_span())] == option_table(), "run `make pictures PAGES=options`"
