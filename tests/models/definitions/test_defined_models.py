"""Models with [define], and the kinds that take more of a spec, against likelihoods typed by hand."""

import tomllib

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, special, stats

import derive
from derive.cli import main
from derive.pipeline.compiling import compile_spec
from derive.spec.loading import load
from derive.verify.steps.claims import check_steps

GUMBEL = {
    "density": "exp(-z - u)/sigma",
    "predicts": "mu",
    "define": {"u": "exp(-z)", "z": "(y - mu)/sigma"},
    "parameters": {"mu": "real", "sigma": "positive"},
}
POWER = {"data": ["x"], "define": {"mu": "a*u + c", "u": "exp(-k*x)", "sigma": "s*mu^power"}}
SHARED = {"data": ["x"], "curve": "a*u + c", "define": {"u": "exp(-k*x)", "sigma": "s*u"}}
LINEAR_SCALE = {"family": "gaussian", "data": ["x"], "define": {"sigma": "s0 + s1*x"}}
MAP = {"kind": "transform", "map": "sinh(d*asinh(u))", "define": {"u": "x - m"}}
MAP["parameters"] = {"m": "real", "d": "positive"}
KNOWN_SCALE = {"noise": "phi(e/s)/s", "support": "ordered", "data": {"s": "positive"}}
MISLABELLED = {"density": "q^y", "support": "classes", "parameters": {"eps": "unit"}}
MISLABELLED["define"] = {"q": "(1 - eps)*p + eps/K"}
PRIOR = {"curve": "a*exp(-k*x) + c", "data": ["x"], "prior": "exp(-2*w^2)"}
ORDERED_CURVE = {"curve": "a*exp(-k*x/unit)", "support": "ordered", "data": ["x"], "parameters": {"unit": 2}}

RANDOM = np.random.default_rng(0)
x = RANDOM.uniform(0, 3, 400)
NOISE = RANDOM.normal(size=400)
MEAN = 5 * np.exp(-x) + 2


def assert_is_optimum(fit, loss, errors=True):
    """Compare a fit with SciPy's minimum of a summed loss, and its errors with differences of that."""
    found = np.array(list(fit.estimates.values()))
    best = optimize.minimize(
        loss, found * 1.01, method="Nelder-Mead", options={"fatol": 1e-10, "xatol": 1e-7}
    )
    assert fit.converged
    assert loss(found) <= best.fun + 1e-8
    if errors:
        assert fit.loglik == pytest.approx(-loss(found))
        steps = np.diag(1e-4 * np.maximum(np.abs(found), 0.1))
        signs = [(s, t) for s in (1, -1) for t in (1, -1)]
        hessian = [[sum(s * t * loss(found + s * u + t * v) for s, t in signs) for u in steps] for v in steps]
        cov = np.linalg.inv(hessian / np.outer(2 * steps.diagonal(), 2 * steps.diagonal()))
        assert list(fit.standard_errors.values()) == pytest.approx(np.sqrt(cov.diagonal()), rel=1e-3)


def test_definitions_in_any_order_give_the_typed_density_and_keep_their_names():
    module = derive.build(GUMBEL)
    assert module.loss(x, NOISE, sigma=1.5) == pytest.approx(-stats.gumbel_r.logpdf(x, NOISE, 1.5))
    assert load(tomllib.loads(module.SPEC)) == load(GUMBEL)
    assert "    z = e / sigma\n    u = np.exp(-z)\n" in compile_spec(GUMBEL).source
    text = str(derive.explain(GUMBEL))
    assert all(line in text for line in ("z = (y − μ) / σ", "u = exp(−z)", "ℓ(e) = z + u"))


def test_a_defined_scale_follows_the_curve():
    y = MEAN + 0.1 * MEAN**1.2 * NOISE
    module = derive.build(POWER)
    fit = module.fit({"x": x}, y)

    def loss(t):
        mean = t[0] * np.exp(-t[1] * x) + t[2]
        return -stats.norm.logpdf(y, mean, t[3] * mean ** t[4]).sum()

    assert list(fit.estimates) == ["a", "k", "c", "s", "power"]
    assert_is_optimum(fit, loss)
    at = fit.params
    expected = at["s"] * (at["a"] + at["c"]) ** at["power"]
    assert module.distribution(fit, {"x": [0.0]}).std() == pytest.approx([expected])


