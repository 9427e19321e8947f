"""The bundler, on small runtimes written here and on the real one."""

import ast
import re
import textwrap
import warnings
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from derive.emit.code.bundle import standalone
from derive.emit.code.facts import Facts, facts_of
from derive.emit.code.runtime_source import BundleError, Runtime
from derive.emit.code.specialization import specialized
from derive.generated import gamma_to_normal, logistic
from derive.pipeline.artifact import run_source

LINKED = '''"""A module."""

from derive.runtime.a import first
from derive.runtime.deep.b import second

__all__ = ["both"]


def both():
    return first(), second()
'''
FIRST = "def first():\n    return 1\n"
SECOND = "def second():\n    return 2\n"


def bundled(a=FIRST, b=SECOND, c=""):
    texts = {"derive.runtime.a": a, "derive.runtime.deep.b": b, "derive.runtime.c": c}
    return standalone(LINKED, Runtime(texts))


def run(source):
    namespace = {}
    exec(source, namespace)
    return namespace


def test_private_names_that_clash_take_their_modules_name():
    template = "_SIZE = {}\ndef _get():\n    return len('é_SIZE') * _SIZE\ndef {}():\n    return _get()\n"
    names = run(bundled(template.format(1, "first"), template.format(10, "second")))
    assert names["both"]() == (6, 60)
    assert (names["_a_SIZE"], names["_deep_b_get"]()) == (1, 60)


def test_each_module_is_read_with_its_own_imports():
    a = "from derive.runtime.c import value as given\ndef first():\n    return given\n"
    source = bundled(a, SECOND + "value = 'unused'\n", "value = 7\n")
    assert run(source)["both"]() == (7, 2)
    assert "unused" not in source


def test_a_name_is_followed_through_a_module_that_only_imports_it():
    assert run(bundled(a="from derive.runtime.c import first\n", c=FIRST))["both"]() == (1, 2)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ("n = 1\nfirst = lambda: n", "n = 2\nsecond = lambda: n", "n is taken by both .*a and .*deep.b"),
        ("both = 1\nfirst = lambda: both", SECOND, "both is taken by .* the emitted module"),
        ("from math import e\nfirst = lambda: e", "e = 2\nsecond = lambda: e", "e is taken by .* math"),
        ("first = lambda: abs(1)", "abs = 2\nsecond = lambda: abs", "abs is taken by both builtins"),
        ("_n = 1\nfirst = lambda _n=_n: _n", "_n = 2\nsecond = lambda: _n", "_n as both a local"),
        ("from derive.runtime import c\nfirst = lambda: c.n", SECOND, "no module derive.runtime"),
        ("first = lambda: second", SECOND, "neither defines second"),
        ("def first():\n    from derive.runtime.c import n", SECOND, "inside a definition"),
    ],
)
def test_what_one_namespace_cannot_hold_is_refused(a, b, message):
    with pytest.raises(BundleError, match=message):
        bundled(a, b)


def test_a_template_cannot_call_a_name_that_two_modules_define():
    with pytest.raises(BundleError, match="first is defined in both"):
        Runtime({"derive.runtime.a": FIRST, "derive.runtime.b": FIRST}).home("first")


@pytest.mark.parametrize(
    ("module", "functions", "internal", "result"),
    [
        (logistic, "prediction cost_function gradient train loss loss_hessian", "exact_rows", "Fit"),
        (gamma_to_normal, "transform inverse log_jacobian pdf cdf sample", "TRANSFORM", "FittedTransform"),
    ],
)
def test_modules_export_their_public_names(module, functions, internal, result):
    assert {"SPEC", "fit", "from_json", *functions.split()} <= set(module.__all__)
    assert not {internal, "np", "MODEL"} & set(module.__all__)
    names = run(standalone(Path(module.__file__).read_text(encoding="utf-8")))
    classes = {result, "FitWarning", "ConvergenceWarning", "CollinearityWarning"}
    assert set(names["__all__"]) == {*module.__all__, *classes}
    assert set(names["__all__"]) <= set(names)


