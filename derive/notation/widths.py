"""How wide TeX will set a formula, in em, estimated from its source and Computer Modern's metrics."""

import re
from collections.abc import Iterator
from functools import lru_cache

_TOKEN = re.compile(r"\\(?:begin|end)\{cases\}|\\\\(?:\[\w+\])?|\\[A-Za-z]+|\\.|[^\s\0\1]")
_WORDS = "exp log min max sin cos tan sinh cosh tanh arcsin arccos arctan lim Pr"
_RELATIONS = ("=", "<", ">", r"\le", r"\ge", r"\ne", r"\approx")
_WIDTHS = {
    **dict.fromkeys("()ijlt", 0.39),
    **dict.fromkeys("[]!.'|", 0.28),
    **dict.fromkeys("0123456789/cersyz", 0.5),
    **dict.fromkeys("mw", 0.85),
    **dict.fromkeys("MW", 1.08),
    **dict.fromkeys(",;", 0.45),
    **dict.fromkeys(["+", "-", r"\times"], 1.23),
    **dict.fromkeys([*_RELATIONS, r"\infty", r"\ldots"], 1.34),
    **dict.fromkeys([r"\left", r"\right"], 0.52),
    **dict.fromkeys([r"\biggl", r"\biggr"], 0.35),
    **dict.fromkeys([r"\bigl", r"\bigr"], 0.07),
    **dict.fromkeys(
        [
            r"\mathrm",
            r"\mathit",
            r"\mathbf",
            r"\boldsymbol",
            r"\hat",
            r"\tilde",
            r"\bar",
            r"\widehat",
            r"\text",
        ],
        0.0,
    ),
    **dict.fromkeys([r"\lvert", r"\rvert", r"\;"], 0.28),
    **dict.fromkeys([r"\sqrt", r"\quad"], 1.0),
    **{f"\\{word}": 0.47 * len(word) + 0.2 for word in _WORDS.split()},
    r"\,": 0.17,
    r"\cdot": 0.73,
    r"\mid": 0.84,
    r"\sum": 1.78,
    r"\prod": 1.62,
    r"\int": 1.0,
    r"\qquad": 2.0,
    r"\iff": 3.0,
    r"\leftarrow": 1.56,
}
_ENDS = ("}", "&", r"\end{cases}")
_LIMITS_BELOW = (r"\sum", r"\prod", r"\lim", r"\max", r"\min")
_SCRIPT = 0.8  # the size of a superscript's letters, which are wide for their height
_MARGIN = 1.04  # so that the estimate errs on the wide side
_CAPITAL, _SMALL_LETTER, _IDEOGRAPH = 0.82, 0.58, 1.0
_BARE_SIGN = 0.78  # with no space around it, as in a script
_AFTER_SCRIPT = 0.05
_UNDER_SIGN = 1.4  # the room for limits under a summation sign
_AROUND_CASES = 2.3  # the brace, and the gap between the columns
_AROUND_STACK = {r"\frac": 0.24, r"\dfrac": 0.24, r"\binom": 1.5}


def _token(token: str, script: bool) -> float:
    if script and (token in "+-" or token in _RELATIONS):
        return _BARE_SIGN
    if not token.isascii():
        return _IDEOGRAPH
    return _WIDTHS.get(token, _CAPITAL if token.lstrip("\\")[:1].isupper() else _SMALL_LETTER)


def _group(tokens: Iterator[str], script: bool) -> float:
    """Return the width of the next token or braced group."""
    token = next(tokens)
    return _run(tokens, script)[0] if token == "{" else _token(token, script)


def _cases(tokens: Iterator[str], script: bool) -> float:
    columns = [0.0, 0.0]
    end = ""
    while end != r"\end{cases}":
        for side in (0, 1):
            size, end = _run(tokens, script)
            columns[side] = max(columns[side], size)
    return sum(columns) + _AROUND_CASES


def _run(tokens: Iterator[str], script: bool) -> tuple[float, str]:
    """Return the width up to the end of a group or cell, and the token that ends it."""
    size = shared = 0.0  # a script shares the room of the one before it, or of the sign that it is under
    opening = True
    for token in tokens:
        if token in _ENDS or token.startswith("\\\\"):
            return size, token
        if token in ("^", "_"):
            own = _SCRIPT * _group(tokens, True) + _AFTER_SCRIPT
            size = size + max(0.0, own - shared)
            shared = max(own, shared)
            continue
        if token in _AROUND_STACK:
            size += max(_group(tokens, script), _group(tokens, script)) + _AROUND_STACK[token]
        elif token == r"\begin{cases}":
            size += _cases(tokens, script)
        elif token == "{":
            size += _run(tokens, script)[0]
        else:
            size += _token(token, script or (token == "-" and opening and size > 0))
        shared = _UNDER_SIGN if token in _LIMITS_BELOW else 0.0
        opening = token in ("(", "[", *_RELATIONS)
    return size, ""


@lru_cache(maxsize=4096)
def width(latex: str) -> float:
    """Return the width of a formula in display style, erring on the wide side."""
    return _MARGIN * _run(iter(_TOKEN.findall(latex)), False)[0]
