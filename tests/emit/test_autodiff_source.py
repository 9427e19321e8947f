"""The files for PyTorch and JAX as text, which needs neither library. tests/emit/autodiff runs them."""

import ast
import builtins
import sys

import pytest

from derive import SpecError, catalog
from derive.emit.code.scopes import global_names
from derive.emit.styles import STYLES
from derive.pipeline import compile_spec
from tests.emit.autodiff.built import REFUSED, artifact
from tests.sweeps import swept


def source(compiled, style):
    return STYLES[style].source(compiled.mathematics, {})


def packages(text):
    statements = [s for s in ast.parse(text).body if isinstance(s, ast.Import | ast.ImportFrom)]
    return {(getattr(s, "module", None) or s.names[0].name).split(".")[0] for s in statements}


@pytest.mark.parametrize("name", swept(name for name in catalog.names() if name not in REFUSED))
def test_an_entry_is_whole_and_imports_only_its_library(name):
    for style in ("torch", "jax"):
        text = source(artifact(name), style)
        assert packages(text) - sys.stdlib_module_names == {style}
        assert global_names(text) <= set(dir(builtins))


@pytest.mark.parametrize("style", ["torch", "jax"])
@pytest.mark.parametrize(("name", "reason"), REFUSED.items())
def test_what_a_library_lacks_is_refused_by_name(name, style, reason):
    with pytest.raises(SpecError, match=reason):
        source(artifact(name), style)


def test_a_parameter_may_have_a_name_that_the_file_uses():
    compiled = compile_spec({"loss": "torch*softplus(valid*e)", "parameters": {"torch": 2, "valid": 3}})
    text = source(compiled, "torch")
    assert "torch: Tensor | float = 2.0" in text and "torch_ = torch" in text
    assert global_names(text) <= set(dir(builtins))
