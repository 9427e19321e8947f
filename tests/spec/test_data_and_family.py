"""The keys `data` and `family`."""

import tomllib

import pytest
import sympy as sp

from derive import SpecError, catalog
from derive.spec.family import with_family
from derive.spec.loading import load, parse_toml
from derive.spec.types import ParameterSpec
from tests.formulas import CATALOG_MODELS


def supports(spec):
    return {column.name: column.support.kind for column in spec.columns}


def test_data_is_a_list_of_real_names_or_a_table_of_supports():
    listed = load({"loss": "(e - c)^2*k^2", "data": ["k", "c"]})
    assert list(supports(listed).items()) == [("k", "real"), ("c", "real")]
    assert listed.toml == load({"loss": "(e - c)^2*k^2", "data": {"k": "real", "c": "real"}}).toml
    tabled = load({"loss": "n*σ*e^2", "data": {"n": "count", "sigma": [0, 5]}})
    assert supports(tabled) == {"n": "count", "sigma": "interval"}
    assert [column.keyword for column in tabled.columns] == ["n_", "sigma"]
    assert parse_toml(tabled.toml) == tabled


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": "c"}, "`data`: must be a list of names"),
        ({"data": ["c", "c"]}, "names `c` twice"),
        ({"data": ["c", 3]}, "3 is not a name"),
        ({"data": ["c", "d"]}, "`data.d`: is declared, but `loss` does not depend on it"),
        ({"data": {"c": "postive"}}, "(?s)`data.c`: must be one of.*did you mean `positive`"),
        ({"data": {"c": [2, 1]}}, "`data.c`: the lower end"),
        ({"data": ["c", "y"]}, "`y` has a meaning of its own"),
        ({"data": ["c", "μ"]}, "`μ` has a meaning of its own"),
        ({"data": ["c"], "parameters": {"c": 1}}, "is declared as a parameter too"),
        ({"data": ["c", "sigma", "σ"]}, "cannot be told from"),
        ({"data": {"c": "real", "title": "Costs"}}, r"move `title` above \[data\]"),
        ({"data": [f"c{k}" for k in range(13)]}, "past the limit of 12"),
    ],
)
def test_faulty_data_is_refused(keys, message):
    with pytest.raises(SpecError, match=message):
        load({"loss": "c*e^2", **keys})


@pytest.mark.parametrize("name", CATALOG_MODELS)
def test_a_family_alone_is_its_catalog_entry(name):
    assert load({"family": name, "name": name}) == load(name)


def test_a_family_is_written_out_so_that_the_catalog_may_change(monkeypatch):
    spec = load({"family": "huber", "parameters": {"delta": 2}})
    assert "family" not in tomllib.loads(spec.toml)
    monkeypatch.setattr(catalog, "text", None)
    assert parse_toml(spec.toml) == spec


@pytest.mark.parametrize(
    ("family", "given", "expected"),
    [
        ("huber", {"δ": 2}, ParameterSpec("delta", "positive", "log", sp.Integer(2))),
        ("student_t", {"nu": {"value": 4}}, ParameterSpec("nu", "positive", "log", sp.Integer(4))),
        ("binomial", {"p": {"link": "probit"}}, ParameterSpec("p", "unit", "probit")),
        ("gaussian", {"mu": "positive"}, ParameterSpec("mu", "positive", "log")),
    ],
)
def test_a_family_s_parameters_can_be_changed(family, given, expected):
    spec = load({"family": family, "parameters": given})
    assert expected in (spec.predicts, *spec.parameters)


def test_data_takes_the_place_of_a_family_s_parameter():
    spec = load({"family": "student_t", "data": ["σ"]})
    assert (supports(spec), [p.name for p in spec.parameters]) == ({"sigma": "positive"}, ["nu"])
    assert supports(load({"family": "binomial", "data": ["trials"]})) == {"trials": "count"}


def test_the_family_of_a_curve_is_gaussian_unless_one_is_typed():
    assert with_family({"curve": "a*x"})["noise"] == load("gaussian").formula.text
    assert "noise" not in with_family({"curve": "a*x", "loss": "abs(e)"})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"family": "gausian"}, "did you mean `gaussian`"),
        ({"family": ["huber"]}, "the catalog has no model"),
        ({"family": "box_cox"}, "is a transform"),
        ({"family": "huber", "loss": "e^2"}, "stands in place of `loss`"),
        ({"family": "huber", "parameters": {"delta": -1}}, 'outside the domain "positive"'),
        ({"family": "huber", "parameters": {"detla": 1}}, "`parameters.detla`: is declared, but"),
        ({"family": "huber", "parameters": [1]}, "must be a table"),
        ({"family": "huber", "kind": "transform"}, "belongs to a model"),
    ],
)
def test_a_faulty_family_is_refused(keys, message):
    with pytest.raises(SpecError, match=message):
        load(keys)
