"""From a table's columns to a matrix, by an encoding that the rows of the fit settle and JSON can hold."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from derive.runtime.alerts import listed, warn
from derive.runtime.arrays import Array, Indices, Mask, Vector
from derive.tables.encoding.columns import CodedMatrix, Columns, as_array, check_cells, products, side_by_side
from derive.tables.encoding.factors import (
    Factor,
    State,
    category_columns,
    column_factor,
    columns_of,
    number_columns,
    parse_factor,
    spans_intercept,
)
from derive.tables.encoding.formula import Side
from derive.tables.table import Coded, Levels, Table, name_key
from derive.tables.totals import refuse_totals
from derive.tables.wording import option

ARRAY_OFFSET = "<offset>"  # the column that an offset given as an array becomes; a matrix's are numbered
MAX_LEVELS = 8000  # the covariance of as many coefficients takes 512 MB
MAX_COLUMNS = 20_000
_FEW_LEVELS = 20  # so many labels pass as categories, even in a short table
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|\x00")  # colour codes from a terminal, and padding
_ORDERED_CONTRASTS = ("poly", "helmert", "diff")  # whose meaning depends on the order of the levels


@dataclass(eq=False)
class Design:
    """Terms, and what their factors learnt. The first call of `matrix` learns; later ones only apply."""

    terms: list[list[str]]
    kinds: dict[str, str]  # of each factor: "number", "category" or "expression"
    intercept: bool = False  # whether the model has one; the matrix never holds it
    levels: dict[str, list[str]] = field(default_factory=dict)
    state: dict[str, State] = field(default_factory=dict)
    columns: list[str] | None = None  # of the matrix, once it has been made

    @cached_property
    def factors(self) -> dict[str, Factor]:
        return {
            label: parse_factor(label) if kind == "expression" else column_factor(label, kind == "category")
            for label, kind in self.kinds.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "factors"}  # they are parsed again

    def reads(self, table: Table) -> set[int]:
        """Return the columns that the terms read."""
        return {table.find(name) for f in self.factors.values() for name in (*f.numeric, *f.labelled)}

    def matrix(self, table: Table) -> pd.DataFrame | CodedMatrix:
        """Return the columns of the terms, for complete rows."""
        return side_by_side(self._groups(table), len(table.cells))

    def would_learn_the_same(self, table: Table, groups: Indices) -> Mask:
        """Tell for each group, given each row's number from 0, whether its rows alone would teach as much.

        They would not if they lack a level, or if a factor has learnt numbers, such as a mean or knots.
        """
        is_same = np.full(groups.max() + 1, not any(self.state.values()))
        for label, levels in self.levels.items():
            pairs = np.unique(groups * len(levels) + self._values(label, table).codes)
            is_same &= np.bincount(pairs // len(levels)) == len(levels)
        return is_same

    def _groups(self, table: Table) -> list[Columns]:
        """Return the columns of each product of factors that the terms expand to."""
        labels = list(self.kinds)
        with np.errstate(all="ignore"):
            values = [self._values(label, table) for label in labels]
        self._check_size(dict(zip(labels, values, strict=True)), len(table.cells))

        def own_columns(place: int, is_reduced: bool) -> Columns:
            alias = f"\0{place}\0"  # which no column's name can imitate
            if isinstance(values[place], Coded):
                return category_columns(alias, self.factors[labels[place]], values[place], is_reduced)
            return number_columns(alias, values[place], is_reduced)

        def named(group: Columns) -> Columns:
            names = [re.sub("\0(\\d+)\0", lambda at: labels[int(at[1])], name) for name in group.names]
            return replace(group, names=names)

        places = {label: place for place, label in enumerate(labels)}
        terms = tuple(tuple(places[label] for label in term) for term in self.terms)
        aliased = [
            reduce(Columns.times, [own_columns(*factor) for factor in product])
            for product in products(terms, tuple(map(spans_intercept, values)), self.intercept)
        ]
        groups = list(map(named, aliased))
        has_spline = any(factor.sums_to_one for factor in self.factors.values())
        if has_spline and _names(groups) != self.columns:
            groups = [named(group.without(self._repeated(group.names))) for group in aliased]
        if self.columns not in (None, _names(groups)):
            raise ValueError("the saved fit is damaged: its 'terms' do not give its 'columns'")
        self.columns = _names(groups)
        return groups

    def _check_size(self, values: dict[str, Any], rows: int) -> None:
        """Refuse terms that would expand to too much, given what each factor computes."""
        widths = {label: len(self.levels.get(label) or [*columns_of(values[label])]) for label in values}
        width = sum(math.prod(widths[label] for label in term) for term in self.terms)
        if width <= len(values):
            return
        if width > MAX_COLUMNS:
            raise ValueError(f"the terms make about {width:,} columns, past the limit of {MAX_COLUMNS:,}")
        widths |= {label: 1 for label in self.levels if self.factors[label].contrast == "treatment"}
        check_cells(rows, sum(math.prod(widths[label] for label in term) for term in self.terms))

    def _repeated(self, columns: Sequence[str]) -> list[int]:
        """Return the places of the columns, named by aliases, that a cubic spline has too many.

        Its basis sums to 1. So it loses its first function wherever the model has the rest of the term.
        """
        labels = list(self.kinds)
        splines = [f"\0{place}\0[1]" for place, label in enumerate(labels) if self.factors[label].sums_to_one]
        terms = {frozenset(term) for term in self.terms}
        if self.intercept or any(frozenset([label]) in terms for label in self.levels):
            terms.add(frozenset())

        def rest(name: str, spline: str) -> frozenset[str]:
            return frozenset(labels[int(at)] for at in re.findall("\0(\\d+)\0", name.replace(spline, "")))

        return [
            place
            for place, name in enumerate(columns)
            if any(spline in name and rest(name, spline) in terms for spline in splines)
        ]

    def vector(self, table: Table) -> Vector:
        """Return the sum of the terms, each of which must be one column."""
        groups = self._groups(table)
        if self.levels or len(_names(groups)) != len(self.terms):
            raise ValueError(f"{listed(self.kinds)} must be one column of numbers")
        return sum((group.values.sum(axis=1) for group in groups), np.zeros(len(table.cells)))

    def offsets(self, table: Table, are_several: bool) -> Array:
        """Return the terms as offsets: their sum, or with several classes or outputs a column for each."""
        return as_array(self.matrix(table)) if are_several else self.vector(table)

    def _values(self, label: str, table: Table) -> Any:
        factor = self.factors[label]
        state = self.state.setdefault(label, {})
        try:
            values = factor.compute(table, state)
        except (ValueError, TypeError, LookupError, AttributeError) as error:  # formulaic's, of its arguments
            raise ValueError(f"{table.source}: {label} cannot be computed: {error}") from None
        finite = values.each(bool) if factor.categorical else np.isfinite([*columns_of(values)]).all(axis=0)
        if not finite.all():
            row = table.cells.index[np.argmin(finite)]
            given = ", ".join(f"{name} is {table.text(table.find(name))[row]}" for name in factor.numeric)
            raise ValueError(f"{table.source}, row {row}: {label} is not a finite number where {given}")
        if not factor.categorical:
            return values
        if self.columns is None:
            self.levels[label] = _in_order(label, factor, _levels(label, values.labels), table)
        levels = self.levels.get(label, [])
        if factor.reference is not None and factor.reference not in levels:
            raise ValueError(f"the reference {factor.reference!r} is none of the levels {listed(levels)}")
        places = {level: place for place, level in enumerate(levels)}
        if unknown := sorted(set(values.labels).difference(levels)):
            places |= {typed: places[level] for typed, level in _respelled(label, unknown, levels).items()}
        codes = values.each(lambda own: places.get(own, -1))
        if (codes < 0).any():
            first = codes.argmin()
            raise ValueError(
                f"{table.source}, row {table.cells.index[first]}: {label} is "
                f"{values.labels[values.codes[first]]!r}, which the fit never saw; it knows {listed(levels)}"
            )
        return Coded(codes, levels)


def _names(groups: Iterable[Columns]) -> list[str]:
    return [name for group in groups for name in group.names]


@dataclass(frozen=True)
class Encoding:
    """How a table's columns become the arguments of `predict`."""

    target: str | None
    features: Design
    offset: Design | None
    regress: dict[str, Design]
    data: dict[str, Design] = field(default_factory=dict)  # which only the fitted distribution needs

    @property
    def designs(self) -> list[Design]:
        return [self.features, *self.regress.values(), *filter(None, [self.offset])]


