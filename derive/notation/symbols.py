"""Which letter stands for what. The user's parameters keep their names, and our own symbols make way."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

from derive.errors import did_you_mean
from derive.languages import Language, language
from derive.notation.conventions import DEFAULT, Notation
from derive.notation.tree import Term, symbol
from derive.spec.parser import spelled_out
from derive.spec.types import Column, ParameterSpec

_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon
    phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"""
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_LONGEST_NAME = 16  # a longer one would leave no room for a formula


class Glyph(NamedTuple):
    """A symbol as LaTeX and as plain text. Two with the same text cannot be told apart."""

    latex: str
    text: str


class Glyphs(dict[str, Glyph]):
    """The glyph of each role and parameter, with the notation that arranges them."""

    def __init__(
        self, glyphs: Mapping[str, Glyph], notation: Notation, words: Language | None = None
    ) -> None:
        super().__init__(glyphs)
        self.notation = notation
        self.words = words or language()  # for those within a formula, such as "if"


def _greek(name: str) -> Glyph:
    case = "CAPITAL" if name[0].isupper() else "SMALL"
    return Glyph(f"\\{name}", unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('MBD', 'MD')}"))


GREEK = {name: _greek(name) for name in _GREEK.split()}
_LETTERS = {
    **GREEK,
    "lam": GREEK["lambda"],  # as programmers spell these two
    "eps": Glyph(r"\varepsilon", "ε"),
    "varphi": Glyph(r"\varphi", "φ"),
    "varepsilon": Glyph(r"\varepsilon", "ε"),
    "ell": Glyph(r"\ell", "ℓ"),
    "top": Glyph(r"\top", "⊤"),
}
# The constants and functions that are written as a letter, each with its choices.
_SHARED_ROLES = {
    "pi": ("pi", "pi_0"),
    "Phi": ("Phi", "F_N"),
    "phi": ("varphi", "f_N"),
    "gamma": ("Gamma", "G"),
    "digamma": ("psi", "Psi"),
    "beta": ("B", "Beta"),
    "m": ("m", "N", "M"),
    "i": ("i", "r", "t"),
    "part": ("A", "C", "K"),
}
_LAST_ROLES = {"expit": ("sigma", "sigmoid")}  # these take a letter only if nothing else wants it
_ACCENTS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304"}
# The letters that textbooks give to what programmers spell out.
_USUAL_LETTERS = {
    "scale": ("s", "lambda", "sigma"),
    "shape": ("k", "a", "xi"),
    "rate": ("lambda", "r"),
    "loc": ("mu",),
    "location": ("mu",),
    "mean": ("mu",),
    "sd": ("sigma",),
    "precision": ("kappa", "tau"),
    "power": ("q",),
    "df": ("nu",),
    "trials": ("N",),
    "minimum": ("x_min",),
    "maximum": ("x_max",),
}
_MISLEADING_LETTERS = "deloIO"  # they read as a differential, a constant or a digit


def _letter(name: str) -> Glyph | None:
    return Glyph(name, name) if len(name) == 1 and name.isalpha() else _LETTERS.get(name)


def hatted(base: Glyph, accent: str = "hat") -> Glyph:
    """Return a symbol with a hat, or another accent, on its letter."""
    head, mark, rest = base.latex.partition("_{")
    text = unicodedata.normalize("NFC", f"{base.text[0]}{_ACCENTS[accent]}{base.text[1:]}")
    if head.startswith(r"\mathit"):
        return Glyph(rf"\widehat{{{base.latex}}}", f"{base.text}_hat")
    return Glyph(rf"\{accent}{{{head}}}{mark}{rest}", text)


def bold(base: Glyph) -> Glyph:
    """Return a symbol with its letter in bold, under any accent and before any subscript."""
    found = re.match(r"((?:\\(?:hat|tilde|bar)\{)?)(\\[A-Za-z]+|[A-Za-z])(.*)", base.latex)
    if found is None or found[2] == r"\mathit":
        return base
    accent, letter, rest = found.groups()
    command = r"\mathbf" if len(letter) == 1 else r"\boldsymbol"
    first, *others = list(unicodedata.normalize("NFD", base.text))
    name = re.sub("^(LATIN|GREEK) (\\w+) LETTER", r"MATHEMATICAL BOLD \2", unicodedata.name(first))
    return Glyph(f"{accent}{command}{{{letter}}}{rest}", unicodedata.lookup(name) + "".join(others))


