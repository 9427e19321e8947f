"""The picture of a fitted curve: the data, the curve, and its confidence band."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from derive.integrations._curve_lines import curve_lines
from derive.integrations._figures import new_figure
from derive.integrations._table_rows import takes_tables
from derive.integrations.modules import from_toml
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.blocks import CENSORING, HIGH_END, LOW_END
from derive.runtime.data.curve_columns import curve_columns
from derive.runtime.data.ranges import range_columns
from derive.runtime.data.validation import as_vector, check_row_order
from derive.runtime.known_models import model_of
from derive.runtime.links import DOMAIN_ENDS
from derive.runtime.result import Fit
from derive.runtime.saving.schema import formula_keys

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRID_POINTS = 400
_MOST_ROWS_DRAWN = 3000  # more would only hide each other
# A column is spaced by ratios if its largest value is so many times its least, and so many times its median.
_LOG_RANGE, _LOG_SKEW = 100, 8


def _half_widths(fit: Fit, gradient: Matrix, level: float) -> Vector:
    """Return the delta method's half-width of the band at each row."""
    assert fit.cov is not None
    quantile = (
        special.ndtri((1 + level) / 2)
        if fit.df_resid is None
        else special.stdtrit(fit.df_resid, (1 + level) / 2)
    )
    errors = np.sqrt(np.nan_to_num(fit.cov.diagonal()))  # a dropped column has NaN, and no effect
    scale = np.where(errors > 0, errors, 1.0)
    correlation = np.nan_to_num(fit.cov) / scale / scale[:, None]
    scaled = gradient * errors * (1.0 if fit.correction is None else fit.correction.stretch)
    return quantile * np.sqrt(np.maximum(np.einsum("ij,jk,ik->i", scaled, correlation, scaled), 0.0))