def test_a_curve_and_its_family_share_a_coefficient():
    y = MEAN + 0.3 * np.exp(-x) * NOISE
    module = derive.build(SHARED)

    def loss(t):
        decay = np.exp(-t[1] * x)
        return -stats.norm.logpdf(y, t[0] * decay + t[2], t[3] * decay).sum()

    fit = module.fit({"x": x}, y)
    assert list(fit.estimates) == ["a", "k", "c", "s"]
    assert_is_optimum(fit, loss)
    held = module.fit({"x": x}, y, fixed={"k": 1.1})
    assert_is_optimum(held, lambda t: loss([t[0], 1.1, *t[1:]]))
    expected = fit.params["s"] * np.exp(-2 * fit.params["k"])
    assert module.distribution(fit, {"x": [2.0]}).std() == pytest.approx([expected])
    W = np.array([4.0, 0.8, 2.2])
    slopes = optimize.approx_fprime(W, lambda at: loss([*at, 0.5]) / len(y), 1e-7)
    assert module.gradient(x[:, None], y, W, s=0.5) == pytest.approx(slopes, rel=1e-4)


@pytest.mark.filterwarnings("error")
def test_a_scale_that_may_be_negative_is_tried_only_where_it_is_not():
    y = 1 + x + (0.5 + 0.4 * x) * NOISE
    fit = derive.build(LINEAR_SCALE).fit(x[:, None], y, data={"x": x})
    assert_is_optimum(fit, lambda t: -stats.norm.logpdf(y, t[0] + t[1] * x, t[2] + t[3] * x).sum())


def test_ordered_classes_take_a_data_column():
    scale = 0.5 + x[::-1] / 2
    y = np.digitize(x + scale * NOISE, [1, 2])
    module = derive.build(KNOWN_SCALE)

    def loss(t):
        edges = np.r_[-np.inf, t[1:], np.inf]
        upper, lower = (stats.norm.cdf((edges[k] - t[0] * x) / scale) for k in (y + 1, y))
        return -np.log(upper - lower).sum()

    assert_is_optimum(module.fit(x[:, None], y, data={"s": scale}), loss)
    for each in (module, derive.build(KNOWN_SCALE, style="textbook")):
        cost = each.cost_function(x[:, None], y, np.array([0.9]), np.array([1.0, 2.1]), s=scale)
        assert cost == pytest.approx(loss([0.9, 1.0, 2.1]) / len(y))


def test_a_curve_is_the_latent_mean_of_ordered_classes():
    y = np.digitize(MEAN + NOISE, [2.5, 3.5, 5])
    module = derive.build(ORDERED_CURVE)

    def loss(t):
        edges, mean = np.r_[-np.inf, t[2:], np.inf], t[0] * np.exp(-t[1] * x / 2)
        return -np.log(stats.norm.cdf(edges[y + 1] - mean) - stats.norm.cdf(edges[y] - mean)).sum()

    fit = module.fit({"x": x}, y)
    assert_is_optimum(fit, loss)
    assert -np.log(fit.predict({"x": x})[np.arange(len(y)), y]).sum() == pytest.approx(-fit.loglik)
    at = np.array([4.0, 1.5, 0.5, 1.5, 3.0])
    for each in (module, derive.build(ORDERED_CURVE, style="textbook")):
        slopes = np.r_[each.gradient(x[:, None], y, at[:2], at[2:])] * len(y)
        assert slopes == pytest.approx(optimize.approx_fprime(at, loss, 1e-7), rel=1e-4)


def test_classes_estimate_a_parameter_and_regress_it():
    random = np.random.default_rng(1)
    u, w = random.normal(size=(2, 1500))
    y = np.argmax(np.outer(u, [0, 4, -4]) + random.gumbel(size=(1500, 3)), axis=1)
    y = np.where(random.random(1500) < special.expit(w - 1), random.integers(3, size=1500), y)

    def loss(t, share):
        p = special.softmax(np.c_[0 * u, t[0] + t[1] * u, t[2] + t[3] * u], axis=1)[np.arange(1500), y]
        return -np.log((1 - share) * p + share / 3).sum()

    module = derive.build(MISLABELLED)
    assert_is_optimum(module.fit(u[:, None], y), lambda t: loss(t, t[4]))
    regressed = module.fit(u[:, None], y, regress={"eps": w[:, None]})
    assert_is_optimum(regressed, lambda t: loss(t, special.expit(t[4] + t[5] * w)))


