import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from derive import __version__, catalog
from derive.cli import main


@pytest.fixture
def derive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_demo(derive, tmp_path):
    result = derive("demo", "-o", "out")
    assert result.exit_code == 0
    # R's lm(foodexp ~ income, engel), and MASS::boxcox on income.
    assert "foodexp = 147.4754 + 0.485178 * income" in result.stdout
    assert "lam = -0.3745" in result.stdout
    for name in ("gaussian_textbook.py", "gaussian.py", "gaussian.tex", "gaussian.md"):
        assert (tmp_path / "out" / name).is_file() and str(tmp_path / "out" / name) in result.stdout
    assert all(path.read_text().count("\n") < 350 for path in (tmp_path / "out").glob("*.py"))


def test_list(derive):
    entries = json.loads(derive("list", "--json").stdout)
    assert sorted(entry["name"] for entry in entries) == catalog.names()
    assert {"name": "poisson", "kind": "model", "title": "Poisson regression"} in entries
    assert "empirical" in derive("list").stdout


def test_version_and_an_example_in_each_help(derive):
    assert __version__ in derive("--version").stdout
    for name in main.commands:
        assert f"derive {name}" in derive(name, "--help").stdout.partition("Example")[2]


def test_build_and_its_drift_check(derive, tmp_path):
    build = ("build", "--loss", "abs(e)^p", "--param", "p=1.5", "--name", "power", "-o", "out")
    assert derive(*build, "--check").exit_code == 1
    assert not (tmp_path / "out").exists()
    assert derive(*build).exit_code == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["power.md", "power.py", "power.tex"]
    assert derive(*build, "--check").exit_code == 0
    with (tmp_path / "out" / "power.py").open("a") as file:
        file.write("# edited\n")
    drift = derive(*build, "--check")
    assert drift.exit_code == 1 and "power.py" in drift.stderr
    assert derive(*build).exit_code == derive(*build, "--check").exit_code == 0


def test_build_leaves_a_file_of_the_users_alone(derive, tmp_path):
    (tmp_path / "huber.md").write_text("My notes")
    result = derive("build", "huber", "-o", ".")
    assert result.exit_code == 2 and "huber.md was not written by derive" in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("huber.md", "My notes")]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["build", "huber", "bad.toml", "-o", "out"], "bad.toml, `loss`, column 2"),
        (["build", "huber", "huber", "-o", "out"], "two specs are named huber"),
        (["build", "huber", "-o", "bad.toml/out"], "bad.toml"),
        (["build", "-o", "out"], "give either a SPEC"),
        (["build", "huber", "--loss", "e^2", "-o", "out"], "give either a SPEC"),
        (["explain", "huber", "--param", "delta=2"], "--param goes with"),
        (["explain", "--loss", "c*e^2", "--param", "c"], "NAME=VALUE"),
        (["explain", "huber", "--format", "pdf"], "-o FILE"),
        (["check", "--noise", "exp(-abs(e))"], "mass is 2"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(derive, tmp_path, arguments, words):
    (tmp_path / "bad.toml").write_text('loss = "2e"')
    result = derive(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bad.toml"]


def test_explain_chooses_the_format_by_the_suffix(derive, tmp_path):
    assert derive("explain", "huber", "-o", "huber.tex").exit_code == 0
    assert "\\documentclass" in (tmp_path / "huber.tex").read_text()
    fragment = derive("explain", "huber", "--format", "tex", "--fragment", "--symbol", "W=theta").stdout
    assert "\\theta" in fragment and "\\documentclass" not in fragment


def test_check_passes_and_fails(derive):
    good = derive("check", "--noise", "phi(e/s)/s*2*Phi(e/s)", "--param", "s=positive")
    assert good.exit_code == 0 and "mass" in good.stdout
    bad = derive("check", "--loss", "e^2 + sin(exp(e))")
    assert bad.exit_code == 1 and "FAILED" in bad.stdout


def test_a_pasted_derivation_is_held_to_its_spec_and_keeps_its_labels(shell):
    shell.write("own.toml", 'loss = "log(cosh(e/c))"\n[parameters]\nc = { domain = "positive", value = 1 }\n')
    shell.run("explain own.toml -o own.tex --fragment")
    shell.run("explain own.toml -o own.tex --fragment --check")
    before = Path("own.tex").read_text(encoding="utf-8")
    shell.write("own.toml", Path("own.toml").read_text().replace("value = 1", "value = 2"))
    assert "differs" in shell.run("explain own.toml -o own.tex --fragment --check", status=1).stderr
    assert Path("own.tex").read_text(encoding="utf-8") == before
    shell.run("build own.toml -o out --fragment --formats tex")
    for text in (before, Path("out/own.tex").read_text(encoding="utf-8")):
        assert r"\label{own:cost}" in text


def test_a_build_takes_the_options_of_explain(shell):
    options = "--lang zh --notation bishop --sections gradient"
    shell.run(f"build logistic -o out --style textbook {options}")
    shell.run(f"explain logistic -o out/logistic.md {options} --check")
