import ast
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import derive
from derive.emit.code.bundle import standalone
from derive.emit.code.runtime_source import installed_runtime
from derive.emit.code.scopes import defined_names
from derive.pipeline import compile_spec
from tests.formulas import TYPED, artifact

# Names that the emitted code has uses of its own for.
AWKWARD = ["np", "special", "len", "float", "loss", "MODEL", "e_squared", "lambda", "E", "l", "σ", "eta"]
AWKWARD_LOSS = {
    "name": "awkward",
    "title": '''Quotes """ and \\N{BULLET} and {{ braces }} \\''',
    "loss": " + ".join(f"{name}*erf(e/{k})^2" for k, name in enumerate(AWKWARD, 1)),
    "parameters": dict.fromkeys(AWKWARD, 1),
}


def run(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_users_names_capture_nothing_and_their_text_stays_text():
    from scipy.special import erf

    module = derive.build(AWKWARD_LOSS)
    keywords = {f"{name}_" if name in ("lambda", "eta") else name: k for k, name in enumerate(AWKWARD, 1)}
    expected = sum(k * erf(2 / k) ** 2 for k in keywords.values())
    assert module.loss(3, 1, **keywords) == pytest.approx(expected)
    assert module.cost_function([[1]], [3], [1], 0, **keywords) == pytest.approx(expected)
    assert len(module.train([[1], [-1]], [1, -1], 3, 0.01, 0, **keywords)[2]) == 3
    assert module.MODEL.title == AWKWARD_LOSS["title"]
    assert module.MODEL.title in module.__doc__


def test_estimated_parameters_may_have_awkward_names_too():
    spec = {"noise": "phi((e - order)/np)/np", "parameters": {"np": "positive", "order": 0}}
    fit = derive.build(spec).fit(np.empty((4, 0)), [1, 1, 3, 3])
    assert fit.params == pytest.approx({"np": 1, "order": 0})


def test_a_standalone_file_fits_where_neither_sympy_nor_derive_can_be_imported(tmp_path):
    (tmp_path / "gumbel.py").write_text(standalone(artifact("gumbel").source), encoding="utf-8")
    script = """
import sys
sys.modules.update(dict.fromkeys(["derive", "sympy", "mpmath", "jinja2", "pandas"]))
import numpy as np, gumbel
rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 2))
fit = gumbel.from_json(gumbel.fit(X, X @ [2, -1] + 5 + rng.gumbel(scale=3, size=len(X))).to_json())
assert fit.converged and fit.summary()
print(fit.intercept, *fit.coef, fit.params["s"])
"""
    np.testing.assert_allclose(
        np.array(run("-c", script, cwd=tmp_path).split(), float), [5, 2, -1, 3], atol=0.08
    )


@pytest.mark.slow
def test_emitted_files_pass_ruff_and_mypy(tmp_path, root):
    bundled = [
        compile_spec(AWKWARD_LOSS),
        *map(artifact, ["logistic", "gumbel", "softmax", "gamma_to_normal", "yeo_johnson", "empirical"]),
    ]
    for each in bundled:
        (tmp_path / f"{each.spec.name}.py").write_text(standalone(each.source), encoding="utf-8")
    for name in TYPED:
        (tmp_path / f"linked_{name}.py").write_text(artifact(name).source, encoding="utf-8")
    checked = [f"{each.spec.name}.py" for each in bundled]
    run("-m", "ruff", "check", "--isolated", "--no-cache", *checked, cwd=tmp_path)
    run("-m", "ruff", "check", "--config", root / "pyproject.toml", "--no-cache", tmp_path, cwd=root)
    run("-m", "mypy", "--disallow-untyped-defs", *checked, cwd=tmp_path)


@pytest.mark.slow
def test_short_files_pass_strict_mypy_and_the_default_lint(tmp_path, root):
    for name in ("student_t", "softmax", "ordered_logit", "michaelis_menten", "box_cox"):
        for style in ("textbook", "compact", "linked"):
            (tmp_path / f"{name}_{style}.py").write_text(
                compile_spec(name).source_in(style), encoding="utf-8"
            )
    run("-m", "ruff", "check", "--isolated", "--no-cache", cwd=tmp_path)
    options = ["--strict", "--config-file=", "--follow-imports=silent", "--cache-dir", tmp_path / "cache"]
    run("-m", "mypy", *options, *tmp_path.glob("*.py"), cwd=root)


def test_no_value_is_named_after_its_operation_alone(root):
    for path in (root / "generated").glob("*.py"):
        assert not re.search(r"\b(product|total|ratio)(_\d+)? = ", path.read_text(encoding="utf-8")), (
            path.name
        )


def test_the_runtime_can_share_one_namespace_with_any_emitted_module(root):
    def names(tree):
        return {name for statement in tree.body for name in defined_names(statement)}

    defined = (name for module in installed_runtime().modules.values() for name in module.definitions)
    counts = Counter(name for name in defined if not name.startswith("_"))  # the bundler renames the others
    emitted = (names(ast.parse(path.read_bytes())) for path in (root / "generated").glob("*.py"))
    counts.update(set().union(*emitted))
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize(
    ("name", "solvers"),
    [
        ("logistic", {"Newton"}),
        ("gaussian", {"Newton", "LeastSquares"}),
        ("quantile", {"Newton", "InteriorPoint", "Hinges", "Breakpoints"}),
    ],
)
@pytest.mark.slow
def test_a_standalone_file_holds_only_the_solvers_that_its_model_can_reach(name, solvers):
    source = standalone(artifact(name).source)
    classes = {node.name for node in ast.parse(source).body if isinstance(node, ast.ClassDef)}
    assert classes & {"Newton", "LeastSquares", "InteriorPoint", "Hinges", "Breakpoints"} == solvers
    assert ("def nonsmooth_covariance" in source) == ("Hinges" in solvers)
    assert ("def least_squares_covariance" in source) == ("LeastSquares" in solvers)


def test_a_standalone_logistic_file_holds_nothing_for_other_kinds_of_model():
    source = standalone(artifact("logistic").source)
    defined = {node.name for node in ast.walk(ast.parse(source)) if hasattr(node, "name")}
    of_others = {"Multistart", "trimmed_starts", "adaptive_nodes", "count_quantiles", "CurveStage"}
    assert not defined & {*of_others, "with_scaled_settings", "bias_shift", "steep_tail", "of_eta_alone"}
    assert not defined & {"Chain", "compose", "Curve", "Prior", "Factored", "reweighted_terms"}
    assert len(source.splitlines()) <= 7000