def test_an_inner_class_keeps_only_the_methods_that_the_file_names():
    inner = (
        "_LOW = 1\n_HIGH = 2\n\n\ndef _costly():\n    return 0\n\n\nclass Part:\n"
        '    """A part."""\n\n'
        "    def used(self):\n        return getattr(self, 'indirect')() + _LOW\n\n"
        "    # Nothing calls this.\n    @property\n    def idle(self):\n        return _costly()\n\n"
        "    def indirect(self):\n        return _HIGH\n"
    )
    first = "from derive.runtime.solvers.part import Part\ndef first():\n    return Part().used()\n"
    texts = {"derive.runtime.a": first, "derive.runtime.deep.b": SECOND, "derive.runtime.solvers.part": inner}
    source = standalone(LINKED, Runtime(texts))
    assert run(source)["both"]() == (3, 2) and "_LOW = 1\n_HIGH = 2\n" in source
    assert not any(word in source for word in ("idle", "_costly", "Nothing calls"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if model.curve is None:\n    return 1\nreturn 2", "return 1"),
        ("if model.curve and x:\n    x = 0\nelif x:\n    x = 1\nreturn x", "if x:\n    x = 1\nreturn x"),
        ("bent = x * x\nreturn bent if model.curve else x", "return x"),
        ("is_plain = not model.curve\nreturn x if is_plain and x > 0 else 0", "return x if x > 0 else 0"),
        ("for edge in model.edges:\n    x += edge\nreturn x", "return x"),
        ("if x or model.prior:\n    return 1\nreturn 2", None),
        ("x += 1\nif model.curve:\n    yield x", None),  # it must stay a generator
        ("if model.curve:\n    y = 1\nif x:\n    return y", None),  # y would become a global
    ],
)
def test_a_branch_that_the_model_rules_out_is_left_out(source, expected):
    def function(body):
        return "def f(model, x):\n" + textwrap.indent(body, "    ")

    facts = Facts(frozenset({"model.curve", "model.edges"}))
    assert specialized(function(source), facts) == function(expected or source)


SAMPLE = ["logistic", "focal"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in SAMPLE else pytest.mark.slow)
        for name in [*SAMPLE, "poisson", "gaussian", "lasso", "huber", "quantile", "gev", "ordered_probit"]
    ],
)
def test_a_standalone_file_fits_as_the_whole_runtime_does(name):
    linked = import_module(f"derive.generated.{name}")
    alone = run_source(name, standalone(Path(linked.__file__).read_text(encoding="utf-8")))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    y = X[:, 0] + rng.gumbel(size=80)
    y = (
        np.digitize(y, [0.5] if name in SAMPLE else [0, 1])
        if name in [*SAMPLE, "poisson", "ordered_probit"]
        else y
    )
    for options in (
        {},
        {"l1": 0.02, "offset": X[:, 1] / 9},
        {"l2": 0.1, "penalty_factor": {"x1": 3}, "cov": "HC3"},
        {"bounds": (-0.1, None), "fixed": {"x2": 0.1}},
        {"cluster": np.arange(80) % 9, "sample_weight": np.arange(80) % 3},
    ):
        with warnings.catch_warnings(action="ignore"):  # the summary lists them
            ours, theirs = (each.from_json(each.fit(X, y, **options).to_json()) for each in (alone, linked))
        assert ours.to_json() == theirs.to_json() and ours.summary() == theirs.summary()
        np.testing.assert_array_equal(*(fit.predict(X, offset=X[:, 1]) for fit in (ours, theirs)))


# Attributes that several classes have, where all mean the same thing or the fact says whose it is.
SHARED_ATTRIBUTES = {
    "likelihood": {"Model", "Problem"},
    "has_remainder": {"Penalty", "TotalPenalty"},
    "prior": {"Layout", "Model", "Penalty", "PriorPenalty"},
    "is_quadratic": {"CurveProblem", "Problem"},
    "params_note": {"Fit", "FitRequest"},
    "has_class_scores": {"Fit", "Model"},
    "atoms": {"Model", "RowKernels"},
    "has_eta": {"Predictors", "Problem"},
}


def test_no_other_attribute_bears_the_name_of_a_fact(root):
    owners = defaultdict(set)
    for path in root.glob("derive/runtime/**/*.py"):
        for kind in (
            node for node in ast.parse(path.read_text("utf-8")).body if isinstance(node, ast.ClassDef)
        ):
            names = re.findall(
                r"(?m)^    (?:def )?(\w+)[:(]|self\.(\w+)(?:, self\.\w+)* = ", ast.unparse(kind)
            )
            for name in names:
                owners["".join(name)].add(kind.name)
    facts = facts_of(ast.parse("MODEL = Model(support=Support())"))
    bare = {end.removesuffix("()") for end in facts.false | facts.true if "." not in end}
    assert {name: owners[name] for name in bare if len(owners[name]) > 1} == SHARED_ATTRIBUTES
