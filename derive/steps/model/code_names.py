"""What code calls the quantities of a regression, so that it reads as the derivation does."""

from derive.spec.parser import spelled_out
from derive.steps.model.symbols import Regression, y
from derive.symbolic.model import ModelDerivation


def code_names(model: ModelDerivation) -> dict[str, str]:
    """Return the names of "e", "g" and "prediction". The first two make way for a user's names."""
    r = Regression(model, None)
    names = {}
    for role in ("e", "g"):
        letter = spelled_out(r.glyphs[role].text)
        names[role] = letter if letter.isascii() and letter.isidentifier() else f"{role}_"
    names["prediction"] = "y_hat" if r.prediction.name == f"{y.name}_hat" else model.spec.predicts.keyword
    return names
