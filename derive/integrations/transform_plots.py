"""Pictures of a transform."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from derive.integrations._figures import new_figure
from derive.runtime.arrays import Vector
from derive.runtime.transforms.base import FittedTransform, observed_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BLUE, _PALE, _RED = "#2b6cb0", "#bcd3ea", "#c0392b"
_MOST_POINTS = 1500


def _figure(rows: int, columns: int, width: float = 3.3) -> tuple["Figure", Any]:
    figure = new_figure(width * columns, 2.7 * rows)
    axes = figure.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params(axis="x", nbins=4)
    return figure, axes


def _sorted_values(x: Any) -> Vector:
    values = np.ravel(np.asarray(x, dtype=float))
    return np.sort(observed_values(np.where(np.isinf(values), np.nan, values), "x"))


def _label(ax: "Axes", title: str, x: str, y: str = "") -> None:
    ax.set_title(title, loc="left", fontsize=10, parse_math=False)  # a column's name may hold $
    ax.set(xlabel=x, ylabel=y)


def _histogram(ax: "Axes", values: Vector, span: tuple[float, float]) -> None:
    """Draw bars whose areas are fractions of all the values, shown or not."""
    counts, edges = np.histogram(values, int(np.clip(np.sqrt(len(values)), 8, 60)), span)
    ax.stairs(counts / len(values) / np.diff(edges), edges, fill=True, color=_PALE)


def _span(x: Vector) -> tuple[float, float]:
    """Return the range of sorted values, less the far outliers that would squeeze all others into one bar."""
    low, high = np.quantile(x, [0.01, 0.99])
    margin = (high - low) or np.inf
    return max(x[0], low - margin), min(x[-1], high + margin)


def _draw_before(ax: "Axes", fitted: FittedTransform, x: Vector, title: str = "Before") -> None:
    grid = np.linspace(*_span(x), 400)
    _histogram(ax, x, _span(x))
    if fitted.params or not hasattr(fitted.columns[0], "knots"):  # the density that the transform assumes
        with np.errstate(all="ignore"):
            density = np.exp(fitted.log_jacobian(grid) - fitted.scores(grid) ** 2 / 2) / np.sqrt(2 * np.pi)
        top = 1.3 * ax.get_ylim()[1]
        ax.plot(grid, density, color=_BLUE)
        ax.set_ylim(0, top)
    _label(ax, title, "x", "density")


def _draw_after(ax: "Axes", z: Vector, title: str = "After, over N(0, 1)") -> None:
    """Draw scores, given in the order of their x, above a strip of points coloured by that order."""
    grid = np.linspace(-4, 4, 200)
    _histogram(ax, z[np.isfinite(z)], (-4, 4))
    ax.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color=_BLUE)
    top = ax.get_ylim()[1]
    random = np.random.default_rng(0)
    shown = random.permutation(len(z))[:_MOST_POINTS]
    ax.scatter(z[shown], -top * random.uniform(0.04, 0.2, len(shown)), c=shown, s=5, linewidths=0)
    ax.set(
        xlim=(-4, 4), ylim=(-0.24 * top, top), yticks=[tick for tick in ax.get_yticks() if 0 <= tick <= top]
    )
    _label(ax, title, "z (colour: the rank of x)", "density")


def _draw_curves(axes: Any, fitted: FittedTransform, x: Vector) -> None:
    low, high = _span(x)
    grid = np.unique(
        np.r_[np.linspace(low, high, 300), np.quantile(x, np.linspace(0, 1, 41)).clip(low, high)]
    )
    z = fitted.scores(grid)
    axes[0].plot(grid, special.ndtr(z), color=_BLUE)
    _label(axes[0], "The CDF", "x", "F(x)")
    axes[1].plot(grid, z, color=_BLUE)
    _label(axes[1], "The transform", "x", "g(x)")
    axes[2].semilogy(grid, np.exp(fitted.log_jacobian(grid)), color=_RED)
    _label(axes[2], "Its slope, which scales noise", "x", "g′(x)")


def plot_qq(z: Any, ax: "Axes | None" = None) -> "Axes":
    """Draw scores against the quantiles of N(0, 1)."""
    ax = _figure(1, 1)[1][0, 0] if ax is None else ax
    scores = _sorted_values(z)
    expected = special.ndtri((np.arange(len(scores)) + 0.5) / len(scores))
    shown = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], _MOST_POINTS)))
    shown = shown if len(scores) > _MOST_POINTS else np.arange(len(scores))
    ax.axline((0, 0), slope=1, color="grey", linewidth=1)
    ax.plot(expected[shown], scores[shown], ".", color=_BLUE, markersize=3)
    _label(ax, "Q-Q plot", "quantile of N(0, 1)", "z")
    return ax


def plot_transform(fitted: FittedTransform, x: Any, title: str | None = None) -> "Figure":
    """Draw one column before and after, the CDF, the transform, its slope and the Q-Q plot."""
    figure, axes = _figure(2, 3)
    values = _sorted_values(x)
    z = fitted.scores(values)
    _draw_before(axes[0, 0], fitted, values)
    _draw_curves([axes[0, 1], axes[1, 0], axes[1, 1]], fitted, values)
    _draw_after(axes[0, 2], z)
    plot_qq(z, axes[1, 2])
    if title:
        figure.suptitle(title, parse_math=False)
    return figure


def plot_columns(columns: Mapping[str, tuple[FittedTransform, Any]]) -> "Figure":
    """Draw a row of pictures for each column, given its name, its transform and its values."""
    figure, rows = _figure(len(columns), 6, width=2.9)
    for axes, (name, (fitted, x)) in zip(rows, columns.items(), strict=True):
        values = _sorted_values(x)
        z = fitted.scores(values)
        _draw_before(axes[0], fitted, values, str(name))
        _draw_curves(axes[1:4], fitted, values)
        _draw_after(axes[4], z, f"After {fitted.name}")
        plot_qq(z, axes[5])
    return figure


def plot_counter_example(fitted: FittedTransform, x: Any) -> "Figure":
    """Draw the scores of positive values beside ±1.6 log10(x), which looks normal but loses their order."""
    figure, axes = _figure(1, 2, width=4.4)
    values = _sorted_values(x)
    signs = np.random.default_rng(1).choice([-1, 1], len(values))
    _draw_after(axes[0, 0], fitted.scores(values), "g(x) keeps the order")
    _draw_after(axes[0, 1], signs * 1.6 * np.log10(values), "±1.6 log10(x) scrambles it")
    return figure
