"""The result of a path, as arrays, as a table and as a picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from derive.integrations._figures import new_figure
from derive.runtime.arrays import Array, Vector
from derive.runtime.result import Fit
from derive.runtime.results.summary import Report

_MOST_LABELLED = 10  # curves; the colours repeat after so many
_GREY = "0.75"


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """Fits at several penalties. Each array but `folds` has a row for each, in the order that was asked."""

    l1: Vector
    l2: Vector
    coef: Any
    intercept: Any
    converged: Any
    cv_loss: Vector | None  # these four are None if there were no folds
    cv_se: Vector | None
    best: Fit | None
    folds: Any  # of each row of the data, from 0; -1 where it has no weight
    params: dict[str, Vector]  # the penalized estimates that are no coefficients of X, by name
    title: str
    features: tuple[str, ...]

    @property
    def _varied(self) -> tuple[str, Vector]:
        return ("l2", self.l2) if np.ptp(self.l2) and not np.ptp(self.l1) else ("l1", self.l1)

    @property
    def _by_feature(self) -> Array:
        """The coefficients, and then `params`, as (penalties, features, classes)."""
        coef = np.atleast_3d(self.coef)
        others = [np.broadcast_to(v[:, None, None], (len(v), 1, coef.shape[2])) for v in self.params.values()]
        return np.concatenate([coef, *others], axis=1)

    def summary(self) -> str:
        """Return the table of the penalties, with the columns in use and the held-out loss."""
        name, values = self._varied
        used = self._by_feature.any(axis=2).sum(axis=1)
        table = [[name, "columns"], *([f"{v:.5g}", str(k)] for v, k in zip(values, used, strict=True))]
        facts = [("Path", f"{len(values)} values of {name}")]
        if self.cv_loss is not None and self.cv_se is not None:
            best = int(np.argmin(self.cv_loss))
            table[0] += ["held-out loss", "std. error", ""]
            for place, (cells, loss, error) in enumerate(
                zip(table[1:], self.cv_loss, self.cv_se, strict=True)
            ):
                cells += [f"{loss:.7g}", f"{error:.3g}", "best" if place == best else ""]
            facts += [("Folds", str(self.folds.max() + 1)), ("Best", self.verdict())]
        return Report(self.title, facts, table).text()

    def verdict(self) -> str:
        """Say which penalty has the least held-out loss."""
        if self.cv_loss is None or self.cv_se is None:
            return "none, since there were no folds"
        name, values = self._varied
        best = int(np.argmin(self.cv_loss))
        text = f"{name} = {values[best]:.6g}, with a held-out loss of {self.cv_loss[best]:.6g}"
        is_last = len(values) > 1 and 0 < values[best] == values.min()
        return f"{text} (std. error {self.cv_se[best]:.2g})" + (
            "; a smaller one may do better" if is_last else ""
        )

    def plot(self) -> Any:
        """Return a matplotlib Figure of the coefficients, and of the held-out loss, against the penalty."""
        name, values = self._varied
        panels = 1 if self.cv_loss is None else 2
        figure = new_figure(5.5 * panels, 4.2)
        order = np.argsort(values)
        axes = figure.subplots(1, panels, squeeze=False)[0]
        self._draw_coefficients(axes[0], values[order], self._by_feature[order])
        if self.cv_loss is not None and self.cv_se is not None:
            loss = self.cv_loss[order]
            error = self.cv_se[order]
            best = values[np.argmin(self.cv_loss)]
            axes[1].fill_between(values[order], loss - error, loss + error, alpha=0.2, label="± 1 std. error")
            axes[1].plot(values[order], loss, marker=".")
            axes[1].set(ylabel="held-out loss", title=f"{self.folds.max() + 1}-fold cross-validation")
            for each in axes:
                each.axvline(
                    best, color="0.3", linestyle="--", linewidth=1, label=f"best: {name} = {best:.3g}"
                )
            axes[1].legend(fontsize="small")
        least = values[values > 0].min(initial=values.max() or 1.0)
        for each in axes:
            each.set_xscale(**({"value": "log"} if values.all() else {"value": "symlog", "linthresh": least}))
            each.set_xlabel(name)
        figure.suptitle(self.title, parse_math=False)
        return figure

    def _draw_coefficients(self, axes: Any, values: Vector, coef: Array) -> None:
        """Name the columns that stay longest as the penalty grows; the others are grey."""
        ranked = np.lexsort((-np.abs(coef).max(axis=(0, 2)), -coef.any(axis=2).sum(axis=0)))
        if len(unnamed := ranked[_MOST_LABELLED:]):
            axes.plot(values, coef[:, unnamed].reshape(len(values), -1), color=_GREY, linewidth=0.7)
        named = ranked[:_MOST_LABELLED]
        lines = [axes.plot(values, coef[:, j], color=f"C{rank}")[0] for rank, j in enumerate(named)]
        legend = axes.legend(lines, [(*self.features, *self.params)[j] for j in named], fontsize="small")
        for text in legend.get_texts():
            text.set_parse_math(False)
        axes.set(ylabel="coefficient", title="Path")

    def __repr__(self) -> str:
        return f"<Path of {len(self.l1)} penalties. Best: {self.verdict()}>"
