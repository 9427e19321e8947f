"""The formats "derive-fit" and "derive-class-fit": their keys in each version, and their blocks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.runtime.domains import declared_domain
from derive.runtime.intervals import Correction
from derive.runtime.links import LINKS
from derive.runtime.results.blocks import Constant, Predictor, class_block, cut_names, distinct_names
from derive.runtime.saving.schema import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    TEXT,
    ByName,
    FormatVersion,
    Labels,
    ListOf,
    MatrixOf,
    Nested,
    Nullable,
    OneOf,
    Record,
    SavedFormat,
    TomlText,
    VectorOf,
    check_saved,
    formula_keys,
)

PREDICTOR_V1 = Record(
    {
        "coef": VectorOf(NUMBER),
        "intercept": NUMBER,
        "coef_se": Nullable(VectorOf(NUMBER)),
        "intercept_se": Nullable(NUMBER),
        "link": OneOf(LINKS),
        "features": Nullable(ListOf(TEXT, tuple)),
    }
)
FIT_V1 = Record(
    {
        **PREDICTOR_V1.keys,
        "model": TEXT,
        "title": TEXT,
        "spec": TomlText(),
        "predicts": TEXT,
        "fit_intercept": BOOLEAN,
        "has_offset": BOOLEAN,
        "l1": NUMBER,
        "l2": NUMBER,
        "n_obs": NUMBER,
        "params": ByName(NUMBER),
        "params_se": Nullable(ByName(NUMBER)),
        "params_link": ByName(OneOf(LINKS)),
        "predictors": ByName(PREDICTOR_V1),
        "names": ListOf(TEXT),
        "cov": Nullable(MatrixOf(NUMBER)),
        "cov_type": Nullable(TEXT),
        "cov_note": TEXT,
        "df_resid": Nullable(NUMBER),
        "loglik": Nullable(NUMBER),
        "aic": Nullable(NUMBER),
        "bic": Nullable(NUMBER),
        "objective": NUMBER,
        "solver": TEXT,
        "converged": BOOLEAN,
        "n_iter": INTEGER,
        "history": ListOf(NUMBER),
        "warnings": ListOf(TEXT),
    }
)
PREDICTOR_V2 = Record({**PREDICTOR_V1.keys, "null_vector": Nullable(VectorOf(NUMBER))})
FIT_V2 = Record(
    {
        **FIT_V1.keys,
        **PREDICTOR_V2.keys,
        "predictors": ByName(PREDICTOR_V2),
        "classes": Nullable(Labels()),
        "penalty_factor": Nullable(VectorOf(NUMBER)),
        "bounds": Nullable(MatrixOf(NUMBER)),
        "weight_type": OneOf(("frequency", "precision", "sampling")),
        "correction": Nullable(Record(dict.fromkeys(("df", "stretch", "shift"), VectorOf(NUMBER)))),
    }
)
CLASS_FIT_V1 = Record(
    {
        **FIT_V2.keys,
        "coef": MatrixOf(NUMBER),
        "intercept": VectorOf(NUMBER),
        "coef_se": Nullable(MatrixOf(NUMBER)),
        "intercept_se": Nullable(VectorOf(NUMBER)),
        "link": OneOf(("softmax",)),
        "classes": Labels(),
    }
)
# With several outputs, each of a fit's four arrays has one more axis, and `outputs` has the link of each.
_ADDED_IN_V3 = {
    "coef": Nested(VectorOf(NUMBER), MatrixOf(NUMBER)),
    "intercept": Nested(NUMBER, VectorOf(NUMBER)),
    "coef_se": Nullable(Nested(VectorOf(NUMBER), MatrixOf(NUMBER))),
    "intercept_se": Nullable(Nested(NUMBER, VectorOf(NUMBER))),
    "outputs": ByName(OneOf(LINKS)),
    "predictors": ByName(Record({**PREDICTOR_V2.keys, "has_intercept": BOOLEAN})),
    "held": ListOf(TEXT),
    "params_note": ByName(TEXT),
    "checksum": ListOf(NUMBER, tuple),
}


def _fit_from_v1(old: dict[str, Any]) -> dict[str, Any]:
    """Every weight was a frequency, and each other key that came with version 2 is null."""
    predictors = {name: {**keys, "null_vector": None} for name, keys in old["predictors"].items()}
    return {**dict.fromkeys(FIT_V2.keys), **old, "predictors": predictors, "weight_type": "frequency"}


def _fit_from_v2(old: dict[str, Any]) -> dict[str, Any]:
    """Every predictor had an intercept, and a column could bear the name of another estimate."""
    predictors = {name: {**keys, "has_intercept": True} for name, keys in old["predictors"].items()}
    names = old["names"]
    first = int(old["fit_intercept"])
    if len(set(names)) < len(names):
        columns = names[first : first + len(old["coef"])] if old["link"] != "softmax" else []
        rest = distinct_names(names[first + len(columns) :], names[:first])
        names = [*names[:first], *distinct_names(columns, rest), *rest]
    has_output = old["link"] != "softmax" and not formula_keys(old["spec"], ["curve"])
    added = {"outputs": {old["predicts"]: old["link"]} if has_output else {}, "held": [], "params_note": {}}
    return old | added | {"predictors": predictors, "names": names, "checksum": ()}


FIT_V3 = Record({**FIT_V2.keys, **_ADDED_IN_V3})
CLASS_FIT_V2 = Record({**CLASS_FIT_V1.keys, **_ADDED_IN_V3})
_VERSIONS = FormatVersion(FIT_V1), FormatVersion(FIT_V2, _fit_from_v1), FormatVersion(FIT_V3, _fit_from_v2)
_CLASS_VERSIONS = FormatVersion(CLASS_FIT_V1), FormatVersion(CLASS_FIT_V2, _fit_from_v2)
FIT_FORMAT = SavedFormat("derive-fit", "fit", _VERSIONS)
CLASS_FIT_FORMAT = SavedFormat("derive-class-fit", "fit", _CLASS_VERSIONS)
# These keys are views of a fit's blocks. Each other key is a field.
_VIEWS = {*PREDICTOR_V2.keys, "fit_intercept", "params", "params_se", "params_link", "predictors"} - {"link"}


def fit_text(fit: Any) -> str:
    """Return a fit as JSON, in the last version of its format."""
    saved = CLASS_FIT_FORMAT if fit.has_class_scores else FIT_FORMAT
    own = {
        "null_vector": fit.on_x[0].null_vector,
        "outputs": {} if fit.has_class_scores else {name: fit.blocks[name].link for name in fit.outputs},
    }
    keys = saved.versions[-1].schema.keys
    return saved.dumps({key: own[key] if key in own else getattr(fit, key) for key in keys})


def saved_keys(text: str | bytes) -> dict[str, Any]:
    """Return the keys that a text holds, in any version of either format, as the last version has them."""
    return FIT_FORMAT.loads(text, CLASS_FIT_FORMAT)


def _has_parameters(saved: Mapping[str, Any]) -> bool:
    return any(saved[key] for key in ("params", "params_link", "params_note", "predictors"))


def _has_cuts(saved: Mapping[str, Any]) -> bool:
    return saved["classes"] is not None and saved["link"] != "softmax"


def _has_linear_scores(saved: Mapping[str, Any]) -> bool:
    return saved["link"] == "softmax" and not formula_keys(saved["spec"], ["curve"])


def fit_fields(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of the Fit that has these keys, or say how they disagree."""
    with FIT_FORMAT.reporting_damage():
        _check_null_together({key: saved[key] for key in ("loglik", "aic", "bic")})
        _check_null_together({key: saved[key] for key in ("cov", "cov_type", "params_se")})
        outputs = _output_blocks(saved)
        others: dict[str, Any] = _other_blocks(saved) if _has_parameters(saved) else {}
        blocks = outputs | others
        check_saved(outputs.keys().isdisjoint(others), "params", "apart from the outputs", list(others))
        _check_sizes(saved, sum(block.size for block in blocks.values()))
        if _has_cuts(saved):
            cuts = [_entry(saved, "params", name) for name in cut_names(len(saved["classes"]))]
            if not (np.diff(cuts) > 0).all():
                raise ValueError("its cut points do not increase")
    fields = {key: value for key, value in saved.items() if key not in _VIEWS}
    correction = saved["correction"] and Correction(**saved["correction"])
    return fields | {"blocks": blocks, "outputs": tuple(outputs), "correction": correction}


