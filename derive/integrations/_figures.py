"""Figures that need no pyplot, and so no display, and leave no global state behind."""

from functools import partial
from io import BytesIO
from typing import Any

from derive.errors import require


def _png(figure: Any) -> bytes:
    figure.savefig(picture := BytesIO(), format="png")
    return picture.getvalue()


def new_figure(width: float, height: float) -> Any:
    """Return an empty matplotlib Figure of this size in inches, which a notebook can show."""
    figure = require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")
    figure._repr_png_ = partial(_png, figure)  # else it shows only once pyplot has been used
    return figure