def plain_state(state: Any) -> Any:
    """Return what factors learnt as plain lists, dicts and numbers."""
    if not isinstance(state, dict):
        return state.tolist() if isinstance(state, np.ndarray | np.generic) else state
    if 0 in state:  # a polynomial keeps its recurrence in a dict by degree, which a list serves
        return [plain_state(state[degree]) for degree in sorted(state)]
    return {key: plain_state(part) for key, part in state.items()}


def _label_key(label: str) -> str:
    """Return what mistyped forms of a label share, whatever their case, spacing, width or final stop."""
    return name_key(_UNSEEN.sub("", label)).rstrip(".,;:").replace(" ", "")


def _respelled(label: str, unknown: list[str], levels: list[str]) -> dict[str, str]:
    """Map each unknown label to the one level, if there is just one, from which only its typing differs."""
    keys = [_label_key(level) for level in levels]
    meanings = {
        typed: levels[keys.index(key)] for typed in unknown if keys.count(key := _label_key(typed)) == 1
    }
    for typed, level in meanings.items():
        warn(UserWarning(f"{label}: {typed!r} is read as {level!r}"))
    return meanings


def _levels(label: str, labels: list[str]) -> list[str]:
    """Return the distinct labels, in alphabetical order."""
    levels = sorted(labels)
    if len(levels) > MAX_LEVELS:
        raise ValueError(f"{label} has {len(levels):,} categories, past the limit of {MAX_LEVELS:,}")
    spellings: dict[str, str] = {}
    for level in levels:
        if (other := spellings.setdefault(_label_key(level), level)) != level:
            warn(UserWarning(f"{label}: {other!r} and {level!r} count as different categories"))
    return levels


