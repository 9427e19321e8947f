"""The programs that read a derivation, and what the tests of a sample and of the whole catalog ask of it."""

import json
import re
import shutil
import subprocess
import warnings
from functools import cache
from zipfile import ZipFile

import pytest

from derive.emit.documents.explanation import Explanation
from derive.languages import language
from tests.steps.derivations import artifact

# What Chinese textbooks leave in Latin letters, and the functions that a formula calls by their typed names.
LATIN_TERMS = {
    "gompertz",
    *("box", "cox", "huber", "johnson", "lasso", "levenberg", "linex", "logit", "marquardt", "numpy"),
    *("probit", "sigmoid", "softmax", "t", "tukey", "tweedie", "yeo"),
    *("e", "em", "m"),
    *("besseli", "besselk", "erfcx", "gammainc", "gammaincc", "voigt", "zeta"),
}
_MATHEMATICS = re.compile(r"\$\$.*?\$\$|\$[^$]+\$", re.DOTALL)


def output_of(*command, text=None, folder=None):
    result = subprocess.run(command, input=text, cwd=folder, capture_output=True, timeout=300)
    assert result.returncode == 0, result.stderr.decode() + result.stdout.decode()[-2000:]
    return result.stdout


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def skip_without_font(code):
    if not output_of("fc-list", f":lang={code}"):
        pytest.skip(f"no font is installed for {code}")


@cache
def chinese(name):
    return Explanation(artifact(name).steps, artifact(name).source_in("textbook"), language("zh"))


def english_words(markdown):
    """Return the Latin words of a derivation that are neither code, nor symbols, nor accepted terms."""
    text = re.sub(r"<!--.*?-->|<div id=.*?div>|`[^`]+`", "", markdown.partition("```")[0])
    in_formulas = re.findall(r"\\text\{([^}]*)\}", text)
    words = re.findall("[a-z]+", " ".join([_MATHEMATICS.sub(" ", text), *in_formulas]).lower())
    return set(words) - LATIN_TERMS


def formula_counts(markdown):
    """Return the numbers of displays and of all formulas."""
    found = _MATHEMATICS.findall(markdown.partition("```")[0])
    return sum(formula.startswith("$$") for formula in found), len(found)


def word_formula_counts(markdown, folder):
    """Return the same numbers for Word's native equations. Pandoc warns of one that it leaves as TeX."""
    output_of("pandoc", "--fail-if-warnings", "-o", "out.docx", text=markdown.encode(), folder=folder)
    with ZipFile(folder / "out.docx") as document:
        xml = document.read("word/document.xml").decode()
    return xml.count("<m:oMathPara>"), xml.count("<m:oMath>")


def through_typst(markdown, folder):
    """Return the PDF that Typst makes of pandoc's conversion."""
    if b"typst" not in output_of("pandoc", "--list-output-formats"):
        pytest.skip("pandoc writes Typst from release 3.1.2 on")
    output_of("pandoc", "--fail-if-warnings", "-o", "out.typ", text=markdown.encode(), folder=folder)
    output_of("typst", "compile", "out.typ", folder=folder)
    return (folder / "out.pdf").read_bytes()


def xelatex_complaints(latex, folder):
    (folder / "main.tex").write_text(latex, encoding="utf-8")
    command = ["xelatex", "-interaction=nonstopmode", "-no-pdf", "main.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, timeout=120).stdout.decode(
        errors="replace"
    )
    assert "Output written" in log
    return re.findall(r"^(?:!|Overfull|Missing character).*", log, re.MULTILINE)


def pdf_text(pdf):
    return output_of("pdftotext", "-layout", "-", "-", text=pdf).decode()


def run_notebook(notebook):
    """Run the code cells in order, with any warning as an error, and return what they define."""
    matplotlib = pytest.importorskip("matplotlib")
    matplotlib.use("Agg")
    defined = {}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
        for cell in json.loads(notebook)["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), defined)
    defined["plt"].close(defined["figure"])
    return defined
