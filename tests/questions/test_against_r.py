"""Quantities and tests on R's birthwt data, against its glm, anova and MASS::dose.p."""

import pandas as pd
import pytest

import derive


@pytest.fixture(scope="module")
def fits(reference):
    births = pd.read_csv(reference / "data" / "birthwt.csv")
    formulas = ("low ~ lwt", "low ~ lwt + race2 + race3 + smoke")
    return [derive.fit("logistic", births, formula) for formula in formulas]


def test_the_dose_that_gives_a_share(fits):
    dose = derive.quantity(fits[0], "(log(0.25/0.75) - intercept)/lwt")
    assert dose.estimate == pytest.approx(149.1597423, rel=1e-6)
    assert dose.se == pytest.approx(15.62994366, rel=1e-4)


def test_the_analysis_of_deviance(fits):
    test = derive.anova(*fits)
    assert (test.statistic, test.df) == (pytest.approx(13.67601165, rel=1e-6), 3)
    assert test.p_value == pytest.approx(0.003381, abs=5e-7)


def test_the_information_criteria(fits):
    best = derive.compare(dict(zip(["weight", "more"], fits, strict=True))).iloc[0]
    assert [*best] == pytest.approx([-107.5073287, 5, 225.0146574, 241.2233925], rel=1e-6)
