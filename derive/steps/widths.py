"""How wide TeX will set a formula, in em, estimated from its source. It errs on the wide side."""

import re
from collections.abc import Iterator
from functools import lru_cache

_TOKEN = re.compile(r"\\(?:begin|end)\{cases\}|\\\\(?:\[\w+\])?|\\[A-Za-z]+|\\.|[^\s\0\1]")
_WORDS = "exp log min max sin cos tan sinh cosh tanh arcsin arccos arctan lim Pr"
_WIDTHS = {
    **dict.fromkeys("()[]!.'|", 0.39),
    **dict.fromkeys("0123456789/", 0.5),
    **dict.fromkeys("ijlt", 0.42),
    **dict.fromkeys("mwMW", 1.05),
    **dict.fromkeys(",;", 0.45),
    **dict.fromkeys(["+", "-", r"\times"], 1.23),
    **dict.fromkeys(["=", "<", ">", r"\le", r"\approx", r"\ge", r"\ne", r"\infty", r"\ldots"], 1.34),
    **dict.fromkeys([r"\left", r"\right", r"\biggl", r"\biggr"], 0.45),
    **dict.fromkeys([r"\bigl", r"\bigr"], 0.08),
    **dict.fromkeys([r"\mathrm", r"\mathit", r"\mathbf", r"\hat", r"\widehat", r"\text"], 0.0),
    **{f"\\{word}": 0.48 * len(word) + 0.3 for word in _WORDS.split()},
    r"\,": 0.17,
    r"\;": 0.28,
    r"\cdot": 0.73,
    r"\mid": 0.84,
    r"\lvert": 0.3,
    r"\rvert": 0.3,
    r"\sqrt": 1.0,
    r"\sum": 1.8,
    r"\prod": 1.65,
    r"\int": 1.2,
}
_ENDS = ("}", "&", r"\end{cases}")


def _group(tokens: Iterator[str], script: bool) -> float:
    """Return the width of the next token or braced group."""
    token = next(tokens)
    return _run(tokens, script)[0] if token == "{" else _WIDTHS.get(token, 0.85 if token.isupper() else 0.62)


def _cases(tokens: Iterator[str], script: bool) -> float:
    columns, end = [0.0, 0.0], ""
    while end != r"\end{cases}":
        for side in (0, 1):
            size, end = _run(tokens, script)
            columns[side] = max(columns[side], size)
    return sum(columns) + 2.6


def _run(tokens: Iterator[str], script: bool) -> tuple[float, str]:
    """Return the width up to the end of a group or cell, and the token that ends it."""
    size = 0.0
    above_or_below = 0.0  # the room that a new script shares with what came before it
    for token in tokens:
        if token in _ENDS or token.startswith("\\\\"):
            return size, token
        if token in ("^", "_"):
            own = 0.8 * _group(tokens, True) + 0.05
            size, above_or_below = size + max(0.0, own - above_or_below), max(own, above_or_below)
            continue
        above_or_below = 1.3 if token in (r"\sum", r"\prod", r"\lim") else 0.0
        if token in (r"\frac", r"\dfrac", r"\binom"):
            size += max(_group(tokens, script), _group(tokens, script)) + (
                1.5 if token == r"\binom" else 0.25
            )
        elif token == r"\begin{cases}":
            size += _cases(tokens, script)
        elif token == "{":
            size += _run(tokens, script)[0]
        else:
            own = _group(iter([token]), script)
            size += min(own, 0.8) if script and token in "+-=<>" else own
    return size, ""


@lru_cache(maxsize=4096)
def width(latex: str) -> float:
    """Return the width of a formula in display style."""
    return _run(iter(_TOKEN.findall(latex)), False)[0]
