"""Sites that are built with the extensions for Sphinx and MkDocs."""

import io
import re
import shutil
import subprocess

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from derive.integrations.mkdocs import DerivePlugin

SPEC = 'title = "My *own* <b>loss_</b>"\nloss = "log(cosh(e))"\n'


def sphinx_site(folder, page, builder="html"):
    """Build one page, and return Sphinx's warnings."""
    (folder / "conf.py").write_text('project = "site"\nextensions = ["derive.integrations.sphinx"]\n')
    (folder / "own.toml").write_text(SPEC)
    (folder / "index.rst").write_text(f"Losses\n======\n\n{page}")
    warnings = io.StringIO()
    with docutils_namespace():
        Sphinx(
            folder, folder, folder / "out", folder / "trees", builder, status=None, warning=warnings
        ).build()
    return warnings.getvalue()


def mkdocs_site(folder, page):
    """Build one page, and return its HTML."""
    (folder / "docs").mkdir()
    (folder / "mkdocs.yml").write_text("site_name: site\nmarkdown_extensions: [pymdownx.arithmatex]\n")
    (folder / "docs" / "own.toml").write_text(SPEC)
    (folder / "docs" / "index.md").write_text(page)
    config = load_config(str(folder / "mkdocs.yml"))
    config.plugins["derive"] = DerivePlugin()
    build(config)
    return (folder / "site" / "index.html").read_text(encoding="utf-8")


def test_sphinx_derives_at_build_time(tmp_path):
    page = ".. derive:: own.toml\n\n.. derive:: poisson\n   :lang: zh\n   :sections: gradient,recap\n"
    assert sphinx_site(tmp_path, page) == ""
    html = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    assert "My *own* &lt;b&gt;loss_&lt;/b&gt;" in html
    assert r"\tanh" in html
    assert "梯度" in html
    assert ":math:" not in html


def test_sphinx_cites_an_equation_by_its_label_even_where_a_spec_is_shown_twice(tmp_path):
    page = "See :eq:`own:cost`.\n\n.. derive:: own.toml\n\n.. derive:: own.toml\n   :notation: bishop\n"
    assert sphinx_site(tmp_path, page) == ""
    html = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    assert 'See <a class="reference internal" href="#equation-own-cost">(' in html
    anchors = re.findall(r' id="(equation-[^"]+)"', html)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r'href="#(equation-[^"]+)"', html)) == set(anchors)


@pytest.mark.slow
def test_sphinx_cites_an_equation_by_each_of_its_labels(tmp_path):
    page = ":eq:`gaussian:slope` :eq:`gaussian:curvature` :eq:`gaussian:hessian`\n\n.. derive:: gaussian\n"
    assert sphinx_site(tmp_path, page) == ""
    html = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    cited = re.findall(r'href="#equation-gaussian-(\w+)">\(\d+\)', html)
    assert cited[:3] == ["slope", "curvature", "curvature"]


def test_sphinx_reports_a_bad_spec_with_its_page_and_line(tmp_path):
    warnings = sphinx_site(tmp_path, ".. derive:: poison\n")
    assert "index.rst:4" in warnings
    assert "did you mean `poisson`" in warnings


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_sphinx_makes_a_pdf(tmp_path):
    needed = ("fncychap.sty", "tgtermes.sty")
    if not all(subprocess.run(["kpsewhich", name], capture_output=True).stdout for name in needed):
        pytest.skip("needs the TeX packages that Sphinx uses")
    page = "See :eq:`huber:cost`.\n\n.. derive:: own.toml\n\n.. derive:: huber\n"
    assert sphinx_site(tmp_path, page, "latex") == ""
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "site.tex"]
    run = subprocess.run(command, cwd=tmp_path / "out", capture_output=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    cited = re.findall(r"\\eqref\{(.+?)\}", (tmp_path / "out" / "site.tex").read_text(encoding="utf-8"))
    labelled = re.findall(r"\\newlabel\{(.+?)\}", (tmp_path / "out" / "site.aux").read_text(encoding="utf-8"))
    assert "equation:index:huber:cost" in cited
    assert set(cited) <= set(labelled)


def test_mkdocs_replaces_its_blocks_and_no_others(tmp_path):
    shown = '~~~~\n```derive\nspec = "shown only"\n```\n~~~~\n'
    html = mkdocs_site(
        tmp_path, f'# Losses\n\n{shown}\n```derive\nspec = "own.toml"\nnotation = "bishop"\n```\n'
    )
    assert "shown only" in html
    assert r"\tanh" in html
    assert '<div id="own:cost">' in html
    assert "<b>loss" not in html


def test_mkdocs_reports_a_bad_spec_with_its_page_and_line(tmp_path, caplog):
    with pytest.raises(Abort):
        mkdocs_site(tmp_path, '---\ntitle: Losses\n---\n\nText.\n\n```derive\nspec = "poison"\n```\n')
    assert "index.md:7: derive:" in caplog.text