def subscripted(base: Glyph, below: Sequence[Glyph], is_bold: bool = False) -> Glyph:
    """Return a symbol with other symbols for its subscript."""
    base = bold(base) if is_bold else base
    head = f"{{{base.latex}}}" if "_" in base.latex else base.latex
    latex = " ".join(each.latex for each in below)
    return Glyph(f"{head}_{{{latex}}}", f"{base.text}_{''.join(each.text for each in below)}")


def numbered(base: Glyph, place: int) -> Glyph:
    """Return a symbol with a number for its subscript."""
    latex = subscripted(base, [Glyph(str(place), str(place))]).latex
    return Glyph(latex, base.text + str(place).translate(_SUBSCRIPTS))


def in_layer(base: Glyph, layer: int, closed: bool = False) -> Glyph:
    """Return a symbol with a layer's number above it. One that is `closed` can take another superscript."""
    latex = f"{base.latex}^{{[{layer}]}}"
    return Glyph(f"{{{latex}}}" if closed else latex, f"{base.text}⁽{str(layer).translate(_SUPERSCRIPTS)}⁾")


def glyph(name: str) -> Glyph | None:
    """Return how a name is shown, or None if it is too long or in letters that TeX lacks.

    >>> [glyph(name).text for name in ("sigma", "σ2", "p_zero", "y_hat", "log_sigma")]
    ['σ', 'σ₂', 'p_zero', 'ŷ', 'log_sigma']
    """
    name = "_".join(spelled_out(part) if part else part for part in name.split("_"))
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or len(name) > _LONGEST_NAME:
        return None
    parts = re.fullmatch(r"([A-Za-z]+)(?:_?([0-9]+)|_([A-Za-z0-9]+))?", name)
    head = _letter(parts[1]) if parts else None
    if not parts or not head:
        escaped = name.replace("_", r"\_")
        return Glyph(rf"\mathit{{{escaped}}}", name)
    if parts[2]:
        return Glyph(f"{head.latex}_{{{parts[2]}}}", head.text + parts[2].translate(_SUBSCRIPTS))
    if parts[3] in _ACCENTS:
        return hatted(head, parts[3])
    if parts[3]:
        below = _letter(parts[3]) or Glyph(rf"\mathrm{{{parts[3]}}}", parts[3])
        return Glyph(f"{head.latex}_{{{below.latex}}}", f"{head.text}_{below.text}")
    return head


def parameter_symbol(parameter: ParameterSpec | Column) -> Term:
    """Return a declared name's symbol. The colon keeps it apart from one of ours with the same name."""
    return symbol(f":{parameter.name}")


def _is_word(name: str) -> bool:
    """Whether a declared name is no letter, with or without a subscript."""
    shown = glyph(name)
    return shown is None or shown.latex.startswith((r"\mathit", r"\top"))


def _letters_for(word: str) -> tuple[str, ...]:
    """Return the letters that could stand for a word, the best first.

    >>> _letters_for("Vmax")[0], _letters_for("shape")[0], _letters_for("weight")[:2]
    ('V_max', 'k', ('w', 'W'))
    """
    subscripted = [f"{word[0]}_{word[1:]}"] if re.fullmatch("[A-Z][a-z]{1,3}", word) else []
    initials = re.findall("(?<![A-Za-z])[A-Za-z]", word)
    either_case = [c for first in initials for c in (first, first.swapcase()) if c not in _MISLEADING_LETTERS]
    return (*_USUAL_LETTERS.get(word.lower(), ()), *subscripted, *either_case, "theta_1")


def _choices(names: Iterable[str], stem: str) -> Iterator[Glyph]:
    return filter(None, map(glyph, chain(names, (f"{stem}_{k}" for k in count(1)))))


