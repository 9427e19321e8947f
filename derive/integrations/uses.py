"""What some kinds of model cannot be used for, and why. The manual's table of options is made from this.

The keywords of `fit` that a kind refuses are in `runtime/fitting/refusals.py`, which built files carry.
"""

from derive.runtime.fitting.refusals import kind_of
from derive.runtime.model import Model

_CLASSES = ("classes", "ordered classes")
# For each use, as a message names it, the reason for which a kind of model is refused.
REFUSED_USES: dict[str, dict[str, str]] = {
    "profile_intervals": {"a plain loss": "it has no likelihood"},
    "distribution": {
        "a plain loss": "it has no likelihood",
        **dict.fromkeys(_CLASSES, "predict gives the probability of each class"),
    },
    "gradient descent": dict.fromkeys(
        ("a curve", *_CLASSES, "several outputs"), "it moves one W and b alone; use the module's train"
    ),
    "a plot of residuals": dict.fromkeys(_CLASSES, "a label has no residual; use plot_fit or plot_fitted"),
    "scikit-learn": {"several outputs": "its estimators and scorers take one prediction for each row"},
    "a booster": {
        "a curve": "trees take the place of the curve; give them its family",
        "ordered classes": "trees cannot estimate the cut points",
        "a prior": "trees have no coefficients",
    },
}


def kinds_of(model: Model) -> list[str]:
    """Return each kind that a model is of. A curve, for one, is a likelihood or a plain loss as well."""
    traits = {
        "a curve": model.curve,
        "several outputs": model.outputs,
        "a prior": model.prior,
    }
    return [*(kind for kind, has in traits.items() if has), kind_of(model)]


def refuse_use(model: Model, use: str) -> None:
    """Raise a ValueError if the model is of a kind that cannot be put to this use."""
    for kind in kinds_of(model):
        if reason := REFUSED_USES[use].get(kind):
            raise ValueError(f"{use} is not supported for {model.name!r}, a model with {kind}: {reason}")
