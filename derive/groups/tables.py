"""The groups of a table. One that the table's encoding would misread is encoded from its own rows."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from derive.groups.arguments import GroupedArguments, grouped, rows_of
from derive.integrations.modules import SpecLike
from derive.runtime.arrays import Indices
from derive.runtime.fitting.plan import Plan, make_plan
from derive.tables.arguments.column_options import COLUMN_OPTIONS, map_parts
from derive.tables.arguments.roles import FitInputs
from derive.tables.frames import as_table
from derive.tables.table import Layout, Table
from derive.tables.table_fit import read_fit_inputs
from derive.tables.wording import option

_WITH_ROWS = (*COLUMN_OPTIONS, "target", "offset", "regress")  # the options that may hold arrays


def table_groups(
    spec: SpecLike, source: Any, options: Mapping[str, Any], match_names: bool
) -> tuple[ModuleType, GroupedArguments]:
    """Return a model's module, and a table's groups by the option `by`. The rest are `derive.fit`'s."""
    if options.get("cv") is not None and options["cv"] is not False:
        raise ValueError(f"{option('cv')} does not go with {option('by')}")
    if options.get("solver") == "gd":
        raise ValueError(f"{option('solver', 'gd')} does not go with {option('by')}")
    layout = {part.name: options.get(part.name) for part in fields(Layout)}
    table = as_table(source, Layout(**layout))
    options = {key: value for key, value in options.items() if key not in layout}
    module, inputs, settings = read_fit_inputs(spec, table, options, match_names)
    given = grouped(module.MODEL, inputs.X, inputs.y, inputs.arguments["by"], _keywords(inputs, settings))
    codes = np.empty(len(given.order), np.intp)
    codes[given.order] = np.arange(len(given.labels)).repeat(given.sizes)
    is_alike = np.ones(len(given.labels), bool)
    for design in inputs.designs:
        is_alike &= design.would_learn_the_same(inputs.rows, codes)
    places = table.cells.index.get_indexer(inputs.rows.cells.index)  # of the rows that lack no value
    apart = {
        group: partial(_own_plan, module, table, places[given.rows(np.array([group]))], options)
        for group in np.flatnonzero(~is_alike).tolist()
    }
    return module, replace(given, apart=apart)


def _keywords(inputs: FitInputs, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of a module's `fit`."""
    arguments = {key: value for key, value in inputs.arguments.items() if key != "by"}
    return {"fit_intercept": inputs.encoding.features.intercept, **arguments, **settings}


def _own_plan(module: ModuleType, table: Table, places: Indices, options: Mapping[str, Any]) -> Plan:
    """Read some of a table's rows as if they were all of it."""

    def cut(label: str, part: Any) -> Any:
        has_rows = not isinstance(part, str) and np.shape(part)[:1] == (len(table.cells),)
        return rows_of(part, places) if has_rows else part

    own = {key: map_parts(cut, key, value) if key in _WITH_ROWS else value for key, value in options.items()}
    _, inputs, settings = read_fit_inputs(module, table.take(places), own, match_names=False)
    return make_plan(module.MODEL, inputs.X, inputs.y, _keywords(inputs, settings))
