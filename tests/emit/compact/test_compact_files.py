"""What a compact file looks like, and which models have none."""

import difflib
import subprocess
import sys

import pytest

from derive import catalog
from derive.errors import SpecError
from tests.artifacts import compiled_once

REFUSED = {"gev": "support that moves", "generalized_pareto": "support", "ridge": "prior", "lasso": "prior"}


def source(spec):
    return compiled_once(spec).source_in("compact")


@pytest.mark.parametrize("name", ["gaussian", "logistic"])
def test_the_plainest_files_have_200_lines_and_cite_the_derivation(name):
    assert source(name).count("\n") <= 200
    assert "of the derivation" in source(name)


@pytest.mark.slow
def test_each_catalog_file_is_short_typed_and_clean(tmp_path):
    for name in set(catalog.names()) - set(REFUSED):
        text = source(name)
        assert text.count("\n") <= 350, name
        assert "import derive" not in text and "from derive" not in text
        (tmp_path / f"{name}.py").write_text(text)
    for command in (["ruff", "check", "--isolated"], ["mypy", "--strict"]):
        run = subprocess.run(
            [sys.executable, "-m", *command, "."], cwd=tmp_path, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout


def test_a_small_change_of_the_formula_is_a_small_diff():
    before, after = (source({"name": "own", "loss": loss}) for loss in ("e^4", "e^4 + e^2/100"))
    added = [line for line in difflib.ndiff(before.split("\n"), after.split("\n")) if line.startswith("+")]
    assert 0 < len(added) <= 10


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        *(pytest.param(*case, marks=pytest.mark.slow) for case in REFUSED.items()),
        ({"loss": "e^2 + abs(e)"}, "kink"),
        (
            {"loss": "e^2", "parameters": {"mu": {"domain": "positive", "link": "identity"}}},
            "out of its domain",
        ),
    ],
)
def test_what_it_cannot_fit_soundly_is_refused_with_the_style_to_use(spec, reason):
    with pytest.raises(SpecError, match=f"(?s){reason}.*--style standalone"):
        compiled_once(spec).module_in("compact")
