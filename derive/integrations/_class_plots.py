"""Pictures of a fit that predicts the probabilities of classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.validation import as_matrix, as_vector, check_row_order, check_rows
from derive.runtime.result import Fit
from derive.runtime.targets.labels import label_column, label_places

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_PER_GROUP, _MOST_GROUPS = 30, 10  # of rows with like probabilities, whose share is one point
_MOST_LABELLED = 10  # classes; more would crowd a legend or an axis


def class_rows_to_draw(fit: Fit, X: Any, y: Any, given: dict[str, Any]) -> tuple[Matrix, Matrix, Vector]:
    """Return the probabilities, each class's share of y and the weights, of the rows that have any weight."""
    check_row_order({"X": X, "y": y, **given})
    if any(given.get(key) is not None for key in ("censored", "event", "truncated")):
        raise ValueError("a plot of classes is not supported with censoring or truncation, which hide shares")
    P = fit.predict(X, **{key: given.get(key) for key in ("offset", "regress", "data")})
    weight = given.get("sample_weight")
    weight = np.ones(len(P)) if weight is None else as_vector(weight, "sample_weight", len(P))
    if np.shape(y)[1:] == (len(fit.classes),):  # counts, or soft labels
        counts = as_matrix(y, "y").astype(float)
    else:
        labels = label_column(y)
        check_rows(labels, "y", len(P))
        places = label_places(labels, fit.classes.tolist(), is_idle=weight == 0).astype(int)
        counts = np.eye(len(fit.classes))[np.where(weight > 0, places, 0)]
    check_rows(counts, "y", len(P))
    totals = counts.sum(axis=1)
    used = weight * totals > 0
    return P[used], counts[used] / totals[used, np.newaxis], (weight * totals)[used]


def draw_calibration(ax: Axes, fit: Fit, P: Matrix, Y: Matrix, weight: Vector) -> None:
    """Draw each class's observed share against its fitted probability, in groups of like rows."""
    lines = []
    count = int(np.clip(len(P) // _ROWS_PER_GROUP, 1, _MOST_GROUPS))
    for p, y in zip(P.T, Y.T, strict=True):
        groups = np.array_split(np.argsort(p), count)
        means = [[np.average(values[rows], weights=weight[rows]) for rows in groups] for values in (p, y)]
        lines += ax.plot(*means, marker="o", markersize=4, linewidth=1)
    ax.plot([0, 1], [0, 1], color="0.35", linewidth=1, linestyle="--", zorder=1)
    ax.set(title="Observed against fitted", xlabel="fitted probability", ylabel="observed share")
    if len(lines) <= _MOST_LABELLED:
        for text in ax.legend(
            lines, list(map(str, fit.classes)), frameon=False, fontsize="small"
        ).get_texts():
            text.set_parse_math(False)


def draw_confusion(ax: Axes, fit: Fit, P: Matrix, Y: Matrix, weight: Vector) -> None:
    """Draw how the rows of each class divide among the classes that the fit finds likeliest."""
    counts = (Y.T * weight) @ np.eye(len(fit.classes))[P.argmax(axis=1)]
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1.0)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set(title="Likeliest class", xlabel="predicted", ylabel="observed")
    if len(counts) <= _MOST_LABELLED:
        for set_ticks in (ax.set_xticks, ax.set_yticks):
            set_ticks(range(len(counts)), list(map(str, fit.classes)), parse_math=False)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, f"{count:.6g}", ha="center", va="center", color=colour)
