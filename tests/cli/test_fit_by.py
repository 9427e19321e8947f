"""`derive fit --by`: a fit for each label of a column."""

import io

import numpy as np
import pandas as pd
import pytest

import derive


@pytest.fixture
def table(shell):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"well": [10, 2, 1, 33] * 10, "x": rng.uniform(1, 5, 40)})
    frame["y"] = frame.well * frame.x + rng.normal(0, 0.1, 40)
    frame.to_csv("t.csv", index=False)
    return frame


def test_each_label_gets_a_line_in_numeric_order(shell, table):
    printed = pd.read_csv(io.StringIO(shell.run("fit gaussian t.csv --target y --by well").stdout))
    slopes = [np.polyfit(rows.x, rows.y, 1)[0] for _, rows in table.groupby("well")]
    assert list(printed.well) == [1, 2, 10, 33]
    assert list(printed.x) == pytest.approx(slopes)


def test_text_labels_stay_text_and_a_bad_group_is_null(shell, table):
    table["well"] = table.well.map("{:03}".format)
    table.loc[0, "well"] = "099"
    table.to_csv("t.csv", index=False)
    report = shell.json("fit --curve 'a*x^k' t.csv --target y --by well")
    assert report["labels"] == ["001", "002", "010", "033", "099"]
    assert report["estimates"]["a"][:4] == pytest.approx([1, 2, 10, 33], rel=0.15)
    assert report["estimates"]["a"][4] is None
    assert "only 1 rows" in report["warnings"][4][0]


@pytest.mark.parametrize("other", ["--save f.json", "--cv", "--solver gd"])
def test_options_for_one_fit_are_refused(shell, table, other):
    assert "does not go with --by" in shell.refusal(f"fit gaussian t.csv --target y --by well {other}")


def test_derive_fit_points_to_fit_groups(table):
    with pytest.raises(TypeError, match="fit_groups"):
        derive.fit("gaussian", table, target="y", by="well")
