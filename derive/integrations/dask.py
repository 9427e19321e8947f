"""Fitting a model to Dask arrays and DataFrames, with the solvers that fit data in memory.

Each pass sends the coefficients to the partitions and brings back their sums. No task holds state, so
Dask can run it again if a worker dies, and no partition stays in memory between passes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import MISSING, replace
from functools import partial, reduce
from inspect import Parameter, Signature, signature
from operator import methodcaller
from types import EllipsisType
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np

from derive.errors import require
from derive.integrations._dask_alignment import cut_alike, refuse_separate_shuffles
from derive.integrations.modules import SpecLike, model_module
from derive.runtime.arrays import Vector, is_sparse
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.blocks import Block, join_blocks
from derive.runtime.data.rows import SAMPLING_RATIO, MemoryRows, Merge, Parts, add_parts
from derive.runtime.data.sampling import sample_marks
from derive.runtime.data.validation import check_rows, column_names
from derive.runtime.fitting.fit import fit_rows
from derive.runtime.fitting.plan import option_fields, split_options, with_classes
from derive.runtime.fitting.request import FitRequest
from derive.runtime.model import Target
from derive.runtime.result import Fit
from derive.runtime.targets.labels import label_column

__all__ = ["fit"]

dask = require("dask", "dask")
dask_array = require("dask.array", "dask")

Pieces: TypeAlias = Sequence[Any]  # one partition of each argument
_FAN_IN = 16  # results merged by one task: few tasks, and no worker holds many at once


def fit(module: SpecLike, X: Any, y: Any, **options: Any) -> Fit:
    """Fit as the module's own `fit` does, on the current Dask scheduler.

    X and every other argument with rows is a Dask array, DataFrame or Series. A kinked loss is refused.
    """
    built = model_module(module)
    request, arguments = split_options(built.MODEL, X, y, options)
    given = {"X": X, "y": y}
    outline = arguments.mapped(partial(_set_aside, given))
    partitions = _partitions(given)
    read = partial(_with_pieces, outline, tuple(given))
    if built.MODEL.target is not None:
        request = with_classes(request, arguments, _labels(built.MODEL.target, read, partitions))
    designs = (X, *arguments.regress.values())
    features = [column_names(design) if _is_table(design) else None for design in designs]
    rows = _DaskRows(lambda pieces: read(pieces).checked(request.model), partitions)
    return fit_rows(replace(request, features=features), built.SOLVERS, rows)


def _with_keywords(function: Callable[..., Any]) -> Signature:
    """Return the signature with the keywords of `fit` in place of **options, for help and completion."""
    keywords = [
        Parameter(
            option.name, Parameter.KEYWORD_ONLY, default=None if option.default is MISSING else option.default
        )
        for option in option_fields(RowArguments) + option_fields(FitRequest)
    ]
    *positional, _ = signature(function).parameters.values()
    return signature(function).replace(parameters=positional + keywords)


fit.__signature__ = _with_keywords(fit)  # type: ignore[attr-defined]


def _set_aside(given: dict[str, Any], label: str, values: Any) -> EllipsisType:
    """Keep a collection in `given`, and return what tasks carry in its place.

    That is no string, which in `censored` would be taken for a word such as "interval".
    """
    given[label] = values
    return ...


def _is_table(values: Any) -> bool:
    return not isinstance(values, dask_array.Array)


def _delayed(function: Callable[..., Any], *arguments: Any) -> Any:
    def quietly(*values: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*values)

    # A random name spares Dask from hashing the function and all that it refers to.
    return dask.delayed(quietly, name=f"derive-{uuid4().hex}")(*arguments)


def _partitions(given: dict[str, Any]) -> list[Any]:
    """Return what each partition's `Pieces` are computed from."""
    for name, values in given.items():
        if not (dask.is_dask_collection(values) and hasattr(values, "to_delayed")):
            raise ValueError(
                f"{name} must be a Dask array, DataFrame or Series, not {type(values).__name__}; "
                "for data in memory, call the module's own fit"
            )
    if all(map(_is_table, given.values())):
        return _table_partitions(given)
    X = given["X"]
    pieces = {}
    for name, values in given.items():
        if _is_table(values):
            pieces[name] = values.to_delayed()
        else:
            pieces[name] = list(_in_row_chunks(values, name, X).to_delayed().flat)
    # A table's partitions share one graph. Rechunking would only add to an array's.
    refuse_separate_shuffles({name: pieces[name][0] if _is_table(v) else v for name, v in given.items()})
    if any(_may_be_recut(values, pieces[name]) for name, values in given.items()):
        pieces = cut_alike(pieces)
    _check_counts({name: len(own) for name, own in pieces.items()})
    return [list(partition) for partition in zip(*pieces.values(), strict=True)]


def _may_be_recut(values: Any, pieces: Pieces) -> bool:
    """Dask joins the small partitions of a file, the more of them the fewer columns are read."""
    return len(pieces) != values.npartitions if _is_table(values) else bool(np.isnan(values.shape[0]))


def _check_counts(counts: dict[str, int]) -> None:
    for name, count in counts.items():
        if count != counts["X"]:
            raise ValueError(f"{name} has {count} partitions, but X has {counts['X']}: split them alike")