def test_a_prior_beside_a_curve_is_on_the_chosen_coefficients():
    y = MEAN + NOISE
    module = derive.build(PRIOR)
    fit = module.fit({"x": x}, y, penalty_factor={"a": 1})

    def loss(t):
        return 2 * t[0] ** 2 - stats.norm.logpdf(y, t[0] * np.exp(-t[1] * x) + t[2], t[3]).sum()

    assert_is_optimum(fit, loss, errors=False)
    with pytest.raises(ValueError, match="say which are penalized"):
        module.fit({"x": x}, y)


@pytest.mark.slow
@pytest.mark.parametrize("spec", [GUMBEL, POWER, SHARED, MAP, KNOWN_SCALE, MISLABELLED, PRIOR, ORDERED_CURVE])
def test_every_step_and_the_code_pass_their_checks(spec):
    artifact = compile_spec(spec)
    findings = [*check_steps(artifact.write_steps()), *artifact.check_code(False)]
    assert [str(finding) for finding in findings if not finding.passed] == []


def test_the_command_takes_definitions():
    arguments = ["explain", "--loss", "log(1 + r^2)", "--define", "r=e/2", "--lang", "zh"]
    result = CliRunner().invoke(main, arguments)
    assert "r = e/2" in result.output


DOUBLING = {"z0": "e + 1"} | {f"z{k}": f"z{k - 1}*z{k - 1} + z{k - 1}" for k in range(1, 24)}


@pytest.mark.parametrize(
    ("loss", "definitions", "message"),
    [
        ("a^2", {"a": "b + e", "b": "2*a"}, "`define.a`: is defined in terms of itself: `a` uses `b`, which"),
        ("a^2", {"a": "e", "b": "2*c", "c": "a"}, "`define.b`: is defined, but no formula uses it"),
        ("a^2", {"a": "e/sigam"}, "`define.a`, column 3: unknown name `sigam`"),
        ("e^2", {"e": "y - mu"}, "`define.e`: has a meaning of its own"),
        ("a^2", {"a": ["e"]}, "`define.a`: must be a formula in quotes"),
        ("e^2", "z = e", "`define`: must be a table"),
        ("z23", DOUBLING, "`define.z[0-9]`: with its definitions written out, it is past the limit"),
    ],
)
def test_a_faulty_definition_is_named(loss, definitions, message):
    with pytest.raises(derive.SpecError, match=message):
        load({"loss": loss, "define": definitions})


@pytest.mark.parametrize(
    "keys",
    [{"curve": "a*u", "define": {"u": "e^(-k*x)"}}, {"family": "gamma", "define": {"shape": "e^(k*x)"}}],
)
def test_eulers_number_is_never_taken_for_a_coefficient(keys):
    with pytest.raises(derive.SpecError, match="exp\\(x\\) for e\\^x"):
        load({"data": ["x"], **keys})


def test_curve_is_short_for_defining_the_predicted_parameter():
    typed = load({"family": "poisson", "data": ["x"], "curve": "a*x^b"})
    assert load({"family": "poisson", "data": ["x"], "define": {"mu": "a*x^b"}}) == typed
    keys = {"density": "phi((y - mu)/s)/s", "data": ["x"], "parameters": {"s": "positive"}}
    spec = load({**keys, "define": {"mu": "a*x"}})
    assert (spec.predicts.name, spec.curve.formula.text) == ("mu", "a*x")
    assert load(tomllib.loads(spec.toml)) == spec
    with pytest.raises(derive.SpecError, match="is short for defining `mu`"):
        load({"data": ["x"], "curve": "a*x", "define": {"mu": "b*x"}})


@pytest.mark.parametrize(
    "loss",
    [
        "e^2/2 if small else abs(e) - 1/2",
        "where(not small, abs(e) - 1/2, small*e^2/2)",
        r"$\begin{cases} e^2/2 & \text{if } \mathrm{small} \\ |e| - 1/2 & \text{otherwise} \end{cases}$",
    ],
)
def test_a_definition_may_be_a_condition(loss):
    spec = load({"loss": loss, "define": {"small": "abs(e) < 1"}})
    for error in (-3, 0.5, 2):
        assert float(spec.formula.expr.subs(spec.e, error)) == special.huber(1, error)


def test_a_definition_that_is_a_number_is_no_condition():
    with pytest.raises(ValueError, match="column 8: a comparison is needed"):
        load({"loss": "e^2 if z else e^4", "define": {"z": "e + 1"}})
