"""A hint names the remedy that works, and a function that users expect is there."""

import pytest
import sympy as sp

from derive import SpecError
from derive.spec.loading import load

FOCAL = "-y*(1 - p)^2*log(p) - (1 - y)*p^2*log(1 - p)"


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("abs(y - mu)/y", '{"loss": ...}'),
        ("e^2", "--loss"),
        ("my loss (1).toml", "`derive list`"),
        ({"loss": "(y_true - mu)^2"}, "the target is called `y`"),
        ({"loss": "(y - yhat)^2"}, "the prediction is called `mu`"),
        ({"loss": "e^2 + y_pred"}, "the prediction is called `mu`"),
        ({"loss": FOCAL}, "the prediction is called `mu`"),
        ({"loss": FOCAL, "parameters": {"p": "unit"}}, "rename it: the prediction is called `mu`"),
        ({"loss": FOCAL, "predicts": "p", "parameters": {"p": "unit"}}, "rename `p`"),
        ({"loss": "abs(r)"}, "is called `e`"),
        ({"noise": "exp(-x^2/2)"}, "is called `e`"),
        ({"density": "3/2 - x"}, "--transform"),
        ({"density": "3/2 - y", "kind": "transform"}, "is called `x`"),
        ({"loss": "abs(e)^p"}, "declare it under [parameters], or in `data`"),
        ({"loss": "abs(e)^p", "parameters": {"p": "positive"}}, "value = ..."),
        ({"loss": "delat*e^2", "parameters": {"delta": 1}}, "did you mean `delta`"),
        ({"loss": "e^2", "version": "1"}, "version = 1, with no quotes"),
        ({"loss": "e^2", "version": 2}, "upgrade derive"),
    ],
)
def test_the_hint_is_the_remedy(source, hint):
    with pytest.raises(SpecError) as caught:
        load(source)
    assert hint in caught.value.hint


@pytest.mark.parametrize(
    ("loss", "values"),
    [("where(e > 0, e^2, -3*e)", [6, 0.25, 9]), ("clip(e, -1, 2)", [-1, 0.5, 2]), ("relu(e)", [0, 0.5, 3])],
)
def test_numpy_s_ways_to_write_cases(loss, values):
    spec = load({"loss": loss})
    assert [float(spec.formula.expr.subs(spec.e, sp.S(e))) for e in (-2, 0.5, 3)] == values


@pytest.mark.parametrize(
    ("loss", "message"), [("where(e, 1, 2)", "a comparison is needed"), ("clip(e, 1)", "three arguments")]
)
def test_their_arguments_are_checked(loss, message):
    with pytest.raises(SpecError, match=message):
        load({"loss": loss})


def test_a_notebook_shows_the_message_and_no_frames():
    with pytest.raises(SpecError) as caught:
        load({"loss": "e^2 + q"})
    assert caught.value._render_traceback_()[:3] == [
        "SpecError: `loss`, column 7: unknown name `q`",
        "    e^2 + q",
        "          ^",
    ]


def test_a_loss_that_has_no_mu_gets_no_hint_about_it():
    with pytest.raises(SpecError, match="declare it under"):
        load({"loss": "-y*(1 - p)^focus*log(p)", "support": "classes"})
