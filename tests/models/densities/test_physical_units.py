"""A density is accepted, refused and summed up alike, whatever the units of its numbers."""

import numpy as np
import pytest
from scipy import stats

import derive
from derive.errors import SpecError
from derive.runtime.alerts import FitWarning

pytestmark = pytest.mark.filterwarnings("error")
slow = pytest.mark.slow
P = "positive"
NORMAL = "phi((y-M)/s)/s"
BUMP = f"f*{NORMAL}/(Phi((160-M)/s)-Phi((100-M)/s)) + (1-f)*exp(-(y-100)/t)/(t*(1-exp(-60/t)))"


def spec(density, support, **parameters):
    """The first parameter is the regressed one."""
    return {
        "density": density,
        "support": support,
        "predicts": next(iter(parameters)),
        "parameters": parameters,
    }


@pytest.mark.parametrize(
    "typed",
    [
        spec("exp(-y/tau)/tau", [0, 5000], tau=P),
        spec("k*exp(-k*y)", [0, 86400], k=P),
        spec("exp(-y/tau)/tau if y < 5000 else 0", P, tau=P),
        spec("mu^y*exp(-mu)/factorial(y) if y <= 500 else 0", "count", mu=P),
        spec("p*(1-p)^y if y <= 1000 else 0", "count", p="unit"),
        pytest.param(spec(NORMAL, [-1000, 1000], M="real", s=P), marks=slow),
        pytest.param(spec(NORMAL, [100, 160], M="real", s=P), marks=slow),
        pytest.param(spec("exp(-y^2/(2*v))/sqrt(2*pi*v)", [-3e5, 3e5], v=P), marks=slow),
        pytest.param(spec("y^(k-1)*exp(-y/s)/(gamma(k)*s^k)", [0, 3650], s=P, k=P), marks=slow),
        pytest.param(spec("k/s*(y/s)^(k-1)*exp(-(y/s)^k)", [0, 1e6], s=P, k=P), marks=slow),
    ],
)
def test_a_density_that_lacks_the_constant_of_its_window_is_refused(typed):
    with pytest.raises(SpecError, match=r"is not a density: its mass is 0\.\d+"):
        derive.build(typed)


@pytest.mark.parametrize(
    "typed",
    [
        spec("(1+(100^k-1)*y/Q)^(-1/k-1)*(100^k-1)/(Q*k)", P, Q=P, k=P),
        spec("2*(y-100)/(60*(c-100)) if y < c else 2*(160-y)/(60*(160-c))", [100, 160], c="real"),
        *(
            pytest.param(typed, marks=slow)
            for typed in (
                spec(f"{NORMAL}/(Phi((9000-M)/s) - Phi((6000-M)/s))", [6000, 9000], M="real", s=P),
                spec("exp(-y/t)/(t*(1 - exp(-2e-6/t)))", [0, 2e-6], t=P),
                spec("phi((log(y/1000) - m)/s)/(s*y)", P, m="real", s=P),
                spec("a*(y/360)^(a-1)/360", [0, 360], a=P),
                spec("(y/60)^(k-1)*exp(-y/(60*s))/(60*gamma(k)*s^k)", P, s=P, k=P),
                spec(f"{NORMAL}/(Phi((7e-7-M)/s) - Phi((4e-7-M)/s))", [4e-7, 7e-7], M="real", s=P),
                spec("exp(-(y-1.7e9)/t)/t", [1.7e9, np.inf], t=P),
                spec("a*25000^a/y^(a+1)", [25000, np.inf], a=P),
                spec("k/(1e6*s)*(y/(1e6*s))^(k-1)*exp(-(y/(1e6*s))^k)", P, s=P, k=P),
                spec("binomial(1000, y)*p^y*(1-p)^(1000-y) if y <= 1000 else 0", "count", p="unit"),
                spec("(365*mu)^y*exp(-365*mu)/factorial(y)", "count", mu=P),
                spec("exp(-(y-273.15)/t)/t", [273.15, np.inf], t=P),
            )
        ),
    ],
)
def test_a_density_in_physical_units_builds(typed):
    assert derive.build(typed).MODEL.likelihood


def test_the_constant_of_a_wide_window_stays_in_the_fit_and_the_tails():
    law = stats.truncexpon(5000 / 2200, scale=2200)
    module = derive.build(spec("exp(-y/tau)/(tau*(1 - exp(-5000/tau)))", [0, 5000], tau=P))
    fit = module.fit(None, law.ppf((np.arange(1000) + 0.5) / 1000))
    tau = np.exp(fit.intercept)
    assert tau == pytest.approx(2200, rel=1e-3)
    fitted, law = module.distribution(fit), stats.truncexpon(5000 / tau, scale=tau)
    assert fitted.cdf(3000)[0] == pytest.approx(law.cdf(3000))
    assert [fitted.mean()[0], fitted.ppf(0.9)[0]] == pytest.approx([law.mean(), law.ppf(0.9)])


