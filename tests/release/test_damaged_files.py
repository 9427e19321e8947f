"""A damaged file raises a ValueError that names the key."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from derive.integrations.modules import transform_from_json
from derive.runtime.result import read_fit
from derive.tables.saved import read_saved_fit, read_saved_transforms

V1 = Path(__file__).parents[1] / "fixtures" / "v1"
DELETED = object()
READERS = {
    "fits/regress": read_fit,
    "fits/weighted": read_fit,
    "transforms/box_cox": transform_from_json,
    "transforms/empirical": transform_from_json,
    "transforms/gamma": transform_from_json,
    "tables/fit_categories": read_saved_fit,
    "tables/fit_offset": read_saved_fit,
    "tables/fit_regress": read_saved_fit,
    "tables/fit_splines": read_saved_fit,
    "tables/gaussianize_box_cox": read_saved_transforms,
}


def refusal(name, path, value):
    """Return the message for a file in which one value was replaced."""
    saved = json.loads((V1 / f"{name}.json").read_text())
    parent = reduce(getitem, path[:-1], saved)
    if value is DELETED:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    with pytest.raises(ValueError) as error:
        READERS[name](json.dumps(saved))
    return str(error.value)


def leaves(value, path=()):
    """Yield each path that ends in a plain value, with that value. Of a list, take the first entry."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from leaves(part, (*path, key))
    elif isinstance(value, list) and value:
        yield from leaves(value[0], (*path, 0))
    else:
        yield path, value


@pytest.mark.parametrize("name", READERS)
def test_no_value_may_have_another_type(name):
    for path, value in leaves(json.loads((V1 / f"{name}.json").read_text())):
        key = [part for part in path if part != 0][-1]
        others = [1, "true"] if isinstance(value, bool) else [True, [[None]]]
        for other in others + (["1.5"] if isinstance(value, float) else []):
            assert key in refusal(name, path, other), (path, other)


@pytest.mark.parametrize("name", ["fits/weighted", "transforms/box_cox"])
def test_no_key_may_be_missing(name):
    for key in json.loads((V1 / f"{name}.json").read_text()):
        assert key in refusal(name, [key], DELETED)


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("fits/weighted", ["coef", 0], None, "'coef[0]' must be a number, not null"),
        ("fits/weighted", ["intercept"], 10**400, "'intercept' must be a number"),
        ("fits/weighted", ["features"], [], "'features' has length 0, but 'coef' 2"),
        ("fits/weighted", ["coef_se"], [1.0], "'coef_se' has length 1"),
        ("fits/weighted", ["aic"], None, "'aic' is null, but 'loglik' is not"),
        ("fits/weighted", ["intercept_se"], None, "'intercept_se' is null"),
        ("fits/weighted", ["cov"], None, "'cov' is null"),
        ("fits/weighted", ["cov"], [[1.0]], "'cov' must be 4 by 4"),
        ("fits/weighted", ["cov", 0], [1.0], "'cov' must be rows of one length"),
        ("fits/weighted", ["names", 0], DELETED, "'names' has length 3"),
        ("fits/weighted", ["params"], {}, "lacks 'sigma' in params"),
        ("fits/weighted", ["params_se"], {}, "lacks 'sigma' in params_se"),
        ("fits/weighted", ["spec"], "noise =", "'spec' must be TOML"),
        ("fits/weighted", ["version"], 0, "'version' must be at least 1"),
        ("fits/regress", ["params_link"], {}, "lacks 'sigma' in params_link"),
        ("fits/regress", ["predictors", "sigma", "features"], [], "'predictors.sigma.features' has length"),
        ("transforms/box_cox", ["columns", 1, "mean"], DELETED, "lacks 'mean' in columns[1]"),
        ("transforms/box_cox", ["columns", 0, "scale"], DELETED, "lacks 'scale' in columns[0]"),
        ("transforms/box_cox", ["columns", 0, "scale"], -1, "scale positive"),
        ("transforms/box_cox", ["columns", 0, "mean"], "nan", "'columns[0].mean' must be a finite number"),
        ("transforms/box_cox", ["features"], [], "'features' must be the names of 2"),
        ("transforms/box_cox", ["flat"], True, "'flat' must be false"),
        ("transforms/empirical", ["columns", 0, "knots", 0], DELETED, "in columns[0], its knots"),
        ("transforms/gamma", ["columns", 0, "params", "shape"], -1, "shape must be positive"),
        ("tables/fit_categories", ["table"], None, "'table' must be an object"),
        ("tables/fit_categories", ["table", "features", "levels"], {}, "in table.features.levels"),
        ("tables/fit_categories", ["table", "features", "kinds"], {}, "in table.features.kinds"),
        ("tables/fit_categories", ["table", "features", "columns"], [], "'table.features.columns' must"),
        ("tables/fit_offset", ["table", "offset"], None, "'table.offset' must"),
        ("tables/fit_regress", ["table", "regress"], {}, "lacks 'sigma' in table.regress"),
        ("tables/fit_regress", ["table", "regress", "sigma", "state"], {}, "lacks 'scale(u)'"),
        ("tables/gaussianize_box_cox", ["columns"], {}, "'columns' must be one column or more"),
        ("tables/gaussianize_box_cox", ["columns", "u", "flat"], DELETED, "column 'u': the saved"),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str) else "",
)
def test_values_that_disagree(name, path, value, message):
    found = refusal(name, path, value)
    assert "is damaged" in found and message in found
