import subprocess
import sys

import pytest

from derive.pipeline import compile_spec


@pytest.mark.parametrize("style", ["torch", "jax"])
def test_files_pass_their_own_tests_and_strict_mypy(tmp_path, style):
    pytest.importorskip(style)
    names = ("student_t", "softmax", "ordered_logit", "exponential_to_normal")
    for name in names:
        artifact = compile_spec(name)
        (tmp_path / f"{name}.py").write_text(artifact.source_in(style), encoding="utf-8")
        (tmp_path / f"test_{name}.py").write_text(artifact.tests_in(style), encoding="utf-8")
    modules = [f"{name}.py" for name in names]
    for command in (["pytest", "-q"], ["ruff", "check", "--isolated"], ["mypy", "--strict", *modules]):
        subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True)
