"""`derive.fit` and `derive.load`: a model fitted to a table, which remembers how to encode new rows."""

import inspect
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from derive.errors import did_you_mean
from derive.files import check_replaceable, read_saved, write_text
from derive.integrations.modules import SpecLike, from_toml, model_module
from derive.integrations.two_classes import check_both_classes_count, class_codes
from derive.integrations.uses import refuse_use
from derive.paths.result import PenaltyPath
from derive.runtime.arrays import Matrix, Vector
from derive.runtime.data.columns import check_data_names
from derive.runtime.distribution.fitted import FittedDistribution
from derive.runtime.model import Model
from derive.runtime.result import Fit, read_fit
from derive.tables.arguments.curves import curve_sources, with_matching_data
from derive.tables.arguments.roles import ROLE_OPTIONS, TABLE_OPTIONS, FitInputs, fit_inputs
from derive.tables.descent import DESCENT_OPTIONS, descend
from derive.tables.distributions import encoded_rows, table_distribution, with_distribution
from derive.tables.encoding.columns import as_array
from derive.tables.encoding.design import Encoding
from derive.tables.fitting import cross_validate, solve
from derive.tables.frames import as_table
from derive.tables.predicting import main_arrays, predict_main
from derive.tables.saved import read_saved_fit, saved_fit
from derive.tables.table import Layout, Table
from derive.tables.wording import option

_LAYOUT_OPTIONS = tuple(part.name for part in fields(Layout))
_OF_CENSORING = ("censored", "event", "censor_code")  # options
_OF_TARGET = (*_OF_CENSORING, "sample_weight", "truncated", "positive", "drop_missing")
_NO_DESCENT = ("offset", "regress")  # of the roles


