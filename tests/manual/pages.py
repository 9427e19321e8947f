"""Reads the README and the pages of docs/, and runs their examples.

The word after a fence says what becomes of a block:

| Fence | The block is |
| --- | --- |
| any, with `title="NAME"` | saved as the file NAME |
| `python` | run, in one namespace for the page |
| `sh` | run, as far as its lines start with `derive` |
| `output` | what the example before it prints, warnings included. A line `...` stands for any lines |
| `py` | code that is only shown |
"""

import contextlib
import io
import math
import re
import shlex
import warnings
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from click.testing import CliRunner

from derive.cli import main

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
IMAGES = DOCS / "images"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
NETWORKS_PAGE = DOCS / "networks.md"  # needs PyTorch and JAX, so tests/emit/autodiff runs it

BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PICTURE = re.compile(r"!\[[^\]]*\]\((?:docs/)?images/([^)]+)\)")
NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")
SEARCH_COUNTS = re.compile(
    r"after \d+ iterations?| \(best of \d+ local optima\)"
)  # these follow the rounding
ANY_LINES = "..."
PRINTED_TOLERANCE = 2e-3  # relative: an estimate's later digits may differ between platforms
ROUNDING_ERROR = 1e-9  # absolute: a printed error or p-value below this has no reproducible digit


@dataclass(frozen=True)
class Block:
    kind: str
    title: str | None
    text: str
    span: tuple[int, int]  # of the text, in the page

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        return [line for line in lines if self.kind == "sh" and line.startswith("derive ")]

    @property
    def runs(self):
        return not self.title and (self.kind == "python" or bool(self.commands))


@dataclass
class Example:
    block: Block
    printed: str  # with its warnings
    warnings: list[str]
    shown: Block | None = None


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    return [Block(*match.groups(), match.span(3)) for match in BLOCK.finditer(read(page))]


def pages_with_examples():
    return [page for page in PAGES if page != NETWORKS_PAGE and any(block.runs for block in blocks(page))]


def pictures_drawn(page):
    """Return the names of the pictures that a page shows, and that its own examples save."""
    code = " ".join(block.text for block in blocks(page) if block.runs)
    return {name for name in PICTURE.findall(read(page)) if name in re.findall(r"[\w.]+", code)}


def run_command(line):
    result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    return result.output


def run_block(block, page, namespace):
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()) as stream:
        if block.kind == "python":
            exec(compile(block.text, page.name, "exec"), namespace)
        for line in block.commands:
            stream.write(run_command(line))
    given = [f"{w.category.__name__}: {w.message}" for w in caught if issubclass(w.category, UserWarning)]
    lines = [*given, *(line.rstrip() for line in stream.getvalue().strip("\n").splitlines())]
    warned = [line for line in lines if re.match(r"\w*warning:", line, re.IGNORECASE)]
    return Example(block, "\n".join(lines) + "\n", warned)


def run_page(page, namespace):
    """Run a page's examples in order. The current folder gets their files, and must be on `sys.path`."""
    examples = []
    for block in blocks(page):
        if block.title:
            Path(block.title).write_text(block.text, encoding="utf-8")
        elif block.kind == "output":
            examples[-1].shown = block
        elif block.runs:
            examples.append(run_block(block, page, namespace))
    return examples


def same_number(shown, printed):
    """Allow a rounded decimal to be off by one in its last place."""
    last_place = 10.0 ** Decimal(shown).as_tuple().exponent if "." in shown else 0.0
    allowed = last_place + ROUNDING_ERROR
    return math.isclose(float(shown), float(printed), rel_tol=PRINTED_TOLERANCE, abs_tol=allowed)


def same_line(shown, printed):
    """Tell whether two lines have the same words and nearly the same numbers, however they are spaced."""
    ours, theirs = (NUMBER.split(SEARCH_COUNTS.sub("", line)) for line in (shown, printed))
    if [text.split() for text in ours[::2]] != [text.split() for text in theirs[::2]]:
        return False
    return all(map(same_number, ours[1::2], theirs[1::2]))


def same_lines(shown, printed):
    if not shown:
        return not printed
    if shown[0] == ANY_LINES:
        return any(same_lines(shown[1:], printed[start:]) for start in range(len(printed) + 1))
    return bool(printed) and same_line(shown[0], printed[0]) and same_lines(shown[1:], printed[1:])


def is_current(example):
    return same_lines(example.shown.text.splitlines(), example.printed.splitlines())
