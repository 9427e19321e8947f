import mpmath
import numpy as np
import pytest
from scipy import special, stats

from derive.generated import (
    beta_to_normal,
    exponential_to_normal,
    gamma_to_normal,
    linear_to_normal,
    lognormal_to_normal,
    pareto_to_normal,
    student_t_to_normal,
    weibull_to_normal,
)
from derive.runtime.transforms.quadrature_densities import QuadratureColumn
from tests.transforms import built

SCORES = np.array([-8, -7, -6, -3, -0.5, 0.01, 0.5, 2.4, 2.6, 6, 7, 8])
LOCATED = {"m": "real", "s": "positive"}
T_DENSITY = "gamma(({0}+1)/2) / (gamma({0}/2) * sqrt({0}*pi)) * (1 + x^2/{0})^(-({0}+1)/2)"
MIXTURE = "phi(x + 2)/2 + phi((x - 3)/0.5)"
TYPED = [
    ("exp(-abs(x))/2", "real", stats.laplace()),
    ("exp(-x)/(1 + exp(-x))^2", "real", stats.logistic()),
    ("exp(-x - exp(-x))", "real", stats.gumbel_r()),
    ("exp(-(x + exp(-x))/2)/sqrt(2*pi)", "real", stats.moyal()),
    ("1/(pi*(1 + x^2))", "real", stats.cauchy()),
    ("sech(x)/pi", "real", stats.hypsecant()),
    ("phi(x - 100)", "real", stats.norm(100)),
    ("2*phi(1 + 2*asinh(x))/sqrt(1 + x^2)", "real", stats.johnsonsu(1, 2)),
    ("2*exp(-x^4)/gamma(1/4)", "real", stats.gennorm(4)),
    (T_DENSITY.format(4.5), "real", stats.t(4.5)),
    ("x*exp(-x^2/2)", "positive", stats.rayleigh()),
    ("2.5*(1 + x)^(-3.5)", "positive", stats.lomax(2.5)),
    ("2*x^(-3)*exp(-1/x^2)", "positive", stats.invweibull(2)),
    ("2*exp(x)*exp(-2*(exp(x) - 1))", "positive", stats.gompertz(2)),
    ("exp(-1/(2*x))/sqrt(2*pi*x^3)", "positive", stats.levy()),
    ("sqrt(2/pi)*x^2*exp(-x^2/2)", "positive", stats.maxwell()),
    ("exp(-1/x)/(2*x^4)", "positive", stats.invgamma(3)),
    ("12*x*(1 - x)^2", "unit", stats.beta(2, 3)),
    ("1/(pi*sqrt(x*(1 - x)))", "unit", stats.beta(0.5, 0.5)),
]
CATALOG = [
    (exponential_to_normal, {"rate": 2}, stats.expon(scale=0.5)),
    (gamma_to_normal, {"shape": 2.5, "scale": 3e-9}, stats.gamma(2.5, scale=3e-9)),
    (gamma_to_normal, {"shape": 0.1, "scale": 1}, stats.gamma(0.1)),
    (weibull_to_normal, {"shape": 1.5, "scale": 2e9}, stats.weibull_min(1.5, scale=2e9)),
    (lognormal_to_normal, {"mu": 1, "sigma": 3}, stats.lognorm(3, scale=np.e)),
    (beta_to_normal, {"p": 2.5, "q": 1.5}, stats.beta(2.5, 1.5)),
    (beta_to_normal, {"p": 2, "q": 1e7}, stats.beta(2, 1e7)),
    (student_t_to_normal, {"mu": 2**30, "sigma": 2, "nu": 3}, stats.t(3, 2**30, 2)),
    (pareto_to_normal, {"shape": 2, "minimum": 4}, stats.lomax(2, loc=4, scale=4)),
]


