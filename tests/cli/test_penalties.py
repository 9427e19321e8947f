"""Priors, bounds and cross-validation on the command line and in `derive.fit`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import derive
from derive.generated import gaussian


@pytest.fixture
def table(shell):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "c"])
    frame = frame.assign(y=2 * frame.a - frame.b + rng.normal(size=60), part=["p", "q", "r"] * 20)
    frame.to_csv("t.csv", index=False)
    return frame


def test_cv_picks_saves_and_draws(shell, table):
    options = "--target y --cv part --l1 1,0.1,0.01 --penalty-factor c=0 --bounds b=-0.5,"
    report = shell.json(f"fit gaussian t.csv {options} --save fit.json --plot path.png")
    X, same = table[["a", "b", "c"]], {"penalty_factor": [1, 1, 0], "bounds": ([None, -0.5, None], None)}
    path = derive.fit_path(gaussian, X, table.y, [1, 0.1, 0.01], folds=table.part, **same)
    assert report["path"]["cv_loss"] == pytest.approx(path.cv_loss) and report["l1"] == path.best.l1
    assert list(report["coef"]) == ["a", "b", "c"] and report["coef"]["b"] == -0.5
    np.testing.assert_allclose(derive.load("fit.json").predict(table), path.best.predict(X))
    assert Path("path.png").stat().st_size


def test_cv_alone_takes_five_seeded_folds(shell, table):
    text = shell.run("fit gaussian t.csv --target y --cv --seed 3").stdout
    fit = derive.fit("gaussian", table, target="y", cv=5, seed=3)
    assert "held-out loss" in text and f"l1 = {fit.l1:.6g}, with" in text and len(fit.path.l1) == 50


def test_a_prior_is_typed_beside_a_family(shell, table):
    typed = shell.json('fit --loss "e^2/2" --prior "exp(-k*abs(w))" --param k=6 t.csv --target y')
    assert typed["coef"] == pytest.approx(shell.json("fit gaussian t.csv --target y --l1 0.1")["coef"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--l1 1,2", "goes with --cv"),
        ("--cv 1", "number of folds"),
        ("--cv --solver gd", "--cv does not go with"),
        ("--bounds 0", "LOW,HIGH"),
        ("--penalty-factor d=1", "'d'"),
    ],
)
def test_mistakes_are_named(shell, table, options, message):
    assert message in shell.refusal(f"fit gaussian t.csv --target y {options}")
