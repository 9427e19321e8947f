"""Choosing a column's transform by normality on held-out rows, and finding where a transform is steep."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from derive import catalog
from derive.integrations.modules import transform_module
from derive.runtime.arrays import Vector, is_sparse
from derive.runtime.data.validation import as_numbers, check_each, column_names
from derive.runtime.transforms.base import FittedTransform, observed_values

SPLITS = 6  # each holds out a random third of the rows
MOST_ROWS = 15_000  # a seeded sample of this size is compared, if there are more
FEWEST_ROWS = 12  # so that four are held out
STEEP = 5.0  # times the median slope
_SECANT_COUNTS = (4, 40)  # the least and the most; between them, the square root of the number of rows
_SHOWN_DIGITS = 4  # of a range's width
_NEXT_STEP = 1.5  # times the least gap between values: one step of their rounding, and not two


class Trial(NamedTuple):
    """One candidate's mean distance from normal on held-out rows, or None and why it does not apply."""

    name: str
    distance: float | None
    note: str = ""


class Steep(NamedTuple):
    """A range of x, the fraction of the rows in it, and its steepest slope over the median slope."""

    low: float
    high: float
    share: float
    ratio: float


@dataclass(frozen=True)
class Choice:
    """The chosen transform, fitted to all rows, and the comparison, with the least distance first."""

    name: str
    fitted: FittedTransform
    trials: tuple[Trial, ...]

    def table(self) -> str:
        """Return the comparison as aligned text."""
        width = max(len(trial.name) for trial in self.trials)
        lines = [f"  {'method':<{width}}  distance"]
        for name, distance, note in self.trials:
            figure = "-" if distance is None else f"{distance:.4f}"
            lines.append(f"{'*' if name == self.name else ' '} {name:<{width}}  {figure:>8}  {note}".rstrip())
        return "\n".join(lines)


def fitted_catalog() -> dict[str, ModuleType]:
    """Return the catalog's transforms that learn from data."""
    names = [entry["name"] for entry in catalog.listing() if entry["kind"] == "transform"]
    modules = {name: import_module(f"derive.generated.{name}") for name in names}
    return {name: module for name, module in modules.items() if _flexibility(module) > 0}


def _flexibility(module: ModuleType) -> float:
    family = module.TRANSFORM
    if not hasattr(family, "partition"):  # no formula
        return np.inf
    return sum(parameter.value is None for parameter in family.parameters)


def normal_distance(z: Vector) -> float:
    """Return the root mean square gap in the Q-Q plot of some scores against N(0, 1)."""
    return float(np.sqrt(np.mean(np.square(np.sort(z) - special.ndtri((np.arange(len(z)) + 0.5) / len(z))))))


def _one_column(x: Any) -> tuple[Vector, str]:
    if is_sparse(x):
        raise ValueError("x is a sparse matrix, but a transform does not keep zeros: pass x.toarray()")
    values = np.asarray(as_numbers(x, "x"), dtype=float)
    names = column_names(x)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"x must be flat or one column, but its shape is {values.shape}")
    label = f"column {names[0]!r}" if names else "x"
    check_each(~np.isinf(values), values, f"{label} must be finite or NaN")
    return observed_values(values.ravel(), label), label


class _HeldOut(NamedTuple):
    distances: Vector  # in each split
    ends: list[float]  # finite values that get an infinite score
    warning: str  # why it should be chosen only for want of another


def _held_out(module: ModuleType, values: Vector, splits: list[Any]) -> _HeldOut:
    """Try a candidate on each split. Raise ValueError if it does not apply."""
    family = transform_module(module).TRANSFORM
    distances = []
    converged = True
    for held, kept in splits:
        fitted, _ = family.fit_quietly(values[kept])
        if not np.isfinite(fitted.scores([values.min(), values.max()])).all():
            raise ValueError("a value lies at an end of its support")
        distances.append(normal_distance(fitted.scores(values[held])))
        converged &= fitted.converged
    support = fitted.columns[0].support
    ends = [end for end in (support.low, support.high) if np.isfinite(end) and np.isinf(fitted.scores(end))]
    warning = _end_in_reach(values, ends) if converged else "the fit did not converge"
    return _HeldOut(np.array(distances), ends, warning)


def _end_in_reach(values: Vector, ends: list[float]) -> str:
    """Say if the values are rounded, and one more step would reach an end, as for counts from 1."""
    distinct = np.unique(values)
    if len(distinct) < len(values):
        for end in ends:
            if np.abs(distinct - end).min() < _NEXT_STEP * np.diff(distinct).min():
                return f"a new row may well hold {end:g}, whose score is infinite"
    return ""


