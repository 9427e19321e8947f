"""Runs the examples of the README and of each page in docs/."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from derive import catalog
from derive.cli import main
from derive.pipeline import compile_spec
from derive.spec import limits
from derive.spec.functions import FUNCTIONS
from derive.spec.loading import parse_toml

ROOT = Path(__file__).resolve().parent.parent
NETWORKS_PAGE = ROOT / "docs" / "networks.md"  # needs PyTorch and JAX, so tests/autodiff runs it
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def commands(block):
    return [line for line in block.replace("\\\n", " ").splitlines() if line.startswith("derive ")]


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if any(kind == "python" or (kind == "sh" and commands(text)) for kind, _, text in blocks(page))
]


def run_examples(page, tmp_path, monkeypatch):
    """Run a page's examples in order, and return the names that they set."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "example"}
    for kind, title, text in blocks(page):
        if title:
            Path(title).write_text(text, encoding="utf-8")
        elif kind == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif kind == "sh":
            for line in commands(text):
                result = CliRunner().invoke(
                    main, shlex.split(line, comments=True)[1:], catch_exceptions=False
                )
                assert result.exit_code == 0, f"{line}\n{result.output}"
    return namespace


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != NETWORKS_PAGE], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


def test_the_catalog_page_has_every_entry():
    page = (ROOT / "docs" / "catalog.md").read_text(encoding="utf-8")
    assert [name for name in catalog.names() if f"[`{name}`](derivations/{name}.md)" not in page] == []


def test_the_specs_page_has_every_function_and_limit():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "specs.md").read_text(encoding="utf-8").replace(",", "")))
    stated = {str(value) for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert {*FUNCTIONS, *stated} <= words


def test_the_readme_quotes_the_code_that_its_spec_gives():
    texts = {kind: text for kind, _, text in blocks(ROOT / "README.md")}
    assert texts["py"] in compile_spec(parse_toml(texts["toml"])).source_in("textbook")