def _output_blocks(saved: dict[str, Any]) -> dict[str, Predictor | Constant]:
    """Return the blocks on X. The baseline of classes has no names, and so no block."""
    links = saved["outputs"]
    width = len(saved["coef"])
    if _has_linear_scores(saved):
        links = {class_block(label): "log" for label in saved["classes"].tolist()}
    several = (len(links),) if len(links) > 1 else ()
    by_column = (width, *several)
    arrays = {"coef": by_column, "coef_se": by_column, "intercept": several, "intercept_se": several}
    for key, shape in arrays.items():
        if np.size(saved[key]) == 0 == width:  # JSON keeps no width for a matrix with no rows
            saved[key] = np.empty(shape)
        if saved[key] is not None and (several or key != "coef_se"):
            check_saved(np.shape(saved[key]) == shape, key, f"of shape {shape}", np.shape(saved[key]))
    blocks: dict[str, Predictor | Constant] = {}
    for place, (name, link) in enumerate(links.items()):
        keys = {key: saved[key] for key in PREDICTOR_V2.keys}
        keys |= {"link": link, "has_intercept": saved["fit_intercept"]}
        keys |= {key: saved[key].T[place] for key in arrays if several and saved[key] is not None}
        blocks[name] = _saved_predictor(saved, name, keys, "")
    other_count = len(saved["params_link"]) + sum(len(each["coef"]) for each in saved["predictors"].values())
    named_scores = len(saved["names"]) - other_count
    if _has_linear_scores(saved) and named_scores < sum(b.size for b in blocks.values()):
        del blocks[next(iter(blocks))]
    return blocks


