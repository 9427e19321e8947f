"""LaTeX to the tokens that bear on its meaning, each with its column."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from derive.errors import SpecError

_TOKEN = re.compile(
    r"(?P<layout>\s+|~|\\[,;:! ]|\\(?:left|right)\s*\."
    r"|\\(?:label|tag\*?|hspace\*?|(?:text)?color)\s*\{[^{}]*\}"
    r"|\\(?:displaystyle|textstyle|limits|nonumber|notag)(?![a-zA-Z]))"
    r"|(?P<row>\\\\(?:\[[\d.]+[a-z]{2}\])?)"
    r"|(?P<cases>\\begin\s*\{d?cases\*?\}"
    r"|\\left\s*\\(?:\{|lbrace)\s*\\begin\s*\{(?:array|matrix|aligned)\}(?:\s*\{[lcr ]+\})?)"
    r"|(?P<lines>\\begin\s*\{(?:equation|align|aligned|split|multline|gather)\*?\})"
    r"|(?P<end>\\end\s*\{\w+\*?\})"
    r"|\\math(?:bb|bbm|bf|ds)\s*(?:\{[1I]\}|[1I])(?P<indicator>)"
    # Words, from the start of a text or the end of mathematics within it, to its end or the next such.
    r"|(?:\\(?:text|textrm|textit|mbox|mathrm|mathit|operatorname\*?)\s*\{|\{\\rm(?![a-zA-Z])|\$)"
    r"(?P<words>(?:[^{}$\\]|\\[_ ,])*)[}$]"
    r"|(?<![a-zA-Z])(?:if|otherwise)(?![a-zA-Z])"
    r"|(?P<size>\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z]))\s*(?P<bar>\\?\||\\[vV]ert(?![a-zA-Z]))?"
    r"|\\begin\s*\{\w+\*?\}|\\[a-zA-Z]+|\\.|[<>]=|.",
    re.DOTALL,
)
_SAME = {
    **dict.fromkeys((r"\cdot", r"\times", r"\ast", "·", "×"), "*"),
    **dict.fromkeys((r"\dfrac", r"\tfrac", r"\cfrac", r"\nicefrac"), r"\frac"),
    **dict.fromkeys((r"\dbinom", r"\tbinom"), r"\binom"),
    **dict.fromkeys((r"\le", r"\leq", r"\leqslant", "≤"), "<="),
    **dict.fromkeys((r"\ge", r"\geq", r"\geqslant", "≥"), ">="),
    **dict.fromkeys((r"\ne", r"\neq", "≠"), "!="),
    **dict.fromkeys((r"\vert", r"\Vert", r"\|", r"\mid"), "|"),
    **dict.fromkeys((r"\lbrack", r"\llbracket"), "["),
    **dict.fromkeys((r"\rbrack", r"\rrbracket"), "]"),
    **{r"\lVert": r"\lvert", r"\rVert": r"\rvert", r"\lt": "<", r"\gt": ">", "=": "==", "−": "-"},
    **{r"\lbrace": r"\{", r"\rbrace": r"\}", r"\div": "/"},
    **{r"\widehat": r"\hat", r"\land": "and", r"\wedge": "and", r"\lor": "or", r"\vee": "or", r"\neg": "not"},
}
_GROUPS = {"row": r"\\", "cases": r"\begin", "lines": r"\lines", "end": r"\end", "indicator": r"\indicator"}
_WORDS = {
    **dict.fromkeys(("if", "for", "when", "where"), "if"),
    **dict.fromkeys(("otherwise", "else", "elsewhere", "o.w"), "otherwise"),
    **{word: word for word in ("and", "or", "not", ",")},
}
_GAPS = (r"\quad", r"\qquad")
_SIGNS = ("+", "-", "*")
BRACKETS = {"(": ")", "[": "]", r"\{": r"\}"}
RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
_STEPS = {  # in depth
    **dict.fromkeys((*BRACKETS, "{", r"\begin"), 1),
    **dict.fromkeys((*BRACKETS.values(), "}", r"\end"), -1),
}


@dataclass(frozen=True)
class Token:
    """A character, a command, or a word that was set as text or upright."""

    text: str
    column: int  # from 1
    is_word: bool = False
    follows_gap: bool = False  # a \quad, which sets a condition apart from its formula

    @property
    def is_digit(self) -> bool:
        return len(self.text) == 1 and self.text in "0123456789"

    def touches(self, following: "Token") -> bool:
        """Tell whether another token was typed right after this one, with no space."""
        return following.column == self.column + len(self.text)


def with_depths(tokens: list[Token]) -> Iterator[tuple[Token, int]]:
    """Yield each token with the number of brackets, braces and cases that are open after it."""
    depth = 0
    for token in tokens:
        depth += _STEPS.get(token.text, 0)
        yield token, depth


def enclosed(tokens: list[Token]) -> list[Token]:
    """Return the first token, and if it is a bracket or a brace, all up to the one that closes it."""
    end = next((place for place, (_, depth) in enumerate(with_depths(tokens)) if depth <= 0), len(tokens))
    return tokens[: end + 1]


def _text_of(match: re.Match[str]) -> str | None:
    """Return the one spelling of what a match means, or None if it only shapes the print."""
    if match["layout"] or (match["size"] and not match["bar"]):
        return None
    if match["size"]:
        opens = match["size"] == r"\left" or match["size"].endswith("l")
        closes = match["size"] == r"\right" or match["size"].endswith("r")
        return r"\lvert" if opens else r"\rvert" if closes else "|"
    return _GROUPS.get(match.lastgroup or "") or _SAME.get(match[0], match[0])


def _scanned(text: str, start: int, end: int) -> Iterator[Token]:
    follows_gap = False
    for match in _TOKEN.finditer(text, start, end):
        column = match.start() + 1
        if match["words"] is not None:
            for word in re.findall(
                r"o\.w|,|[^\s,.;\\]+", match["words"].replace(r"\_", "_").replace(r"\,", " ")
            ):
                yield Token(_WORDS.get(word, word), column, is_word=word not in _WORDS)
        elif match[0] in _GAPS:
            follows_gap = True
        elif (meaning := _text_of(match)) is not None:
            yield Token(meaning, column, follows_gap=follows_gap)
            follows_gap = False


def _on_one_line(tokens: list[Token]) -> list[Token]:
    """Drop what spreads a formula over lines, outside its cases. A break must come at a sign, or last."""
    kept: list[Token] = []
    environments: list[str] = []
    for token in tokens:
        if token.text in (r"\begin", r"\lines"):
            environments.append(token.text)
        is_in_lines = environments[-1:] == [r"\lines"]
        if token.text == r"\end" and environments:
            environments.pop()
        if not is_in_lines or token.text not in (r"\lines", "&", r"\end"):
            kept.append(token)
    texts = ["", *(token.text for token in kept), ""]
    return [
        token
        for (token, depth), before, after in zip(with_depths(kept), texts, texts[2:], strict=False)
        if token.text != r"\\" or depth or not (before in _SIGNS or after in (*_SIGNS, ""))
    ]


def _with_subscripts_first(tokens: list[Token]) -> list[Token]:
    """Put each subscript before the exponent of the same base: TeX prints x^2_+ just as it does x_+^2."""
    tokens = list(tokens)
    for start in range(len(tokens)):
        if tokens[start].text == "^":
            middle = start + 1 + len(enclosed(tokens[start + 1 :]))
            if [token.text for token in tokens[middle : middle + 1]] == ["_"]:
                end = middle + 1 + len(enclosed(tokens[middle + 1 :]))
                tokens[start:end] = tokens[middle:end] + tokens[start:middle]
    return tokens


def tokenize(text: str) -> list[Token]:
    """Return the tokens between a formula's dollar signs, and then an empty one for its end."""
    start = len(text) - len(text.lstrip().lstrip("$"))
    end = len(text.rstrip().rstrip("$"))
    tokens = _with_subscripts_first(_on_one_line(list(_scanned(text, start, end))))
    if tokens and tokens[-1].text in (".", ",", ";"):  # it ends the sentence
        tokens.pop()
    return [*tokens, Token("", end + 1)]


class Cursor:
    """A place among the tokens of a formula. Past the end it sees the empty token."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.place = 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.place + ahead, len(self.tokens) - 1)]

    def group_at(self, ahead: int) -> list[Token]:
        """Return a token ahead, with all that it encloses if it is a bracket or a brace."""
        return enclosed(self.tokens[self.place + ahead :])

    def take(self) -> Token:
        token = self.peek()
        self.place += 1
        return token

    def skip(self, *texts: str) -> bool:
        """Pass the next token if it is one of these."""
        found = self.peek().text in texts
        self.place += found
        return found

    def expect(self, text: str, hint: str | None = None) -> None:
        if not self.skip(text):
            wanted = f"`{text}`" if text else "the end of the formula"
            found = f"`{self.peek().text}`" if self.peek().text else "the end"
            raise SpecError(f"{wanted} should come here, not {found}", column=self.peek().column, hint=hint)