def assert_meets_target(transform, inverse, log_jacobian, truth):
    x = np.where(SCORES < 0, truth.ppf(special.ndtr(SCORES)), truth.isf(special.ndtr(-SCORES)))
    x = x[(x > truth.support()[0]) & (x < truth.support()[1])]
    z = np.where(truth.cdf(x) < 0.5, special.ndtri(truth.cdf(x)), -special.ndtri(truth.sf(x)))
    np.testing.assert_allclose(transform(x), z, rtol=0, atol=1e-8)
    np.testing.assert_allclose(inverse(z), x, rtol=1e-7, atol=1e-12 * (truth.support()[0] < 0))
    np.testing.assert_allclose(log_jacobian(x), truth.logpdf(x) - stats.norm.logpdf(z), rtol=0, atol=1e-6)


def assert_both_paths_meet_target(module, params, truth):
    fitted = module.fit(truth.median(), fixed=params)
    assert_meets_target(fitted.transform, fitted.inverse, fitted.log_jacobian, truth)
    with np.errstate(all="ignore"):
        table = QuadratureColumn(module.TRANSFORM, params)
        assert_meets_target(table.forward, table.backward, table.log_slope, truth)
    z = np.linspace(-45, 45, 1500)
    x = np.unique(fitted.inverse(z))
    x = x[(x > truth.support()[0]) & (x < truth.support()[1]) & (np.abs(np.log(np.abs(x) + 1e-320)) < 300)]
    z = fitted.transform(x)
    assert np.isfinite(z).all() and (np.diff(z) > 0).all()


@pytest.mark.parametrize(("density", "support", "truth"), TYPED, ids=[row[0] for row in TYPED])
def test_typed_densities_in_both_tails(density, support, truth):
    assert_both_paths_meet_target(built(density, support), {}, truth)


@pytest.mark.parametrize(("module", "params", "truth"), CATALOG)
def test_catalog_densities_in_both_tails(module, params, truth):
    assert_both_paths_meet_target(module, params, truth)


def test_the_tails_of_the_worked_example():
    assert linear_to_normal.transform(1 - 1e-12) == pytest.approx(7.1305098928791348, rel=1e-14)
    assert linear_to_normal.inverse(-9) == pytest.approx(7.5239227063589377e-20, rel=1e-13, abs=0)


def test_the_exponential_past_rounding_and_underflow():
    z = exponential_to_normal.transform([40, 800], rate=1)
    np.testing.assert_allclose(z, [8.5926757184737721, 39.884694838256678], rtol=1e-13)
    assert exponential_to_normal.log_jacobian(800, rate=1) == pytest.approx(-3.6866202963658976, abs=1e-9)
    assert exponential_to_normal.log_jacobian(1e18, rate=1) == pytest.approx(-np.log(2e18) / 2, abs=1e-6)
    assert exponential_to_normal.inverse(9, rate=1) == pytest.approx(43.628149113332115, rel=1e-13)


@pytest.mark.parametrize(
    ("density", "support", "x", "expected"),
    [
        (MIXTURE, "real", -2, 0.25),
        (T_DENSITY.format(5), "real", -1e5, 9.4901672353943245e-25),
        ("x^2*exp(-x)/2", "positive", 1e-6, 1.6666654166671664e-19),
        ("exp(-abs(x))/2", "real", -3, 0.024893534183931971),
        ("exp(-log(x)^2/2)/(x*sqrt(2*pi))", "positive", 2, 0.75589140421441727),
        ("2*exp(-x^4)/gamma(1/4)", "real", -1, float(mpmath.gammainc(0.25, 1, regularized=True) / 2)),
        ("x^1.5*(1 - x)^0.5/beta(2.5, 1.5)", "unit", 0.35, 0.12770554335543743),
        (T_DENSITY.format(4.5), "real", -3, 0.017190433944379812),
        ("2.5*(1 + x)^(-3.5)", "positive", 3, 1 - 4**-2.5),
        ("phi(x)/2 + phi((x - 100)/0.01)/0.02", "real", 100, 0.75),
        ("phi(x)/2 + phi(x - 30)/2", "real", 15, 0.5),
    ],
)
def test_cdfs_that_sympy_or_plain_quadrature_get_wrong(density, support, x, expected):
    assert built(density, support).cdf(x) == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_mixture_has_no_holes():
    x = np.array([-20, -2, 3, 25])
    lower = np.logaddexp(stats.norm(-2).logcdf(x), stats.norm(3, 0.5).logcdf(x)) - np.log(2)
    upper = np.logaddexp(stats.norm(-2).logsf(x), stats.norm(3, 0.5).logsf(x)) - np.log(2)
    expected = np.where(x < 0, special.ndtri_exp(lower), -special.ndtri_exp(upper))
    np.testing.assert_allclose(built(MIXTURE).transform(x), expected, rtol=1e-12)


