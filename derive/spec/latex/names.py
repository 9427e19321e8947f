"""What the letters and commands of a formula in LaTeX stand for."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from derive.spec.functions import ALIASES, FUNCTIONS
from derive.spec.latex.tokens import Token
from derive.spec.parser import spelled_out

_SMALL = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon"
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_GREEK = (*_SMALL.split(), "phi", "chi", "psi", "omega", "ell", *_CAPITAL.split())
_OTHER_FUNCTIONS = {
    "sgn": "sign",
    "arsinh": "asinh",
    "artanh": "atanh",
    "ReLU": "relu",
    "relu": "relu",
    "Beta": "beta",
}
_SHORT_NAMES = {"lambda": "lam", "epsilon": "eps"}  # as programmers spell them
ACCENTS = (r"\hat", r"\bar", r"\tilde")
# Letters that are functions before a bracket, unless the spec declares them. The empty one is an indicator.
CALLED_LETTERS = {
    "Gamma": "gamma",
    "Phi": "Phi",
    "phi": "phi",
    "zeta": "zeta",
    "sigma": "expit",
    "B": "beta",
    "I": "",
}
INCOMPLETE_GAMMAS = {"Gamma": "gammaincc", "gamma": "gammainc"}  # with two arguments; not regularized
INDICATOR_LETTERS = ("1", "I", r"\chi")
BESSEL_LETTERS = {"I": "besseli", "K": "besselk"}


def letter_of(token: Token) -> str | None:
    """Return the name that a letter, a Greek letter or an upright word spells."""
    if token.is_word:
        return token.text if token.text.isidentifier() else None
    if token.text.startswith("\\"):
        name = token.text[1:].removeprefix("var")
        return name if name in _GREEK else None
    return spelled_out(token.text) if len(token.text) == 1 and token.text.isalpha() else None


def function_of(token: Token) -> str | None:
    """Return the plain name of the function that a command or an upright word spells."""
    if not token.is_word and not token.text.startswith("\\"):
        return None
    name = token.text.removeprefix("\\")
    is_letter = not token.is_word and name in _GREEK
    name = _OTHER_FUNCTIONS.get(name, name)
    return ALIASES.get(name, name) if not is_letter and name in (*FUNCTIONS, *ALIASES, "relu") else None


@dataclass(frozen=True)
class Vocabulary:
    """The names around one formula of a spec."""

    declared: Collection[str]
    by_row: Collection[str]  # those that have a value for each row, and so may carry its index
    indices: Collection[str]  # the subscripts that count rows or classes
    prediction: str | None  # what a loss calls the prediction of y; it is what ŷ stands for
    outputs: Collection[str]  # the predicted names, which may wear a hat
    is_open: bool  # whether an undeclared name is a coefficient, as in a curve
    is_always: Callable[[str], bool]  # whether a plain condition holds for all values of its names

    def known(self, name: str) -> str | None:
        """Return the declared name that is spelled so, with or without its underscores."""
        for spelling in (name, name.replace("_", ""), _SHORT_NAMES.get(name)):
            for declared in self.declared:
                if spelled_out(declared) == spelling:
                    return declared
        return None

    def name(self, letter: str, subscript: str = "") -> str:
        """Return the name for a letter and its subscript. The index of a row is no part of it."""
        whole = f"{letter}_{subscript}" if subscript else letter
        if known := self.known(whole):
            return known
        if letter == "y_hat" and self.prediction and subscript in ("", *self.indices):
            return self.prediction
        unhatted = letter.removesuffix("_hat")
        if unhatted != letter and (output := self.name(unhatted, subscript)) in self.outputs:
            return output
        rest = "" if subscript in self.indices else subscript.removeprefix("i").removesuffix("i")  # of x_{i1}
        bare = self.known(f"{letter}_{rest}" if rest else letter)
        return bare if bare and bare in self.by_row else whole
