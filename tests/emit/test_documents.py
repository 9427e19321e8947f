"""The formats of a derivation, through the programs that read them."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from markdown_it import MarkdownIt

import derive
from derive import catalog
from derive.emit.documents.formats import COLUMNS
from derive.emit.documents.listing import narrowed
from tests.steps.derivations import TITLE, TYPED, artifact, explanation
from tests.sweeps import batches, swept

NAMES = [*catalog.names(), *TYPED]
WITH_CHINESE = ("clashing", "odd_names")  # test_scripts.py compiles these, with xelatex
FOR_PDFLATEX = [name for name in NAMES if name not in WITH_CHINESE]
MATH = re.compile(r"^\$\$\n(.*?)\n\$\$$|\$([^$\n]+)\$", re.MULTILINE | re.DOTALL)
KATEX = """
const katex = require("katex");
for (const [formula, displayMode] of JSON.parse(require("fs").readFileSync(0, "utf8"))) {
  try { katex.renderToString(formula, {displayMode, strict: "error"}); }
  catch (error) { console.log(error.message); }
}
"""
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def complaints(folder, latex, runs=1):
    """Return what pdflatex finds wrong. References are known only from the second run on."""
    (folder / "main.tex").write_text(latex, encoding="utf-8")
    for _ in range(runs):
        command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "main.tex"]
        log = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", timeout=120).stdout
    assert "pdfdraftmode enabled" in log
    return re.findall(r"^(?:!|Overfull|.*multiply" + "|.*undefined" * (runs > 1) + ").*", log, re.MULTILINE)


def formulas(markdown):
    return [(found[1] or found[2], bool(found[1])) for found in MATH.finditer(markdown.partition("```")[0])]


@needs_tex
@pytest.mark.parametrize("names", batches(FOR_PDFLATEX))
def test_every_document_compiles_with_no_overfull_line(names, tmp_path):
    documents = [re.split(r"\\(?:begin|end)\{document\}", explanation(n).latex()) for n in names]
    (preamble,) = {document[0] for document in documents}
    bodies = "\\clearpage\n".join(document[1] for document in documents)
    assert complaints(tmp_path, f"{preamble}\\begin{{document}}{bodies}\\end{{document}}") == []


@needs_tex
@pytest.mark.parametrize("names", batches(FOR_PDFLATEX))
def test_fragments_share_a_plain_article(names, tmp_path):
    typed = derive.explain({"name": "own_loss", "loss": "e^4"})
    parts = [*map(explanation, names), typed]
    for place, part in enumerate(parts):
        (tmp_path / f"part{place}.tex").write_text(part.latex(fragment=True), encoding="utf-8")
    inputs = "".join(f"\\input{{part{place}}}\n" for place in range(len(parts)))
    article = f"\\documentclass{{article}}\\usepackage{{amsmath}}\\begin{{document}}{inputs}\\end{{document}}"
    assert complaints(tmp_path, article, runs=2) == []


@needs_tex
def test_a_pdf_is_made():
    assert explanation("relative").pdf().startswith(b"%PDF")


def test_a_missing_or_failing_engine_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OSError, match="needs a TeX engine.*--format tex"):
        explanation("huber").pdf()
    if os.name == "posix":
        engine = tmp_path / "pdflatex"
        engine.write_text("#!/bin/sh\necho '! File lmodern.sty not found.'\nexit 1\n")
        engine.chmod(0o755)
        with pytest.raises(OSError, match="pdflatex could not compile.*lmodern.sty not found"):
            explanation("huber").pdf()


@pytest.mark.parametrize("names", batches(NAMES))
def test_every_markdown_formula_passes_through_katex(names):
    modules = os.pathsep.join(filter(None, [os.environ.get("NODE_PATH"), "/usr/share/nodejs"]))  # Debian's

    def node(script, text=""):
        environment = {**os.environ, "NODE_PATH": modules}
        return subprocess.run(
            ["node", "-e", script], input=text, env=environment, capture_output=True, text=True
        )

    if not shutil.which("node") or node('require("katex")').returncode:
        pytest.skip("Node.js with KaTeX is not installed")
    every = sorted({formula for name in names for formula in formulas(explanation(name).markdown())})
    result = node(KATEX, json.dumps([*every, (r"\nonsense", False)]))
    assert len(every) > 300
    assert [r"\nonsense" in line for line in result.stdout.splitlines()] == [True], result


@pytest.mark.parametrize("name", swept(NAMES))
def test_markdown_leaves_the_mathematics_alone(name):
    """GitHub reads a page as CommonMark first, and only then looks for dollar signs."""
    markdown = explanation(name).markdown()
    spans = [token.children for token in MarkdownIt().parse(markdown) if token.type == "inline"][1:]
    kept = {"text": None, "softbreak": "\n", "code_inline": "code"}
    assert {child.type for children in spans for child in children} <= set(kept)
    read = "\n\n".join("".join(kept[child.type] or child.content for child in children) for children in spans)
    assert formulas(read) == formulas(markdown)
    assert not re.search(r"[^\s(]@|@\w", MATH.sub("@", read))  # GitHub needs a formula set off from words
    assert not re.search(r"\\(operatorname|tag|[hv]?phantom)", markdown)


def test_a_title_stays_text():
    heading = next(t for t in MarkdownIt().parse(explanation("clashing").markdown()) if t.type == "inline")
    assert "".join(child.content for child in heading.children if child.type == "text") == TITLE
    assert r"50\% of a\_b \& c \#1: \$x\$ \textbackslash{} $\sigma$ \'{e}" in explanation("clashing").latex()
    assert explanation("clashing").text().startswith(TITLE)


def program(code):
    """Return the syntax tree of some code, in which it does not matter where a docstring's lines end."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            node.body[0].value.value = " ".join(ast.get_docstring(node).split())
    return ast.dump(tree)


