"""LaTeX to the tokens that bear on its meaning, each with its column."""

import re
from dataclasses import dataclass

from derive.errors import SpecError

_TOKEN = re.compile(
    r"(?P<layout>\s+|~|\\[,;:! ]|\\(?:left|right)\s*\."
    r"|\\(?:q?quad|displaystyle|textstyle|limits)(?![a-zA-Z]))"
    r"|(?P<row>\\\\(?:\[[\d.]+[a-z]{2}\])?)"
    r"|\\(?:begin|end)\s*\{(?P<environment>\w+\*?)\}"
    r"|\\(?:text|textrm|textit|mbox|mathrm|mathit|operatorname\*?)\s*\{(?P<word>(?:[^{}$\\]|\\[_ ,])*)\}"
    r"|\\math(?:bb|bbm|bf|ds)\s*(?:\{[1I]\}|[1I])(?P<indicator>)"
    r"|(?P<size>\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z]))\s*(?P<bar>\\?\||\\[vV]ert(?![a-zA-Z]))?"
    r"|\\[a-zA-Z]+|\\.|[<>!]=(?<!!=)|.",
    re.DOTALL,
)
_SAME = {
    **dict.fromkeys((r"\cdot", r"\times", r"\ast", "·", "×"), "*"),
    **dict.fromkeys((r"\dfrac", r"\tfrac", r"\cfrac"), r"\frac"),
    **dict.fromkeys((r"\dbinom", r"\tbinom"), r"\binom"),
    **dict.fromkeys((r"\le", r"\leq", r"\leqslant", "≤"), "<="),
    **dict.fromkeys((r"\ge", r"\geq", r"\geqslant", "≥"), ">="),
    **dict.fromkeys((r"\ne", r"\neq", "≠"), "!="),
    **dict.fromkeys((r"\vert", r"\Vert", r"\|"), "|"),
    **{r"\lVert": r"\lvert", r"\rVert": r"\rvert", r"\lt": "<", r"\gt": ">", "=": "==", "−": "-"},
    **{r"\lbrace": r"\{", r"\rbrace": r"\}", r"\lbrack": "[", r"\rbrack": "]", r"\div": "/"},
    **{r"\widehat": r"\hat", r"\land": "and", r"\wedge": "and", r"\lor": "or", r"\vee": "or", r"\neg": "not"},
}
_WORDS = {
    **dict.fromkeys(("if", "for", "when"), "if"),
    **dict.fromkeys(("otherwise", "else"), "otherwise"),
    **{word: word for word in ("and", "or", "not")},
}


@dataclass(frozen=True)
class Token:
    """A character, a command, or a word that was set as text or upright."""

    text: str
    column: int  # from 1
    is_word: bool = False


def _text_of(match: re.Match[str]) -> str | None:
    """Return the one spelling of what a match means, or None if it only shapes the print."""
    if match["layout"] or (match["size"] and not match["bar"]):
        return None
    if match["size"]:
        opens = match["size"] == r"\left" or match["size"].endswith("l")
        closes = match["size"] == r"\right" or match["size"].endswith("r")
        return r"\lvert" if opens else r"\rvert" if closes else "|"
    if match["row"]:
        return r"\\"
    if match["environment"]:
        command = r"\begin" if match[0].startswith(r"\begin") else r"\end"
        return command + (
            "" if match["environment"] in ("cases", "dcases") else match["environment"].join("{}")
        )
    if match["indicator"] is not None:
        return r"\indicator"
    return _SAME.get(match[0], match[0])


def tokenize(text: str) -> list[Token]:
    """Return the tokens between a formula's dollar signs, and then an empty one for its end."""
    start = len(text) - len(text.lstrip().lstrip("$"))
    end = len(text.rstrip().rstrip("$"))
    tokens = []
    for match in _TOKEN.finditer(text, start, end):
        column = match.start() + 1
        if match["word"] is not None:
            for word in re.findall(r"[^\s,.;\\]+", match["word"].replace(r"\_", "_")):
                tokens.append(Token(_WORDS.get(word, word), column, is_word=word not in _WORDS))
        elif (meaning := _text_of(match)) is not None:
            tokens.append(Token(meaning, column))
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

    def take(self) -> Token:
        token = self.peek()
        self.place += 1
        return token

    def skip(self, *texts: str) -> bool:
        """Pass the next token if it is one of these."""
        found = self.peek().text in texts
        self.place += found
        return found

    def expect(self, text: str) -> None:
        if not self.skip(text):
            wanted = f"`{text}`" if text else "the end of the formula"
            found = f"`{self.peek().text}`" if self.peek().text else "the end"
            raise SpecError(f"{wanted} should come here, not {found}", column=self.peek().column)