def _in_order(label: str, factor: Factor, levels: list[str], table: Table) -> list[str]:
    """Order the levels as the formula or the column's type declares, or else as numbers if they are."""
    if factor.order and (unlisted := [level for level in levels if level not in factor.order]):
        raise ValueError(f"{table.source}: the levels of {label} lack {listed(map(repr, unlisted))}")
    by_type = [table.categories.get(table.find(name), Levels()) for name in factor.labelled]
    needs_order = factor.contrast in _ORDERED_CONTRASTS and len(levels) > 2
    for declared in (Levels(factor.order, ordered=True), *by_type):
        is_meant = declared.ordered or list(declared.labels) != sorted(
            declared.labels
        )  # as pandas sorts them
        if set(levels) <= set(declared.labels) and (is_meant or not needs_order):
            present = set(levels)
            return [label for label in dict.fromkeys(declared.labels) if label in present]
    if all(re.fullmatch(r"-?\d+([.,]\d+)?", level) for level in levels):
        return sorted(levels, key=lambda level: float(level.replace(",", ".")))
    if needs_order:
        raise ValueError(
            f"{label} depends on the order of its levels, and nothing declares one for {listed(levels)}. "
            "Give it with levels=[...] inside C(...)"
        )
    return levels


def _kind(table: Table, column: int, categorical: Collection[int]) -> str:
    """Tell numbers from categories. Text that names each row is refused, since it would fit anything."""
    if column in categorical:
        return "category"
    name = table.names[column]
    is_text = table.in_memory and pd.api.types.infer_dtype(table.cells[column]) == "string"
    if not is_text and table.is_numeric(column):
        if len(words := table.words(column)):
            raise ValueError(
                f"{table.place(words.index[0], column)}: {words.iloc[0][:40]!r} is no plain number, like "
                f"most of the column. Save it as bare numbers, or pass {option('categorical', [name])}"
            )
        if isinstance(table.cells[column].dtype, pd.ArrowDtype) and table.cells[column].dtype.kind == "U":
            advice = f"if it holds categories, pass {option('categorical', [name])}"
            warn(UserWarning(f"{table.source}: the text in column {name!r} is read as numbers; {advice}"))
        return "number"
    codes, labels = table.coded(column)
    count = sum(map(bool, labels))
    if count == 0:
        advice = f"leave it out with {option('exclude', [name])}"
        raise ValueError(f"{table.source}: column {name!r} is empty; {advice}")
    if count == len(codes) > 2 or count > max(_FEW_LEVELS, len(codes) / 2):
        raise ValueError(
            f"{table.source}: column {name!r} is text with {count} different values in {len(codes)} rows, "
            f"such as {labels[0][:40]!r} in row {table.cells.index[0]}. Leave it out with "
            f"{option('exclude', [name])} or {option('features')}, or name it in {option('categorical')}"
        )
    return "category"


def plan(side: Side, table: Table, categorical: Collection[int] | None) -> Design:
    """Return the design of a formula's side. With no `categorical`, every bare column is numbers."""
    terms = []
    kinds = {}
    for term in side.terms:
        labels = [label if label in side.expressions else table.names[table.find(label)] for label in term]
        for label in labels:
            if label in side.expressions:
                kinds[label] = "expression"
            elif label not in kinds:
                kinds[label] = (
                    "number" if categorical is None else _kind(table, table.find(label), categorical)
                )
        terms.append(labels)
    return Design(terms, kinds, side.intercept)


def complete_rows(
    table: Table, designs: Iterable[Design], drop_missing: bool, categorical: Collection[int] = (), *more: int
) -> Table:
    """Return the rows that all the designs can use, and that have a label in the columns `more`."""
    numeric: set[int] = set()
    labelled: dict[int, set[str]] = {column: set() for column in more}
    for design in designs:
        for label, factor in design.factors.items():
            numeric.update(map(table.find, factor.numeric))
            for column in map(table.find, factor.labelled):
                real = table.coded(column).labels if column in categorical else design.levels.get(label, ())
                labelled.setdefault(column, set()).update(real)
    refuse_totals(table, numeric)
    return table.complete(numeric, labelled, drop_missing)
