"""Making sure that the rows of several Dask collections are paired as the user means them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from derive.errors import require

dask = require("dask", "dask")


def _unordered_shuffles(collection: Any, together: bool) -> frozenset[str]:
    """Return the shuffles in a graph whose rows come in the order in which their tasks happened to end.

    Those on disk and between peers are such; an array's rechunking between peers is not. Each graph runs a
    shuffle on disk anew, behind a barrier of its own, unless the collections will be in one graph `together`.
    """
    prefixes = ("shuffle-barrier-", "diskshuffle-" if together else "barrier-")
    names = (
        key[0] if isinstance(key, tuple) else key
        for key, task in dict(collection.__dask_graph__()).items()
        if type(getattr(task, "spec", None)).__name__ != "ArrayRechunkSpec"
    )
    return frozenset(name for name in names if str(name).startswith(prefixes))


def refuse_separate_shuffles(collections: Mapping[str, Any], together: bool = False) -> None:
    """Refuse optimized collections that do not come out of the very same shuffles as X."""
    shuffles = {name: _unordered_shuffles(values, together) for name, values in collections.items()}
    for name, own in shuffles.items():
        if own != shuffles["X"]:
            raise ValueError(
                f"X and {name} would be shuffled apart (by a merge, a sort or a set_index), and the order of "
                "a shuffle is not repeatable, so their rows cannot be paired. Pass columns of one DataFrame, "
                "not their .values; or persist() the DataFrame first, and then take its columns"
            )


def _rows_between(start: int, stop: int, *pieces: Any) -> Any:
    """Return some rows of consecutive partitions."""
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)[start:stop]
    import pandas as pd

    return pd.concat(pieces).iloc[start:stop]


def _recut(pieces: Sequence[Any], edges: Any, wanted: Any) -> list[Any]:
    """Return partitions that start at the `wanted` rows, from those that start at `edges`."""
    if np.array_equal(edges, wanted):
        return list(pieces)
    cut = []
    for start, stop in pairwise(wanted):
        first = min(int(np.searchsorted(edges, start, side="right")), len(pieces)) - 1
        end = max(int(np.searchsorted(edges, stop)), first + 1)
        cut.append(dask.delayed(_rows_between)(start - edges[first], stop - edges[first], *pieces[first:end]))
    return cut


def cut_alike(partitions: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """Count the rows of each argument's delayed partitions, in one pass, and cut all where X is cut."""
    (lengths,) = dask.compute({name: [*map(dask.delayed(len), own)] for name, own in partitions.items()})
    edges = {name: np.cumsum([0, *own]) for name, own in lengths.items()}
    for name, own in edges.items():
        if own[-1] != edges["X"][-1]:
            raise ValueError(f"{name} has {own[-1]} rows, but X has {edges['X'][-1]}")
    return {name: _recut(pieces, edges[name], edges["X"]) for name, pieces in partitions.items()}
