"""The arguments of a fit, cut into the rows of each label."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from derive.runtime.arrays import is_sparse
from derive.runtime.data.arguments import RowArguments
from derive.runtime.data.validation import check_row_order
from derive.runtime.fitting.plan import Plan, make_plan, split_options
from derive.runtime.fitting.request import FitRequest
from derive.runtime.model import Model

Places: TypeAlias = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class GroupedArguments:
    """What `fit` takes, with the rows of each group. A group is named by its place among the labels."""

    request: FitRequest  # for all the rows
    arguments: RowArguments
    options: Mapping[str, Any]
    labels: NDArray[Any]
    sizes: Places  # the number of rows in each group
    firsts: Places  # where each group begins in `order`
    order: Places  # the rows, group after group
    # For each group that has columns of its own, and so is fitted alone, what gives its plan.
    apart: Mapping[int, Callable[[], Plan]] = field(default_factory=dict)

    def rows(self, groups: Places) -> Places:
        """Return the places of the rows of some groups, group after group."""
        sizes = self.sizes[groups]
        shifts = self.firsts[groups] - (np.cumsum(sizes) - sizes)
        return self.order[np.repeat(shifts, sizes) + np.arange(sizes.sum())]

    def plan(self, groups: Places) -> Plan:
        """Check the rows of some groups as `fit` does, and return them group after group."""
        if groups[0] in self.apart:
            return self.apart[groups.item()]()
        rows = self.rows(groups)
        own = vars(self.arguments.mapped(lambda _, values: rows_of(values, rows)))
        options = {name: own.get(name, value) for name, value in self.options.items()}
        request, checked = make_plan(self.request.model, own["X"], own["y"], options)
        features = self.request.features  # a sparse X has lost its names
        return Plan(replace(request, features=features), checked)

    def acceptable(self, groups: Places) -> Places:
        """Return those of some groups whose rows `fit` accepts. The others are found by halving."""
        return np.concatenate([groups[:0], *self._acceptable_runs(groups)])

    def _acceptable_runs(self, groups: Places) -> Iterator[Places]:
        try:
            self.plan(groups)
        except ValueError:
            for half in np.array_split(groups, 2) if len(groups) > 1 else ():
                yield from self._acceptable_runs(half)
        else:
            yield groups


def rows_of(values: Any, places: Places) -> Any:
    """Return the rows of a list, an array or a frame at some places."""
    return np.asarray(values)[places] if isinstance(values, list) else getattr(values, "iloc", values)[places]


def grouped(model: Model, X: Any, y: Any, groups: Any, options: Mapping[str, Any]) -> GroupedArguments:
    """Read the labels, and refuse the arguments that are wrong whatever the group."""
    request, arguments = split_options(model, X, y, options)
    check_row_order({**vars(arguments), "groups": groups})
    if not len(groups):
        raise ValueError("there are no rows to fit: groups is empty")
    given = pd.Series(groups)
    codes, labels = pd.factorize(given.astype(object) if given.dtype == "category" else given, sort=True)
    if codes.min() < 0:
        raise ValueError(f"groups has no label in row {codes.argmin()}")

    def with_rows(name: str, values: Any) -> Any:
        if is_sparse(values):
            values = values.tocsr()
        elif not hasattr(values, "shape"):
            values = np.asarray(values)
        count = values.shape[0] if values.shape else 1
        if not values.shape or count != len(codes):
            raise ValueError(f"{name} must have a row for each of the {len(codes)} in groups, not {count}")
        return values

    sizes = np.bincount(codes)
    firsts = np.cumsum(sizes) - sizes
    order = np.argsort(codes, kind="stable")
    sorted_labels = labels.infer_objects().to_numpy()
    return GroupedArguments(
        request, arguments.mapped(with_rows), options, sorted_labels, sizes, firsts, order
    )
