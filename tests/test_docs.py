"""Holds the README and the pages of docs/ to what the product does."""

import inspect
import re
from importlib import import_module

import pytest

import derive
from derive import catalog
from derive.cli import main
from derive.runtime.saving.fit_format import CLASS_FIT_FORMAT, FIT_FORMAT
from derive.runtime.saving.transform_format import TRANSFORM_FORMAT
from derive.spec import limits
from derive.spec.functions import FUNCTIONS
from tests.manual import pages
from tests.manual.pages import DOCS, ROOT, read
from tests.manual.quotations import QUOTING_PAGES, quotations

STALE = "this page is out of date: run `make pictures`"


def run_examples(page, tmp_path, monkeypatch):
    """Run a page's examples in order, check what they give, and return the names that they set."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "example"}
    for example in pages.run_page(page, namespace):
        shown = example.shown.text if example.shown else ""
        assert not example.shown or pages.is_current(example), f"{STALE}\n{example.printed}"
        assert not example.warnings or "warning:" in shown.lower(), f"not shown: {example.warnings}"
    assert [name for name in pages.pictures_drawn(page) if not (tmp_path / name).exists()] == []
    return namespace


def quoted_words(page):
    """Return the words and options that a page writes as code."""
    return set(re.findall(r"[-\w]+", " ".join(re.findall(r"`([^`\n]+)`", read(page)))))


@pytest.mark.parametrize("page", pages.pages_with_examples(), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


def test_an_output_may_differ_only_in_its_last_digits_and_omitted_lines():
    printed = ["x0   1.98584  0.0927", "x1  -0.80754  0.0982", "done"]
    assert pages.same_lines(["x0 1.98585 0.0927", "..."], printed)
    assert not pages.same_lines(["x0 1.970 0.0927", "..."], printed)
    assert not pages.same_lines(["...", "x1 0.80754 0.0982", "..."], printed)
    assert not pages.same_lines(printed[:2], printed)


@pytest.mark.parametrize("page", QUOTING_PAGES, ids=lambda page: page.name)
def test_quoted_steps_and_code_are_those_that_the_spec_gives(page):
    quoted = list(quotations(page))
    assert quoted
    for (start, end), emitted in quoted:
        assert read(page)[start:end] == emitted, STALE


def test_each_picture_is_drawn_by_an_example_and_shown():
    drawn = {name for page in pages.PAGES for name in pages.pictures_drawn(page)}
    shown = {name for page in pages.PAGES for name in pages.PICTURE.findall(read(page))}
    assert drawn == shown == {path.name for path in pages.IMAGES.iterdir()}


def test_the_readme_lists_every_page():
    readme = read(ROOT / "README.md")
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == ["index.md"]


def test_the_reference_has_every_name_keyword_and_command():
    public = {*derive.__all__, *main.commands}
    for name in ("gaussian", "softmax", "ordered_logit", "michaelis_menten", "gamma_to_normal"):
        module = import_module(f"derive.generated.{name}")
        keywords = inspect.signature(module.fit).parameters.values()
        public |= {*module.__all__, *(each.name for each in keywords if each.kind != each.VAR_KEYWORD)}
    assert public - quoted_words(DOCS / "reference.md") == set()


def test_the_manual_has_every_option_of_every_command():
    options = {max(each.opts, key=len) for command in main.commands.values() for each in command.params}
    described = {word for page in pages.PAGES for word in quoted_words(page)}
    assert {option for option in options if option.startswith("--")} - described == set()


@pytest.mark.parametrize(
    "saved", [FIT_FORMAT, CLASS_FIT_FORMAT, TRANSFORM_FORMAT], ids=lambda each: each.name
)
def test_the_reference_has_the_version_of_each_format(saved):
    assert f"| `{saved.name}` (JSON) | {len(saved.versions)} |" in read(DOCS / "reference.md")


def test_the_development_page_has_every_target_and_package():
    targets = re.search(r"^\.PHONY: (.*)", read(ROOT / "Makefile"), re.MULTILINE)[1].split()
    packages = [*ROOT.glob("derive/*/__init__.py"), *ROOT.glob("derive/runtime/*/__init__.py")]
    assert {*targets, *(path.parent.name for path in packages)} - quoted_words(
        DOCS / "development.md"
    ) == set()


def test_the_catalog_page_has_every_entry():
    page = (ROOT / "docs" / "catalog.md").read_text(encoding="utf-8")
    assert [name for name in catalog.names() if f"[`{name}`](derivations/{name}.md)" not in page] == []


def test_the_formulas_page_has_every_function_and_limit():
    words = set(re.findall(r"\w+", read(DOCS / "formulas.md").replace(",", "")))
    stated = {str(value) for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert {*FUNCTIONS, *stated} <= words
