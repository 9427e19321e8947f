"""The columns that the terms of a formula expand to. A category stays as its codes until a matrix is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from derive.runtime.arrays import DesignMatrix, Indices, Matrix, is_sparse
from derive.runtime.numerics.designs import Indicator, Joined

# Dummies are written out unless the matrix would have more cells than this, and so many for each entry.
FEW_CELLS, CELLS_PER_ENTRY = 1_000_000, 3
MAX_CELLS = 500_000_000  # 4 GB of floats
# Of the correlations between columns. Below it, only a QR factorization of a dense matrix keeps every digit.
LEAST_EIGENVALUE = 1e-7

Product = tuple[tuple[int, bool], ...]  # factors by their place, each with whether it gives up a column


@dataclass(frozen=True, eq=False)
class Columns:
    """Named columns, as k entries in each of m rows. Numbers have no `places`, and dummies no `values`."""

    names: list[str]
    places: Any = None  # (m, k): the column of each entry, or -1 for none
    values: Any = None  # (m, k)

    @property
    def entries(self) -> int:
        """The number of entries in a row."""
        return len(self.names) if self.places is None else self.places.shape[1]

    def times(self, other: "Columns") -> "Columns":
        """Return the product of each of these columns with each of the other's. The first vary fastest."""
        names = [f"{first}:{second}" for second in other.names for first in self.names]
        if self.places is None and other.places is None:
            return Columns(names, None, _by_rows(self.values[:, None, :] * other.values[:, :, None]))
        first = self._places()[:, None, :]
        second = other._places()[:, :, None]
        places = _by_rows(np.where((first < 0) | (second < 0), -1, first + len(self.names) * second))
        if self.values is None or other.values is None:
            values = other.values if self.values is None else self.values
        else:
            values = _by_rows(self.values[:, None, :] * other.values[:, :, None])
        return Columns(names, places, values)

    def _places(self) -> Indices:
        return np.arange(len(self.names))[None, :] if self.places is None else self.places

    def without(self, columns: Sequence[int]) -> "Columns":
        """Return all columns but some."""
        kept = np.delete(np.arange(len(self.names)), columns).tolist()
        names = [self.names[column] for column in kept]
        if self.places is None:
            return Columns(names, None, self.values[:, kept])
        moved = np.full(len(self.names) + 1, -1)  # the last is for the place -1
        moved[kept] = range(len(kept))
        return Columns(names, moved[self.places], self.values)

    def part(self) -> DesignMatrix:
        """Return the columns as an array if they are numbers, and else without their zeros."""
        if self.places is None:
            return self.values
        if self.values is None:
            return Indicator(self.places[:, 0], len(self.names))
        from scipy import sparse

        is_set = self.places >= 0
        entries = self.values[is_set], self.places[is_set], np.r_[0, is_set.sum(axis=1).cumsum()]
        return sparse.csr_array(entries, (len(is_set), len(self.names))).sorted_indices()

    def write(self, zeros: Matrix) -> None:
        """Put the entries into a matrix of zeros, (m, columns)."""
        if self.places is None:
            zeros[:] = self.values
        else:
            is_set = self.places >= 0
            zeros[is_set.nonzero()[0], self.places[is_set]] = (
                1 if self.values is None else self.values[is_set]
            )


def _by_rows(products: Any) -> Any:
    return products.reshape(len(products), products.shape[1] * products.shape[2])


@dataclass(frozen=True, eq=False)
class CodedMatrix(Joined):
    """A matrix whose categories are held as codes. Its columns have names, as those of a DataFrame do."""

    columns: Sequence[str] = ()


def as_array(matrix: Any) -> Matrix:
    """Return a DataFrame or a CodedMatrix as an array."""
    if not is_sparse(matrix):
        return matrix.to_numpy()
    check_cells(*matrix.shape)
    return matrix.toarray()


def unnamed(matrix: Any) -> DesignMatrix:
    """Return a DataFrame or a CodedMatrix without the names of its columns."""
    return Joined(matrix.parts) if is_sparse(matrix) else matrix.to_numpy()


def check_cells(rows: int, entries: int) -> None:
    """Refuse a matrix that would not fit in memory."""
    if rows * entries > MAX_CELLS:
        raise ValueError(f"the terms make {rows * entries:,} cells, past the limit of {MAX_CELLS:,}")


def side_by_side(groups: Sequence[Columns], rows: int) -> pd.DataFrame | CodedMatrix:
    """Return groups of columns as one matrix: a DataFrame, unless that would be large and mostly zeros."""
    names = [name for group in groups for name in group.names]
    cells, entries = rows * len(names), rows * sum(group.entries for group in groups)
    if cells > max(FEW_CELLS, CELLS_PER_ENTRY * entries) and (cells > MAX_CELLS or _are_distinct(groups)):
        parts: list[Any] = []
        for are_numbers, run in groupby(groups, lambda group: group.places is None):
            own = [group.part() for group in run if group.names]
            parts += [np.hstack(own, dtype=float)] if are_numbers and own else own
        return CodedMatrix(parts, names)
    matrix = np.zeros((rows, len(names)))
    start = 0
    for group in groups:
        group.write(matrix[:, start : start + len(group.names)])
        start += len(group.names)
    return pd.DataFrame(matrix, columns=names, copy=False)


@np.errstate(all="ignore")
def _are_distinct(groups: Sequence[Columns]) -> bool:
    """Tell whether no column of numbers is nearly made of the others, as the powers of a year are."""
    numbers = [group.values.T for group in groups if group.places is None and group.names]
    if not numbers:
        return True
    correlations = np.atleast_2d(np.corrcoef(np.vstack(numbers)))
    varies = np.isfinite(correlations.diagonal())
    return bool((np.linalg.eigvalsh(correlations[np.ix_(varies, varies)]) > LEAST_EIGENVALUE).all())


@lru_cache
def products(terms: tuple[tuple[int, ...], ...], spans: tuple[bool, ...], intercept: bool) -> list[Product]:
    """Return the products of factors that span the terms, with no column that the others imply.

    `spans` tells for each factor whether its columns add up to 1, as the dummies of a category do.
    """
    if all(len(term) == 1 for term in terms):  # all give way to the intercept, or else to the first of them
        spanning = [place for (place,) in terms if spans[place]][0 if intercept else 1 :]
        return [((place, place in spanning),) for (place,) in dict.fromkeys(terms)]
    from formulaic import ModelSpec, SimpleFormula
    from formulaic.parser.types import Factor, Term

    # Which factors give way does not depend on the data, so two rows stand for them.
    sample = pd.DataFrame({f"x{at}": ["a", "b"] if each else [0.0, 1.0] for at, each in enumerate(spans)})
    listed = [Term([Factor("1", eval_method="literal")])] if intercept else []
    listed += [Term(Factor(f"x{place}", eval_method="lookup") for place in term) for term in terms]
    spec = ModelSpec(SimpleFormula(listed, _ordering="none"), output="numpy")
    return [
        tuple((int(factor.factor.expr[1:]), factor.reduced) for factor in product.factors)
        for term in spec.get_model_matrix(sample).model_spec.structure
        for product in term.scoped_terms
        if product.factors
    ]
