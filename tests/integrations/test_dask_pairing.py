"""Rows of separate arguments stay paired, on the threaded scheduler, whose shuffles go through the disk."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from derive.generated import gaussian, huber
from derive.integrations._dask_alignment import refuse_separate_shuffles
from derive.integrations.dask import fit

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(600, 4)), columns=[*"abcd"]).assign(k=RANDOM.permutation(600))
TABLE["y"] = 2 * TABLE.a + RANDOM.normal(0, 0.01, 600)


def merged():
    left, right = TABLE[["k", "a"]], TABLE[["k", "y"]].sample(frac=1, random_state=0)
    return dd.from_pandas(left, 3, sort=False).merge(dd.from_pandas(right, 3, sort=False), on="k")


def shuffled():
    return dd.from_pandas(TABLE, 3).shuffle("k")


def assert_paired(found, columns=("a",)):
    assert found.coef == pytest.approx(gaussian.fit(TABLE[[*columns]], TABLE.y).coef, rel=1e-9)


@pytest.mark.parametrize("make", [merged, shuffled])
def test_columns_of_one_shuffle_stay_paired(make):
    table = make()
    assert_paired(fit(gaussian, table[["a"]], table.y, cov=None))
    held = table.persist()
    assert_paired(fit(gaussian, held[["a"]].values, held.y.values, cov=None))


def test_slices_of_one_shuffled_array_stay_paired():
    array = merged()[["a", "y"]].values
    assert_paired(fit(gaussian, array[:, :1], array[:, 1], cov=None))


@pytest.mark.parametrize("make", [merged, shuffled])
def test_arguments_that_are_shuffled_apart_are_refused(make):
    table, unshuffled = make(), dd.from_pandas(TABLE, 3)
    for X, y in [
        (table[["a"]].values, table.y.values),
        (table[["a"]].values, table.y),
        (unshuffled[["a"]], table.y),
    ]:
        with pytest.raises(ValueError, match="X and y would be shuffled apart.*persist"):
            fit(gaussian, X, y)


def test_parquet_columns_that_dask_cuts_differently(tmp_path):
    dd.from_pandas(TABLE, 7).to_parquet(tmp_path)
    table, columns = dd.read_parquet(tmp_path), [*"abcd"]
    assert_paired(fit(gaussian, table[columns].values, table.y, cov=None), columns)
    assert_paired(fit(gaussian, table[columns], table.y.values, cov=None), columns)
    with pytest.raises(ValueError, match="y has 599 rows, but X has 600"):
        fit(gaussian, table[columns].values, table[table.k > 0].y)


def test_partitions_whose_rows_are_in_different_orders_are_refused():
    table = dd.from_pandas(TABLE, 3)
    with pytest.raises(ValueError, match="X and y have the same index in different orders"):
        fit(gaussian, table[["a"]].map_partitions(pd.DataFrame.sort_values, "a"), table.y)


def test_shuffles_between_peers_are_told_from_a_rechunking():
    table = dd.from_pandas(TABLE, 3).shuffle("k", shuffle_method="p2p")
    with pytest.raises(ValueError, match="shuffled apart"):
        fit(gaussian, table[["a"]].values, table.y.values)
    X = da.ones((6, 2), chunks=(6, 1)).rechunk((3, 2), method="p2p")
    assert refuse_separate_shuffles({"X": X, "y": da.ones(6, chunks=3)}) is None


@pytest.mark.parametrize("name", ["chunks", "iloc"])
def test_a_column_with_the_name_of_an_attribute(name):
    table = dd.from_pandas(TABLE.rename(columns={"a": name}), 3)
    assert_paired(fit(gaussian, table[[name]], table.y, cov=None))


def test_a_robust_default_in_any_unit_of_y():
    table = dd.from_pandas(TABLE.assign(y=(TABLE.y + (TABLE.k < 60)) / 1000), 2)
    expected = huber.fit(TABLE[["a"]], TABLE.y + (TABLE.k < 60))
    assert 1000 * fit(huber, table[["a"]], table.y, cov=None).coef == pytest.approx(expected.coef, rel=1e-7)
