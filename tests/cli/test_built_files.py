import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from derive.cli import main
from derive.emit.built_files import style_of
from derive.emit.styles import STYLES
from derive.pipeline import compile_spec


@pytest.fixture
def build(tmp_path):
    return lambda *options: CliRunner().invoke(main, ["build", "poisson", "-o", str(tmp_path), *options])


def test_formats_choose_the_files(build, tmp_path):
    wrong = build("--formats", "py,pdf")
    assert wrong.exit_code == 2 and "--formats has 'pdf'" in wrong.stderr
    assert build("--formats", "md, tex").exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["poisson.md", "poisson.tex"]
    assert build("--formats", "md", "--check").exit_code == 0


def test_each_style_is_known_by_its_file():
    artifact = compile_spec("poisson")
    assert [style_of(artifact.source_in(style)) for style in STYLES] == list(STYLES)


def test_one_style_replaces_another_only_by_force(build, tmp_path):
    build("--style", "textbook")
    before = (tmp_path / "poisson.py").read_text()
    refused = build()
    assert refused.exit_code == 2 and "is in the textbook style, not standalone" in refused.stderr
    assert (tmp_path / "poisson.py").read_text() == before
    forced = build("--force")
    lines = (tmp_path / "poisson.py").read_text().splitlines()
    model = int(re.search(r"the first (\d+) are the model", forced.stdout)[1])
    assert f"{len(lines):,} lines" in forced.stdout and "--style compact" in forced.stdout
    assert "derive's runtime" in lines[model + 1]


def test_the_drift_check_sees_through_a_formatter_and_not_through_an_edit(build, tmp_path):
    options = ("--style", "linked", "--formats", "py")
    build(*options)
    path = tmp_path / "poisson.py"
    built = path.read_text()
    layout = ["--line-length", "60", "--config", "format.quote-style='single'"]
    subprocess.run([sys.executable, "-m", "ruff", "format", "--isolated", *layout, path], check=True)
    assert path.read_text() != built
    assert build(*options, "--check").exit_code == 0
    for edit in ("np.expm1(", "np.exp(("):
        path.write_text(built.replace("np.exp(", edit, 1))
        assert build(*options, "--check").exit_code == 1


@pytest.mark.parametrize(
    ("spec", "styles"),
    [("poisson", ["compact", "textbook"]), pytest.param("gev", ["textbook"], marks=pytest.mark.slow)],
)
def test_only_the_styles_that_a_model_has_are_suggested(tmp_path, spec, styles):
    result = CliRunner().invoke(main, ["build", spec, "-o", str(tmp_path), "--formats", "py"])
    assert re.findall(r"--style (\w+)", result.stdout) == styles
