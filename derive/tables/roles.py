"""The roles of a table's columns in a fit, and the arguments of a module's `fit` that follow."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from derive.runtime.arrays import Vector
from derive.tables.design import Design, Encoding, complete_rows, plan
from derive.tables.formula import Side, parse_side, split_formula
from derive.tables.table import Table, as_labels, listed

_SIDES = ("left", "exact", "right")


@dataclass(frozen=True)
class Roles:
    """Which columns do what, by name. An entry of a sequence may be a list with commas."""

    target: str | None = None
    formula: str | None = None
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    positive: str | None = None
    weights: str | None = None
    offset: str | None = None
    censored: str | None = None
    censor_code: Mapping[str, str] = field(default_factory=dict)  # the side that each code means
    regress: Mapping[str, str] = field(default_factory=dict)  # columns or terms, for each parameter
    no_intercept: bool = False
    drop_missing: bool = False


@dataclass(frozen=True)
class FitInputs:
    """What a module's `fit` takes, and the rows and the encoding that it came from."""

    rows: Table
    encoding: Encoding
    X: pd.DataFrame
    y: Vector
    arguments: dict[str, Any]  # sample_weight, offset, censored and regress, where they were asked for


def _sum_of(table: Table, texts: Sequence[str]) -> Design:
    """Return the design of numbers that are each a column, or an expression such as log(exposure)."""
    expressions = frozenset(t for t in texts if not table.has(t) and any(sign in t for sign in "(`*/^+"))
    return plan(Side(tuple((text,) for text in texts), expressions, False), table, None)


def _columns(table: Table, columns: Sequence[int]) -> Side:
    return Side(tuple((table.names[column],) for column in columns))


def _other_columns(table: Table, used: set[int]) -> list[int]:
    """Return the columns that have no other role. One with no name, as row labels have, is left out."""
    others = [column for column in table.cells if column not in used]
    for column in others:
        if not table.names[column] and (table.text(column) != "").any():
            warnings.warn(
                f"{table.source}: column {column + 1} has no name, so it is no feature", stacklevel=2
            )
    return [column for column in others if table.names[column]]


def _refuse_two_labels(table: Table, column: int) -> None:
    if not table.is_numeric(column) and len(labels := set(table.labels(column)) - {""}) == 2:
        raise ValueError(
            f"{table.source}: the target {table.names[column]!r} holds {listed(map(repr, sorted(labels)))}, "
            "not numbers. Say which of them counts as 1 with --positive LABEL"
        )


def _zero_or_one(table: Table, column: int, positive: str) -> Vector:
    labels, one = table.labels(column), as_labels(pd.Series([positive.strip()], dtype=str))[0]
    found = sorted(labels.unique())
    if len(found) > 2 or one not in found:
        raise ValueError(
            f"{table.source}: --positive needs two labels in column {table.names[column]!r}, of which one is "
            f"{positive!r}, but it holds {listed(found)}"
        )
    return (labels == one).to_numpy(float)


def _censoring(table: Table, column: int, codes: Mapping[str, str]) -> Any:
    if wrong := set(codes.values()) - set(_SIDES):
        raise ValueError(f"--censor-code takes VALUE=left, VALUE=exact or VALUE=right, not {listed(wrong)}")
    meanings = {side: side for side in _SIDES} | {code.lower(): side for code, side in codes.items()}
    sides = table.labels(column).str.lower().map(meanings)
    if sides.isna().any():
        row = sides.isna().idxmax()
        raise ValueError(
            f"{table.place(row, column)}: {table.text(column)[row]!r} is not left, exact or right. "
            "Say what each code means, as in --censor-code 1=exact --censor-code 0=right"
        )
    return sides.to_numpy(str)


def _target_and_terms(roles: Roles) -> tuple[str, str | None]:
    """Return the target, and the right side of the formula if there is one. Refuse roles that conflict."""
    left, right = split_formula(roles.formula or "")
    target = left or roles.target
    if not target or (left and roles.target):
        raise ValueError("name the target once: with --target COLUMN, or left of the ~ in --formula")
    if roles.formula is not None and roles.features:
        raise ValueError("--formula and --features both choose the features; give one of them")
    if roles.censor_code and roles.censored is None:
        raise ValueError("--censor-code goes with --censored COLUMN")
    return target, None if roles.formula is None else right


def _offset_design(table: Table, roles: Roles, terms: str | None) -> Design | None:
    offsets = [roles.offset] if roles.offset else []
    if terms is not None:
        offsets += parse_side(terms, table.names).offsets
    return _sum_of(table, offsets) if offsets else None


def _feature_side(table: Table, roles: Roles, terms: str | None, used: set[int]) -> Side:
    """Return the terms of X. The columns that are `used` in other roles enter only where they are named."""
    excluded = set(table.find_all(roles.exclude))
    unavailable = used | excluded
    if terms is not None:
        side = parse_side(
            terms, [name for j, name in enumerate(table.names) if name and j not in unavailable]
        )
    elif roles.features:
        side = _columns(
            table, [column for column in table.find_all(roles.features) if column not in excluded]
        )
    else:
        side = _columns(table, _other_columns(table, unavailable))
    return replace(side, intercept=side.intercept and not roles.no_intercept)


def _regress_side(table: Table, name: str, text: str, features: Design) -> Side:
    """Return the terms of another parameter, from a list of columns or the right side of a formula."""
    if all(map(table.has, text.split(","))) or table.has(text):
        return _columns(table, table.find_all([text]))
    side = parse_side(text, [*features.kinds])
    if side.offsets or not side.intercept:
        raise ValueError(f"--regress {name}: its predictor always has an intercept, and takes no offset")
    return side


def fit_inputs(table: Table, roles: Roles) -> FitInputs:
    """Read the columns in their roles."""
    target, terms = _target_and_terms(roles)
    response = _sum_of(table, [target])
    outcome = table.find(target) if table.has(target) or roles.positive is not None else None
    if outcome is not None and roles.positive is None:
        _refuse_two_labels(table, outcome)
    weights = _sum_of(table, [roles.weights]) if roles.weights else None
    status = table.find_all([roles.censored]) if roles.censored else []
    offset = _offset_design(table, roles, terms)

    categorical = table.find_all(roles.categorical)
    used = set(status).union(*(design.reads(table) for design in (response, weights, offset) if design))
    features = plan(_feature_side(table, roles, terms, used), table, categorical)
    if outcome in features.reads(table):
        raise ValueError(f"the target {target!r} cannot also be a feature")
    regress = {
        name: plan(_regress_side(table, name, text, features), table, categorical)
        for name, text in roles.regress.items()
    }
    encoding = Encoding(listed(response.kinds), features, offset, regress)

    binary = [outcome] if roles.positive is not None and outcome is not None else []
    designs = [*encoding.designs, *filter(None, [weights, None if binary else response])]
    rows = complete_rows(table, designs, roles.drop_missing, categorical, *status, *binary)
    y = _zero_or_one(rows, binary[0], str(roles.positive)) if binary else response.vector(rows)
    arguments = {name: d.vector(rows) for name, d in (("sample_weight", weights), ("offset", offset)) if d}
    if status:
        arguments["censored"] = _censoring(rows, status[0], roles.censor_code)
    if regress:
        arguments["regress"] = {name: design.matrix(rows) for name, design in regress.items()}
    return FitInputs(rows, encoding, features.matrix(rows), y, arguments)