@pytest.mark.parametrize("name", swept(NAMES))
def test_the_listing_is_the_textbook_file_and_runs_when_pasted(name):
    steps = explanation(name)
    listing = steps.markdown().partition("```python\n")[2].partition("\n```")[0]
    assert artifact(name).source_in("textbook").endswith(f"\n{listing}\n")
    text = re.search(r"^    (from|import) .*", steps.text().partition("\nIn NumPy\n")[2], re.DOTALL | re.M)[0]
    narrow = re.search(r"begin\{verbatim\}\n(.*)\n\\end\{verbatim", steps.latex(), re.DOTALL)[1]
    for code in (listing, textwrap.dedent(text), narrow):
        exec(code, pasted := {})
        assert "gradient" in pasted or "inverse" in pasted
    assert program(textwrap.dedent(text)) == program(listing)
    if listing.isascii():
        assert program(narrow) == program(listing)
    assert max(len(line.replace("\u0302", "")) for line in steps.text().splitlines()) <= COLUMNS


@needs_tex
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")
@pytest.mark.parametrize("name", ["linex", "gamma_to_normal"])
def test_the_listing_runs_when_copied_from_the_pdf(name):
    copied = subprocess.check_output(["pdftotext", "-layout", "-", "-"], input=explanation(name).pdf())
    text = copied.decode().partition("In NumPy")[2].replace("\f", "")
    exec(re.search(r"^(from|import) .*", text, re.DOTALL | re.MULTILINE)[0], pasted := {})
    if name == "linex":
        one = np.ones((1, 1))
        assert pasted["cost_function"](one, 3 * one, one, 0.0) == pytest.approx(np.exp(2) - 3)
    else:
        assert pasted["transform"](np.log(2), shape=1.0, scale=1.0) == pytest.approx(0)


def test_the_listing_says_which_symbols_were_renamed():
    assert "In it, θ is `W`." in " ".join(derive.explain("gaussian", {"W": "theta"}).text().split())
    assert "In it," not in explanation("gaussian").text()


def test_a_notebook_shows_markdown_and_a_console_shows_text():
    steps = explanation("gaussian")
    assert (steps._repr_markdown_(), str(steps)) == (steps.markdown(), steps.text())
    assert all("Generated by derive" in text.splitlines()[0] for text in (steps.latex(), steps.markdown()))


def test_the_manual_builds_as_a_site_with_its_mathematics(root, tmp_path):
    pytest.importorskip("mkdocs")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", str(tmp_path)]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for name in catalog.names():
        page = (tmp_path / "derivations" / name / "index.html").read_text(encoding="utf-8")
        markdown = (root / "docs" / "derivations" / f"{name}.md").read_text(encoding="utf-8")
        assert page.count('class="arithmatex"') == len(formulas(markdown)) > 0, name
        assert "mathjax" in page


@pytest.mark.slow
@needs_tex
def test_every_key_of_the_equations_is_a_label_in_latex(tmp_path):
    explanation = derive.explain("gaussian")
    (tmp_path / "page.tex").write_text(explanation.latex(), encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, capture_output=True, check=True)
    numbers = dict(re.findall(r"newlabel\{gaussian:(.+?)\}\{\{(.+?)\}", (tmp_path / "page.aux").read_text()))
    assert set(numbers) == set(explanation.equations)
    assert numbers["hessian"] == numbers["curvature"] == str(int(numbers["design"]) + 1)


def test_a_docstring_is_narrowed_by_whole_paragraphs():
    code = 'def f():\n    """Short.\n\n    one two three four\n    five six\n    """'
    assert narrowed(code, 20) == code.replace(" four\n    five", "\n    four five")
