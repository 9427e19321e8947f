"""Formulas in LaTeX and in SymPy, against the plain formulas typed by hand."""

import random
import re
import tomllib

import mpmath
import pytest
import sympy as sp

import derive
from derive import catalog
from derive.notation.conventions import notation_named
from derive.notation.from_sympy import Display
from derive.notation.latex import Latex
from derive.notation.symbols import Glyphs, glyph
from derive.notation.tree import symbol
from derive.spec.loading import load
from derive.symbolic.intervals import Signs
from derive.verify.oracle import evaluate

P = "positive"


def setting(value):
    return {"domain": P, "value": value}


def density(support, predicts, **parameters):
    return "density", {"support": support, "predicts": predicts, "parameters": parameters}


def loss(**keys):
    return "loss", keys


BINARY = loss(support="binary", parameters={"mu": "unit"})
SIGNED = loss(support="signed")
HUBER = r"""\begin{cases} \frac{1}{2}e^2 & \text{for } |e| \le \delta, \\
    \delta \cdot \left(|e| - \frac{1}{2}\delta\right), & \text{%s} \end{cases}"""
PLAIN_HUBER = "e^2/2 if abs(e) <= delta else delta*(abs(e) - delta/2)"
PUBLISHED = [
    (
        loss(predicts=["mu", "sigma"], parameters={"sigma": P}),
        r"\frac{(y_i - \hat\mu_i)^2}{2\hat\sigma_i^2} + \textcolor{red}{\log\hat{\sigma}_i}",
        "(y - mu)^2/(2*sigma^2) + log(sigma)",
    ),
    (
        loss(parameters={"c": setting(1)}),
        r"\begin{cases} |e| & |e| \le c, \\ \frac{e^2 + c^2}{2c} & |e| > c. \end{cases}",
        "abs(e) if abs(e) <= c else (e^2 + c^2)/(2*c)",
    ),
    (loss(), r"\frac{1}{2} e^2", "e^2/2"),
    (loss(), r"\tfrac12 (y_i - \hat{y}_i)^2.", "e^2/2"),
    (loss(), r"\log\cosh(y - \hat y)", "log(cosh(e))"),
    (loss(), r"1 - \mathrm{e}^{-e^2/2}", "1 - exp(-e^2/2)"),
    (loss(parameters={"delta": setting(1)}), HUBER % "otherwise.", PLAIN_HUBER),
    (loss(parameters={"delta": setting(1)}), HUBER % r"if } |e| > \delta \text{", PLAIN_HUBER),
    (
        loss(parameters={"delta": setting(1)}),
        r"\delta^2\Big(\sqrt{1+(e/\delta)^2}-1\Big)",
        "delta^2*(sqrt(1 + (e/delta)^2) - 1)",
    ),
    (loss(parameters={"tau": setting(0.3)}), r"e\,(\tau - \mathbb{1}_{\{e < 0\}})", "e*(tau - (e < 0))"),
    (loss(parameters={"tau": setting(0.3)}), r"|\tau - I(e<0)| e^2", "abs(tau - (e < 0))*e^2"),
    (loss(parameters={"eps": setting(0.1)}), r"\max\{0, |e| - \varepsilon\}", "max(0, abs(e) - eps)"),
    (loss(parameters={"p": setting(1.5)}), r"\left| e \right|^p / p", "abs(e)^p/p"),
    (loss(support="classes"), r"-y_k (1-p_k)^2 \log p_k", "-y*(1 - p)^2*log(p)"),
    (SIGNED, r"[1 - y\mu]_+^2", "max(0, 1 - y*mu)^2"),
    (SIGNED, r"(1 - y\mu)^{2}_{+}", "max(0, 1 - y*mu)^2"),
    (loss(), r"\tfrac12 \lVert y_t - \hat\mu_t \rVert^2_2 \tag{3}", "e^2/2"),
    (loss(), r"\begin{aligned} & y^2_i + \mu^2_i \\ & - 2y_i\mu_i \end{aligned}", "e^2"),
    (loss(parameters={"tau": setting(0.3)}), r"e(\tau - I_{\{e<0\}})", "e*(tau - (e < 0))"),
    (
        loss(parameters={"delta": setting(1)}),
        r"""\left\{\begin{array}{ll} \frac12 e^2, & \mbox{if $|e| \le \delta$,} \\
            \delta |e| - \frac12 \delta^2 & {\rm otherwise} \end{array}\right.""",
        PLAIN_HUBER,
    ),
    (
        loss(),
        r"\begin{cases} 2e^2 & y > 0, \mu < 0 \\ e^2 & \text{o.w.} \end{cases}",
        "2*e^2 if y > 0 and mu < 0 else e^2",
    ),
    (loss(support="classes"), r"-y_{i,k} \log \hat y_{i,k}", "-y*log(p)"),
    (
        density(P, "a", a=P),
        r"\frac{y^{a-1} {\rm e}^{-y}}{\Gamma(a, 1)} \Phi^2(y)",
        "y^(a - 1)*exp(-y)/(gamma(a) - gamma(a)*gammainc(a, 1))*Phi(y)^2",
    ),
    (SIGNED, r"\ln\left(1 + e^{-y \hat{y}}\right)", "log(1 + exp(-y*mu))"),
    (SIGNED, r"-\log \sigma(y\mu)", "log(1 + exp(-y*mu))"),
    (BINARY, r"-\big[y \log \hat y + (1-y)\log(1-\hat y)\big]", "-y*log(mu) - (1 - y)*log(1 - mu)"),
    (
        BINARY,
        r"\begin{cases} -\log\mu & y = 1 \\ -\log(1-\mu) & y = 0 \end{cases}",
        "-log(mu) if y == 1 else -log(1 - mu)",
    ),
    (
        density("real", "mu", mu="real", sigma=P),
        r"\frac{1}{\sigma\sqrt{2\pi}} e^{-\frac{1}{2}\left(\frac{y-\mu}{\sigma}\right)^2}",
        "phi((y - mu)/sigma)/sigma",
    ),
    (density("count", "lam", lam=P), r"\frac{\lambda^y e^{-\lambda}}{y!}", "lam^y*exp(-lam)/gamma(y + 1)"),
    (
        density("count", "p", p="unit", r=P),
        r"{y+r-1 \choose y} (1-p)^r p^y",
        "binomial(y + r - 1, y)*(1 - p)^r*p^y",
    ),
    (
        density(P, "beta", alpha=P, beta=P),
        r"\frac{\beta^\alpha}{\Gamma(\alpha)} y^{\alpha - 1} e^{-\beta y}",
        "beta^alpha*y^(alpha - 1)*exp(-beta*y)/gamma(alpha)",
    ),
    (
        density("unit", "a", a=P, b=P),
        r"\frac{y^{a-1}(1-y)^{b-1}}{\mathrm{B}(a,b)}",
        "y^(a - 1)*(1 - y)^(b - 1)/beta(a, b)",
    ),
    (
        density("real", "mu", mu="real", kappa=P),
        r"\frac{\exp\{\kappa\cos(y-\mu)\}}{2\pi I_0(\kappa)}",
        "exp(kappa*cos(y - mu))/(2*pi*besseli(0, kappa))",
    ),
    (
        density("real", "xi", xi="real", omega=P, alpha="real"),
        r"\frac{2}{\omega}\phi\left(\frac{y-\xi}{\omega}\right)\Phi\!\left(\alpha\frac{y-\xi}{\omega}\right)",
        "2*phi((y - xi)/omega)*Phi(alpha*(y - xi)/omega)/omega",
    ),
    (
        density("real", "mu", mu="real", s=P),
        r"\frac{1}{4s}\operatorname{sech}^2\frac{y-\mu}{2s}",
        "sech((y - mu)/(2*s))^2/(4*s)",
    ),
]


