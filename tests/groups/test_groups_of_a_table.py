"""With a formula, each group gets what its rows give as a table of their own."""

import numpy as np
import pandas as pd
import pytest

import derive


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.arange(60) % 5, "x": rng.uniform(1, 5, 60)}, index=rng.permutation(60))
    frame["x"] += frame.site
    frame["kind"] = np.where(frame.site == 3, np.resize(["b", "c"], 60), np.resize(["a", "b", "c"], 60))
    frame["y"] = frame.site * frame.x + (frame.kind == "c") + rng.normal(0, 0.1, 60)
    return frame


def test_a_scale_is_learnt_from_each_group(table):
    fits = derive.fit_groups("gaussian", table, "y ~ scale(x)", "site")
    assert fits.estimates["intercept"] == pytest.approx(table.groupby("site").y.mean())
    fits = derive.fit_groups("gaussian", table, "center(y) ~ 1", table.site)
    assert fits.estimates["intercept"] == pytest.approx(np.zeros(5), abs=1e-12)


def test_a_level_that_a_group_lacks_has_no_estimate(table):
    weight = 1 + np.arange(60) % 4
    table.loc[table.index[1], "x"] = np.nan
    with pytest.warns(UserWarning, match="left out 1 of 60"):
        fits = derive.fit_groups(
            "gaussian", table, "y ~ x + kind", "site", sample_weight=weight, drop_missing=True
        )
    for site, rows in table.assign(root=np.sqrt(weight)).dropna().groupby("site"):
        design = np.c_[np.ones(len(rows)), rows.x, pd.get_dummies(rows.kind, drop_first=True)].astype(float)
        expected = np.linalg.lstsq(design * rows[["root"]].to_numpy(), rows.y * rows.root, rcond=None)[0]
        found = np.array([values[site] for values in fits.estimates.values()])
        assert found[~np.isnan(found)][:-1] == pytest.approx(expected)
    assert not any(fits.warnings.values())


def test_labels_that_are_no_single_column_are_refused(table):
    with pytest.raises(ValueError, match="only if y is a formula"):
        derive.fit_groups("gaussian", table[["x"]], table.y, "site")
    for y in (table.y, "y ~ x"):
        for groups in (table[["site", "kind"]], ["site", "kind"]):
            with pytest.raises(ValueError, match="groups must be one column"):
                derive.fit_groups("gaussian", table, y, groups)
