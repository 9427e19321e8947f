import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
from scipy import stats

from derive import AccuracyWarning, SpecError, build
from derive.generated import box_cox, linear_to_normal
from derive.spec.loading import load
from derive.symbolic.transform import derive_transform
from derive.verify.transform import check_transform
from tests.transforms import built, compiled


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"density": "3 - x", "support": [0, 1]}, "its mass is 5/2"),
        ({"density": "exp(-r*x)", "support": "positive", "parameters": {"r": "positive"}}, "its mass is 1/r"),
        ({"density": "4*x - 1", "support": [0, 1]}, "is negative at x = "),
        ({"density": "2 if x < 0.5 else -1", "support": [0, 1], "normalize": True}, "is negative at x = "),
        ({"density": "phi(x) - 1e-30", "normalize": True}, "is negative at x = "),
        ({"density": "1/x", "support": [0, 1], "normalize": True}, "not integrable.* at 0"),
        ({"density": "1/abs(x - 1)", "support": [0, 2], "normalize": True}, "not integrable.* at 1"),
        ({"density": "exp(x)", "support": "positive", "normalize": True}, "not integrable.* at inf"),
        ({"density": "1/(x*log(x))", "support": [3, "inf"], "normalize": True}, "not integrable.* at inf"),
        ({"map": "x^2"}, "must increase"),
        ({"map": "x if x < 0 else x + 1"}, "jumps by 1 at x = 0"),
    ],
)
def test_what_is_no_density_or_no_map_is_refused_with_the_cause(keys, message):
    with pytest.raises(SpecError, match=message):
        compiled(**keys)


def test_normalizing_shows_the_mass():
    module = built("3 - x", [0, 1], normalize=True)
    assert "divided by its mass, 2.5" in " ".join(module.__doc__.split())
    assert module.cdf(0.5) == pytest.approx(0.55)


def test_a_narrow_peak_is_found_where_its_place_has_no_closed_form():
    density = "exp(-x) + (1e4 if abs(x + 0.3*log(x/3.3) - 3.3) < 6e-5/1.1 else 0)"
    assert built(f"({density})/2", "positive").cdf(3.3) == pytest.approx(0.75 - math.exp(-3.3) / 2)
    density = "exp(-x) + 1000*exp(-1e6*(x + atan(x - 50) - 50)^2)"
    mass = built(density, "positive", normalize=True).mass()
    assert mass == pytest.approx(1 + math.sqrt(math.pi) / 2)


def test_a_density_that_lacks_the_constant_of_its_window_is_refused():
    with pytest.raises(SpecError, match="is not a density: its mass is"):
        built("exp(-x/tau)/tau", [0, 5000], parameters={"tau": "positive"})


def test_a_closed_form_that_cancels_gives_way_to_quadrature():
    assert "loses digits in a tail" in " ".join(built("phi(x)", [1, 3], normalize=True).__doc__.split())
    assert "closed form" in " ".join(linear_to_normal.__doc__.split())


@pytest.mark.parametrize(
    ("module", "function"), [(linear_to_normal, "log_survival"), (box_cox, "curve_from_centre")]
)
def test_the_check_passes_and_catches_a_planted_error(module, function):
    derivation = derive_transform(load(module.TRANSFORM.name))
    assert all(finding.passed for finding in check_transform(derivation, module, quick=False))
    right = getattr(module, function)
    wrong = replace(module.TRANSFORM, **{function: lambda *arguments: right(*arguments) * (1 + 1e-7)})
    findings = check_transform(derivation, SimpleNamespace(TRANSFORM=wrong), quick=False)
    assert "transform" in [finding.check for finding in findings if not finding.passed]


@pytest.mark.slow
def test_the_check_outlasts_cancellation_in_the_typed_formula():
    keys = {"density": "1.8*x^3*exp(-x^4)*(1 - exp(-x^4))^(-0.55)", "support": "positive"}
    assert all(finding.passed for finding in compiled(**keys).check_code(False))
    exact = stats.exponweib(0.45, 4).cdf(1e-9)
    assert built(**keys).cdf(1e-9) == pytest.approx(exact, rel=1e-10, abs=0)


def test_a_tail_that_outruns_the_floats_is_warned_of():
    with pytest.warns(AccuracyWarning, match=r"falls too slowly to be resolved past \|z\| = 4\.\d"):
        module = build(
            {"kind": "transform", "density": "8/(3*pi*sqrt(5)*x*(1 + log(x)^2/5)^3)", "support": "positive"}
        )
    expected = stats.norm.isf(stats.t(5).sf(30))  # 4.9
    assert module.transform(math.exp(30)) == pytest.approx(expected, abs=1e-8)
