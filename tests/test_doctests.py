"""Every example in a docstring of the package."""

import doctest
import importlib
from pathlib import Path

import pytest
import sympy as sp

import derive
from derive.lowering import rewrite
from derive.lowering.context import Context
from derive.symbolic.intervals import Signs

PACKAGE = Path(derive.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def names_for_rules():
    """What the examples of the rewrite rules take as given."""
    z, a = sp.symbols("z a", real=True)
    at = Context(Signs({}), rewrite.RULES, rewrite.LOG_RULES)
    return {"z": z, "a": a, "k": sp.Symbol("k", positive=True), "at": at}


def test_modules_are_found_at_every_depth():
    assert {"derive.symbolic.calculus", "derive.lowering.rules.sums"} <= set(MODULES)


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_a_module(name):
    given = names_for_rules() if name.startswith("derive.lowering.rules.") else {}
    failed, attempted = doctest.testmod(importlib.import_module(name), extraglobs=given)
    assert attempted and not failed