@dataclass(frozen=True, eq=False, repr=False)
class TableFit(Fit):
    """A fit that takes tables, and encodes them as it did the rows that it was fitted to."""

    encoding: Encoding = field(kw_only=True)
    path: PenaltyPath | None = field(default=None, kw_only=True)  # that `cv` followed; it is not saved
    # The options that named columns for the target, such as its weights, for plots. They are not saved.
    of_target: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @staticmethod
    def of(fit: Fit, encoding: Encoding) -> "TableFit":
        """Join a fit to the encoding of its columns."""
        return TableFit(**{part.name: getattr(fit, part.name) for part in fields(Fit)}, encoding=encoding)

    @property
    def encoded(self) -> Fit:
        """The same fit, which takes the matrix that the terms make."""
        return Fit(**{part.name: getattr(self, part.name) for part in fields(Fit)})

    def predict(
        self, X: Any = None, *, offset: Any = None, drop_missing: bool = False, **layout: Any
    ) -> Vector:
        """Return the regressed parameter for each row of a table, or of a file that `layout` describes.

        `offset`, a column's name or an array, stands for the offset that the fit was given as an array.
        With `drop_missing`, a row that lacks a value gets NaN.
        """
        if X is None and not any(design.terms for design in self.encoding.designs):
            return self.encoded.predict(None, offset=offset)
        table = as_table(X, Layout(**layout))
        if not len(table.cells):
            return np.empty((0, *np.shape(self.intercept if self.classes is None else self.classes)))
        return predict_main(self.encoded, self.encoding, table, offset, drop_missing).to_numpy(copy=True)

    def distribution(
        self, X: Any = None, *, offset: Any = None, data: Mapping[str, Any] | None = None, **layout: Any
    ) -> FittedDistribution:
        """Return the distribution of the target for each row of a table, with arguments as for `predict`.

        `data` gives a data column of the formula anew, as a column's name, a number or an array.
        """
        if X is None and not any(design.terms for design in self.encoding.designs):
            refuse_use(from_toml(self.spec).MODEL, "distribution")
            found: FittedDistribution = from_toml(self.spec).distribution(self, offset=offset, data=data)
            return found
        table = as_table(X, Layout(**layout))
        return table_distribution(self.encoded, self.encoding, table, offset, data or {}, False)[0]

    def linearize(self, X: Any = None, **options: Any) -> tuple[Vector, Matrix]:
        """Return the first predicted parameter on its link scale, and its gradient, for a table's rows."""
        X, options = self._main_arrays(X, options)
        return self.encoded.linearize(X, **options)

    def scores(self, X: Any = None, *, offset: Any = None) -> Vector:
        """Return the predictions on their link scales, for a table's rows."""
        X, options = self._main_arrays(X, {"offset": offset})
        return self.encoded.scores(X, offset=options["offset"])

    def log_probabilities(self, X: Any = None, **options: Any) -> Matrix:
        """Return the logarithms of `predict` for a fit of classes, for a table's rows."""
        X, options = self._main_arrays(X, options)
        return self.encoded.log_probabilities(X, **options)

    def _main_arrays(self, X: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Return X and the keywords of the `encoded` fit. Arrays are taken to be encoded already."""
        if not _is_table(X, options):
            return X, options
        layout = Layout(**{key: options.pop(key, None) for key in _LAYOUT_OPTIONS})
        X, found = main_arrays(self.encoded, self.encoding, as_table(X, layout), options.pop("offset", None))
        return X, found | {key: value for key, value in options.items() if value is not None}

    def as_arrays(self, X: Any, y: Any, options: Mapping[str, Any]) -> tuple[Fit, Any, Any, dict[str, Any]]:
        """Return the `encoded` fit, and the X, y and keywords that it takes in place of a table's rows.

        `y` is by default the fit's target, read as the fit read it. Options are as in `derive.fit`, and any
        that say nothing of the table pass as they are.
        """
        fit = self.encoded
        rest = {key: value for key, value in options.items() if value is not None}
        if not _is_table(X, rest):
            return fit, X, y, rest
        table = as_table(X, Layout(**{key: rest.pop(key, None) for key in _LAYOUT_OPTIONS}))
        given = {key: rest.pop(key) for key in _OF_TARGET if key in rest}
        if y is None:
            replaced = _OF_CENSORING if given.keys() & _OF_CENSORING else ()
            given = {key: value for key, value in self.of_target.items() if key not in replaced} | given
        target = self.encoding.target if y is None else y
        model = from_toml(self.spec).MODEL
        drop_missing = given.get("drop_missing", False)
        given |= {"target": target, "formula": "~ 1"}
        inputs = fit_inputs(table, given, model)
        offset, data = rest.pop("offset", None), rest.pop("data", {})
        rows, X, arguments = encoded_rows(fit, self.encoding, inputs.rows, offset, data, drop_missing)
        if len(rows.cells) < len(inputs.rows.cells):  # some lack a feature, so their y must go too
            inputs = fit_inputs(rows, given, model)
        if "positive" in given:
            inputs = _with_class_codes(model, inputs, self.params)
        name = target if isinstance(target, str) else getattr(target, "name", None)
        is_labelled = self.curve and np.ndim(inputs.y) == 1  # its name goes on an axis
        y = pd.Series(inputs.y, name=name) if is_labelled else inputs.y
        arguments = {key: value for key, value in arguments.items() if value is not None}
        return fit, X, y, rest | arguments | inputs.arguments

    def to_json(self) -> str:
        """Return the fit and its encoding as strict JSON."""
        return saved_fit(self.encoded, self.encoding)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the file that `derive.load` and `derive predict` read.

        Only with `force` does it replace a file that derive did not write, or that is read-only.
        """
        if not force:
            check_replaceable(Path(path), "force=True")
        write_text(Path(path), self.to_json())


def _is_table(X: Any, options: Mapping[str, Any]) -> bool:
    """Tell whether X is a table to encode. With matrices in `regress`, it is the matrix of the terms."""
    has_names = isinstance(X, str | os.PathLike | Mapping) or hasattr(X, "columns")
    return has_names and not options.get("regress")


def fit(
    spec: SpecLike, table: Any, formula: str | None = None, *, target: Any = None, **options: Any
) -> TableFit:
    """Fit a model to a pandas or polars DataFrame, or to a CSV, TSV, xlsx or Parquet file.

    spec:     a catalog name, a path, a dict with a spec's keys, or a module.
    formula:  the target and the features in R's notation, as in "y ~ log(x) + group".
    target:   what to predict, if no formula says. The features are then all other columns, or `features`.
    options:  those of a module's `fit`, where any with a value for each row may name a column, and
              features, exclude, categorical, positive, censor_code, drop_missing, solver and cv. For a file,
              also separator, decimal, thousands, encoding, header_row, last_row and sheet.
    """
    return fit_table(spec, table, {"formula": formula, "target": target, **options})[0]


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a saved fit. Nothing in it is executed. One that was made on unnamed columns takes arrays."""
    return read_saved(Path(path), _from_json)


def _from_json(text: str) -> Fit:
    plain = read_fit(text)
    if not plain.outputs and "table" not in json.loads(text):
        return with_distribution(plain)  # which takes tables and arrays alike
    if any(part.features is None and len(part.coef) for part in (*plain.on_x, *plain.predictors.values())):
        return with_distribution(plain)
    return TableFit.of(*read_saved_fit(text))


def fit_table(
    spec: SpecLike, source: Any, options: Mapping[str, Any], match_names: bool = False
) -> tuple[TableFit, FitInputs]:
    """Do what `fit` does, and also return the arrays that were fitted."""
    if options.get("by") is not None:
        raise TypeError("derive.fit has no option 'by'; derive.fit_groups fits each group apart")
    module, inputs, settings = read_fit_inputs(spec, source, options, match_names)
    path = cross_validate(module, inputs, **settings) if "cv" in inputs.arguments else None
    result = (
        path.best
        if path
        else (descend if options.get("solver") == "gd" else solve)(module, inputs, **settings)
    )
    assert result is not None
    of_target = {key: options[key] for key in _OF_TARGET if _holds_no_array(options.get(key))}
    return replace(TableFit.of(result, inputs.encoding), path=path, of_target=of_target), inputs


def _holds_no_array(value: Any) -> bool:
    """Tell whether an option was given, and means the same for any table."""
    parts = value if isinstance(value, tuple) else [value]
    return value is not None and all(
        part is None or np.isscalar(part) or isinstance(part, dict) for part in parts
    )


def read_fit_inputs(
    spec: SpecLike, source: Any, options: Mapping[str, Any], match_names: bool
) -> tuple[ModuleType, FitInputs, dict[str, Any]]:
    """Return a model's module, what it takes from a table, and the options that say nothing of the table.

    The names of a typed curve that are columns become its data, if it declares none or with `match_names`.
    """
    own = (*TABLE_OPTIONS, *_LAYOUT_OPTIONS, "solver")
    given = {key: value for key, value in options.items() if key in own and value is not None}
    settings = {key: value for key, value in options.items() if key not in own}
    solver = given.pop("solver", "auto")
    if given.get("cv") is False:
        del given["cv"]
    layout = Layout(**{key: given.get(key) for key in _LAYOUT_OPTIONS})
    table = None
    if isinstance(spec, Mapping) and "curve" in spec and (match_names or "data" not in spec):
        table = as_table(source, layout)
        spec = with_matching_data(spec, table, given)
    module = model_module(spec)
    _check_options(module, solver, given, settings)
    table = as_table(source, layout) if table is None else table
    if not len(table.cells):
        raise ValueError(f"{table.source} has no rows")
    inputs = _inputs(module.MODEL, table, given)
    if "positive" in given:
        inputs = _with_class_codes(module.MODEL, inputs, settings.get("fixed"))
    if left_out := _left_out_intercepts(module.MODEL, inputs.encoding):
        settings["fixed"] = {**left_out, **(settings.get("fixed") or {})}
    return module, inputs, settings


def _left_out_intercepts(model: Model, encoding: Encoding) -> dict[str, None]:
    """Return the entry of `fixed` for each parameter whose terms, such as "0 + group", have no intercept."""
    names = [name for name, design in encoding.regress.items() if not design.intercept]
    in_curve = [coefficient.name for coefficient in model.curve.coefficients] if model.curve else []
    for name in names:
        if model.ordered and name not in in_curve:
            raise ValueError(
                f"the cuts already take the place of an intercept of {name}: leave out the 0 or -1"
            )
    return {f"{name}.intercept": None for name in names}


def _inputs(model: Model, table: Table, given: dict[str, Any]) -> FitInputs:
    """Read the columns that a model needs. Those of a curve are its X, under the curve's own names."""
    if not isinstance(given.get("data", {}), Mapping):
        raise ValueError("data must be a dict whose keys are names of the formula's data columns")
    names = [] if model.curve is None else [column.name for column in model.curve.columns]
    sources = [] if model.curve is None else curve_sources(model.curve, table, given)
    data = {name: value for name, value in given.pop("data", {}).items() if name not in names}
    model = replace(model, data=tuple(column for column in model.data if column.name not in names))
    if model.data or data:
        given["data"] = _data_by_name(model, table, data)
    inputs = fit_inputs(table, given, model, sources)
    if names and inputs.X.shape[1] != len(names):
        raise ValueError(f"the curve needs one column of numbers for each of {', '.join(names)}")
    return replace(inputs, X=pd.DataFrame(as_array(inputs.X), columns=names)) if names else inputs


def _data_by_name(model: Model, table: Table, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what stands for each data column: what was given, or else the table's column of that name."""
    data = {column.name: column.name for column in model.data} | dict(given)
    check_data_names(model, data)
    for name in data:
        if name not in given and not table.has(name):
            raise ValueError(
                f"{model.name} needs {name} for each row, and {table.source} has no column of that name; "
                f"say which holds it with {option('data', {name: 'COLUMN'})}"
            )
    return data


def _with_class_codes(model: Model, inputs: FitInputs, fixed: Mapping[str, float] | None) -> FitInputs:
    """Return the inputs with the model's own numbers for the two labels."""
    check_both_classes_count(model, fixed, inputs.arguments.get("data"))
    negative, positive = class_codes(model)
    return replace(inputs, y=np.where(inputs.y == 1, positive, negative))


def _check_options(
    module: ModuleType, solver: str, given: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    """Refuse an option that is unknown, or that the solver would ignore, before the table is read."""
    if solver not in ("auto", "gd"):
        raise ValueError(f'solver must be "auto" or "gd", not {solver!r}')
    if solver == "gd":
        refuse_use(module.MODEL, "gradient descent")
    keywords = [name for name in inspect.signature(module.fit).parameters if name not in ("X", "y")]
    known = {*keywords, *DESCENT_OPTIONS, *TABLE_OPTIONS, *_LAYOUT_OPTIONS}
    for key in settings:
        if key not in known:
            hint = did_you_mean(key, known) or f"the options are {', '.join(sorted(known))}"
            raise TypeError(f"derive.fit has no option {key!r}; {hint}")
        if key in ("l1", "l2") and np.ndim(settings[key]) and "cv" not in given:
            raise ValueError(f"a list of {option(key)} goes with {option('cv')}, which picks the best")
        if solver != "gd" and key in DESCENT_OPTIONS and not (key == "seed" and "cv" in given):
            raise ValueError(f"{option(key)} goes with {option('solver', 'gd')}")
    if solver == "gd":
        usable = {*DESCENT_OPTIONS, "fixed", "data", *ROLE_OPTIONS, *_LAYOUT_OPTIONS}.difference(_NO_DESCENT)
        if unusable := [key for key in (*given, *settings) if key not in usable]:
            raise ValueError(f"{option(unusable[0])} does not go with {option('solver', 'gd')}")
