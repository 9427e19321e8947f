"""Specs typed as options, and what the commands do with a file name or a console that does not suit."""

import os
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner

from derive.cli import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_a_suffix_of_another_format_is_refused(tmp_path):
    result = run("explain", "gaussian", "-o", tmp_path / "x.docx")
    assert result.exit_code == 2
    assert "cannot write .docx: the formats are text, tex, md" in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [["x.txt"], ["x"], ["x.docx", "--format", "text"]])
def test_text_goes_to_any_name_that_asks_for_it(tmp_path, options):
    assert run("explain", "--loss", "e^2", "-o", tmp_path / options[0], *options[1:]).exit_code == 0
    assert (tmp_path / options[0]).read_text(encoding="utf-8").startswith("custom\n======")


def test_a_transform_can_be_typed():
    density = ["explain", "--density", "3/2 - x", "--support", "0,1"]
    assert "--transform" in run(*density).output
    assert "Matching percentiles" in run(*density, "--transform").output
    assert "--transform goes with" in run("explain", "gaussian", "--transform").output


@pytest.mark.parametrize(
    ("options", "data"),
    [
        (["--loss", "c*(e - k)^2", "--data", "c=0,5", "--data", "k"], {"c": ["0", "5"], "k": "real"}),
        (["--family", "quantile", "--data", "tau"], {"tau": "unit"}),
    ],
)
def test_data_columns_can_be_typed(tmp_path, options, data):
    assert run("build", *options, "--style", "linked", "-o", tmp_path).exit_code == 0
    namespace = {}
    exec((tmp_path / "custom.py").read_text(encoding="utf-8"), namespace)
    assert tomllib.loads(namespace["SPEC"])["data"] == data


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--loss", "c*e^2", "--data", "c=postive"], "NAME=SUPPORT"),
        (["--loss", "c*e^2", "--data", "c", "--data", "c=unit"], "gives c twice"),
        (["gaussian", "--data", "sigma"], "--family"),
    ],
)
def test_faulty_data_options_are_refused(options, message):
    result = run("check", *options)
    assert (result.exit_code, message in result.output) == (2, True)


def test_a_console_that_cannot_spell_a_name_is_no_failure(tmp_path):
    command = [sys.executable, "-m", "derive", "explain", "--loss", "e^2", "-o", tmp_path / "żaba.md"]
    done = subprocess.run(command, env={**os.environ, "PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u017caba.md" in done.stdout
    assert (tmp_path / "żaba.md").is_file()
