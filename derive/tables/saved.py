"""The files of `derive fit --save` and `derive gaussianize --save`, which wrap the runtime's own formats."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from derive.integrations.modules import transform_from_json
from derive.runtime.result import Fit, read_fit
from derive.runtime.results.blocks import Predictor
from derive.runtime.saving.fit_format import FIT_FORMAT
from derive.runtime.saving.schema import (
    BOOLEAN,
    FINITE_NUMBER,
    INTEGER,
    OBJECT,
    TEXT,
    ByName,
    FormatVersion,
    ListOf,
    MatrixOf,
    Nullable,
    OneOf,
    Record,
    SavedFormat,
    VectorOf,
    check_saved,
)
from derive.runtime.transforms.base import FittedTransform
from derive.tables.encoding.design import ARRAY_OFFSET, Design, Encoding, plain_state

_DESIGN_V1 = Record(
    {
        "terms": ListOf(ListOf(TEXT)),
        "kinds": ByName(OneOf(("number", "category", "expression"))),
        "intercept": BOOLEAN,
        "levels": ByName(ListOf(TEXT)),
        "columns": ListOf(TEXT),
        "state": ByName(ByName(OBJECT)),  # by factor and by call, as `_LEARNT` says
    }
)
_ENCODING_V1 = Record(
    {
        "target": Nullable(TEXT),
        "features": _DESIGN_V1,
        "offset": Nullable(_DESIGN_V1),
        "regress": ByName(_DESIGN_V1),
    }
)
_ENCODING_V2 = Record({**_ENCODING_V1.keys, "data": ByName(_DESIGN_V1)})
# It lies under the key "table" of a fit, with a version of its own.
_ENCODING = SavedFormat(
    FIT_FORMAT.name,
    "fit",
    (FormatVersion(_ENCODING_V1), FormatVersion(_ENCODING_V2, lambda saved: {**saved, "data": {}})),
)

_VECTOR = VectorOf(FINITE_NUMBER)
_BOUNDS = {"lower_bound": FINITE_NUMBER, "upper_bound": FINITE_NUMBER}
_SCALING = Record({"ddof": INTEGER, "center": FINITE_NUMBER, "scale": FINITE_NUMBER})
_CUBIC_SPLINE = Record(
    {**_BOUNDS, "constraints": Nullable(MatrixOf(FINITE_NUMBER)), "cyclic": BOOLEAN, "knots": _VECTOR}
)
# What each function of a formula learns from the rows of the fit.
_LEARNT = {
    "center": Record({**_SCALING.keys, "scale": Nullable(FINITE_NUMBER)}),
    "scale": _SCALING,
    "standardize": _SCALING,
    "poly": Record({"alpha": _VECTOR, "norms2": _VECTOR}),
    "power": Record({}),  # a raw polynomial, or one of degree 0
    "bs": Record({**_BOUNDS, "knots": _VECTOR}),
    "cr": _CUBIC_SPLINE,
    "cc": _CUBIC_SPLINE,
}

_TRANSFORMS_V1 = Record({"columns": ByName(OBJECT)})  # each in the format "derive-transform"
_TRANSFORMS = SavedFormat("derive-table-transform", "transform", (FormatVersion(_TRANSFORMS_V1),))


def saved_fit(fit: Fit, encoding: Encoding) -> str:
    """Return JSON that `derive predict` and the module's `from_json` both read."""
    table = {
        "target": encoding.target,
        "features": _design_keys(encoding.features),
        "offset": None if encoding.offset is None else _design_keys(encoding.offset),
        "regress": {name: _design_keys(design) for name, design in encoding.regress.items()},
        "data": {name: _design_keys(design) for name, design in encoding.data.items()},
    }
    return json.dumps({**json.loads(fit.to_json()), "table": _ENCODING.write(table)}, allow_nan=False) + "\n"


def _state_schema(design: Design) -> Record:
    """Return what a design's factors must have learnt."""
    return Record(
        {
            label: Record({call: _LEARNT[function] for call, function in factor.learning.items()})
            for label, factor in design.factors.items()
            if factor.learning
        }
    )


def _design_keys(design: Design) -> dict[str, Any]:
    return {**vars(design), "state": _state_schema(design).write(plain_state(design.state))}


