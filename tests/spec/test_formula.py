import pytest
import sympy as sp

from derive import SpecError
from derive.spec.formula import read_formula

NAMES = ["x", "y", "sigma", "μ", "lambda", "gamma", "E", "N", "np", "x1"]
SYMBOLS = {name: sp.Symbol(name, real=True) for name in NAMES}
x, y, sigma, mu, lam, gamma, E, N, np_, x1 = SYMBOLS.values()


def read(text):
    return read_formula("loss", text, SYMBOLS).expr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2^3", 8),
        ("-x^2", -(x**2)),
        ("2^-x", 2**-x),
        ("x^y^2", x ** (y**2)),
        ("2*x^2 + 1", 2 * x**2 + 1),
        ("x² − 3×y ÷ 2", x**2 - 3 * y / 2),
        ("x⁻¹·y¹⁰", y**10 / x),
        ("½*x", x / 2),
        ("x/½", 2 * x),
        ("√(2*π)*σ", sp.sqrt(2 * sp.pi) * sigma),
        ("µ - μ + mu", mu),
        ("（x + 1）\u00a0*\u200b y\n + 1", (x + 1) * y + 1),
        ("lambda*exp(-λ*x)", lam * sp.exp(-lam * x)),
        ("gamma*gamma(x)", gamma * sp.gamma(x)),
        ("E*N*np*x1", E * N * np_ * x1),
        ("0.1 + 0.2 - 0.3", 0),
        ("1.4142135623731", sp.Rational(14142135623731, 10**13)),
        ("1e-3 + .5 + 007", sp.Rational(7501, 1000)),
        ("ln(x)", sp.log(x)),
        ("max(0, -3) + min(2, 5, 1/2)", sp.Rational(1, 2)),
        ("1 if x == 0 else 2", sp.Piecewise((1, sp.Eq(x, 0)), (2, True))),
        ("x if 0 < x ≤ 1 else 0", sp.Piecewise((x, (x > 0) & (x <= 1)), (0, True))),
        ("x*(y - (x < 0))", x * (y - sp.Piecewise((1, x < 0), (0, True)))),
    ],
)
def test_reads_what_people_type(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("2x", 2, "2*x"),
        ("exp(-x^2/2sigma^2)", 11, "2*sigma"),
        ("x² y", 4, "operator is missing"),
        ("x(1 - x)", 1, "x*(...)"),
        ("(x + 1)(x - 1)", 8, "operator is missing"),
        ("1 + e^x", 5, "exp(x)"),
        ("x/sigam", 3, "did you mean `sigma`"),
        ("sqr(x)", 1, "did you mean `sqrt`"),
        ("log(x, 2)", 1, "one argument"),
        ("1,5*x", 2, "1.5"),
        ("2j", 2, "operator is missing"),
        ("|x|", 1, "abs(x)"),
        ("np.exp(x)", 3, "bare name"),
        (r"\frac{x}{2}", 1, "between dollar signs"),
        ("exp((x)", 4, "never closed"),
        ("x + * y", 5, "cannot read"),
        ("x if y else 0", 6, "comparison"),
        ("y + x/0", 5, "division by zero"),
        ("x*sqrt(-1)", 3, "not a real number"),
        ("__import__('os').getpid()", 12, "no meaning"),
        ("().__class__", 3, "no meaning"),
        ("max(*x, y)", 5, "not part of a formula"),
    ],
)
def test_a_fault_is_named_with_its_key_and_column(text, column, words):
    with pytest.raises(SpecError) as caught:
        read(text)
    assert f"`loss`, column {column}:" in str(caught.value)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "factorial(10**8)",
        "gamma(10**8)",
        "1e999999999",
        "1e99999999999999999999999",
        "((9**999)**999)**999",
        "((2*x)^999)^999",
        "(9 + x - x)^(9 + x - x)^(9 + x - x)",
        "exp(10^9*log(9))",
        "exp(exp(exp(exp(9))))",
        "x+" * 2000 + "x",
        "x+" * 300 + "x",
        "(" * 300 + "x" + ")" * 300,
        "-" * 100 + "x",
        "+".join(["abs(x)"] * 17),
    ],
    ids=lambda text: text[:30],
)
def test_refuses_what_is_past_a_limit(text):
    with pytest.raises(SpecError, match="limit"):
        read(text)