def _grid(ax: Any, x: Vector) -> Vector:
    """Return points across the data, and give doses that rise by ratios a logarithmic axis."""
    distinct = np.unique(x[x > 0])
    if (
        x.min() < 0
        or not len(distinct)
        or distinct[-1] < max(_LOG_RANGE * distinct[0], _LOG_SKEW * np.median(distinct))
    ):
        return np.linspace(x.min(), x.max(), _GRID_POINTS)
    grid = np.geomspace(distinct[0], distinct[-1], _GRID_POINTS)
    if x.min() > 0:
        ax.set_xscale("log")
        return grid
    ax.set_xscale("symlog", linthresh=distinct[0], linscale=0.5)
    return np.r_[np.linspace(0.0, distinct[0], _GRID_POINTS // 10), grid]


def _draw_rows(ax: Any, x: Vector, columns: Mapping[str, Any], colours: Any) -> None:
    """Draw each y. A censored one stands at its one known end, or in the middle of its interval."""
    style = {
        "s": 18 if len(x) < _GRID_POINTS else 6,
        "alpha": 0.7,
        "linewidths": 0,
        "zorder": 3,
    }
    y = columns["y"]
    is_censored = columns.get(CENSORING, np.zeros(len(x))) != 0
    is_left, is_right = (is_censored & np.isinf(columns.get(end, y)) for end in (LOW_END, HIGH_END))
    kinds = [
        (~is_censored, "o", "data"),
        (is_left, "v", "left-censored"),
        (is_right, "^", "right-censored"),
        (is_censored & ~is_left & ~is_right, "D", "interval-censored"),
    ]
    for chosen, marker, label in kinds:
        if chosen.any():
            ax.scatter(x[chosen], y[chosen], c=colours[chosen].tolist(), marker=marker, label=label, **style)


def _curve_with_band(fit: Fit, X: Any, level: float, **rows: Any) -> tuple[Vector, Matrix | None]:
    """Return the curve at m rows, and any band, (2, m). Under a response, it is the median of y."""
    if formula_keys(fit.spec, ["response"]):
        law = from_toml(fit.spec).distribution(fit, X, **rows)
        return law.ppf(0.5), None if fit.cov is None else np.array(law.ppf_interval(0.5, level))
    values, gradient = fit.linearize(X, offset=rows.get("offset"), regress=rows.get("regress"))
    if fit.cov is None:
        return values, None
    half = _half_widths(fit, gradient, level)
    ends = DOMAIN_ENDS[model_of(fit.spec).predicts.domain]
    return values, np.clip([values - half, values + half], *ends)


def _draw_line(
    ax: Any, grid: Vector, values: Vector, band: Matrix | None, colour: str, label: str, band_label: str
) -> None:
    ax.plot(grid, values, color=colour, label=label or "fitted curve")
    if band is not None:
        ax.fill_between(grid, *band, color=colour, alpha=0.25, lw=0, label=band_label)


def _draw_at_rows(ax: Any, x: Vector, values: Vector, band: Matrix | None, band_label: str) -> None:
    ax.plot(x, values, "_", color="C0", label="fitted curve")
    if band is not None:
        ax.vlines(x, *band, color="C0", alpha=0.25, lw=3, label=band_label)


@takes_tables
def plot_curve(
    fit: Fit,
    X: Any,
    y: Any,
    *,
    level: float = 0.95,
    along: str | None = None,
    ax: Any = None,
    regress: Mapping[str, Any] | None = None,
    offset: Any = None,
    censored: Any = None,
    event: Any = None,
    truncated: Any = None,
    sample_weight: Any = None,
    data: Mapping[str, Any] | None = None,
) -> Figure:
    """Draw y and the curve against the column `along`, by default the first, with a pointwise band.

    Where the curve depends on more than that column, a few groups get a line each, and otherwise it is drawn
    at each row. The other keywords are the fit's own. For a binomial, y is drawn as a share of its trials.
    """
    ranges = {"censored": censored, "event": event, "truncated": truncated}
    others = {"regress": regress, "offset": offset, "sample_weight": sample_weight, "data": data}
    check_row_order({"X": X, "y": y, **ranges, **others})
    if fit.curve is None:
        raise ValueError(f"plot_curve needs the fit of a curve, and {fit.model} is none: use plot_fit")
    if fit.classes is not None:
        raise ValueError(
            "this curve is a score or a latent value, of which only the class is seen: use plot_fit"
        )
    if not 0 < level < 1:
        raise ValueError(f"level must be strictly between 0 and 1, not {level}")
    names = [column.name for column in fit.curve.columns]
    columns = curve_columns(fit.curve, X)
    if along is not None and along not in names:
        raise ValueError(f"along must be one of the curve's columns, {', '.join(names)}, not {along!r}")
    x = columns[names.index(along or names[0])]
    label = getattr(y, "name", None) or "y"
    seen = range_columns(model_of(fit.spec).support, len(x), y, **ranges)[0]
    y = seen["y"]
    if model_of(fit.spec).predicts.domain == "unit" and y.max() > 1 and len(data or {}) == 1:
        ((name, trials),) = (data or {}).items()
        y = y / np.asarray(trials, dtype=float)
        label = f"{label} / {name}"
    rows = (
        np.arange(len(x))
        if sample_weight is None
        else np.flatnonzero(as_vector(sample_weight, "weights", len(x)))
    )
    if len(rows) > _MOST_ROWS_DRAWN:
        rows = np.random.default_rng(0).choice(rows, _MOST_ROWS_DRAWN, replace=False)
    ax = ax or new_figure(6, 4).subplots()
    grid = _grid(ax, x[rows])
    by_row = {"offset": offset, "regress": regress, "data": data}
    lines = curve_lines(fit, dict(zip(names, columns, strict=True)), along or names[0], grid, by_row)
    colours = np.full(len(x), "0.25")
    for place, line in enumerate(lines if len(lines) > 1 else ()):
        colours[line.rows] = f"C{place}"
    _draw_rows(ax, x[rows], {name: values[rows] for name, values in (seen | {"y": y}).items()}, colours[rows])
    band_label = f"{100 * level:g}% confidence band"
    for place, line in enumerate(lines):
        values, band = _curve_with_band(fit, line.X, level, **line.options)
        _draw_line(ax, grid, values, band, f"C{place}", line.label, band_label if line is lines[-1] else "")
    if not lines:
        values, band = _curve_with_band(fit, X, level, **by_row)
        _draw_at_rows(ax, x[rows], values[rows], None if band is None else band[:, rows], band_label)
    ax.set_title(fit.curve.formula, parse_math=False, wrap=True)
    ax.set_xlabel(along or names[0], parse_math=False)
    ax.set_ylabel(str(label), parse_math=False)
    for text in ax.legend(frameon=False).get_texts():
        text.set_parse_math(False)
    return ax.figure
