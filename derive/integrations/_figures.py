"""Figures that need no pyplot, and so no display, and leave no global state behind."""

from __future__ import annotations

from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING

from derive.errors import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _png(figure: Figure) -> bytes:
    figure.savefig(picture := BytesIO(), format="png")
    return picture.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """Return an empty matplotlib Figure of this size in inches, which a notebook can show."""
    figure = require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")
    figure._repr_png_ = partial(_png, figure)  # else it shows only once pyplot has been used
    return figure
