"""Pictures of a fit and of losses. Each function returns a matplotlib Figure, made without pyplot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import special

from derive.integrations._class_plots import class_rows_to_draw, draw_calibration, draw_confusion
from derive.integrations._figures import new_figure
from derive.integrations._table_rows import takes_tables
from derive.integrations.curve_plots import plot_curve
from derive.integrations.modules import SpecLike, from_toml, model_module
from derive.integrations.uses import refuse_use
from derive.runtime.arrays import Vector
from derive.runtime.data.blocks import CENSORING
from derive.runtime.data.columns import data_columns
from derive.runtime.data.ranges import range_columns
from derive.runtime.data.validation import as_vector, check_domain, check_row_order, check_support
from derive.runtime.distribution.law import RowLaw
from derive.runtime.distribution.residuals import quantile_residuals
from derive.runtime.links import DOMAIN_ENDS, LINKS
from derive.runtime.model import Model
from derive.runtime.problem.pointwise import PointwiseLoss
from derive.runtime.result import Fit
from derive.runtime.results.rows import NewRows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "plot_cost",
    "plot_curve",
    "plot_fit",
    "plot_fitted",
    "plot_losses",
    "plot_residual_qq",
    "plot_residuals",
]

_MOST_POINTS = 3000  # more would only hide each other
_DENSE_FROM = 500  # points, which are then drawn smaller and paler
_MOST_MARKERS = 30  # on a cost curve
_LOG_AXIS_RATIO = 100  # costs that span more get a logarithmic axis
_GUIDE = {"color": "0.35", "linewidth": 1, "linestyle": "--", "zorder": 1}


@dataclass(frozen=True)
class _Rows:
    """The rows that are drawn."""

    fit: Fit
    model: Model
    density: RowLaw | None  # None for a plain loss, or where the fit has not estimated every parameter
    columns: dict[str, Any]  # y, and the ranges of censored and truncated rows
    eta: Vector
    note: str  # says if they are a sample

    @property
    def y(self) -> Vector:
        """The target, or for a censored row a value that stands for its range."""
        return self.columns["y"]

    @property
    def fitted(self) -> Vector:
        """The regressed parameter of each row."""
        return LINKS[self.fit.link].inverse(self.eta)

    def residuals(self) -> tuple[Vector, str]:
        """Return the residuals, and the name of their kind."""
        if self.density:
            return quantile_residuals(self.density, self.columns), "quantile residual"
        return self.y - self.fitted, "residual"


def _rows(
    fit: Fit,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    regress: Mapping[str, Any] | None = None,
    censored: Any = None,
    event: Any = None,
    truncated: Any = None,
    data: Mapping[str, Any] | None = None,
) -> _Rows:
    refuse_use(from_toml(fit.spec).MODEL, "a plot of residuals")
    if missing := fit.predictors.keys() - (regress or {}).keys():
        raise ValueError(f"this fit regresses {min(missing)}, so the plot needs `regress` as the fit had it")
    ranges = {"censored": censored, "event": event, "truncated": truncated}
    check_row_order(
        {"X": X, "y": y, "sample_weight": sample_weight, "regress": regress, "data": data, **ranges}
    )
    module = from_toml(fit.spec)
    model = module.MODEL
    eta = NewRows(fit, X, offset, regress).eta
    eta = eta if eta.ndim == 1 else eta[:, 0]  # of several outputs, the first is drawn
    columns, _ = range_columns(model.support, len(eta), y, censored, event, truncated)
    y = columns["y"]
    rows = np.flatnonzero(
        np.ones(len(y)) if sample_weight is None else as_vector(sample_weight, "weights", len(y))
    )
    note = f" ({_MOST_POINTS:,} of {len(rows):,} rows)" if len(rows) > _MOST_POINTS else ""
    if note:
        rows = np.random.default_rng(0).choice(rows, _MOST_POINTS, replace=False)
    density = None
    known = fit.blocks.keys()
    if model.likelihood and all(parameter.name in known for parameter in model.parameters):
        density = module.distribution(fit, X, offset=offset, regress=regress, data=data).law.take(rows)
    return _Rows(
        fit, model, density, {name: values[rows] for name, values in columns.items()}, eta[rows], note
    )


def _panels(rows: int, columns: int) -> Any:
    return new_figure(5 * columns, 3.8 * rows).subplots(rows, columns)


def _dots(ax: Any, x: Vector, y: Vector, rows: _Rows) -> None:
    size, opacity = (16, 0.7) if len(x) < _DENSE_FROM else (6, 0.4)
    style = {"s": size, "alpha": opacity, "linewidths": 0}
    exact = rows.columns.get(CENSORING, np.zeros(len(x))) == 0
    ax.scatter(x[exact], y[exact], **style)
    if not exact.all():
        ax.scatter(x[~exact], y[~exact], marker="^", label="censored", **style)
        ax.legend()


def _draw_fitted(ax: Any, rows: _Rows) -> None:
    model = rows.model
    _dots(ax, rows.fitted, rows.y, rows)
    if not model.likelihood or DOMAIN_ENDS[model.predicts.domain] == (model.support.low, model.support.high):
        ax.plot(*[[rows.fitted.min(), rows.fitted.max()]] * 2, **_GUIDE)
    ax.set(
        title=f"Observed against fitted{rows.note}", xlabel=f"fitted {rows.fit.predicts}", ylabel="observed"
    )


def _draw_residuals(ax: Any, rows: _Rows, residuals: Vector, kind: str) -> None:
    _dots(ax, rows.fitted, residuals, rows)
    ax.axhline(0, **_GUIDE)
    ax.set(title=f"Residuals{rows.note}", xlabel=f"fitted {rows.fit.predicts}", ylabel=kind)


def _draw_qq(ax: Any, rows: _Rows, residuals: Vector, kind: str) -> None:
    expected = special.ndtri((residuals.argsort().argsort() + 0.5) / len(residuals))
    _dots(ax, expected, residuals, rows)
    centre, spread = 0.0, 1.0
    if not rows.density:  # with no scale, the line goes through the quartiles
        low, high = np.percentile(residuals, [25, 75])
        centre = (low + high) / 2
        spread = (high - low) / (2 * special.ndtri(0.75))
    ends = np.array([expected.min(), expected.max()])
    ax.plot(ends, centre + spread * ends, **_GUIDE)
    ax.set(title=f"Normal Q-Q{rows.note}", xlabel="normal quantile", ylabel=kind)


def plot_cost(costs: Fit | Sequence[float] | Vector, *, ax: Any = None) -> Figure:
    """Draw the cost after each iteration, given a `Fit` or the costs that `train` returns."""
    values = np.ravel(cast(Any, getattr(costs, "history", costs)))
    ax = ax or _panels(1, 1)
    marker = "o" if len(values) <= _MOST_MARKERS else None
    ax.plot(np.arange(1, len(values) + 1), values, marker=marker, markersize=4)
    finite = values[np.isfinite(values)]
    if len(finite) and 0 < _LOG_AXIS_RATIO * finite.min() < finite.max():
        ax.set_yscale("log")
    elif ax.get_yscale() == "linear":
        ax.ticklabel_format(axis="y", useOffset=False)  # an offset makes a cost of 2.0004 read as 0.0004
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    solver = getattr(costs, "solver", None)
    ax.set(title=f"Cost: {solver}" if solver else "Cost", xlabel="iteration", ylabel="objective")
    return ax.figure


@takes_tables
def plot_fitted(fit: Fit, X: Any, y: Any, *, ax: Any = None, **data: Any) -> Figure:
    """Draw y against the regressed parameter. The keywords are as in `plot_fit`."""
    ax = ax or _panels(1, 1)
    if fit.classes is None:
        _draw_fitted(ax, _rows(fit, X, y, **data))
    else:
        draw_calibration(ax, fit, *class_rows_to_draw(fit, X, y, data))
    return ax.figure


@takes_tables
def plot_residuals(fit: Fit, X: Any, y: Any, *, ax: Any = None, **data: Any) -> Figure:
    """Draw residuals against the regressed parameter: quantile residuals, or y - mu for a plain loss."""
    rows = _rows(fit, X, y, **data)
    _draw_residuals(ax := ax or _panels(1, 1), rows, *rows.residuals())
    return ax.figure


@takes_tables
def plot_residual_qq(fit: Fit, X: Any, y: Any, *, ax: Any = None, **data: Any) -> Figure:
    """Draw the same residuals against normal quantiles. Under the right density they follow the line."""
    rows = _rows(fit, X, y, **data)
    _draw_qq(ax := ax or _panels(1, 1), rows, *rows.residuals())
    return ax.figure


@takes_tables
def plot_fit(fit: Fit, X: Any, y: Any, **data: Any) -> Figure:
    """Draw the cost, or a curve with its band; observed against fitted; the residuals; their Q-Q plot.

    The keywords are those of the fit that have rows, such as `censored` and `sample_weight`. Rows of weight
    zero are left out, and all others are drawn alike. For classes, draw the cost, the observed shares against
    the fitted probabilities, and the confusion matrix.
    """
    if fit.classes is not None:
        return _plot_classes(fit, X, y, data)
    (cost, fitted), (scatter, qq) = _panels(2, 2)
    rows = _rows(fit, X, y, **data)
    residuals = rows.residuals()
    if rows.fit.curve is not None:
        plot_curve(fit, X, y, ax=cost, **data)
    else:
        plot_cost(fit, ax=cost)
    _draw_fitted(fitted, rows)
    _draw_residuals(scatter, rows, *residuals)
    _draw_qq(qq, rows, *residuals)
    cost.figure.suptitle(fit.title, parse_math=False)
    return cost.figure


def _plot_classes(fit: Fit, X: Any, y: Any, given: dict[str, Any]) -> Figure:
    cost, calibration, confusion = _panels(1, 3)
    rows = class_rows_to_draw(fit, X, y, given)
    plot_cost(fit, ax=cost)
    draw_calibration(calibration, fit, *rows)
    draw_confusion(confusion, fit, *rows)
    cost.figure.suptitle(fit.title, parse_math=False)
    return cost.figure


def _values_for(model: Model, given: Mapping[str, float]) -> dict[str, float]:
    """Return each parameter's given value, else its setting, else the middle of its domain; and the data."""
    names = [column.name for column in model.data]
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"{model.name} needs a value of {missing[0]}: pass (spec, {{{missing[0]!r}: ...}})")
    data = data_columns(model, {name: given[name] for name in names}, 1)
    if unknown := given.keys() - {parameter.name for parameter in model.parameters} - data.keys():
        raise ValueError(f"{model.name} has no parameter {min(unknown)!r}")
    values = {}
    for parameter in model.parameters:
        usual = {"real": 0.0, "positive": 1.0, "unit": 0.5}[parameter.domain]
        values[parameter.name] = given.get(
            parameter.name, usual if parameter.value is None else parameter.value
        )
        check_domain(values[parameter.name], parameter)
    return values | {name: float(column[0]) for name, column in data.items()}


