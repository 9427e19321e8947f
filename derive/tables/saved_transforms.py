"""The file of `derive gaussianize --save`: each column's name, with its transform's own JSON."""

import json
from collections.abc import Mapping
from dataclasses import replace

from derive.integrations.modules import transform_from_json
from derive.runtime.transforms.base import FittedTransform

FORMAT, VERSION = "derive-table-transform", 1


def saved_transforms(transforms: Mapping[str, FittedTransform]) -> str:
    """Return the file's text."""
    columns = {name: json.loads(fitted.to_json()) for name, fitted in transforms.items()}
    return json.dumps({"format": FORMAT, "version": VERSION, "columns": columns}) + "\n"


def read_saved_transforms(text: str) -> dict[str, FittedTransform]:
    """Read what `saved_transforms` wrote, or what `to_json` wrote after a fit to a DataFrame."""
    try:
        saved = json.loads(text)
    except (ValueError, RecursionError):
        saved = None  # the transform's own reader says what is wrong
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        whole = transform_from_json(text)
        if whole.features is None:
            raise ValueError(
                "this transform was fitted to columns without names, so no table can be matched to it"
            )
        pairs = zip(whole.features, whole.columns, strict=True)
        return {
            name: replace(whole, columns=(column,), flat=True, features=(name,)) for name, column in pairs
        }
    if saved.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"it is in format version {saved.get('version')!r}: a newer release of derive is needed"
        )
    if not isinstance(saved.get("columns"), dict) or not saved["columns"]:
        raise ValueError("the saved transform is damaged: it lacks its columns")
    return {name: transform_from_json(json.dumps(part)) for name, part in saved["columns"].items()}
