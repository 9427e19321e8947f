"""The pytest file of a built module passes as it is built, and fails once the module is damaged."""

import importlib.util
import subprocess
import sys
from functools import cache

import mpmath
import pytest
from click.testing import CliRunner

from derive import AccuracyWarning
from derive.cli import main
from derive.pipeline import compile_spec
from derive.verify.expected.numbers import settled

TWO_OUTPUTS = {
    "name": "two_outputs",
    "loss": "(y - mu)^2/sigma^2 + 2*log(sigma)",
    "predicts": ["mu", "sigma"],
    "parameters": {"mu": "real", "sigma": "positive"},
}
NETWORK = {"name": "network", "family": "logistic", "hidden": ["tanh(z)", "max(0, z)"]}
TYPED = {spec["name"]: spec for spec in (TWO_OUTPUTS, NETWORK)}
KINDS = ["logistic", "softmax", "ordered_logit", "michaelis_menten", "two_outputs", "box_cox", "empirical"]


@cache
def built(name, style):
    artifact = compile_spec(TYPED.get(name, name))
    return artifact.source_in(style), artifact.tests_in(style)


def outcomes(folder, name, source, tests):
    """Run a file's tests in this process, and return whether each passed in all its cases."""
    (folder / f"{name}.py").write_text(source, encoding="utf-8")
    (folder / f"test_{name}.py").write_text(tests, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("emitted_tests", folder / f"test_{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    def passes(test):
        tables = [mark.args[1] for mark in test.pytestmark if mark.name == "parametrize"]
        try:
            for case in tables[0] if tables else [()]:
                test(*case)
        except AssertionError:
            return False
        return True

    return {key[5:]: passes(getattr(module, key)) for key in dir(module) if key.startswith("test_")}


@pytest.mark.parametrize("name", [*KINDS, "network"])
def test_each_kind_passes_in_the_textbook_style(tmp_path, name):
    found = outcomes(tmp_path, name, *built(name, "textbook"))
    assert len(found) >= 2 and all(found.values())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*rows are too few")  # as the emitted file does under pytest
@pytest.mark.parametrize("style", ["linked", "compact"])
@pytest.mark.parametrize("name", [*KINDS, "quantile", "binomial", "gamma_to_normal"])
def test_each_kind_passes_with_its_fit(tmp_path, name, style):
    if (name, style) == ("two_outputs", "compact"):
        pytest.skip("the compact style has one predicted parameter")
    found = outcomes(tmp_path, name, *built(name, style))
    assert "fit" in found and all(found.values())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "style", "old", "new", "failing"),
    [
        ("logistic", "textbook", "terms.mean()", "terms.sum()", "cost_function"),
        ("logistic", "textbook", "/ len(g)", "/ (len(g) - 1)", "gradient"),
        ("logistic", "textbook", "np.logaddexp(0, ", "(lambda t: np.log(1 + np.exp(t)))(", "cost_function"),
        ("logistic", "linked", "l2: float = 0.0", "l2: float = 0.01", "fit"),
        ("logistic", "compact", "sign = 2 * y - 1", "sign = 2.001 * y - 1", "derivatives"),
        ("michaelis_menten", "textbook", "G[:, 1] = -", "G[:, 1] = ", "gradient"),
        ("ordered_logit", "textbook", "by_cut.mean(", "by_cut.sum(", "gradient"),
        ("box_cox", "textbook", "(lam - 1)", "lam", "log_slope"),
    ],
)
def test_a_damaged_module_fails(tmp_path, name, style, old, new, failing):
    source, tests = built(name, style)
    assert old in source
    assert not outcomes(tmp_path, name, source.replace(old, new), tests)[failing]


def test_a_formula_with_no_optimum_is_said_to_leave_fit_untested():
    artifact = compile_spec({"name": "flat", "loss": "max(0, abs(e) - 1000)"})
    with pytest.warns(AccuracyWarning, match="leave out `fit`"):
        tests = artifact.tests_in("linked")
    assert "def test_fit" not in tests and "def test_loss" in tests


@pytest.mark.slow
def test_the_command_writes_tests_that_run_without_derive(tmp_path):
    command = ["build", "poisson", "--tests", "--formats", "py", "-o", str(tmp_path)]
    assert CliRunner().invoke(main, command).exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["poisson.py", "test_poisson.py"]
    assert CliRunner().invoke(main, [*command, "--check"]).exit_code == 0
    (tmp_path / "conftest.py").write_text(
        "import sys\nsys.modules.update(derive=None, mpmath=None, sympy=None)\n"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--isolated", "test_poisson.py"], cwd=tmp_path, check=True
    )


def test_an_expected_value_keeps_a_term_that_low_precisions_all_lose():
    size = mpmath.mpf(10) ** 200  # as a dispersion is at a score of 460
    assert settled(lambda: [size * mpmath.log(size / (size + 3))]) == pytest.approx([-3])