def typeset(formula):
    """Return a formula as a derivation prints it."""
    names = {name: sp.Symbol(name, real=True) for name in formula.tree.names()}
    terms = {value: symbol(f":{name}") for name, value in names.items()}
    shared = {"pi": "pi", "Phi": "Phi", "phi": "varphi", "gamma": "Gamma", "beta": "B"}
    glyphs = {role: glyph(letter) for role, letter in shared.items()} | {
        f":{name}": glyph(name) for name in names
    }
    term = Display(formula.tree, names, terms, [], Signs({})).typed(formula.tree)
    return Latex(Glyphs(glyphs, notation_named(None)))(term)


def assert_same_values(first, second, seed=0):
    draws = random.Random(seed)
    for _ in range(12):
        values = {
            name: mpmath.mpf(draws.uniform(0.1, 0.9)) for name in sorted(first.names() | second.names())
        }
        if "e" in values or "mu" in values:
            values["mu"] = mpmath.mpf(draws.uniform(-2, 2))
            values.setdefault("y", 1)
            values["e"] = values["y"] - values["mu"]
        left, right = (evaluate(tree, values) for tree in (first, second))
        assert (mpmath.isnan(left) and mpmath.isnan(right)) or mpmath.almosteq(left, right, 1e-10, 1e-12)