def read_saved_fit(text: str) -> tuple[Fit, Encoding]:
    """Read what `saved_fit` wrote, or what `Fit.to_json` wrote after a fit to a DataFrame."""
    fit = read_fit(text)
    saved = json.loads(text)
    curve = [] if fit.curve is None else [column.name for column in fit.curve.columns]
    if "table" not in saved:
        regress = {name: _named_columns(predictor) for name, predictor in fit.predictors.items()}
        offset = _number_columns([ARRAY_OFFSET]) if fit.has_offset else None
        return fit, Encoding(
            None, _number_columns(curve) if curve else _named_columns(fit.on_x[0]), offset, regress
        )
    table = _ENCODING.read(saved["table"], "table")
    with _ENCODING.reporting_damage():
        offset = table["offset"]
        demand = "an object if 'has_offset' is true, and otherwise null"
        check_saved((offset is not None) == fit.has_offset, "table.offset", demand, offset)
        designs = Record(dict.fromkeys(fit.predictors, OBJECT)).read(table["regress"], "table.regress")
        regress = {
            name: _read_design(designs[name], f"table.regress.{name}", predictor)
            for name, predictor in fit.predictors.items()
        }
        features = _read_design(table["features"], "table.features", None if curve else fit.on_x[0])
        offset = None if offset is None else _read_design(offset, "table.offset")
        data = {name: _read_design(keys, f"table.data.{name}") for name, keys in table["data"].items()}
    return fit, Encoding(table["target"], features, offset, regress, data)


def _named_columns(predictor: Predictor) -> Design:
    if predictor.features is None and len(predictor.coef):
        raise ValueError("this fit was made on columns without names, so no table can be matched to it")
    return _number_columns(list(predictor.features or ()))


def _number_columns(names: list[str]) -> Design:
    return Design([[name] for name in names], dict.fromkeys(names, "number"), columns=names)


def _read_design(saved: dict[str, Any], key: str, predictor: Predictor | None = None) -> Design:
    """Rebuild the design of a predictor or an offset. Its expressions are parsed as typed ones are."""
    check_saved(all(saved["terms"]), f"{key}.terms", "products of one factor or more", saved["terms"])
    labels = (label for term in saved["terms"] for label in term)
    kinds = Record(dict.fromkeys(labels, TEXT)).read(saved["kinds"], f"{key}.kinds")
    design = Design(saved["terms"], kinds, saved["intercept"], columns=saved["columns"])
    categories = [label for label, factor in design.factors.items() if factor.categorical]
    design.levels = Record(dict.fromkeys(categories, ListOf(TEXT))).read(saved["levels"], f"{key}.levels")
    design.state = _state_schema(design).read(saved["state"], f"{key}.state")
    if predictor is not None:
        columns = tuple(saved["columns"])
        check_saved(
            columns == (predictor.features or ()), f"{key}.columns", "the fit's 'features'", saved["columns"]
        )
    return design


def saved_transforms(transforms: Mapping[str, FittedTransform]) -> str:
    """Return each column's name with its transform's own JSON."""
    columns = {name: json.loads(fitted.to_json()) for name, fitted in transforms.items()}
    return _TRANSFORMS.dumps({"columns": columns}) + "\n"


def read_saved_transforms(text: str) -> dict[str, FittedTransform]:
    """Read what `saved_transforms` wrote, or what `to_json` wrote after a fit to a DataFrame."""
    if _format_of(text) != _TRANSFORMS.name:
        return _by_column(transform_from_json(text))
    columns = _TRANSFORMS.loads(text)["columns"]
    with _TRANSFORMS.reporting_damage():
        check_saved(bool(columns), "columns", "one column or more", columns)
    return {name: _read_column(name, saved) for name, saved in columns.items()}


def _format_of(text: str) -> Any:
    try:
        return json.loads(text)["format"]
    except (ValueError, RecursionError, TypeError, KeyError):
        return None  # the transform's own reader says what is wrong


def _read_column(name: str, saved: dict[str, Any]) -> FittedTransform:
    try:
        return transform_from_json(json.dumps(saved))
    except ValueError as error:
        raise ValueError(f"column {name!r}: {error}") from None


def _by_column(whole: FittedTransform) -> dict[str, FittedTransform]:
    if whole.features is None:
        raise ValueError(
            "this transform was fitted to columns without names, so no table can be matched to it"
        )
    pairs = zip(whole.features, whole.columns, strict=True)
    return {name: replace(whole, columns=(column,), flat=True, features=(name,)) for name, column in pairs}
