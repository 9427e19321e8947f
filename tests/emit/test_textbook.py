"""The textbook style, against the linked one and against values that are known."""

import inspect
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy import integrate, special, stats

from derive import catalog
from tests.steps.derivations import TYPED, artifact
from tests.sweeps import batches, swept
from tests.transforms import compiled

NAMES = [*catalog.names(), *TYPED]
MOST_LINES = {"gaussian": 70, "logistic": 70, "linear_to_normal": 70}
VALUES = {"real": 0.7, "positive": 1.7, "unit": 0.3}
X = np.random.default_rng(0).normal(size=(6, 2))
W, B = np.array([0.4, -0.7]), 0.2


@cache
def textbook(name):
    return artifact(name).module_in("textbook")


def column_in(support):
    """Return six values that lie in a support."""
    if support.kind in ("binary", "signed"):
        return np.array([float(support.low), 1.0] * 3)
    if support.discrete:
        return np.array([0.0, 1, 2, 3, 0, 5])
    return np.linspace(0.1, 0.9, 6) * float(min(support.high, 4))


def keywords(function, values):
    return {name: value for name, value in values.items() if name in inspect.signature(function).parameters}


def call(function, *arguments, **values):
    return function(*arguments, **keywords(function, values))


def check_model(spec, short, full, values):
    y = column_in(spec.support)
    values |= {column.keyword: column_in(column.support) + 5 for column in spec.data[1:]}
    np.testing.assert_allclose(short.prediction(X, W, B), full.prediction(X, W, B), rtol=1e-13)
    for weights in (W, 20 * W[:, np.newaxis]):
        cost, (dW, db) = (call(f, X, y, weights, B, **values) for f in (full.cost_function, full.gradient))
        for target in (y, y[:, np.newaxis]):
            assert call(short.cost_function, X, target, weights, B, **values) == pytest.approx(cost, 1e-12)
            own_dW, own_db = call(short.gradient, X, target, weights, B, **values)
            np.testing.assert_allclose(own_dW, dW, rtol=1e-10, strict=True)
            assert own_db == pytest.approx(db, 1e-10)
    own, expected = (call(module.train, X, y, 3, 1e-6, 0, **values) for module in (short, full))
    np.testing.assert_allclose(np.r_[own], np.r_[expected], rtol=1e-10)


def check_curve(spec, short, full, values):
    y, weights = column_in(spec.support), np.linspace(0.5, 1.5, len(spec.curve.coefficients))
    columns = np.abs(X[:, : len(spec.curve.columns)])
    np.testing.assert_allclose(short.prediction(columns, weights), full.prediction(columns, weights), 1e-12)
    for name in ("cost_function", "gradient"):
        expected = call(getattr(full, name), columns, y, weights, **values)
        for target in (y, y[:, np.newaxis]):
            own = call(getattr(short, name), columns, target, weights, **values)
            np.testing.assert_allclose(own, expected, rtol=1e-10)


def check_ordered(spec, short, full, values):
    problem = (X, np.array([0, 1, 2, 3, 1, 0]), W, np.array([-1.0, 0.2, 3.0]))
    np.testing.assert_allclose(short.prediction(X, *problem[2:]), full.prediction(X, *problem[2:]), 1e-12)
    np.testing.assert_allclose(np.r_[short.gradient(*problem)], np.r_[full.gradient(*problem)], 1e-10)
    own, expected = (module.train(*problem[:2], 3, 0.1, 0) for module in (short, full))
    np.testing.assert_allclose(np.r_[own], np.r_[expected], rtol=1e-10)


def check_classes(spec, short, full, values):
    problem = (X, np.array([0, 1, 2, 2, 1, 0]), np.outer(W, [1, -2, 30]), np.array([-1.0, 0.2, 3.0]))
    np.testing.assert_allclose(short.prediction(X, *problem[2:]), full.prediction(X, *problem[2:]), 1e-12)
    own, expected = (module.train(*problem[:2], 3, 0.1, 0) for module in (short, full))
    np.testing.assert_allclose(np.vstack(own), np.vstack(expected), rtol=1e-10)