@pytest.mark.parametrize(("context", "latex", "plain"), PUBLISHED)
def test_formulas_as_they_are_published(context, latex, plain):
    key, keys = context
    read, typed = (load({key: text, **keys}) for text in (f"${latex}$", plain))
    assert_same_values(read.formula.tree, typed.formula.tree)
    assert load(tomllib.loads(read.toml)).formula.expr == read.formula.expr
    assert "$" not in read.toml


def test_a_curve_names_its_coefficients_by_their_subscripts():
    spec = load({"curve": r"$\frac{V_{\max} x_i}{K_m + x_i} + A e^{-kx_i}$", "data": ["x"]})
    assert 'curve = "V_max*x/(K_m + x) + A*exp(-k*x)"' in spec.toml


@pytest.mark.parametrize(
    ("latex", "cause"),
    [
        (r"\frac{E_{max} x}{EC_{50} + x}", r"the name EC_50 and E*C_50"),
        (r"\Delta H x + \Delta S", "the name DeltaH and Delta*H"),
        (r"b0 + b1 x", "the name b0 and b*0"),
        (r"\theta_12 x", "theta_12 and theta_1*2"),
        (r"a f(x)", "a function `f`"),
        (r"a \operatorname{softsign}(b x)", "a function `softsign`"),
        (r"a \Phi^{-1}(x)", "the inverse of Phi"),
        (r"a / (1 + x^b)^e", "Euler's number and a coefficient"),
        (r"a x^b + \varepsilon_i", "the noise and a coefficient"),
        (r"k_+ x", "a name and a part of k"),
        (r"10^{\mathrm{p}K - x}", "the name pK and p*K"),
        (r"\Gamma(x - a)/(x^2 + \Gamma^2)", "`Gamma` is written in two ways"),
        (r"a (x - x_i)", "`x` is written in two ways"),
    ],
)
def test_a_curve_gets_no_coefficient_by_a_guess(latex, cause):
    with pytest.raises(derive.SpecError, match=re.escape(cause)):
        load({"curve": f"${latex}$", "data": ["x"]})


@pytest.mark.parametrize(
    ("latex", "parameters"), [(r"\mathrm{EC}_{50}", {}), ("EC_{50}", {"EC_50": P}), ("EC_{50}", {"EC50": P})]
)
def test_a_name_of_several_letters_is_upright_or_declared(latex, parameters):
    spec = load({"curve": rf"$\frac{{Ae^{{-kC}}}}{{{latex} + C}}$", "data": ["C"], "parameters": parameters})
    assert spec.curve.formula.text.replace("_", "") == "A*exp(-k*C)/(EC50 + C)"


