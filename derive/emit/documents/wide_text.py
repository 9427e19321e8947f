"""Chinese and other wide characters, between which there are no spaces and a line may end."""

import re
import unicodedata
from collections.abc import Iterator

GLUE = "\u00a0"  # a space at which no line ends
CLOSING = "，。、；：！？）》」』"  # no line starts with one
OPENING = "（《「『"  # no line ends with one
_HAN = "[\u3400-\u9fff]"
_PUNCTUATION = f"[{CLOSING}{OPENING}]"
_NEEDLESS_SPACE = re.compile(f"(?<={_HAN}) +(?={_HAN})|(?<={_PUNCTUATION}) +| +(?={_PUNCTUATION})")


def is_wide(character: str) -> bool:
    """Whether a character takes two columns of a terminal."""
    return unicodedata.east_asian_width(character) in "WF"


def columns(text: str) -> int:
    """Return the width of some text in a terminal."""
    return len(text) + sum(map(is_wide, text))


def closed_up(sentence: str) -> str:
    """Drop the spaces around a placeholder, where Chinese words or punctuation came to stand in it."""
    return _NEEDLESS_SPACE.sub("", sentence)


def _may_break(before: str, after: str) -> bool:
    if after in CLOSING or before in OPENING or after == " ":
        return False
    return before == " " or is_wide(before) or is_wide(after)


def _chunks(text: str) -> Iterator[str]:
    start = 0
    for place in range(1, len(text)):
        if _may_break(text[place - 1], text[place]):
            yield text[start:place]
            start = place
    yield text[start:]


def wrapped(text: str, room: int) -> list[str]:
    """Break text at spaces and between wide characters. A word that is too long gets a line of its own."""
    lines = [""]
    for chunk in _chunks(text):
        if lines[-1] and columns(lines[-1] + chunk.rstrip(" ")) > room:
            lines.append("")
        lines[-1] += chunk
    return [line.rstrip(" ") for line in lines]