def _splits(values: Vector) -> list[Any]:
    """Return seeded pairs of the rows to hold out and the rows to fit."""
    random = np.random.default_rng(0)
    orders = [random.choice(len(values), min(len(values), MOST_ROWS), replace=False) for _ in range(SPLITS)]
    splits = [np.split(order, [len(order) // 3]) for order in orders]
    everything = np.arange(len(values))  # for a column that is constant but for a few rows
    return [split for split in splits if np.ptp(values[split[1]]) > 0] or [[everything, everything]]


def _compare(candidates: Mapping[str, ModuleType], values: Vector) -> tuple[list[Trial], dict[str, _HeldOut]]:
    """Return the trials, best first, and the details of the candidates that apply."""
    splits = _splits(values)
    results = {}
    trials = []
    for name, module in candidates.items():
        try:
            results[name] = result = _held_out(module, values, splits)
            trials.append(Trial(name, float(result.distances.mean()), result.warning))
        except ValueError as error:
            trials.append(Trial(name, None, f"does not apply: {str(error).split(', but row')[0]}"))
    trials.sort(key=lambda trial: np.inf if trial.distance is None else trial.distance)
    return trials, results


def _reason(chosen: _HeldOut, best: _HeldOut) -> str:
    """Return the note on the chosen candidate."""
    notes = [chosen.warning] if chosen.warning else []
    if chosen is not best:
        merit = "finite for any value" if best.ends and not chosen.ends else "simpler"
        notes.append(f"as good as the best, within its noise, and {merit}")
    if chosen.ends:
        notes.append(f"no finite score at or past {' and '.join(f'{end:g}' for end in chosen.ends)}")
    return "; ".join(notes)


def choose(x: Any, candidates: Mapping[str, ModuleType] | None = None) -> Choice:
    """Fit a candidate whose distance from normal is within one standard error of the least.

    A formula is preferred; then one that gives every value a finite score; then the simplest.
    """
    candidates = fitted_catalog() if candidates is None else candidates
    values, label = _one_column(x)
    if len(values) < FEWEST_ROWS:
        raise ValueError(f"{label} has {len(values)} values, too few to hold any out; name a method")
    trials, results = _compare(candidates, values)
    if not results:
        raise ValueError(
            f"no candidate applies to {label}: " + "; ".join(f"{t.name} {t.note}" for t in trials)
        )
    sound = [trial.name for trial in trials if not trial.note] or [trials[0].name]
    best = results[sound[0]]
    limit = best.distances.mean() + best.distances.std() / np.sqrt(len(best.distances))
    near = [name for name in sound if results[name].distances.mean() <= limit]
    formulas = [name for name in near if np.isfinite(_flexibility(candidates[name]))]
    name = min(formulas or near, key=lambda name: (bool(results[name].ends), _flexibility(candidates[name])))
    note = _reason(results[name], best)
    trials = [trial._replace(note=note) if trial.name == name else trial for trial in trials]
    return Choice(name, candidates[name].fit(x), tuple(trials))


def steep_ranges(fitted: FittedTransform, x: Any) -> list[Steep]:
    """Return the ranges of one column in which the slope is over STEEP times that at the typical row.

    It is taken over secants at equal steps of the score: between two neighbours it is mostly chance.
    """
    values = np.sort(_one_column(x)[0])
    if not np.isfinite(fitted.scores(values[[0, -1]])).all():
        values = values[np.isfinite(fitted.scores(values))]
    if len(values) == 0 or values[0] == values[-1]:
        return []
    largest_score = special.ndtri(1 - 0.5 / len(values))
    count = int(np.clip(np.sqrt(len(values)), *_SECANT_COUNTS))
    scores = np.linspace(-largest_score, largest_score, count + 1)
    edges = np.unique(values[(special.ndtr(scores) * len(values)).astype(int)])
    slopes = np.diff(fitted.transform(edges)) / np.diff(edges)
    counts = np.diff(np.r_[0, np.searchsorted(values, edges[1:-1], side="right"), len(values)])
    ratios = slopes / np.median(np.repeat(slopes, counts), overwrite_input=True)
    ranges = []
    for a, b in np.flatnonzero(np.diff(np.r_[False, ratios > STEEP, False])).reshape(-1, 2):
        fraction = np.mean((values >= edges[a]) & (values <= edges[b]))
        ranges.append(Steep(*map(float, (edges[a], edges[b], fraction, ratios[a:b].max()))))
    return ranges


def slope_report(fitted: FittedTransform, x: Any) -> str:
    """Say in one line where the transform of a column magnifies small differences, and so noise."""
    places = []
    for low, high, fraction, ratio in steep_ranges(fitted, x):
        digits = _SHOWN_DIGITS + int(np.log10(max(abs(low), abs(high)) / (high - low)).clip(0))
        extent = f"{100 * fraction:.2g}% of the rows, up to {ratio:,.0f} times the median slope"
        places.append(f"from {low:.{digits}g} to {high:.{digits}g} ({extent})")
    if not places:
        return (
            f"the slope stays under {STEEP:g} times its median, so noise is magnified nowhere in particular"
        )
    return "steep, so that it magnifies noise, " + " and ".join(places)