def _other_blocks(saved: Mapping[str, Any]) -> dict[str, Predictor | Constant]:
    """Return the other blocks: those estimated in their order, and those held as `params` has them."""
    for name in saved["predictors"]:
        _entry(saved, "params_link", name)
    for name in saved["params_note"]:
        _entry(saved, "params", name)
    blocks: dict[str, Predictor | Constant] = {}
    order = list(saved["params"])
    for name, link in saved["params_link"].items():
        if name in saved["predictors"]:
            blocks[name] = _saved_predictor(saved, name, saved["predictors"][name], f"predictors.{name}.")
            continue
        value = _entry(saved, "params", name)
        earlier = [other for other in order[: order.index(name)] if other not in saved["params_link"]]
        blocks |= {other: Constant(saved["params"][other]) for other in earlier}
        error = None if saved["cov"] is None else _entry(saved, "params_se", name)
        blocks[name] = Constant(value, link, error)
    return blocks | {name: Constant(value) for name, value in saved["params"].items() if name not in blocks}


def _entry(saved: Mapping[str, Any], key: str, name: str) -> Any:
    if name not in saved[key]:
        raise ValueError(f"it lacks {name!r} in {key}")
    return saved[key][name]


def _check_null_together(values: Mapping[str, Any]) -> None:
    null = [key for key, value in values.items() if value is None]
    given = [key for key in values if key not in null]
    if null and given:
        raise ValueError(f"{null[0]!r} is null, but {given[0]!r} is not")


def _saved_predictor(saved: Mapping[str, Any], name: str, keys: Mapping[str, Any], prefix: str) -> Predictor:
    """Return the predictor that some keys hold, or say how they disagree."""
    errors = ("coef_se", "intercept_se") if keys["has_intercept"] else ("coef_se",)
    _check_null_together({"cov": saved["cov"], **{prefix + key: keys[key] for key in errors}})
    count = len(keys["coef"])
    for key in ("features", "coef_se"):
        if keys[key] is not None and len(keys[key]) != count:
            raise ValueError(f"{prefix + key!r} has length {len(keys[key])}, but {prefix + 'coef'!r} {count}")
    if (vector := keys["null_vector"]) is not None:
        check_saved(len(vector) == count + 1, prefix + "null_vector", f"{count + 1} numbers", vector.tolist())
    return Predictor(**keys, domain=declared_domain(saved["spec"], name))


def _check_sizes(saved: Mapping[str, Any], count: int) -> None:
    """Check that each of so many estimates has a name, and its entry in each array over them."""
    if len(saved["names"]) != count:
        problem = f"'coef', 'params_link' and 'predictors' make {count} estimates"
        raise ValueError(f"'names' has length {len(saved['names'])}, but {problem}")
    for key, values in (saved["correction"] or {}).items():
        check_saved(len(values) == count, f"correction.{key}", f"of length {count}", values.tolist())
    if saved["cov"] is not None:
        check_saved(saved["cov"].shape == (count, count), "cov", f"{count} by {count}", saved["cov"].shape)
    for key, rows in (("penalty_factor", ()), ("bounds", (2,))):
        shapes = [(*rows, len(saved["coef"])), (*rows, count)]
        if saved[key] is not None:
            check_saved(saved[key].shape in shapes, key, f"of shape {shapes[0]}", saved[key].shape)
