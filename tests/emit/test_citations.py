"""Code needs no derivation, and cites one only in the files that are written beside it."""

import inspect
import re

import pytest

import derive
from derive import pipeline

CITATION = r", equation \(\d+\) of the derivation"
SPECS = [{"loss": "e^2"}, {"kind": "transform", "density": "2*x", "support": "unit"}]


def test_a_module_is_built_with_no_steps(monkeypatch):
    monkeypatch.delattr(pipeline.compiling, "model_steps")
    monkeypatch.delattr(pipeline.compiling, "transform_steps")
    model, transform = map(derive.build, SPECS)
    assert model.loss(5, 2) == pytest.approx(9)
    assert transform.cdf(0.5) == pytest.approx(0.25)
    assert model.cost_function.__doc__ == "Return the objective J."


@pytest.mark.parametrize("spec", SPECS)
def test_the_written_file_differs_from_the_built_module_only_in_its_citations(spec):
    artifact = pipeline.compile_spec(spec)
    assert re.search(CITATION, artifact.files()[f"{artifact.spec.name}.py"])
    assert re.sub(CITATION, "", artifact.source) == inspect.getsource(artifact.module)
