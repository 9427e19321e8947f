"""The roles of a table's columns in a fit, and the arguments of a module's `fit` that follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import pandas as pd

from derive.runtime.alerts import listed, warn
from derive.runtime.arrays import Vector
from derive.runtime.data.validation import column_names
from derive.runtime.model import Model
from derive.tables.arguments.classes import as_classes, as_counts, class_ends_reader, is_several_columns
from derive.tables.arguments.column_options import (
    COLUMN_OPTIONS,
    GrowingTable,
    Reading,
    map_parts,
    sum_design,
)
from derive.tables.arguments.default_features import why_no_feature
from derive.tables.arguments.ranges import end_names, interval_reader
from derive.tables.encoding.columns import CodedMatrix
from derive.tables.encoding.design import Design, Encoding, complete_rows, plan
from derive.tables.encoding.formula import Side, parse_side, split_formula
from derive.tables.table import Table, label_of
from derive.tables.wording import option, worded


@dataclass(frozen=True)
class Roles:
    """The options that settle the target and the Encoding. A name in a list may be a list with commas."""

    target: Any = None  # a column, an expression in columns, or an array
    formula: str | None = None
    features: str | Sequence[str] | None = None
    exclude: str | Sequence[str] = ()
    categorical: str | Sequence[str] = ()
    positive: object = None
    offset: Any = None  # as the target
    regress: Mapping[str, Any] | None = None  # terms, names of columns or a matrix, for each parameter
    fit_intercept: bool = True
    drop_missing: bool = False


ROLE_OPTIONS = tuple(part.name for part in fields(Roles))
# What `fit_inputs` reads. Any other option goes to the module's `fit` as it is.
TABLE_OPTIONS = (*ROLE_OPTIONS, *COLUMN_OPTIONS, "censor_code")


@dataclass(frozen=True)
class FitInputs:
    """What a module's `fit` takes, and the rows and the encoding that it came from."""

    rows: Table
    encoding: Encoding
    X: pd.DataFrame | CodedMatrix
    y: Vector
    arguments: dict[str, Any]  # offset, regress and those of COLUMN_OPTIONS, where they were asked for
    designs: Sequence[Design]  # of every role


def fit_inputs(
    table: Table, options: Mapping[str, Any], model: Model, curve: Sequence[str] = ()
) -> FitInputs:
    """Read the columns in their roles. `curve` has the columns of a curve, which are the features."""
    if options.get("censor_code") and "censored" not in options:
        raise ValueError(f"{option('censor_code')} goes with {option('censored')}")
    growing = GrowingTable(table)
    options, has_intervals = _with_ranges(options, growing)
    given = Roles(**{key: options[key] for key in ROLE_OPTIONS if key in options})
    roles = _with_names(given, growing, model)
    named = {key: map_parts(growing.name, key, options[key]) for key in COLUMN_OPTIONS if key in options}
    table = growing.table

    target, terms = _target_and_terms(roles)
    has_classes = model.target is not None
    if has_classes and roles.positive is not None:
        raise ValueError(f"{option('positive')} does not go with a model of classes, which takes any labels")
    if has_intervals:
        response = _intervals(table, target, class_ends_reader if has_classes else interval_reader)
    elif model.has_class_scores and len(names := end_names(table, target)) > 1:
        response = as_counts(table, names, column_names(given.target))
    else:
        response = as_classes(table, target) if has_classes else _response(table, target, roles.positive)
    readings: dict[str, Reading] = {}  # by the label of each part of an option

    def plan_part(key: str, label: str, text: str) -> None:
        readings[label] = COLUMN_OPTIONS[key](table, text, options)

    for key, value in named.items():
        map_parts(partial(plan_part, key), key, value)
    parts = [response, *readings.values()]
    used = growing.added.union(*(part.columns(table) for part in parts))
    categorical = {*table.find_all(roles.categorical), *table.categories}
    responses = growing.arrays_of("target", "event", "censored")
    why_not = partial(why_no_feature, table, categorical=categorical, responses=responses)
    encoding = _encoding(table, roles, target, terms, used, categorical, curve, why_not)

    designs = [*encoding.designs, *(design for part in parts for design in part.designs)]
    labelled = [column for part in parts for column in part.labelled]
    rows = complete_rows(table, designs, roles.drop_missing, categorical, *labelled)
    y = response.values(rows)
    arguments = {
        key: map_parts(lambda label, _: readings[label].values(rows), key, value)
        for key, value in named.items()
    }
    if has_intervals:
        arguments["censored"] = "interval"
    if encoding.offset:
        arguments["offset"] = encoding.offset.offsets(rows, model.has_several_scores)
    if encoding.regress:
        arguments["regress"] = {name: design.matrix(rows) for name, design in encoding.regress.items()}
    data = map_parts(lambda label, _: readings[label].designs[0], "data", named.get("data", {}))
    in_table = {k: d for k, d in data.items() if isinstance(d, Design) and not d.reads(table) & growing.added}
    encoding = replace(encoding, data=in_table)  # a number or an array says nothing of other tables
    return FitInputs(rows, encoding, encoding.features.matrix(rows), y, arguments, designs)


