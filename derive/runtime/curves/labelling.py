"""Choosing among coefficients that give the same curve, so that the answer does not depend on the search.

Two decays can trade places, a width can change sign, and a phase can turn. The choice is the one nearest to
the user's hint; then the one with the fewest negative values; then the least phase and frequency; and then
the one whose positions rise and whose rates fall, in the order of the formula.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.curves.projection import Projection

SAME_CURVE = 1e-9  # the largest difference of two curves that are the same, relative to their size
MOST_RELABELLINGS = 12  # each is one exchange or change of sign
COMPARED_DIGITS = 6  # of logarithms; a later digit may be rounding


def conventional_labelling(
    projection: Projection, coefficients: Vector, kinds: Mapping[str, str], hint: Mapping[str, float]
) -> Vector:
    """Return the preferred coefficients of the same curve. `kinds` are as `Draws` records them."""
    names = [parameter.name for parameter in projection.curve.free]
    kind_at = {j: kinds[names[j]] for j in projection.nonlinear}
    hinted = np.array([hint.get(name, np.nan) for name in names])
    for _ in range(MOST_RELABELLINGS if kind_at else 0):
        variants = np.array([coefficients, *_variants(coefficients, kind_at)])
        variants = variants[[_is_in_domain(projection, variant) for variant in variants]]
        if len(variants) < 2:
            break
        variants = projection.project(variants)[0]
        curves = projection.derivatives(variants, [])[0]
        variants = variants[np.abs(curves - curves[0]).max(axis=1) <= SAME_CURVE * np.abs(curves[0]).max()]
        best = _most_conventional(projection, variants, kind_at, hinted) if len(variants) else 0
        if best == 0:
            break
        coefficients = variants[best]
    return coefficients


def _is_in_domain(projection: Projection, variant: Vector) -> bool:
    return all(
        p.domain == "real" or value > 0 for p, value in zip(projection.curve.free, variant, strict=True)
    )


def _variants(coefficients: Vector, kind_at: Mapping[int, str]) -> Iterator[Vector]:
    """Yield the coefficients with one or two signs changed, a phase turned, or one or two pairs exchanged."""

    def changed(places: list[int], values: Vector) -> Vector:
        variant = coefficients.copy()
        variant[places] = values
        return variant

    for places in map(list, (*combinations(kind_at, 1), *combinations(kind_at, 2))):
        yield changed(places, -coefficients[places])
    for j in (j for j, kind in kind_at.items() if kind == "phase"):
        yield from (changed([j], coefficients[[j]] % np.pi - turn) for turn in (0.0, np.pi))
    pairs = [(j, k) for j, k in combinations(kind_at, 2) if kind_at[j] == kind_at[k]]
    yield from (changed([j, k], coefficients[[k, j]]) for j, k in pairs)
    for (j, k), (u, v) in combinations(pairs, 2):
        if kind_at[j] != kind_at[u]:
            yield changed([j, k, u, v], coefficients[[k, j, v, u]])


def _most_conventional(
    projection: Projection, variants: Matrix, kind_at: Mapping[int, str], hinted: Vector
) -> int:
    misses = np.nansum(np.abs(variants - hinted) / (np.abs(variants) + np.abs(hinted)), axis=1)
    signed = [j for j, kind in kind_at.items() if kind not in ("phase", "position")]
    slopes = projection.derivatives(variants, list(kind_at))[1]
    sensitivity = np.abs(slopes * variants[:, list(kind_at), None]).sum(axis=(1, 2))
    keys = [
        misses.round(COMPARED_DIGITS),
        (variants[:, signed] < 0).sum(axis=1),
        (variants[:, projection.linear] < 0).sum(axis=1),
        np.log(sensitivity / sensitivity[0]).round(COMPARED_DIGITS),
        *(variants[:, j] for j, kind in kind_at.items() if kind == "position"),
        *(-variants[:, j] for j, kind in kind_at.items() if kind != "position"),
    ]
    return int(np.lexsort(keys[::-1])[0])
