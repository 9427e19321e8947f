"""LaTeX to PDF, through a TeX engine that is installed."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

_OPTIONS = ("-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape")
# Each engine's options, and its runs: references to equations are filled in by a second one.
_ENGINES = {
    "pdflatex": (_OPTIONS, 2),
    "xelatex": (_OPTIONS, 2),
    "lualatex": (_OPTIONS, 2),
    "tectonic": ((), 1),
}
_SECONDS = 120


def compile_pdf(latex: str) -> bytes:
    """Return the PDF of a whole document, or raise OSError with the cause."""
    engine = next(filter(shutil.which, _ENGINES), None)
    if engine is None:
        raise FileNotFoundError(
            f"a PDF needs a TeX engine, and none of {', '.join(_ENGINES)} is on the PATH. Install TeX Live "
            "(on Debian: apt install texlive-latex-recommended lmodern) or MiKTeX, or ask for the LaTeX "
            "source (--format tex) and compile it elsewhere"
        )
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
                    errors="replace",
                    timeout=_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"{engine} did not finish in {_SECONDS} seconds") from None
            if result.returncode:
                log = (result.stdout + result.stderr).strip().splitlines() or ["it gave no reason"]
                cause = next((line for line in log if line.startswith(("!", "error"))), log[-1])
                raise OSError(f"{engine} could not compile the derivation: {cause.removeprefix('! ')}")
        return source.with_suffix(".pdf").read_bytes()