def _table_partitions(given: dict[str, Any]) -> list[Any]:
    """Optimize the tables together. One task then reads all of a partition, so none of it has to move."""
    _check_counts({name: values.npartitions for name, values in given.items()})
    X, *others = given.values()
    options = {
        "meta": require("dask.dataframe.utils", "dask").make_meta(X),
        "enforce_metadata": False,
        "align_dataframes": False,
    }
    joined = X.map_partitions(lambda *pieces: pieces, *others, **options).optimize(fuse=False)
    refuse_separate_shuffles(dict(zip(given, joined.expr.dependencies(), strict=True)), together=True)
    return joined.to_delayed()


def _in_row_chunks(values: Any, name: str, X: Any) -> Any:
    """Return an array whose chunks are whole rows, cut where those of X are if both lengths are known."""
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one row for each sample, but its shape is {values.shape}")
    if is_sparse(dask_array.utils.meta_from_array(values)):
        raise ValueError(f"sparse chunks are not supported in {name}")
    chunks = dict.fromkeys(range(1, values.ndim), -1)
    if not _is_table(X) and np.isfinite([X.shape[0], values.shape[0]]).all():
        check_rows(values, name, X.shape[0])
        chunks[0] = X.chunks[0]
    return values.rechunk(chunks)


def _with_pieces(outline: RowArguments, names: Sequence[str], pieces: Pieces) -> RowArguments:
    """Return the arguments of one partition."""
    given = dict(zip(names, pieces, strict=True))
    return outline.mapped(lambda label, _: given[label])


def _labels(target: Target, read: Callable[[Pieces], RowArguments], partitions: list[Any]) -> Any:
    """Return the distinct labels of each partition, end to end, in one pass."""

    def distinct(pieces: Pieces) -> list[Any]:
        return list(dict.fromkeys(target.labels(read(pieces)).tolist()))

    found = dask.compute(*(_delayed(distinct, pieces) for pieces in partitions))
    return label_column([label for own in found for label in own])


def _describe(number: int, open_rows: Callable[[Pieces], MemoryRows], pieces: Pieces) -> Parts:
    """Check every value, and return the rows in use, their weight, the widths and the named columns."""
    try:
        rows = open_rows(pieces)
        rows.check()
    except ValueError as error:
        raise ValueError(f"in partition {number}: {error}") from None
    return rows.count, rows.total, rows.widths, rows.columns


def _merge_all(merge: Merge, *results: Parts) -> Parts:
    return reduce(merge, results)


def _draw(marks: Vector | None, rows: MemoryRows) -> Block:
    """Return the rows on which the marks fall, weighted by how many do, or with no marks all rows."""
    if marks is None:
        return rows.take(slice(None))
    index, hits = rows.draw(marks)
    return replace(rows.take(index), weight=hits)


def _work_on(work: Callable[[MemoryRows], Any], *blocks: Block) -> Any:
    return work(MemoryRows(join_blocks(blocks)))


class _DaskRows:
    """The runtime's `Rows`, over partitions that are computed again for each pass."""

    sparse = False

    def __init__(self, open_rows: Callable[[Pieces], MemoryRows], partitions: list[Any]) -> None:
        tasks = [_delayed(partial(_describe, at, open_rows), pieces) for at, pieces in enumerate(partitions)]
        counts, totals, widths, columns = zip(*dask.compute(*tasks), strict=True)
        self.open_rows = open_rows
        self.columns = frozenset[str]().union(*columns)
        self.partitions = [pieces for pieces, count in zip(partitions, counts, strict=True) if count]
        self.starts = np.cumsum([0.0, *filter(None, totals)])  # the weight before each partition
        self.count, self.total, self.widths = sum(counts), float(self.starts[-1]), widths[0]

    def __getstate__(self) -> dict[str, Any]:
        # Tasks refer to their problem, and so to these rows, but need none of the partitions.
        return {name: getattr(self, name) for name in ("open_rows", "count", "total", "widths", "columns")}

    def _on(self, pieces: Any, function: Callable[[MemoryRows], Any]) -> Any:
        return _delayed(lambda pieces: function(self.open_rows(pieces)), pieces)

    def reduce(self, task: Callable[[Block], Parts], merge: Merge = add_parts) -> Parts:
        """Merge the partitions' results in a fixed tree, so that the sums do not depend on the workers."""
        run = methodcaller("reduce", task, merge)
        results = [self._on(pieces, run) for pieces in self.partitions]
        while len(results) > 1:
            groups = [results[at : at + _FAN_IN] for at in range(0, len(results), _FAN_IN)]
            results = [_delayed(partial(_merge_all, merge), *group) for group in groups]
        return results[0].compute()

    def on_sample(self, size: int, work: Callable[[MemoryRows], Any]) -> Any:
        """Gather a bounded sample on one worker, and bring back only what `work` makes of it."""
        marks = sample_marks(size, self.total)
        is_whole = self.count < SAMPLING_RATIO * size
        own_marks = np.split(marks, np.searchsorted(marks, self.starts[1:-1]))
        blocks = [
            self._on(pieces, partial(_draw, None if is_whole else own - start))
            for pieces, own, start in zip(self.partitions, own_marks, self.starts, strict=False)
        ]
        return _delayed(partial(_work_on, work), *blocks).compute()

    def check(self) -> None:
        """Do nothing: every value was checked when the rows were counted."""
