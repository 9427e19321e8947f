"""Which new rows a collinear fit can predict: those that obey the same linear relations as its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import Parts, Rows
from derive.runtime.numerics.linalg import column_sums, weighted_product
from derive.runtime.problem.variables import Variable

SPAN_TOLERANCE = 1e-6  # of the dropped columns' spread: a row may be rounded, or lie far from the fit's rows
SPAN_MARGIN = 10  # over the most by which a row of the fit itself breaks the relation
SPAN_SOLVES = 2  # the second removes what the normal equations lost


def null_vector(rows: Rows, variable: Variable) -> Vector | None:
    """Return v, with |v[0] + x @ v[1:]| <= 1 for each row x in the span of a design; None at full rank.

    Each dropped column gives one relation. A row that breaks any of them almost surely breaks a generic
    combination of them all, so one vector serves however wide the design is.
    """
    dropped = variable.basis.dropped
    design = variable.design
    if design is None or not len(dropped):
        return None
    # An intercept that the cuts stand for is part of a relation all the same.
    basis = replace(variable.basis, intercept=True) if variable.block.centred_by else variable.basis
    weights = np.random.default_rng(0).uniform(1, 2, len(dropped))
    vector = np.zeros(len(basis.spread) + 1)
    vector[1 + dropped] = weights / np.where(basis.spread[dropped] > 0, basis.spread[dropped], 1.0)

    def residuals(block: Block) -> Vector:
        return block.designs[design] @ vector[1:] + vector[0]

    def products(block: Block) -> Parts:
        A = basis.matrix(block.designs[design])
        sums = column_sums(A, np.ones(block.count))
        return (np.vstack([sums, np.column_stack([sums[1:], weighted_product(A, None, A)])]),)

    def moments(block: Block) -> Parts:
        return (column_sums(basis.matrix(block.designs[design]), residuals(block)),)

    if basis.size:
        gram = basis.by_theta(basis.by_theta(rows.reduce(products)[0]).T)
        inverse = np.linalg.pinv(gram, hermitian=True)
        for _ in range(SPAN_SOLVES):
            intercept, coef = basis.on_columns(inverse @ basis.by_theta(rows.reduce(moments)[0]))
            vector -= np.r_[intercept, coef]
    largest = max(rows.reduce(lambda block: ([np.abs(residuals(block)).max(initial=0.0)],))[0])
    return vector / (SPAN_TOLERANCE + SPAN_MARGIN * largest)