@pytest.mark.parametrize(
    ("latex", "at", "readings"),
    [
        (r"e^2/2s", "/", ["e^2/(2*s)", "e^2/2*s"]),
        (r"s e^2 + e^{-\mu}", "e^{-", ["exp(-mu)", "the error to the power -mu"]),
        (r"e^s", "e", ["exp(s)", "the error to the power s"]),
        (r"\log 2 s + e^2", r"\log", ["log(2*s)", "log(2)*s"]),
        (r"\cosh e / s", r"\cosh", ["cosh(e/s)", "cosh(e)/s"]),
        (r"\log(s + |e|)^2", r"\log", ["log(s + abs(e))^2", "log((s + abs(e))^2)"]),
        (r"s e^12", "1", ["e^12", "e^1*2"]),
        (r"s\tan^{-1} e", r"\tan", ["the inverse of tan", "1/tan"]),
        (r"2\frac{1}{2} s e^2", r"\frac", ["2*1/2", "2 + 1/2"]),
        (r"s e^{-1} |y - \mu|", "e^", ["exp(-1)", "the error to the power -1"]),
        (r"|s|y| - \mu|", "|y", ["a bar that closes", "one that opens"]),
        (r"s (e)_-", "(", ["max(0, -e)", "min(0, e)"]),
        (r"s\log{\mu}^2", r"\log", ["log(mu)^2", "log(mu^2)"]),
        (r"s {y - \mu}", "{", ["(y - mu) as one factor", "its terms apart"]),
        (r"s (1 - \pi) e^2", "-", ["1 less a probability", "1 - 3.14"]),
        (r"s e^2 \quad (3)", "(", ["a factor", "the equation's number"]),
        (r"\frac{e^2}{s^2(y)}", "s", ["a function `s`", "`s` times the bracket"]),
        (r"\log s \exp(e)", r"\log", ["log(s*exp(e))", "log(s)*exp(e)"]),
        (r"s e^2 + I_{\{0\}}(y)", "{", ["a set", "a Bessel function's order"]),
        (r"1e-3 + s e^2", "1", ["the number 1e-3", "1 times e-3"]),
    ],
)
def test_two_readings_are_refused_with_both(latex, at, readings):
    with pytest.raises(derive.SpecError, match=re.escape(" and ".join(readings))) as raised:
        load({"loss": f"${latex}$", "parameters": {"s": setting(1)}})
    assert raised.value.column == latex.index(at) + 2


