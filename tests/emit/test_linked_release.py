"""A linked file names the release that built it, and under another it says how to build it again."""

import sys
import textwrap

import pytest

import derive
from derive.pipeline.artifact import run_source
from derive.spec.loading import parse_toml
from tests.artifacts import compiled_once


@pytest.mark.parametrize("name", ["logistic", "box_cox"])
def test_another_release_refuses_it_before_any_internal_is_imported(name, monkeypatch):
    artifact, built_by = compiled_once(name), derive.__version__
    source = artifact.source_in("linked")
    monkeypatch.setattr(derive, "__version__", "9.0.0")
    monkeypatch.setitem(sys.modules, "derive.runtime.arrays", None)  # as if that release had moved it
    with pytest.raises(ImportError, match=f"built by derive {built_by}.*under derive 9.0.0.*--style linked"):
        run_source(name, source)
    at_the_top = source.split('"""')[1].split("build it again:")[1]
    assert parse_toml(textwrap.dedent(at_the_top)) == artifact.spec


def test_a_standalone_file_needs_no_release():
    assert "__version__" not in compiled_once("box_cox").source_in("standalone")
