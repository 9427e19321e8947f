"""What a formula's author meant by a name that the spec does not know."""

from collections.abc import Collection

from derive.errors import did_you_mean

# As other libraries and textbooks spell them, in lower case and without underscores.
_TARGET = ("ytrue", "yobs", "target", "targets", "label", "labels", "actual", "observed", "truth")
_PREDICTION = ("yhat", "ŷ", "ypred", "pred", "preds", "prediction", "predicted", "fitted", "output")
_ERROR = ("r", "res", "resid", "residual", "err", "error", "x", "u", "z", "eps", "epsilon", "ε")

PREDICTION_HINT = 'the prediction is called `mu`; for a probability, declare mu = "unit" under [parameters]'
_TRANSFORM_HINT = (
    'for the density of a feature `x`, add kind = "transform" (on the command line, --transform)'
)


def _missing_variable(name: str, key: str, known: Collection[str], typed: Collection[str]) -> str | None:
    """Return a hint if the formula lacks its variable, for which the unknown name then most likely stands."""
    if "y" not in known:
        return "the variable of a transform is called `x`" if "x" in known and "x" not in typed else None
    if "e" not in known:
        if "y" in typed:
            return None
        return "the variable of a model's density is called `y`" + (
            f"; {_TRANSFORM_HINT}" if name == "x" else ""
        )
    if {"e", "mu", "μ"}.intersection(typed) or (key == "loss" and not {"mu", "μ"}.intersection(known)):
        return None
    if key == "noise" or (name in _ERROR and "y" not in typed):
        return "the error, y - mu, is called `e`"
    return PREDICTION_HINT


def unknown_name_hint(name: str, key: str, known: Collection[str], typed: Collection[str]) -> str:
    """Return the remedy for an unknown name under some key, given all the names that its formula holds."""
    plain = name.lower().replace("_", "")
    if "y" in known and plain in _TARGET:
        return "the target is called `y`"
    if "eta" in known and key in ("slope", "curvature"):  # a claim can declare nothing
        return f"the names known here are {', '.join(known)}"
    if "e" in known and plain in _PREDICTION:
        return PREDICTION_HINT
    places = "under [parameters]"
    if "y" in known:
        places += ", or in `data` if it is known for each row"
    misspelt = did_you_mean(name, known) if len(name) > 2 else None
    return (
        misspelt
        or _missing_variable(name, key, known, typed)
        or did_you_mean(name, known)
        or f"declare it {places}; the names known here are {', '.join(known)}"
    )
