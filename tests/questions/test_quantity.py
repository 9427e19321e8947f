"""A formula of the estimates, against R and against intervals that are worked by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import derive
from derive.cli.fit import fit as fit_command
from derive.generated import gaussian, michaelis_menten, poisson

CONC = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)  # R's Puromycin, treated
RATE = np.array([76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200])
X = np.arange(8.0)
LINE = gaussian.fit(X, [-3.1, -1.2, -1.4, 0.9, 0.2, 2.6, 2.1, 4.4])
FLAT = gaussian.fit(X, [1.0, -1.0, 2.0, 0.0, 1.5, -0.5, 2.0, 1.0])


def test_a_ratio_has_the_delta_methods_error():
    fit = michaelis_menten.fit(CONC, RATE)
    top, half = fit.names[:2]
    gradient = np.array([1 / 0.06412128, -212.6837 / 0.06412128**2])
    errors = np.array(
        [6.947155, 0.008280949]
    )  # these, the estimates and the correlation are those of R's nls
    cov = np.outer(errors, errors) * [[1, 0.7650837], [0.7650837, 1]]
    found = derive.quantity(fit, f"{top}/{half}")
    assert found.estimate == pytest.approx(212.6837 / 0.06412128, rel=1e-6)
    assert found.se == pytest.approx(np.sqrt(gradient @ cov @ gradient), rel=1e-4)


def test_a_ratio_of_coefficients_has_fiellers_interval():
    (a, b), cov, t = (LINE.intercept, LINE.coef[0]), LINE.cov, stats.t.ppf(0.95, 6)
    ends = np.roots([b**2 - t**2 * cov[1, 1], 2 * (a * b - t**2 * cov[0, 1]), a**2 - t**2 * cov[0, 0]])
    assert derive.quantity(LINE, "-intercept/x0", 0.9).interval == pytest.approx(sorted(ends), rel=1e-7)


def test_a_monotone_formula_maps_the_ends_of_conf_int():
    ends = dict(zip(LINE.names, LINE.conf_int(), strict=True))
    assert derive.quantity(LINE, "log(2)/x0").interval == pytest.approx(np.log(2) / ends["x0"][::-1])
    assert derive.quantity(LINE, "sigma^2").interval == pytest.approx(ends["sigma"] ** 2)


def test_an_interval_holds_what_the_formula_can_take_and_no_more():
    high = FLAT.conf_int()[1, 1]
    assert derive.quantity(FLAT, "1/x0").interval == (-np.inf, np.inf)
    assert derive.quantity(FLAT, "sqrt(x0)").interval == pytest.approx((0, np.sqrt(high)))
    assert derive.quantity(FLAT, "x0^2").interval == pytest.approx((0, high**2), abs=1e-9)


def test_a_formula_that_turns_many_times_reaches_both_its_ends():
    assert derive.quantity(LINE, "sin(40*x0)").interval == pytest.approx((-1, 1))


def test_a_formula_may_be_in_latex():
    found = derive.quantity(LINE, r"$\frac{x_0}{\sqrt{2}\,\sigma} - `intercept`$")
    expected = derive.quantity(LINE, "x0/(sqrt(2)*sigma) - intercept")
    assert (found.estimate, found.se) == (expected.estimate, expected.se)


def test_the_derivation_gives_the_gradient_the_error_and_the_interval():
    found = derive.quantity(michaelis_menten.fit(CONC, RATE), "Vmax/K")
    equations = found.explain().equations
    names = {symbol.name: symbol for symbol in equations["quantity"].rhs.free_symbols}
    top, half = names["V_max"], names["K"]
    assert [each.rhs for each in equations["gradient"]] == [1 / half, -top / half**2]
    numbers = {each.lhs: each.rhs for each in equations["error"]}
    variance = equations["variance"].args
    assert [float(side.xreplace(numbers)) for side in variance] == pytest.approx([found.se**2] * 2, rel=1e-3)
    assert [float(each.rhs) for each in equations["interval"]] == pytest.approx(found.interval, rel=1e-4)


def test_the_derivation_is_written_in_each_format():
    fit = derive.fit("poisson", {"n": [3, 5, 4, 9, 12, 9], "g": list("aaabbb")}, "n ~ g")
    found = derive.quantity(fit, "exp(`g[T.b]`)")
    assert "q = exp(θ₁)" in found.explain().text()
    assert r"\hat{q} &\approx 2.5" in found.explain().latex()
    assert "(`g[T.b]` in the code)" in found.explain().markdown()
    assert "置信区间" in found.explain("zh").text()
    assert "= −∞" in derive.quantity(FLAT, "1/x0").explain().text()


def test_a_held_value_has_no_error():
    fit = gaussian.fit(X, X**2, fixed={"sigma": 2, "intercept": 1})
    assert derive.quantity(fit, "sigma + intercept").interval == (3, 3)
    assert derive.quantity(fit, "sigma*x0").se == pytest.approx(2 * fit.standard_errors["x0"])


def test_names_with_signs_go_between_backticks(tmp_path):
    table = pd.DataFrame({"n": [3, 5, 4, 9, 12, 9], "g": list("aaabbb")})
    fit = derive.fit("poisson", table, "n ~ g")
    ends = 2.5 * np.exp(stats.norm.ppf([0.025, 0.975]) * np.sqrt(1 / 12 + 1 / 30))
    assert derive.quantity(fit, "exp(`g[T.b]`)").interval == pytest.approx(ends)
    with pytest.raises(derive.SpecError, match="between backticks"):
        derive.quantity(fit, "exp(g[T.b])")
    table.to_csv(tmp_path / "counts.csv", index=False)
    words = [
        "poisson",
        str(tmp_path / "counts.csv"),
        "--formula",
        "n ~ g",
        "--quantity",
        "ratio=exp(`g[T.b]`)",
    ]
    assert "ratio = exp(`g[T.b]`) = 2.5 (std. error" in CliRunner().invoke(fit_command, words).output
    report = json.loads(CliRunner().invoke(fit_command, [*words, "--json"]).output)
    assert report["quantities"]["ratio"]["interval"] == pytest.approx(ends)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("2*slope", "no `slope`.*\n(.*\n)*.*its names are"),
        ("`x 1`", "has no `x 1`"),
        ("log(intercept)", "no finite value"),
        ("", "empty"),
    ],
)
def test_a_wrong_formula_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        derive.quantity(LINE, formula)


def test_a_fit_with_no_errors_is_refused():
    with pytest.raises(ValueError, match="no standard errors"):
        derive.quantity(poisson.fit(X, X, cov=None), "exp(x0)")
