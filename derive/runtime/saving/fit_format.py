"""The format "derive-fit": its keys in each version, and how they must agree with each other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from derive.runtime.links import LINKS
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
    Nullable,
    OneOf,
    Record,
    SavedFormat,
    TomlText,
    VectorOf,
    check_saved,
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
# What a fit of version 1 has for each key that came with version 2.
PREDICTOR_V2_DEFAULTS = {"null_vector": None}
FIT_V2_DEFAULTS = {
    **PREDICTOR_V2_DEFAULTS,
    "weight_type": "frequency",
    "correction": None,
    "penalty_factor": None,
    "bounds": None,
    "classes": None,
}
FIT_V3 = Record({**FIT_V2.keys, "params_note": ByName(TEXT)})
# Formulas of the catalog that have gained a setting since fits of them were saved. At the setting's default,
# the later formula is the earlier one.
GAINED_SETTINGS = {"log(cosh(e))": "delta^2*log(cosh(e/delta))"}


def _fit_from_v1(old: dict[str, Any]) -> dict[str, Any]:
    predictors = {name: {**PREDICTOR_V2_DEFAULTS, **keys} for name, keys in old["predictors"].items()}
    return {**FIT_V2_DEFAULTS, **old, "predictors": predictors}


def _fit_from_v2(old: dict[str, Any]) -> dict[str, Any]:
    return {**old, "params_note": {}}


FIT_FORMAT = SavedFormat(
    "derive-fit",
    "fit",
    (FormatVersion(FIT_V1), FormatVersion(FIT_V2, _fit_from_v1), FormatVersion(FIT_V3, _fit_from_v2)),
)


def read_fit_keys(text: str | bytes) -> dict[str, Any]:
    """Return the keys of a saved fit, in the last version."""
    saved = FIT_FORMAT.loads(text)
    with FIT_FORMAT.reporting_damage():
        _check_null_together({key: saved[key] for key in ("loglik", "aic", "bic")})
        _check_null_together({key: saved[key] for key in ("cov", "cov_type", "params_se")})
        _check_saved_predictor(saved, "", saved["cov"], saved["fit_intercept"])
        for name, predictor in saved["predictors"].items():
            _check_saved_predictor(predictor, f"predictors.{name}.", saved["cov"], has_intercept=True)
        _check_saved_estimates(saved)
        for key, shape in (("penalty_factor", (len(saved["coef"]),)), ("bounds", (2, len(saved["coef"])))):
            if saved[key] is not None:
                check_saved(saved[key].shape == shape, key, f"of shape {shape}", saved[key].shape)
    return saved


def _check_null_together(values: Mapping[str, Any]) -> None:
    null = [key for key, value in values.items() if value is None]
    given = [key for key in values if key not in null]
    if null and given:
        raise ValueError(f"{null[0]!r} is null, but {given[0]!r} is not")


def _check_saved_predictor(saved: Mapping[str, Any], prefix: str, cov: Any, has_intercept: bool) -> None:
    errors = ("coef_se", "intercept_se") if has_intercept else ("coef_se",)
    _check_null_together({"cov": cov, **{prefix + key: saved[key] for key in errors}})
    count = len(saved["coef"])
    for key in ("features", "coef_se"):
        if saved[key] is not None and len(saved[key]) != count:
            raise ValueError(
                f"{prefix + key!r} has length {len(saved[key])}, but {prefix + 'coef'!r} {count}"
            )
    if (vector := saved["null_vector"]) is not None:
        check_saved(len(vector) == count + 1, prefix + "null_vector", f"{count + 1} numbers", vector.tolist())


def _check_saved_estimates(saved: Mapping[str, Any]) -> None:
    """Check that each estimated parameter has its value or its predictor, a name, and a row of `cov`."""
    predictors = saved["predictors"]
    constants = [name for name in saved["params_link"] if name not in predictors]
    for key, names in (("params_link", predictors), ("params", constants), ("params_se", constants)):
        for name in names:
            if saved[key] is not None and name not in saved[key]:
                raise ValueError(f"it lacks {name!r} in {key}")

    for name in saved["params_note"]:
        check_saved(name in saved["params"] and name not in constants, "params_note", "about settings", name)

    intercepts = len(predictors) + (1 if saved["fit_intercept"] else 0)
    count = intercepts + sum(len(part["coef"]) for part in (saved, *predictors.values())) + len(constants)
    if len(saved["names"]) != count:
        problem = f"'coef', 'params_link' and 'predictors' make {count} estimates"
        raise ValueError(f"'names' has length {len(saved['names'])}, but {problem}")
    for key, values in (saved["correction"] or {}).items():
        check_saved(len(values) == count, f"correction.{key}", f"of length {count}", values.tolist())
    if saved["cov"] is not None:
        check_saved(saved["cov"].shape == (count, count), "cov", f"{count} by {count}", saved["cov"].shape)
