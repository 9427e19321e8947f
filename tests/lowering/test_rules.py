import doctest

import pytest
import sympy as sp

from derive.lowering import rewrite
from derive.lowering.context import Context
from derive.lowering.rules import factoring, logarithms, products, sums
from derive.symbolic import calculus, logs
from derive.symbolic.intervals import Signs


@pytest.mark.parametrize(
    "module", [products, logarithms, sums, factoring, calculus, logs], ids=lambda m: m.__name__
)
def test_the_example_of_each_rule(module):
    symbols = {
        "z": sp.Symbol("z", real=True),
        "a": sp.Symbol("a", real=True),
        "k": sp.Symbol("k", positive=True),
    }
    at = Context(Signs({}), rewrite.RULES, rewrite.LOG_RULES)
    failed, attempted = doctest.testmod(module, extraglobs={**symbols, "at": at})
    assert attempted and not failed