@pytest.mark.slow
def test_a_bump_on_a_falling_background_is_fitted():
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(125, 2, 400), stats.truncexpon(2, 100, 30).rvs(1600, random_state=rng)]
    fit = derive.build(spec(BUMP, [100, 160], M="real", f="unit", s=P, t=P)).fit(None, y)
    assert [fit.intercept, fit.params["f"]] == pytest.approx([125, 0.2], abs=0.4)


def test_a_fit_tests_the_mass_at_its_estimates():
    """The window is given to `fit` alone, so that no build could try it."""
    module = derive.build(
        spec("exp(-y/tau)/(tau*(1 - exp(-L/tau)))", [0, 1], tau=P, L={"domain": P, "value": 1})
    )
    y = stats.truncexpon(2, scale=0.5).ppf((np.arange(200) + 0.5) / 200)
    module.fit(None, y)
    with pytest.warns(FitWarning, match="not a density at these estimates") as caught:
        tau = np.exp(module.fit(None, y, fixed={"L": 3}).intercept)
    assert f"{np.expm1(-1 / tau) / np.expm1(-3 / tau):.5g}" in str(caught[0].message)


def test_no_fit_tests_a_mass_that_is_known():
    assert derive.build(spec("exp(-y/tau)/tau", P, tau=P)).MODEL.mass_warnings is None
    assert (
        derive.build({"curve": "A*exp(k*t)", "data": ["t"], "family": "poisson"}).MODEL.mass_warnings is None
    )


POISSON = "{0}^y*exp(-{0})/factorial(y)"


def test_sums_reach_a_far_second_mode():
    density = f"w*{POISSON.format('a')} + (1-w)*{POISSON.format('c')}"
    module = derive.build(spec(density, "count", a=P, c=P, w="unit"))
    rng = np.random.default_rng(0)
    y = np.r_[rng.poisson(2, 180), rng.poisson(1000, 20)]
    fitted = module.distribution(module.fit(None, y))
    far = stats.poisson(y[180:].mean())
    assert fitted.mean()[0] == pytest.approx(y.mean())
    assert fitted.ppf(0.95)[0] == far.ppf(0.5)
    assert [fitted.sf(100)[0], fitted.cdf(990)[0]] == pytest.approx([0.1, 0.9 + 0.1 * far.cdf(990)])


@slow
@pytest.mark.parametrize("place", [1e3, 1e6])
def test_sums_find_a_narrow_mode_on_a_heavy_tail(place):
    density = f"w*4/((y+1)*(y+2)*(y+3)) + (1-w)*{POISSON.format('(3*c)')}"
    module = derive.build(spec(density, "count", w="unit", c=P))
    fitted = module.distribution(module.fit(None, [0, 1, 0, place], fixed={"c": place / 3}))
    assert fitted.mean()[0] == pytest.approx(0.75 + place / 4, rel=1e-5)


@slow
def test_integrals_find_a_narrow_mode_on_a_heavy_tail():
    density = "w*3/(1 + y)^4 + (1-w)*exp(-abs(y - 7*c)^3*1000)*10/(2*gamma(4/3))"
    parameters = {"w": "unit", "c": {"domain": P, "value": 700}}
    module = derive.build(spec(density, P, **parameters))
    fitted = module.distribution(module.fit(None, [0.1, 0.5, 1.0, 4900.0]))
    assert fitted.mean()[0] == pytest.approx(0.75 / 2 + 4900 / 4, rel=1e-6)
    assert fitted.ppf(0.875)[0] == pytest.approx(4900, abs=1e-5)


def test_a_case_that_does_not_hold_is_never_evaluated():
    density = "w*phi((y-mu)/s)/s + ((1-w)*y^(k-1)*exp(-y)/gamma(k) if y > 0 else 0)"
    module = derive.build(spec(density, "real", mu="real", s=P, w="unit", k=P))
    assert module.loss(-1.0, 0.0, s=2, w=0.5, k=0.9) == pytest.approx(2.430233)


@pytest.mark.parametrize(
    ("weights", "rest"),
    [
        ("(y==0)*exp(mu)+(y==1)+(y==2)+(y==3)", 3),
        ("(y<1)*exp(mu) + (1<=y<2) + (2<=y<3) + (3<=y<=4) + (y==7)/2 + (y==9)/2", 5),
    ],
)
def test_any_number_of_conditions_may_be_summed(weights, rest):
    module = derive.build(spec(f"({weights})/(exp(mu) + {rest})", "count", mu="real"))
    assert module.fit(None, [0, 1, 2, 3, 3]).intercept == pytest.approx(np.log(rest / 4))
    assert module.loss(5.0, 0.0) == np.inf


def test_a_curve_tests_the_mass_at_its_own_values():
    family = spec("mu^y*exp(-mu*L)/factorial(y)", "count", mu=P, L={"domain": P, "value": 1})
    module = derive.build({**family, "curve": "A*exp(-k*t)", "data": ["t"]})
    t = np.linspace(0, 5, 50)
    y = np.random.default_rng(0).poisson(30 * np.exp(-t))
    module.fit(t, y)
    with pytest.warns(FitWarning, match=r"its mass is 0\.7"):
        module.fit(t, y, fixed={"L": 1.01})