@pytest.mark.parametrize(
    ("latex", "cause"),
    [
        (r"L = e^2", "right-hand side"),
        (r"\mathcal{L}(y, \hat y) := (y - \hat y)^2", "right-hand side"),
        (r"e^2, \quad y \geq 0", "`support`"),
        (r"e^2 \quad y > 0", "`support`"),
        (r"e^2$ for $y > 0", "`support`"),
        (r"\begin{cases} e & y = 0 \\ e^2 & y = 1, 2, \ldots \end{cases}", "as in y > 0"),
        (r"\begin{cases} e & e < -1, e > 1 \\ e^2 & \text{else} \end{cases}", "e < -1 or e > 1"),
        (r"\begin{cases} e^2 & e < 50 \\ e & e > 60 \end{cases}", "leave some values out"),
        (r"(y - \mathbf{w}^\top \mathbf{x})^2", "one row"),
        (r"\lVert e \rVert_0", "subscript has no meaning"),
        (r"\sum_i e_i^2", "one row"),
        (r"\frac{e^2}{", "ends too soon"),
        (r"\left( e^2", r"`\)` should come"),
        (r"\input{secret} e^2", "no meaning"),
        (r"\text{__import__('os')} e^2", "no meaning"),
        (r"\begin{cases} e & e > 1 \\ -e & e < 0 \end{cases}", "leave some values out"),
        ("\frac{e^2}{2}", "single quotes"),
        ("{" * 900 + "e" + "}" * 900, "nested past"),
        ("e^{" * 400, "nested past"),
        ("e+" * 1500 + "e", "characters are past"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(latex, cause):
    with pytest.raises(derive.SpecError, match=cause):
        load({"loss": f"${latex}$"})


def test_any_soup_of_tokens_is_read_or_refused():
    pieces = r"e y \mu 1 2 . ^ _ { } ( ) [ ] | + - / ! , & \\ \frac \sqrt \log \max \hat I"
    pieces += r" \begin{cases} \end{cases}"
    pieces = [*pieces.split(), r"\mathbb{1}", r"\text{if}", "<", "=", r"\Gamma", r"\over"]
    draws = random.Random(0)
    read = 0
    for _ in range(3000):
        try:
            load({"loss": f"${' '.join(draws.choices(pieces, k=draws.randint(1, 7)))}$"})
            read += 1
        except derive.SpecError:
            pass
    assert read > 20


def _random_formula(draws, depth):
    if not depth:
        return draws.choice(["y", "mu", "s", "2", "3"])
    a, b = (_random_formula(draws, depth - draws.randint(1, depth)) for _ in range(2))
    forms = [
        "{a} + {b}",
        "{a} - {b}",
        "{a}*{b}",
        "{a}/(s + {b}^2)",
        "{a}^2",
        "exp(-{a}^2)",
        "log(s + abs({a}))",
    ]
    forms += ["sqrt(s + {a}^2)", "max({a}, {b})", "tanh({a})", "{a} if y > mu else {b}"]
    return f"({draws.choice(forms).format(a=a, b=b)})"


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_read_back_from_their_typeset_form_and_from_sympy(seed):
    keys = {"parameters": {"s": setting(1)}}
    typed = load({"loss": f"s*mu + {_random_formula(random.Random(seed), 4)}", **keys}).formula
    for spelling in (f"${typeset(typed)}$", typed.expr):
        assert_same_values(load({"loss": spelling, **keys}).formula.tree, typed.tree)


@pytest.mark.parametrize("name", catalog.names())
def test_the_catalog_reads_back_from_its_typeset_form(name):
    spec = load(name)
    table = tomllib.loads(spec.toml)
    formulas = [
        spec.formula,
        getattr(spec, "cdf", None),
        getattr(getattr(spec, "curve", None), "formula", None),
    ]
    formulas = [formula for formula in formulas if formula is not None]
    again = load(table | {formula.key: f"${typeset(formula)}$" for formula in formulas})
    read = [
        again.formula,
        getattr(again, "cdf", None),
        getattr(getattr(again, "curve", None), "formula", None),
    ]
    for before, after in zip(formulas, filter(None, read), strict=True):
        # A curve's undeclared E0 is printed with a subscript, and so is read as E_0.
        named = {s.name.replace("_", ""): s for s in before.expr.free_symbols}
        expr = after.expr.xreplace({s: named[s.name.replace("_", "")] for s in after.expr.free_symbols})
        assert expr == before.expr or sp.simplify(expr - before.expr) == 0


def test_sympy_expressions_are_formulas():
    e, delta = sp.symbols("e delta")
    huber = sp.Piecewise((0.5 * e**2, sp.Abs(e) <= delta), (delta * (sp.Abs(e) - delta / 2), True))
    module = derive.build({"loss": huber, "parameters": {"delta": setting(1)}})
    assert list(module.loss([0.5, 3.0], [0.0, 0.0])) == [0.125, 2.5]
    assert load({"loss": sp.KroneckerDelta(sp.Symbol("y"), 0) + e**2}).formula.text == "e**2 + (0 == y)"
    with pytest.raises(derive.SpecError, match="needs a name"):
        load({"loss": sp.Symbol("e + 1") ** 2})
    with pytest.raises(derive.SpecError, match="a case for True"):
        load({"loss": sp.Piecewise((e, e > 0))})
