"""What code calls the quantities of a regression, so that it reads as the derivation does."""

from derive.notation.symbols import choose_notation
from derive.spec.parser import spelled_out
from derive.steps.model.symbols import ROLES, estimates_y
from derive.steps.writer import defined_roles
from derive.symbolic.model import ModelDerivation


def code_names(model: ModelDerivation) -> dict[str, str]:
    """Return the name of each symbol. The error and the slope make way for a user's names, as in the text."""
    glyphs = choose_notation(
        defined_roles(model.spec) | ROLES, (*model.spec.keywords, model.spec.predicts), None
    )
    names = {role: role for role in ("X", "y", "W", "b", "eta", "alpha")}
    for role in ("e", "g"):
        letter = spelled_out(glyphs[role].text)
        names[role] = letter if letter.isascii() and letter.isidentifier() else f"{role}_"
    if estimates_y(model):  # otherwise the prediction goes by the parameter's own name
        names["y_hat"] = "y_hat"
    return names
