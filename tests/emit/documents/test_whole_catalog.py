"""Every derivation in Chinese, through pandoc, and as a notebook: `make test-slow`."""

import re

import numpy as np
import pytest

from derive import catalog
from tests.emit.documents import readers
from tests.emit.documents.readers import chinese, formula_counts, needs
from tests.steps.derivations import TYPED, explanation

pytestmark = pytest.mark.slow
NAMES = [*catalog.names(), *TYPED]


@pytest.mark.parametrize("name", catalog.names())
def test_no_english_is_left_in_chinese(name):
    assert readers.english_words(chinese(name).markdown()) == set()


@pytest.mark.parametrize("name", NAMES)
def test_the_notebook_runs(name):
    defined = readers.run_notebook(explanation(name).notebook())
    if "costs" in defined:
        assert np.isfinite(defined["costs"]).all() and defined["costs"][-1] < defined["costs"][0]
    else:
        assert (defined["z"].mean(), defined["z"].std()) == pytest.approx((0, 1), abs=0.15)


def everything(write):
    """Return the derivations as one Markdown text, less their code."""
    return "\n".join(write(name).markdown("pandoc").partition("```")[0] for name in NAMES)


@needs("pandoc")
@pytest.mark.parametrize("write", [explanation, chinese])
def test_every_formula_becomes_an_equation_of_word(write, tmp_path):
    markdown = everything(write)
    assert readers.word_formula_counts(markdown, tmp_path) == formula_counts(markdown)


@needs("pandoc", "typst")
@pytest.mark.parametrize("write", [explanation, chinese])
def test_typst_compiles_the_conversion(write, tmp_path):
    assert readers.through_typst(everything(write), tmp_path).startswith(b"%PDF")


@needs("xelatex", "fc-list")
def test_the_chinese_documents_have_every_glyph_and_no_overfull_line(tmp_path):
    readers.skip_without_font("zh-cn")
    documents = [re.split(r"\\(?:begin|end)\{document\}", chinese(name).latex()) for name in NAMES]
    bodies = "\\clearpage\n".join(document[1] for document in documents)
    characters = "".join(sorted({c for c in bodies if not c.isascii()}))
    preamble = re.sub(r"[^\x00-\x7f]+", characters, documents[0][0])
    whole = f"{preamble}\\begin{{document}}{bodies}\\end{{document}}"
    assert readers.xelatex_complaints(whole, tmp_path) == []
