"""Constants that no double holds."""

import pytest
from scipy import special, stats

import derive
from derive.pipeline import compile_spec


def test_a_mass_below_the_smallest_double_is_divided_out():
    spec = {"kind": "transform", "density": "x^520*(1-x)^520", "support": "unit", "normalize": True}
    artifact, law, x = compile_spec(spec), stats.beta(521, 521), [0.42, 0.49, 0.53]
    assert artifact.module.pdf(x) == pytest.approx(law.pdf(x), rel=1e-10)
    assert artifact.module.transform(x) == pytest.approx(special.ndtri(law.cdf(x)), rel=1e-10)
    assert [str(finding) for finding in artifact.check_code(False) if not finding.passed] == []


def test_a_coefficient_that_overflows_is_refused():
    with pytest.raises(derive.SpecError, match="which no double can hold"):
        derive.build({"loss": "exp(10^200*e)"})
