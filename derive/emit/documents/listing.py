"""The code that a derivation ends with, and its lines broken to fit a page."""

import ast
import re
import textwrap
from collections.abc import Iterator
from itertools import accumulate

_INDENT = "    "
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_DOCSTRING = re.compile(r'^ *""".*?"""', re.MULTILINE | re.DOTALL)
_PARAGRAPH = re.compile(r'( *)\S.*(?:\n\1(?!""")\S.*)*')  # lines of one indent, less the closing quotes
_ASSIGNMENT = re.compile(r"(return |[\w, ]+ [-+]?= )(.*)")


def listing(source: str) -> str:
    """Return a file from its imports on: its head only repeats the spec, and speaks to linters."""
    first_import = ast.parse(source).body[1]
    return "\n".join(source.split("\n")[first_import.lineno - 1 :]).rstrip("\n")


def in_solid_blocks(code: str) -> str:
    """Drop the blank lines within functions. A PDF reader guesses the indent anew after each gap."""
    return re.sub(r"\n\n+(?= )", "\n", code)


def _depths(code: str) -> list[int]:
    """Return the number of open brackets after each character."""
    bare = _STRING.sub(lambda found: "_" * len(found[0]), code)
    return list(accumulate((c in "([{") - (c in ")]}") for c in bare))


def _folded(code: str, indent: str, columns: int) -> Iterator[str]:
    """Break code that stands within brackets: after a comma or before an operator, as far out as it can."""
    while len(indent + code) > columns:
        bare = _STRING.sub(lambda found: "_" * len(found[0]), code)
        depths = _depths(code)
        room = columns - len(indent)
        gaps = [k for k in range(1, min(room + 1, len(code))) if bare[k] == " " or bare[k - 1] in "(["]
        if not gaps:
            break
        late = [k for k in gaps if k > room // 3] or gaps
        cut = min(
            late, key=lambda k: (depths[k - 1], code[k - 1] != ",", code[k + 1 : k + 2] not in "+-", -k)
        )
        yield indent + code[:cut]
        code = code[cut:].lstrip()
    yield indent + code


def _widest_bracket(code: str) -> tuple[int, int] | None:
    """Return where the outermost bracket with the most text in it opens and closes."""
    spans = []
    start = 0
    depths = _depths(code)
    for place, (before, after) in enumerate(zip([0, *depths], depths, strict=False)):
        if (before, after) == (0, 1):
            start = place
        elif (before, after) == (1, 0):
            spans.append((start, place))
    return max(spans, key=lambda span: span[1] - span[0], default=None)


def _broken(statement: str, indent: str, columns: int, in_brackets: bool) -> list[str]:
    """Return a long line of code as several."""
    if in_brackets:
        return list(_folded(statement, indent, columns))
    bracket = _widest_bracket(statement)
    assignment = _ASSIGNMENT.fullmatch(statement)
    is_one_call = bracket and bracket[1] == len(statement) - 1 and bracket[0] < columns // 2
    if assignment and not is_one_call:
        head = f"{assignment[1]}("
        inside = assignment[2]
        tail = ")"
    elif bracket:
        start, end = bracket
        head = statement[: start + 1]
        inside = statement[start + 1 : end]
        tail = statement[end:]
    else:
        return [indent + statement]
    return [indent + head, *_folded(inside, indent + _INDENT, columns), indent + tail]


def _wrapped(text: str, indent: str, columns: int) -> list[str]:
    wrapper = textwrap.TextWrapper(columns, indent, indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(text)


def _refilled(docstring: str, columns: int) -> str:
    """Return a docstring in which each paragraph that is too wide is filled anew."""

    def filled(paragraph: re.Match[str]) -> str:
        lines = paragraph[0].split("\n")
        if max(map(len, lines)) <= columns:
            return paragraph[0]
        return "\n".join(_wrapped(" ".join(map(str.strip, lines)), paragraph[1], columns))

    return _PARAGRAPH.sub(filled, docstring)


def narrowed(code: str, columns: int) -> str:
    """Return the same Python with no line past a column. Only the line ends of its docstrings change."""
    result: list[str] = []
    depth, in_docstring = 0, False
    for line in _DOCSTRING.sub(lambda found: _refilled(found[0], columns), code).split("\n"):
        text = line.lstrip()
        indent = line.removesuffix(text)
        if in_docstring or text.startswith('"""'):
            in_docstring ^= text.count('"""') == 1
            result.append(line)
            continue
        statement, _, comment = f"  {text}".partition("  # ")
        statement = statement.strip()
        if len(line) <= columns:
            result.append(line)
        else:
            result += _wrapped(comment, f"{indent}# ", columns)
            if len(indent + statement) > columns:
                result += _broken(statement, indent, columns, in_brackets=depth > 0)
            elif statement:
                result.append(indent + statement)
        depth += _depths(statement)[-1] if statement else 0
    return "\n".join(result)
