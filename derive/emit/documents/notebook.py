"""Cells to the JSON of a Jupyter notebook, in version 4.5 of its format."""

import json
from collections.abc import Iterable
from typing import Any, Literal

Cell = tuple[Literal["markdown", "code"], str]
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def _cell(place: int, cell: Cell) -> dict[str, Any]:
    kind, source = cell
    common = {"cell_type": kind, "id": f"cell-{place}", "metadata": {}, "source": source.splitlines(True)}
    return common | ({"execution_count": None, "outputs": []} if kind == "code" else {})


def notebook_json(cells: Iterable[Cell]) -> str:
    """Return a notebook that has not been run. The same cells always give the same text."""
    listed = [_cell(place, cell) for place, cell in enumerate(cells)]
    notebook = {"cells": listed, "metadata": _METADATA, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, ensure_ascii=False, indent=1) + "\n"