def check_transform(spec, short, full, values):
    z = np.array([-4.0, -0.5, 0.3, 4.0])
    if spec.form == "density":
        x = full.inverse(z, **values)
        z = full.transform(x, **values)
    else:
        sample = np.r_[1.0, 1.0, np.random.default_rng(0).lognormal(size=40)]
        x = np.array([0.01, 1.0, 1.3, 50.0])
        z = full.fit(sample, fixed=values).transform(x)
        if spec.form == "map":
            mapped = short.curve(sample, **values)
            values |= {"mu": mapped.mean(), "sigma": mapped.std()}
        values |= {"sample": sample}
    np.testing.assert_allclose(call(short.transform, x, **values), z, rtol=1e-8)
    np.testing.assert_allclose(call(short.inverse, z, **values), x, rtol=1e-8)


@pytest.mark.parametrize("name", swept(NAMES))
def test_it_agrees_with_the_linked_style(name):
    spec = artifact(name).spec
    values = {p.keyword: VALUES[p.domain] for p in spec.parameters if p.value is None}
    check = check_transform
    if hasattr(spec, "predicts"):
        check = check_curve if spec.curve else check_model
    if getattr(spec, "ordered", False):
        check = check_ordered
    if spec.support.kind == "classes":
        check = check_classes
    check(spec, textbook(name), artifact(name).module, values)


@pytest.mark.parametrize("name", swept(catalog.names()))
def test_it_is_short_and_stands_alone(name):
    source = artifact(name).source_in("textbook")
    assert len(source.splitlines()) <= MOST_LINES.get(name, 160)
    assert "MODEL" not in source and "derive." not in source


@pytest.mark.parametrize("names", batches(NAMES))
def test_the_files_pass_ruff_with_no_unused_argument(names, tmp_path, root):
    pytest.importorskip("ruff")
    for name in names:
        (tmp_path / f"{name}.py").write_text(artifact(name).source_in("textbook"), encoding="utf-8")
    options = ["--no-cache", "--config", str(root / "pyproject.toml"), "--extend-select", "ARG"]
    command = [sys.executable, "-m", "ruff", "check", *options, str(tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_keyword_that_changes_nothing_is_left_out():
    assert list(inspect.signature(textbook("gaussian").gradient).parameters) == ["X", "y", "W", "b"]
    assert "sigma" in inspect.signature(textbook("student_t").gradient).parameters


def test_a_column_does_not_broadcast_against_a_flat_target():
    features = np.array([[1], [2], [3]])
    assert textbook("gaussian").cost_function(features, np.array([2, 4, 6]), np.array([[2]]), 0) == 0


def test_the_stable_forms_are_kept():
    rows = np.array([[800.0], [-800.0]]), np.array([0, 1], dtype=np.uint8), np.ones(1), 0.0
    assert textbook("logistic").cost_function(*rows) == 800
    assert textbook("probit").cost_function(*rows) == pytest.approx(-stats.norm.logcdf(-800))


def test_the_slope_has_the_derivations_name_and_sign_in_each_style():
    assert "g = ℓ′(e) = δ tanh" in artifact("log_cosh").explanation.text()
    for style in ("textbook", "linked"):
        assert "    g = delta * np.tanh(e / delta)\n    dW = -(X.T @ g)" in artifact("log_cosh").source_in(
            style
        )


def test_a_transform_takes_a_number_and_refuses_one_outside_its_support():
    assert textbook("linear_to_normal").transform(0.5) == pytest.approx(0.318639363964375, 1e-13)
    with pytest.raises(ValueError, match="support"):
        textbook("linear_to_normal").transform([0.5, 1.5])


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e6])
def test_quadrature_serves_in_any_units(scale):
    keys = {"density": "exp(-cosh(x/s))", "parameters": {"s": "positive"}, "normalize": True}
    module = compiled(support="real", **keys).module_in("textbook")
    z = stats.norm.isf(integrate.quad(lambda t: np.exp(-np.cosh(t)), 1.5, 10)[0] / (2 * special.k0(1)))
    np.testing.assert_allclose(module.transform([-1.5 * scale, 1.5 * scale], s=scale), [-z, z], rtol=1e-8)
    assert module.inverse(z, s=scale) == pytest.approx(1.5 * scale, 1e-8)