def _with_ranges(options: Mapping[str, Any], growing: GrowingTable) -> tuple[dict[str, Any], bool]:
    """Return the options with one text for a target of two columns, and whether those hold intervals."""
    options, target = dict(options), options.get("target")
    if isinstance(options.get("truncated"), list):
        options["truncated"] = tuple(options["truncated"])
    if not (isinstance(options.get("censored"), str) and options["censored"] == "interval"):
        return options, False
    if not isinstance(target, str | None):
        options["target"] = _joined(growing.names("target", target))
    left = split_formula(str(options.get("formula") or ""))[0] or options.get("target") or ""
    if growing.table.has("interval") and len(end_names(growing.table, left)) != 2:  # a column of sides
        return dict(options, target=target), False
    del options["censored"]
    return options, True


def _joined(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _intervals(table: Table, target: str, reader: Callable[[int, int], Callable[[Table], Any]]) -> Reading:
    """Return the reading of a y that has two columns."""
    names = end_names(table, target)
    if len(names) != 2:
        both = worded(command_line="--target LOW,HIGH", python='target=("low", "high")')
        raise ValueError(f"{option('censored', 'interval')} needs the columns of both ends, as in {both}")
    columns = [table.find(name) for name in names]
    return Reading(reader(*columns), unchecked=columns)


def _with_names(roles: Roles, growing: GrowingTable, model: Model) -> Roles:
    """Return the roles with a name in place of each array, and with a list of them as the offset."""
    if not isinstance(roles.regress, Mapping | None):
        raise ValueError("regress must be a dict whose keys are names of parameters")
    target = roles.target
    if model.has_class_scores and is_several_columns(growing.table, target):
        target = _joined(growing.names("target", target))
    elif target is not None:
        target = growing.name("target", target)
    offset = [] if roles.offset is None else growing.offsets(roles.offset, model.has_several_scores)
    regress = {
        name: value if isinstance(value, str) else growing.names(name, value)
        for name, value in (roles.regress or {}).items()
    }
    return replace(roles, target=target, offset=offset, regress=regress)


def _target_and_terms(roles: Roles) -> tuple[str, str | None]:
    """Return the target, and the right side of the formula if there is one. Refuse roles that conflict."""
    if not isinstance(roles.formula, str | None):
        raise TypeError('the formula must be text, such as "y ~ log(x) + group"')
    left, right = split_formula(roles.formula or "")
    target = left or roles.target
    if not target or (left and roles.target):
        formula = worded(command_line="--formula", python="the formula")
        raise ValueError(
            f"name the target once: with {option('target', 'COLUMN')}, or left of the ~ in {formula}"
        )
    if roles.formula is not None and roles.features is not None:
        both = f"{option('formula')} and {option('features')}"
        raise ValueError(f"{both} both choose the features; give one of them")
    return target, None if roles.formula is None else right


def _response(table: Table, target: str, positive: object) -> Reading:
    """Return the reading of y: numbers, or two labels of which one counts as 1."""
    if positive is not None:
        column = table.find(target)
        return Reading(lambda rows: _zero_or_one(rows, column, label_of(positive)), labelled=[column])
    if table.has(target):
        _refuse_two_labels(table, table.find(target))
    design = sum_design(table, [target])
    return Reading(design.vector, designs=[design])


def _refuse_two_labels(table: Table, column: int) -> None:
    if not table.is_numeric(column) and len(labels := set(table.labels(column)) - {""}) == 2:
        raise ValueError(
            f"{table.source}: the target {table.names[column]!r} holds {listed(map(repr, sorted(labels)))}, "
            f"not numbers. Say which of them counts as 1 with {option('positive', 'LABEL')}"
        )


def _zero_or_one(table: Table, column: int, positive: str) -> Vector:
    labels = table.labels(column)
    found = sorted(labels.unique())
    if len(found) > 2 or positive not in found:
        raise ValueError(
            f"{table.source}: {option('positive')} needs two labels in column {table.names[column]!r}, "
            f"of which one is {positive!r}, but it holds {listed(found)}"
        )
    return (labels == positive).to_numpy(float)


def _encoding(
    table: Table,
    roles: Roles,
    target: str,
    terms: str | None,
    used: set[int],
    categorical: set[int],
    curve: Sequence[str],
    why_not: Callable[[int], str],
) -> Encoding:
    """Plan all that a prediction needs. The columns that are `used` in other roles enter only if named."""
    offsets = list(roles.offset)
    if terms is not None:
        offsets += parse_side(terms, table.names).offsets
    offset = sum_design(table, offsets) if offsets else None
    used = used | offset.reads(table) if offset else used
    features = (
        sum_design(table, curve)
        if curve
        else plan(_feature_side(table, roles, terms, used, why_not), table, categorical)
    )
    if table.has(target) and table.find(target) in features.reads(table):
        raise ValueError(f"the target {target!r} cannot also be a feature")
    regress = {
        name: plan(_regress_side(table, name, given, features), table, categorical)
        for name, given in (roles.regress or {}).items()
    }
    return Encoding(
        table.names[table.find(target)] if table.has(target) else target, features, offset, regress
    )


def _columns(table: Table, columns: Sequence[int]) -> Side:
    return Side(tuple((table.names[column],) for column in columns))


def _warn_of_unnamed(table: Table, used: set[int]) -> None:
    """Say that a column with no name, as row labels have, is left out."""
    for column, name in enumerate(table.names):
        if not name and column not in used and (table.text(column) != "").any():
            warn(UserWarning(f"{table.source}: column {column + 1} has no name, so it is no feature"))


def _feature_side(
    table: Table, roles: Roles, terms: str | None, used: set[int], why_not: Callable[[int], str]
) -> Side:
    """Return the terms of X. `why_not` gives the reason, if any, for which a column is no default feature."""
    if roles.fit_intercept not in (True, False):
        raise ValueError(f"fit_intercept must be True or False, not {roles.fit_intercept!r}")
    excluded = set(table.find_all(roles.exclude))

    def side_with(defaults: Sequence[int]) -> Side:
        if terms is not None:
            return parse_side(terms, [table.names[column] for column in defaults])
        chosen = defaults if roles.features is None else table.find_all(roles.features)
        return _columns(table, [column for column in chosen if column not in excluded])

    others = [column for column, name in enumerate(table.names) if name and column not in used | excluded]
    side = side_with(others)
    if side != side_with([]):
        _warn_of_unnamed(table, used | excluded)
        reasons = {column: reason for column in others if (reason := why_not(column))}
        offered = side
        side = side_with([column for column in others if column not in reasons])
        lost = set().union(*offered.terms).difference(*side.terms)
        if left_out := [
            f"{table.names[j]!r} ({why})" for j, why in reasons.items() if table.names[j] in lost
        ]:
            unless = f"unless {option('features')} or a formula names them"
            warn(UserWarning(f"left out of the features, {unless}: {listed(left_out)}"))
    return replace(side, intercept=side.intercept and bool(roles.fit_intercept))


def _regress_side(table: Table, name: str, given: str | list[str], features: Design) -> Side:
    """Return the terms of another parameter, from a list of columns or the right side of a formula."""
    if not isinstance(given, str) or all(map(table.has, given.split(","))) or table.has(given):
        return _columns(table, table.find_all(given))
    side = parse_side(given.strip().removeprefix("~"), [*features.kinds])
    if side.offsets:
        raise ValueError(f"{option('regress', {name: given})}: its predictor takes no offset")
    if not (side.terms or side.intercept):
        raise ValueError(
            f"{option('regress', {name: given})} leaves nothing to estimate; use {option('fixed')}"
        )
    return side