def test_the_right_root_is_taken():
    z = special.ndtri(0.02)
    assert built("2*exp(-2*x)", "positive").inverse(z) == pytest.approx(-np.log(0.98) / 2, rel=1e-13)
    triangle = built("4*x if x < 1/2 else 4*(1 - x)", "unit")
    np.testing.assert_allclose(triangle.inverse([z, -z]), [0.1, 0.9], rtol=1e-13)


def test_a_density_that_cancels_at_both_ends():
    module = built("(1 + cos(x))/(2*pi)", ["-pi", "pi"])
    x = np.pi - np.array([3e-5, 1e-2, 2])
    with mpmath.workdps(50):
        tails = [float((mpmath.pi - at - mpmath.sin(at)) / (2 * mpmath.pi)) for at in x]
    np.testing.assert_allclose(module.transform(x), -special.ndtri(tails), rtol=0, atol=1e-9)
    np.testing.assert_allclose(module.transform(-x), special.ndtri(tails), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("m", "s"), [(0, 1), (2**30, 1), (-3e-12, 2**-50), (1e15, 2**40)])
def test_quadrature_at_any_location_and_scale(m, s):
    module = built("(2 + cos((x - m)/s))*phi((x - m)/s)/(s*(2 + exp(-1/2)))", parameters=LOCATED)
    x = m + s * np.linspace(-8, 8, 3000)
    t = (x - m) / s
    tail = 2 * special.ndtr(-np.abs(t)) + np.exp(-0.5) * special.ndtr(-np.abs(t) + 1j).real
    z = -np.sign(t) * special.ndtri(tail / (2 + np.exp(-0.5)))
    assert "quadrature" in module.__doc__
    np.testing.assert_allclose(module.transform(x, m=m, s=s), z, rtol=0, atol=1e-10)
    np.testing.assert_allclose(module.inverse(z, m=m, s=s), x, rtol=3e-16, atol=1e-9 * s)


def test_where_scipy_itself_is_inaccurate():
    shape, x = 10**7, 10**7 - 15_000
    with mpmath.workdps(30):
        log_density = lambda t: (shape - 1) * mpmath.log(t) - t - mpmath.loggamma(shape)  # noqa: E731
        tail = mpmath.quad(lambda t: mpmath.exp(log_density(t)), np.linspace(x - 30_000, x, 11))
    assert gamma_to_normal.cdf(x, shape=shape, scale=1) == pytest.approx(float(tail), rel=1e-9)
    cauchy = {"mu": 0, "sigma": 1, "nu": 1}
    assert student_t_to_normal.inverse(1e-9, **cauchy) == pytest.approx(1e-9 * np.sqrt(np.pi / 2), abs=1e-14)
    far = student_t_to_normal.transform(1e300, **cauchy)
    assert far == pytest.approx(-special.ndtri_exp(-np.log(np.pi * 1e300)), rel=1e-12)


def test_ends_nan_and_values_outside():
    np.testing.assert_equal(linear_to_normal.transform([0, np.nan, 1]), [-np.inf, np.nan, np.inf])
    np.testing.assert_equal(linear_to_normal.inverse([-np.inf, np.nan, np.inf]), [0, np.nan, 1])
    np.testing.assert_equal(linear_to_normal.cdf([-1, 0, np.nan, 1, 2]), [0, 0, np.nan, 1, 1])
    np.testing.assert_allclose(linear_to_normal.pdf([-1, 0, np.nan, 1, 2]), [0, 1.5, np.nan, 0.5, 0])
    np.testing.assert_allclose(gamma_to_normal.pdf([0, np.inf], shape=1, scale=2), [0.5, 0])
    for module in (built("exp(-abs(x))/2"), built(MIXTURE)):
        np.testing.assert_equal(module.transform([-np.inf, np.nan, np.inf]), [-np.inf, np.nan, np.inf])
    with pytest.raises(ValueError, match="support, from 0 to 1, but row 1 holds 1.5"):
        linear_to_normal.transform([0.5, 1.5])
    with pytest.raises(ValueError, match="rate must be positive"):
        exponential_to_normal.transform(1, rate=-1)


