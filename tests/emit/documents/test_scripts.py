"""Scripts that TeX's own fonts lack, and the pages of a PDF."""

import os
import re

import pytest

import derive
from derive.emit.documents.pdf import compile_pdf
from derive.emit.documents.wide_text import wrapped
from tests.emit.documents.readers import chinese, needs, pdf_text, skip_without_font, xelatex_complaints
from tests.steps.derivations import explanation

TITLE = "线性回归的最小二乘估计，" * 6
SPEC = {"title": f"{TITLE} Задача", "loss": "权重*e^2", "parameters": {"权重": 2}}


@needs("xelatex", "pdftotext", "fc-list")
def test_a_title_and_a_name_reach_the_pdf():
    skip_without_font("zh-cn")
    skip_without_font("ru")
    text = pdf_text(derive.explain(SPEC).pdf())
    assert TITLE + "Задача" in "".join(text.split())  # so none of it is off the page
    assert re.search(r"权重\s*: float = 2", text)


@needs("xelatex", "fc-list")
@pytest.mark.parametrize("name", ["clashing", "odd_names"])
def test_the_source_compiles_as_it_is_written(name, tmp_path):
    skip_without_font("zh-cn")
    assert xelatex_complaints(chinese(name).latex(), tmp_path) == []


def test_accents_and_greek_need_no_unicode_engine():
    spec = {"title": "Régression à σ fixé", "loss": "é*σ*e^2", "parameters": {"é": 1, "σ": 2}}
    assert derive.explain(spec).latex().isascii()


@pytest.mark.skipif(os.name != "posix", reason="the engine is a shell script")
def test_a_missing_engine_or_glyph_is_named(tmp_path, monkeypatch):
    def install(engine, script):
        (tmp_path / engine).write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        (tmp_path / engine).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    install("pdflatex", "exit 0")
    with pytest.raises(OSError, match="CJK characters needs a Unicode TeX engine.*texlive-xetex"):
        chinese("huber").pdf()
    install("xelatex", "echo 'Missing character: There is no 归 in font X'")  # an old engine only warns
    with pytest.raises(OSError, match=r"no installed font.*归 \(U\+5F52\).*fonts-noto-cjk"):
        chinese("huber").pdf()


@needs("xelatex", "fc-list")
def test_a_missing_font_is_named(tmp_path, monkeypatch):
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    with pytest.raises(OSError, match=r"no installed font has all the Thai characters.*ก \(U\+0E01\)"):
        derive.explain({"title": "ก", "loss": "e^2"}).pdf()


def test_chinese_breaks_between_characters_but_not_before_punctuation():
    assert wrapped("梯度为零，故 x 最优。", 8) == ["梯度为", "零，故 x", "最优。"]
    assert wrapped("a long word", 6) == ["a long", "word"]


@needs("pdflatex", "pdftotext")
def test_a_page_of_a_fragment_never_starts_within_a_function():
    body = explanation("box_cox").latex(fragment=True)
    start = r"\documentclass{article}\usepackage{amsmath}\pagestyle{empty}\textheight=9cm\flushbottom"
    text = pdf_text(compile_pdf(rf"{start}\begin{{document}}{body}\end{{document}}", "pdflatex"))
    pages = [page.strip() for page in text.partition("import numpy")[2].split("\f")[1:] if page.strip()]
    assert len(pages) >= 3
    assert [page for page in pages if not re.match(r"def |@|from |\w+(: \w+)? = ", page)] == []
