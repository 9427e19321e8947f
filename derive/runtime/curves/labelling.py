"""Choosing among coefficients that give the same curve, so that the answer does not depend on the search.

Two decays can trade places, a width can change sign, and a phase can turn. The choice is the one nearest to
the user's hint; then the one with the fewest negative values; then the least phase and frequency; and then
the one whose positions rise and whose rates fall, in the order of the formula.

Such changes leave the meaning of a fit alone. A twin gives the same curve with numbers that are new, as when
absorption and elimination trade rates and the volume changes with them. Only the user can choose there.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from derive.runtime.arrays import Indices, Mask, Matrix, Vector
from derive.runtime.curves.projection import Projection

SAME_CURVE = 1e-9  # the largest difference of two curves that are the same, relative to their size
MOST_RELABELLINGS = 12  # each is one exchange or change of sign
SAME_KEY = 1e-6  # relative; a smaller difference between two variants may be rounding
SAME_VALUE = 1e-3  # a change below this, of a coefficient or through it of the curve, makes no twin
WAVE_KINDS = ("frequency", "phase", "position")  # those that a period can change


def conventional_labelling(
    projection: Projection, coefficients: Vector, kinds: Mapping[int, str], hinted: Vector
) -> Vector:
    """Return the preferred coefficients of the same curve.

    `kinds` has the method of `Draws` for each place that is drawn, and `hinted` the hint, or NaN, for all.
    """
    for places in projection.anchored:
        kind_at = {j: kinds[j] for j in places if j in kinds}
        coefficients = _relabelled(projection, coefficients, kind_at, hinted)
    return coefficients


def are_twins(projection: Projection, one: Vector, others: Matrix, kinds: Mapping[int, str]) -> Mask:
    """Tell for each of `others` whether it holds a number that no change of sign, period or order explains.

    Such a change may turn a value into another's, into a sum or a difference of two (the ends of a falling
    curve, taken as rising), into its reciprocal (a ratio), or into its complement (a share).
    """
    if (np.abs(others - one) <= SAME_VALUE * np.abs(one)).all():
        return np.zeros(len(others), bool)
    sizes = np.abs(one)
    explained = np.r_[sizes, 1 / sizes, np.abs(1 - one), np.add.outer(sizes, sizes).ravel()]
    explained = np.r_[explained, np.abs(np.subtract.outer(sizes, sizes)).ravel()]
    curve, slopes = projection.derivatives(one[None], range(len(one)))
    slack = SAME_VALUE * (np.abs(others) + np.ptp(curve) / np.abs(slopes).max(axis=2))
    is_new = np.abs(np.abs(others)[:, :, None] - explained).min(axis=2) > slack
    has_waves = "frequency" in kinds.values()
    for j in range(len(one)):
        if has_waves and kinds.get(j, "phase") in WAVE_KINDS:  # an amplitude turns with its wave
            is_new[:, j] = False
        elif kinds.get(j) in ("number", "phase"):  # it may be an angle
            is_new[:, j] &= np.abs(np.cos(2 * others[:, j]) - np.cos(2 * one[j])) > SAME_VALUE * sizes[j]
    return is_new.any(axis=1)


def _relabelled(
    projection: Projection, coefficients: Vector, kind_at: Mapping[int, str], hinted: Vector
) -> Vector:
    for _ in range(MOST_RELABELLINGS if kind_at else 0):
        variants = np.array([coefficients, *_variants(coefficients, kind_at)])
        variants = variants[[_is_in_domain(projection, variant) for variant in variants]]
        if len(variants) < 2:
            break
        variants = projection.project(variants)[0]
        curves = projection.derivatives(variants, [])[0]
        variants = variants[np.abs(curves - curves[0]).max(axis=1) <= SAME_CURVE * np.abs(curves[0]).max()]
        best = most_conventional(projection, variants, kind_at, hinted) if len(variants) else 0
        if best == 0:
            break
        coefficients = variants[best]
    return coefficients


def _is_in_domain(projection: Projection, variant: Vector) -> bool:
    return all(
        p.domain == "real" or value > 0 for p, value in zip(projection.parameters, variant, strict=True)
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


def most_conventional(
    projection: Projection, variants: Matrix, kind_at: Mapping[int, str], hinted: Vector
) -> int:
    """Return which of some sets of coefficients (variants, places) is preferred, if all give one curve."""
    misses = np.nansum(np.abs(variants - hinted) / (np.abs(variants) + np.abs(hinted)), axis=1)
    signed = [j for j, kind in kind_at.items() if kind not in ("phase", "position")]
    waves = [j for j, kind in kind_at.items() if kind in WAVE_KINDS]
    slopes = projection.derivatives(variants, waves)[1]
    sensitivity = np.abs(slopes * variants[:, waves, None]).sum(axis=(1, 2))
    keys = [
        _ranks(1 + misses),
        (variants[:, signed] < 0).sum(axis=1),
        (variants[:, projection.linear] < 0).sum(axis=1),
        _ranks(sensitivity),
        *(_ranks(variants[:, j]) for j, kind in kind_at.items() if kind == "position"),
        *(_ranks(-variants[:, j]) for j, kind in kind_at.items() if kind != "position"),
    ]
    return int(np.lexsort(keys[::-1])[0])


def _ranks(values: Vector) -> Indices:
    """Return for each value how many others are clearly lower."""
    return (values < values[:, None] - SAME_KEY * np.abs(values[:, None])).sum(axis=1)
