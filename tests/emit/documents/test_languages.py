"""The language files, and derivations in Chinese."""

import ast
import re

import pytest
from click.testing import CliRunner

import derive
from derive import catalog
from derive.cli.specs import explain
from derive.emit.documents.formats import COLUMNS
from derive.emit.documents.wide_text import columns
from derive.languages import codes, language
from derive.steps.wording import placeholders
from tests.emit.documents.readers import LATIN_TERMS, chinese, english_words, formula_counts
from tests.steps.derivations import explanation

ENGLISH = language("en").texts
OTHERS = [code for code in codes() if code != "en"]
SAMPLE = ["huber", "logistic", "michaelis_menten", "box_cox"]


def literals(root, *folders):
    """Yield the strings of some packages, less their docstrings and their errors."""
    for path in (path for folder in folders for path in (root / "derive" / folder).rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        apart = {node.value for node in nodes if isinstance(node, ast.Expr)}
        apart |= {part for node in nodes if isinstance(node, ast.Raise) for part in ast.walk(node)}
        constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in apart)
        yield from (node.value for node in constants if isinstance(node.value, str))


def test_every_key_is_used_and_every_used_key_is_there(root):
    strings = literals(root, "steps", "notation", "emit/documents")
    dotted = {text for text in strings if re.fullmatch(r"[a-z]+\.[a-z-]+", text)}
    assert {text for text in dotted if not text.startswith(("special.", "derivation."))} == set(ENGLISH)


def test_no_sentence_is_left_in_the_steps(root):
    assert [text for text in literals(root, "steps") if re.match(r"[A-Z{]\S* [a-z{]", text)] == []


@pytest.mark.parametrize("code", OTHERS)
def test_a_language_has_every_key_with_the_same_placeholders_and_code(code):
    def markup(texts):
        return {key: (placeholders(text), set(re.findall("`.*?`", text))) for key, text in texts.items()}

    assert markup(language(code).texts) == markup(ENGLISH)
    assert set(language(code).titles) == {entry["title"] for entry in catalog.listing()}


def test_the_chinese_texts_have_chinese_words_and_punctuation():
    for text in (*language("zh").texts.values(), *language("zh").titles.values()):
        bare = re.sub(r"\{.*?\}|`.*?`", "", text)
        assert set(re.findall("[a-z]+", bare.lower())) <= LATIN_TERMS, text
        assert not re.search(r"[,.:;()?]", bare), text


@pytest.mark.parametrize("name", SAMPLE)
def test_a_chinese_derivation_has_the_same_mathematics_and_no_english(name):
    markdown, english = chinese(name).markdown(), explanation(name).markdown()
    assert english_words(markdown) == set()
    assert "the" in english_words(english)
    assert formula_counts(markdown)[0] == formula_counts(english)[0]
    assert markdown.partition("```")[2] == english.partition("```")[2]
    assert not re.search(
        r"[^\s]@|@[^\s]", re.sub(r"\$\$.*?\$\$|\$[^$]+\$", "@", markdown.split("```")[0], flags=re.S)
    )
    lines = chinese(name).text().splitlines()
    assert max(columns(line.replace("\u0302", "")) for line in lines) <= COLUMNS
    assert not [line for line in lines if line.startswith(tuple("，。：；）、"))]


def test_the_terms_are_those_of_textbooks():
    text = derive.explain("gaussian", lang="zh", censoring=True).text().replace("\n", "")
    assert text.startswith("高斯回归（最小二乘法）")
    assert all(term in text for term in ("似然函数", "对数似然", "梯度", "正规方程", "均方误差", "删失"))
    assert "若 |e| ≤ δ" in chinese("huber").text()


def test_the_command_takes_a_language_and_refuses_an_unknown_one():
    result = CliRunner().invoke(explain, ["--loss", "e^4", "--lang", "zh", "--sections", "recap"])
    assert "综上" in result.output
    for unknown in ("fr", "../zh", None):
        with pytest.raises(ValueError, match="there is no language .*; choose from en, zh"):
            derive.explain("huber", lang=unknown)
