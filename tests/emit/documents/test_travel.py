"""A sample of derivations through pandoc, and as notebooks. test_whole_catalog.py has them all."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import derive
from derive.cli.specs import explain
from tests.emit.documents.readers import (
    formula_counts,
    needs,
    run_notebook,
    through_typst,
    word_formula_counts,
)
from tests.steps.derivations import artifact, explanation


@needs("pandoc")
@pytest.mark.parametrize("name", ["logistic", "huber"])
def test_every_formula_becomes_an_equation_of_word(name, tmp_path):
    markdown = explanation(name).markdown(flavor="pandoc")
    assert word_formula_counts(markdown, tmp_path) == formula_counts(explanation(name).markdown())


@needs("pandoc", "typst")
def test_typst_compiles_the_conversion(tmp_path):
    assert through_typst(explanation("huber").markdown("pandoc"), tmp_path).startswith(b"%PDF")


def test_a_flavor_is_of_markdown_alone():
    assert r"\cr" not in CliRunner().invoke(explain, ["--loss", "e^4", "--flavor", "pandoc"]).output
    refused = CliRunner().invoke(explain, ["huber", "--flavor", "pandoc", "--format", "tex"])
    assert "--flavor goes with --format md" in str(refused.exception)
    with pytest.raises(ValueError, match="no flavor 'word'; choose from github, pandoc"):
        explanation("huber").markdown("word")


@pytest.mark.parametrize("name", ["logistic", "michaelis_menten"])
def test_a_notebook_reaches_the_minimum_that_fit_finds(name):
    defined = run_notebook(explanation(name).notebook())
    best = artifact(name).module.fit(defined["X"], defined["y"])
    found = best.coef if name == "logistic" else [best.params["Vmax"], best.params["K"]]
    assert defined["W"] == pytest.approx(found, rel=1e-4)
    assert np.all(np.abs(found - defined["W_true"]) < 0.4)  # three standard errors of the logistic slope
    assert np.all(np.diff(defined["costs"]) < 0)
    assert [len(axes.lines) for axes in defined["figure"].axes] == [3, 1]


def test_a_notebook_of_a_transform_ends_with_normal_scores():
    defined = run_notebook(explanation("box_cox").notebook())
    assert defined["best"] == pytest.approx([0], abs=0.2)  # the data are lognormal
    assert (defined["z"].mean(), defined["z"].std()) == pytest.approx((0, 1))


def test_the_command_writes_a_valid_notebook(tmp_path):
    nbformat = pytest.importorskip("nbformat")
    path = tmp_path / "loss.ipynb"
    assert CliRunner().invoke(explain, ["--loss", "e^4", "--lang", "zh", "-o", str(path)]).exit_code == 0
    nbformat.validate(json.loads(path.read_text(encoding="utf-8")))
    assert "## 模拟实验" in path.read_text(encoding="utf-8")


def test_an_excerpt_without_the_code_has_no_experiment():
    cells = json.loads(derive.explain({"loss": "e^4"}, sections="recap").notebook())["cells"]
    assert {cell["cell_type"] for cell in cells} == {"markdown"}
