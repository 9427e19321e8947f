"""The result of a fit: its estimates and their uncertainty, its predictions, and its saved form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from derive.runtime.alerts import warn_unless_converged
from derive.runtime.arrays import Array, Matrix, Vector
from derive.runtime.intervals import Correction, Estimate
from derive.runtime.known_models import model_of
from derive.runtime.model import Model
from derive.runtime.results.blocks import Constant, Predictor
from derive.runtime.results.rows import NewRows
from derive.runtime.results.summary import summarize_fit
from derive.runtime.saving.fit_format import fit_fields, fit_text, saved_keys
from derive.runtime.saving.schema import formula_keys

# Formulas of the catalog that have gained a setting since fits of them were saved. At the setting's default,
# the later formula is the earlier one.
GAINED_SETTINGS = {"log(cosh(e))": "delta^2*log(cosh(e/delta))"}


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model of any kind. It holds no training data and no functions.

    It is made of named `blocks`, whose estimates lie end to end in `names` and in `cov`. The blocks on X are
    its `outputs`: one for most models, one for each class or each predicted parameter, and none for a curve.
    `coef` and `intercept` show those, and `params` and `predictors` show the rest. With K outputs and n
    columns, `coef` is (n, K) and `intercept` (K,). Standard errors are None where there are none.
    """

    model: str
    title: str
    spec: str  # TOML that rebuilds the model
    predicts: str  # the first of the predicted parameters
    link: str
    blocks: dict[str, Predictor | Constant]
    outputs: tuple[str, ...]
    names: list[str]
    n_obs: float  # the sum of frequency weights, or else the number of rows

    objective: float
    solver: str
    converged: bool
    history: list[float]  # the objective after each iteration
    n_iter: int
    warnings: list[str] = field(default_factory=list)
    loglik: float | None = None
    aic: float | None = None
    bic: float | None = None

    cov: Matrix | None = None
    cov_type: str | None = None  # "classical", "observed", "robust", "HC1", "HC3", "cluster", and a few more
    cov_note: str = "none"  # the estimator in words, or why there is none
    df_resid: float | None = None  # the degrees of freedom of t intervals; None for normal ones
    correction: Correction | None = None  # of the intervals, where few rows carry an estimate

    has_offset: bool = False
    weight_type: str = "frequency"
    l1: float = 0.0
    l2: float = 0.0
    # These two have an entry for each column of X; or for each of `names`, where they concern others too.
    penalty_factor: Vector | None = None
    bounds: Matrix | None = None  # the lower limits, and the upper ones
    held: list[str] = field(default_factory=list)  # those of `names` that were fixed
    params_note: dict[str, str] = field(default_factory=dict)  # where a scaled setting's value came from
    classes: Any = None  # where y is a label, the array of its classes, in the order of `predict`'s columns
    checksum: tuple[float, ...] = ()  # of y and the weights, by which fits to other rows are told apart

    @property
    def has_class_scores(self) -> bool:
        """Whether the outputs are the scores of classes."""
        return self.link == "softmax"

    @property
    def has_classes(self) -> bool:
        """Whether y is a label, of ordered classes or not."""
        return self.classes is not None

    @property
    def has_curve(self) -> bool:
        """Whether a curve takes the place of the outputs."""
        return not self.outputs

    @property
    def curve(self) -> Any:
        """The model's `Curve`, or None."""
        return model_of(self.spec).curve if self.has_curve else None

    @cached_property
    def on_x(self) -> list[Predictor]:
        """The blocks on X. A baseline class has one of zeros here, and so has a curve, with no columns."""
        found = [block for name in self.outputs if isinstance(block := self.blocks[name], Predictor)]
        if self.has_curve:
            errors = None if self.cov is None else np.empty(0)
            return [Predictor(np.empty(0), 0.0, errors, None, self.link, None, has_intercept=False)]
        if not (self.has_class_scores and len(found) < len(self.classes)):
            return found
        first = found[0]
        zeros = np.zeros(len(found[0].coef))
        coef_se = None if first.coef_se is None else zeros
        intercept_se = None if first.intercept_se is None else 0.0
        return [replace(first, coef=zeros, intercept=0.0, coef_se=coef_se, intercept_se=intercept_se), *found]

    def _of_outputs(self, attribute: str) -> Any:
        values = [getattr(block, attribute) for block in self.on_x]
        return values[0] if len(values) == 1 or values[0] is None else np.stack(values, axis=-1)

    @cached_property
    def coef(self) -> Any:
        """W."""
        return self._of_outputs("coef")

    @cached_property
    def intercept(self) -> Any:
        """b, which is 0 where there is none."""
        return self._of_outputs("intercept")

    @property
    def coef_se(self) -> Any:
        """The standard errors of `coef`."""
        return self._of_outputs("coef_se")

    @property
    def intercept_se(self) -> Any:
        """The standard error of `intercept`."""
        return self._of_outputs("intercept_se")

    @property
    def fit_intercept(self) -> bool:
        """Whether the predictors on X have an intercept."""
        return self.on_x[0].has_intercept

    @property
    def features(self) -> tuple[str, ...] | None:
        """The names of the columns of X, where they had any."""
        return self.on_x[0].features

    @property
    def params(self) -> dict[str, float]:
        """Every parameter that has one value: estimated, fixed or a setting."""
        return {name: block.value for name, block in self.blocks.items() if isinstance(block, Constant)}

    @property
    def params_se(self) -> dict[str, float] | None:
        """The standard errors of those that were estimated."""
        constants = {name: block for name, block in self.blocks.items() if isinstance(block, Constant)}
        return None if self.cov is None else {name: c.se for name, c in constants.items() if c.se is not None}

    @property
    def params_link(self) -> dict[str, str]:
        """The link of each parameter that was estimated, as one value or by `regress`."""
        return {name: b.link for name, b in self.blocks.items() if b.link and name not in self.outputs}

    @property
    def predictors(self) -> dict[str, Predictor]:
        """The linear predictor of each parameter in `regress`."""
        others = {name: block for name, block in self.blocks.items() if name not in self.outputs}
        return {name: block for name, block in others.items() if isinstance(block, Predictor)}

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each block's estimates lie among `names`."""
        ends = np.cumsum([0, *(block.size for block in self.blocks.values())]).tolist()
        return dict(zip(self.blocks, map(slice, ends[:-1], ends[1:]), strict=True))

    @property
    def estimates(self) -> dict[str, float]:
        """The estimate of each of `names`."""
        return {name: float(each.value) for name, each in zip(self.names, self.all_estimates(), strict=True)}

    @property
    def standard_errors(self) -> dict[str, float]:
        """The standard error of each of `names`: NaN where there is none, and `cov_note` says why."""
        return {name: float(each.se) for name, each in zip(self.names, self.all_estimates(), strict=True)}

    def all_estimates(self) -> list[Estimate]:
        """Return the estimate of each of `names`, with all that its interval needs."""
        estimates = [each for name, block in self.blocks.items() for each in block.estimates(name)]
        if self.correction is None:
            return [each._replace(df=self.df_resid or np.inf) for each in estimates]
        parts = zip(
            estimates, self.correction.df, self.correction.stretch, self.correction.shift, strict=True
        )
        return [each._replace(df=df, stretch=stretch, shift=shift) for each, df, stretch, shift in parts]

    @np.errstate(all="ignore")
    def conf_int(self, level: float = 0.95) -> Matrix:
        """Return (lower, upper) for each of `names`, made on the link scale and so inside each domain."""
        if not 0 < level < 1:
            raise ValueError(f"level must be strictly between 0 and 1, not {level}")
        if self.cov is None:
            raise ValueError(f"this fit has no standard errors: {self.cov_note}")
        links = self.params_link
        ends = [
            each.interval(level, links.get(each.parameter or "", "identity")) for each in self.all_estimates()
        ]
        return np.array(ends).reshape(-1, 2)

    def predict(
        self,
        X: Any = None,
        *,
        offset: Any = None,
        regress: Mapping[str, Any] | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> Array:
        """Return the predicted parameter for each row, (m,), which need not be the mean of y.

        With several, or with the probabilities of classes, it is (m, K). `regress` and `data` are needed only
        where the prediction depends on them, as that of a curve or of ordered classes may.
        """
        warn_unless_converged(self.converged)
        rows = NewRows(self, X, offset, regress, data)
        if self.has_class_scores:
            return special.softmax(rows.eta, axis=1)
        return np.exp(rows.log_probabilities()) if self.has_classes else rows.natural()

    def scores(self, X: Any = None, *, offset: Any = None) -> Array:
        """Return X @ coef + intercept, with any offset: the predictions on their link scales."""
        return NewRows(self, X, offset).eta

    def log_probabilities(self, X: Any = None, **options: Any) -> Matrix:
        """Return the logarithms of `predict` for a fit of classes, which do not underflow."""
        if not self.has_classes:
            raise ValueError(f"{self.model} is no model of classes")
        rows = NewRows(self, X, **options)
        return special.log_softmax(rows.eta, axis=1) if self.has_class_scores else rows.log_probabilities()

    def linearize(self, X: Any = None, **options: Any) -> tuple[Vector, Matrix]:
        """Return the first predicted parameter on its link scale, (m,), and its gradient (m, names)."""
        rows = NewRows(self, X, **options)
        gradient = np.zeros((rows.count, len(self.names)))
        span, slopes = rows.slopes(None, slice(None))
        gradient[:, span] = slopes
        return rows.eta if rows.eta.ndim == 1 else rows.eta[
            :, -len(self.outputs or self.classes[1:])
        ], gradient

    def extrapolating(self) -> Fit:
        """Return the same fit, which gives a number even where collinear columns leave a prediction open."""
        blocks = {
            n: replace(b, null_vector=None) if isinstance(b, Predictor) else b for n, b in self.blocks.items()
        }
        return replace(self, blocks=blocks)

    def summary(self) -> str:
        """Return the estimates, their uncertainty and how they were made, as a table."""
        return summarize_fit(self).text()

    def to_json(self) -> str:
        """Return the fit as strict JSON, which the module's `from_json` reads back exactly."""
        return fit_text(self)

    def __repr__(self) -> str:
        shown = self.estimates if self.has_curve else self.params
        parts = [f"{name}={value:.6g}" for name, value in shown.items()]
        if len(self.on_x) > 1:
            parts.insert(0, f"coef of shape {self.coef.shape}")
        elif self.outputs:
            coef = np.array2string(self.coef, precision=6, threshold=8, separator=", ", max_line_width=999)
            parts.insert(0, f"intercept={self.intercept:.6g}, coef={coef}")
        subject = (
            formula_keys(self.spec, ["curve"]).get("curve", self.model) if self.has_curve else self.model
        )
        return f"<Fit of {subject}: {', '.join(parts)}, converged={self.converged}>"

    def _repr_html_(self) -> str:
        return summarize_fit(self).html()


def read_fit(text: str | bytes) -> Fit:
    """Read a saved fit of any model. Nothing in it is executed, and unknown keys are ignored."""
    return Fit(**fit_fields(saved_keys(text)))


def fit_from_json(model: Model, text: str | bytes) -> Fit:
    """Read a saved fit, and refuse one of another model."""
    saved = saved_keys(text)
    check_fit_is_of(model, SimpleNamespace(**saved))
    if model.has_stages:  # which a prediction must go through
        model_of(saved["spec"], model)
    return Fit(**fit_fields(saved))


def check_fit_is_of(model: Model, result: Fit | SimpleNamespace) -> None:
    """Refuse a fit of another formula or link, or one that lacks a value which the model needs."""
    forms = ("curve", "define", "noise", "density", "response", "loss", "prior", "penalty", "data")
    saved, own = formula_keys(result.spec, forms), formula_keys(model.spec, forms)
    is_earlier = own == {key: GAINED_SETTINGS.get(text, text) for key, text in saved.items()}
    is_alike = (result.predicts, result.link) == (model.predicts.name, model.predicts.link)
    if not (is_alike and (result.classes is None) == (model.target is None) and (own == saved or is_earlier)):
        other = repr(result.model) if result.model != model.name else "another formula of the same name"
        raise ValueError(f"this is a fit of {other}, not of the model {model.name!r}")