def test_parameters_that_give_no_density_are_refused_when_used():
    module = built("(1 + t*x)/2", [-1, 1], parameters={"t": "real"})
    assert module.cdf(0, t=0.5) == pytest.approx(0.375)
    with pytest.raises(ValueError, match="t = 2 is negative"):
        module.cdf(0, t=2)
    with pytest.raises(ValueError, match="top = 4 has mass 4"):
        built("1", [0, "top"], parameters={"top": 1}).transform(0.5, top=4)


@pytest.mark.parametrize(
    ("module", "truth", "held", "names"),
    [
        (gamma_to_normal, stats.gamma(2.5), {"floc": 0}, lambda a, _, s: {"shape": a, "scale": s}),
        (weibull_to_normal, stats.weibull_min(1.5), {"floc": 0}, lambda a, _, s: {"shape": a, "scale": s}),
        (exponential_to_normal, stats.expon(), {"floc": 0}, lambda _, s: {"rate": 1 / s}),
        (lognormal_to_normal, stats.lognorm(0.5), {"floc": 0}, lambda a, _, s: {"mu": np.log(s), "sigma": a}),
        (student_t_to_normal, stats.t(4, 3), {}, lambda a, m, s: {"mu": m, "sigma": s, "nu": a}),
        (beta_to_normal, stats.beta(2, 5), {"floc": 0, "fscale": 1}, lambda p, q, *_: {"p": p, "q": q}),
        (
            pareto_to_normal,
            stats.pareto(3),
            {"floc": 0, "fscale": 1},
            lambda a, *_: {"shape": a, "minimum": 1},
        ),
    ],
)
def test_fitted_families_match_scipy(module, truth, held, names):
    x = truth.rvs(500, random_state=0)
    fitted = module.fit(x)
    assert fitted.converged
    assert fitted.params == pytest.approx(names(*truth.dist.fit(x, **held)), rel=2e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("module", [gamma_to_normal, weibull_to_normal, student_t_to_normal])
def test_scores_do_not_depend_on_units(module, unit):
    x = np.random.default_rng(0).gamma(2, size=300)
    np.testing.assert_allclose(
        module.fit(unit * x).transform(unit * x), module.fit(x).transform(x), atol=1e-6
    )


def test_either_parameter_or_a_setting_can_be_held():
    x = 3 + np.random.default_rng(0).gamma(2, size=200)
    assert gamma_to_normal.fit(x, fixed={"shape": 2}).params["scale"] == pytest.approx(x.mean() / 2)
    shape = gamma_to_normal.fit(x, fixed={"scale": 2}).params["shape"]
    assert special.digamma(shape) == pytest.approx(np.log(x / 2).mean())
    assert pareto_to_normal.fit(x, fixed={"minimum": 3}).params["shape"] == pytest.approx(
        1 / np.log(x / 3).mean()
    )


def test_a_family_whose_mass_only_quadrature_knows():
    module = built("exp(k*cos(x))", ["-pi", "pi"], normalize=True, parameters={"k": "positive"})
    x = np.random.default_rng(0).vonmises(0, 2, 300)
    k = module.fit(x).params["k"]
    assert special.i1(k) / special.i0(k) == pytest.approx(np.cos(x).mean(), rel=1e-8)
    assert module.mass(k=2) == pytest.approx(2 * np.pi * special.i0(2), rel=1e-12)


def test_fits_that_cannot_work_say_why():
    with pytest.raises(ValueError, match="strictly between 0 and inf to be fitted, but row 1 holds 0"):
        gamma_to_normal.fit([1, 0, 2])
    with pytest.warns(UserWarning, match="1 value.s. equal 0, an end of the support"):
        exponential_to_normal.fit([1, 0, 2])
    with pytest.warns(UserWarning, match="nu runs to its limit"):
        assert not student_t_to_normal.fit(np.linspace(0, 1, 50)).converged
