"""LaTeX to PDF, through a TeX engine that is installed."""

import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from derive.emit.documents.scripts import missing_font, scripts_in

_OPTIONS = ("-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape")
# Each engine's options, and its runs: references to equations are filled in by a second one.
_ENGINES = {
    "pdflatex": (_OPTIONS, 2),
    "xelatex": (_OPTIONS, 2),
    "lualatex": (_OPTIONS, 2),
    "tectonic": ((), 1),
}
_UNICODE_ENGINES = ("xelatex", "tectonic")  # a document switches fonts by XeTeX's classes of characters
_SECONDS = 120
_MISSING_GLYPH = re.compile(r"Missing character: There is no ([^\x00-\x7f])")
_ELSEWHERE = "or ask for the LaTeX source (--format tex) and compile it elsewhere"


def engine_for(latex: str) -> str:
    """Return the first installed engine that can set a document, or raise OSError with what to install."""
    scripts = scripts_in(latex)
    if engine := next(filter(shutil.which, _UNICODE_ENGINES if scripts else _ENGINES), None):
        return engine
    if scripts:
        raise FileNotFoundError(
            f"a PDF with {' and '.join(script.name for script in scripts)} characters needs a Unicode TeX "
            f"engine, and neither {' nor '.join(_UNICODE_ENGINES)} is on the PATH. Install one (on Debian: "
            f"apt install texlive-xetex), {_ELSEWHERE}"
        )
    raise FileNotFoundError(
        f"a PDF needs a TeX engine, and none of {', '.join(_ENGINES)} is on the PATH. Install TeX Live "
        f"(on Debian: apt install texlive-latex-recommended lmodern) or MiKTeX, {_ELSEWHERE}"
    )


def compile_pdf(latex: str, engine: str) -> bytes:
    """Return the PDF of a whole document, or raise OSError with the cause."""
    options, runs = _ENGINES[engine]
    with TemporaryDirectory() as folder:
        source = Path(folder, "derivation.tex")
        source.write_text(latex, encoding="utf-8")
        for _ in range(runs):
            try:
                result = subprocess.run(
                    [engine, *options, source.name],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"{engine} did not finish in {_SECONDS} seconds") from None
            if missing := _MISSING_GLYPH.search(result.stdout + result.stderr):
                raise missing_font(missing[1])
            if result.returncode:
                log = (result.stdout + result.stderr).strip().splitlines() or ["it gave no reason"]
                cause = next((line for line in log if line.startswith(("!", "error"))), log[-1])
                raise OSError(f"{engine} could not compile the derivation: {cause.removeprefix('! ')}")
        return source.with_suffix(".pdf").read_bytes()
