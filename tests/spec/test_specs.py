import pytest
import sympy as sp

from derive import SpecError, catalog
from derive.spec.loading import load, parse_toml

TEXT = 'title = "Mine"\nnoise = "exp(-abs(e)/σ)/(2*σ)"\n\n[parameters]\n"σ" = "positive"\n'


@pytest.mark.parametrize("name", catalog.names())
def test_a_spec_reads_back_from_its_canonical_text(name):
    assert parse_toml(load(name).toml) == load(name)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "my loss-2.toml"
    path.write_bytes(b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode())
    assert load(path) == parse_toml(TEXT, "my_loss_2")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT.encode("utf-16"), "UTF-8"),
        ("loss = “e^2”".encode(), "straight quotes"),
        ('loss\xa0= "e^2"'.encode(), "no-break space"),
        (b"loss = abs(e)", "in quotes"),
        (TEXT.replace('"σ" =', "σ =").encode(), "needs quotes"),
        (b'[parameters]\nc = 1\nloss = "c*e^2"\n', r"above \[parameters\]"),
        (b"#" * 200_000, "limit"),
        (b"loss = " + b"[" * 5000, "not valid TOML"),
    ],
    ids=range(8),
)
def test_a_faulty_file_is_named_with_the_cause(tmp_path, content, words):
    path = tmp_path / "spec.toml"
    path.write_bytes(content)
    with pytest.raises(SpecError, match=words) as caught:
        load(path)
    assert str(path) in str(caught.value)


def test_a_misspelt_catalog_name_gets_a_hint():
    with pytest.raises(SpecError, match="did you mean `gaussian`"):
        load("gausian")


def test_links_settings_and_keywords():
    parameters = {"p": {"link": "probit"}, "lambda": "positive", "alpha": {"domain": "unit", "value": 0.1}}
    spec = load({"density": "p*lambda*alpha*y", "predicts": "p", "parameters": parameters})
    assert (spec.predicts.domain, spec.predicts.link) == ("unit", "probit")
    assert [(p.keyword, p.link, p.value) for p in spec.parameters] == [
        ("lambda_", "log", None),
        ("alpha_", "logit", sp.Rational(1, 10)),
    ]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({}, "exactly one of .*`family`, `curve`, `hazard`, `cdf`, `response`"),
        ({"loss": "e^2", "noise": "phi(e)"}, "exactly one of"),
        ({"los": "e^2"}, "`los`: unknown key.*did you mean `loss`"),
        ({"map": "x"}, 'kind = "transform"'),
        ({"loss": ["e"]}, "formula in quotes"),
        ({"noise": "e^(-e^2/2)"}, r"column 1.*exp\(x\)"),
        ({"loss": "c*e^2", "parameters": {"c": "positive"}}, "`parameters.c`: needs a `value`"),
        ({"loss": "e^2", "parameters": {"c": 1}}, "does not depend on it"),
        ({"loss": "c*e^2", "parameters": {"c": {"domain": "unit", "value": 2}}}, "outside the domain"),
        ({"loss": "c*e^2", "parameters": {"c": {"vaule": 2}}}, "did you mean `value`"),
        ({"loss": "c*e^2", "parameters": {"c": float("nan")}}, "finite number"),
        ({"noise": "phi(e/s)/s", "parameters": {"s": "postive"}}, "did you mean `positive`"),
        ({"loss": "e^2", "parameters": {"e": 1}}, "meaning of its own"),
        ({"loss": "b*b_*e^2", "parameters": {"b": 1, "b_": 2}}, "cannot be told"),
        ({"density": "a*b*y", "parameters": {"a": "real", "b": "real"}}, "`predicts`: is required"),
        ({"loss": "e^2", "support": [1, 0]}, "must be below"),
        ({"loss": "e^2", "name": "../up"}, "not a name"),
        ({"loss": "e^2", "name": "class"}, "keyword"),
        ({"loss": "e^2", "version": 2}, "version 1"),
        ({"kind": "transform", "density": "1", "support": [0, "top"]}, "`support`"),
    ],
)
def test_a_faulty_spec_is_refused_by_key(table, words):
    with pytest.raises(SpecError, match=f"(?s){words}"):
        load(table)
