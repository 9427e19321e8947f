"""Making sure that the rows of several Dask collections are paired as the user means them."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from derive.errors import require
from derive.runtime.arrays import Indices

dask = require("dask", "dask")


def _kinds_at_barrier(example: Any) -> tuple[str, frozenset[str]]:
    """Return the kind of the task that all partitions of a shuffle wait for, and the kinds that feed it."""
    needs, feeds = dask.core.get_deps(dict(example.__dask_graph__()))
    barriers = [key for key in needs if needs[key] and len(feeds[key]) > 1]
    if len(barriers) != 1:
        raise RuntimeError(
            f"the shuffles of Dask {dask.__version__} cannot be recognized, to keep rows paired"
        )
    return dask.utils.key_split(barriers[0]), frozenset(map(dask.utils.key_split, needs[barriers[0]]))


@cache
def _barrier_kinds() -> tuple[frozenset[str], frozenset[str]]:
    """Return what this Dask calls the barriers of unordered shuffles, and the tasks that feed a rechunking.

    The names are not promised, so they are read from the graphs of small examples, which are never run.
    """
    import pandas as pd

    table = require("dask.dataframe", "dask").from_pandas(pd.DataFrame({"key": range(4)}), npartitions=2)
    array = require("dask.array", "dask").ones((2, 2), chunks=(1, 2))
    shuffles = (
        table.shuffle("key", shuffle_method=method).optimize(fuse=False) for method in ("disk", "p2p")
    )
    barriers = frozenset(_kinds_at_barrier(shuffled)[0] for shuffled in shuffles)
    return barriers, _kinds_at_barrier(array.rechunk((2, 1), method="p2p"))[1]


def _unordered_shuffles(collection: Any, together: bool) -> frozenset[Any]:
    """Return tasks that identify the shuffles whose rows come in the order in which tasks happened to end.

    Those on disk and between peers are such; an array's rechunking between peers is not. Each graph runs a
    shuffle on disk anew, behind a barrier of its own, unless the collections will be in one graph `together`.
    """
    barrier_kinds, rechunking = _barrier_kinds()
    graph = dict(collection.__dask_graph__())
    barriers = [key for key in graph if dask.utils.key_split(key) in barrier_kinds]
    needs, feeds = dask.core.get_deps(graph) if barriers else ({}, {})
    barriers = [key for key in barriers if rechunking.isdisjoint(map(dask.utils.key_split, needs[key]))]
    return frozenset(task for key in barriers for task in (feeds[key] if together else [key]))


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


def _recut(pieces: Sequence[Any], edges: Indices, wanted: Indices) -> list[Any]:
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