def _assign(chosen: Mapping[str, Glyph], wishes: Mapping[str, Sequence[str]]) -> dict[str, Glyph]:
    """Give each symbol its first wish where that is free, and only then look at the others' second ones."""
    glyphs = dict(chosen)
    first_wishes = {key: filter(None, [glyph(names[0])]) for key, names in wishes.items()}
    all_wishes = {key: _choices(names, "theta" if key[0] == ":" else "c") for key, names in wishes.items()}
    for key, options in (*first_wishes.items(), *all_wishes.items()):
        taken = {other.text for other in glyphs.values()}
        if key not in glyphs and (free := next((o for o in options if o.text not in taken), None)):
            glyphs[key] = free
    return glyphs


def _requested(symbols: Mapping[str, str], usual: Mapping[str, Glyph]) -> dict[str, Glyph]:
    """Return the user's renamings by key. A symbol goes by its typed name, or by what is usually shown."""
    parameters = {spelled_out(key[1:]): key for key in usual if key[0] == ":"}
    shown = {g.text: key for key, g in usual.items()}
    chosen: dict[str, Glyph] = {}
    for old, new in symbols.items():
        before, after = (glyph(str(name).strip().removeprefix("\\")) for name in (old, new))
        key = parameters.get(old and spelled_out(str(old))) or shown.get(before.text if before else old)
        if key is None:
            hint = did_you_mean(str(old), [*parameters, *shown]) or f"the symbols are {', '.join(shown)}"
            raise ValueError(f"this derivation has no symbol `{old}` to rename; {hint}")
        if after is None:
            raise ValueError(
                f"cannot show `{old}` as `{new}`: give a Latin or Greek name of at most {_LONGEST_NAME} "
                "characters, such as n, theta, θ, beta_0 or y_hat"
            )
        chosen[key] = after
    kept = {key: usual[key] for key in parameters.values() if key not in chosen and not _is_word(key[1:])}
    owners: dict[str, str] = {}
    for key, g in {**kept, **chosen}.items():
        name = key[1:] if key[0] == ":" else usual[key].text
        if owners.setdefault(g.text, name) != name:
            raise ValueError(f"`{owners[g.text]}` and `{name}` would both be shown as {g.text}; rename one")
    return {**kept, **chosen}


def choose_notation(
    roles: Mapping[str, Sequence[str]],
    parameters: Iterable[ParameterSpec | Column],
    symbols: Mapping[str, str] | None,
    notation: Notation = DEFAULT,
) -> Glyphs:
    """Return a distinct glyph for every parameter and role. A role lists its choices, the best first.

    A parameter that is named by a letter keeps it, and one that is named by a word takes a free letter.
    """
    wishes = {
        role: (*notation.letters.get(role, ()), *names) for role, names in {**roles, **_SHARED_ROLES}.items()
    }
    names = {parameter_symbol(p).name: p.name for p in parameters}
    words = {key: _letters_for(name) for key, name in names.items() if _is_word(name)}
    lettered = _assign({}, {key: (name,) for key, name in names.items() if key not in words})
    words |= _LAST_ROLES
    usual = _assign(_assign(lettered, wishes), words)
    if not symbols:
        return Glyphs(usual, notation)
    chosen = _requested(symbols, usual)
    for key, renamed in chosen.items():
        for accent in _ACCENTS:  # an estimate follows its letter
            if (marked := f"{key}_{accent}") in wishes:
                wishes[marked] = (f"{renamed.text}_{accent}", *wishes[marked])
    return Glyphs(_assign(_assign(chosen, wishes), words), notation)


def with_roles(glyphs: Mapping[str, Glyph], roles: Mapping[str, Sequence[str]]) -> dict[str, Glyph]:
    """Return some glyphs, and a distinct one for each further role."""
    return _assign(dict(glyphs), roles)


def part_glyph(glyphs: Mapping[str, Glyph]) -> Glyph:
    """Return the next free name for a part of a long formula."""
    taken = {g.text for g in glyphs.values()}
    return next(g for g in chain(_choices((), glyphs["part"].text[0])) if g.text not in taken)
