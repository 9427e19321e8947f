"""Some pages quote steps and code that their first spec gives. This finds today's text of each."""

import ast
import difflib
import re
from functools import cache

from derive.pipeline import compile_spec
from derive.spec.loading import parse_toml
from tests.manual.pages import DOCS, ROOT, blocks, read

QUOTING_PAGES = [ROOT / "README.md", DOCS / "your-own-loss.md"]
DISPLAY = re.compile(r"^\$\$\n(.*?)^\$\$$", re.MULTILINE | re.DOTALL)


@cache
def compiled(toml):
    return compile_spec(parse_toml(toml))


def functions(source):
    nodes = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    return {node.name: ast.get_source_segment(source, node) + "\n" for node in nodes}


def nearest(text, candidates):
    return difflib.get_close_matches(text, candidates, n=1, cutoff=0)[0]


def quotations(page):
    """Yield the span of each quotation, and what belongs there: the nearest step, or the named functions."""
    artifact = compiled(next(block.text for block in blocks(page) if block.kind == "toml"))
    steps = DISPLAY.findall(artifact.explanation.markdown())
    for match in DISPLAY.finditer(read(page)):
        yield match.span(1), nearest(match[1], steps)
    emitted = functions(artifact.source_in("textbook"))
    for block in blocks(page):
        if block.kind == "py":
            yield block.span, "\n\n".join(emitted[name] for name in functions(block.text))