def plot_losses(
    *specs: SpecLike | tuple[SpecLike, Mapping[str, float]], y: float | None = None, reach: float = 4.0
) -> Figure:
    """Draw losses above their lowest value, and beside them their influence functions.

    Each is a spec, or a pair such as ("student_t", {"nu": 4}). They are drawn against the residual, from
    -reach to reach; or if `y` is given, against the linear predictor for that target.
    """
    losses, influences = _panels(1, 2)
    across = np.linspace(-reach, reach, 801)
    for number, entry in enumerate(specs):
        spec, given = entry if isinstance(entry, tuple) else (entry, {})
        model = model_module(spec).MODEL
        if model.support.classes is not None:
            raise ValueError(f"plot_losses is not supported for {model.name}, a model of classes")
        if y is None and not model.structure.location:
            raise ValueError(
                f"{model.name} is no function of y - mu alone; give the target to draw it for, as y=1"
            )
        if y is not None:
            check_support(np.array([float(y)]), model.support)
        values = _values_for(model, given)
        loss = PointwiseLoss(model, values, {column.name: values[column.name] for column in model.data})
        point = (across, 0.0) if y is None else (y, across)
        label = ", ".join([model.name, *(f"{name} = {value:g}" for name, value in values.items())])
        dashes = ("-", "--", "-.", ":")[number % 4]  # so that curves which coincide all show
        losses.plot(across, (value := loss.value(*point)) - np.nanmin(value), dashes, label=label)
        influences.plot(across, -loss.slope(*point), dashes)
    xlabel = "residual e" if y is None else f"linear predictor, for y = {y:g}"
    losses.set(title="Loss", xlabel=xlabel)
    influences.set(title="Influence: the pull on the prediction", xlabel=xlabel)
    influences.axhline(0, color="0.8", linewidth=1, zorder=0)
    losses.legend(frameon=False, fontsize="small")
    return losses.figure
