"""A model that is stated by its hazard, its CDF, an unnormalized density or a response, as a plain density.

Each result is spelled as a formula and read again, so later stages treat it as they would a typed one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import sympy as sp

from derive.errors import SpecError
from derive.spec.formula import Formula, read_formula
from derive.spec.parser import spelled_out
from derive.spec.spellings import as_plain
from derive.spec.tokens import tokenize
from derive.spec.types import ModelSpec, Statement, SupportSpec, definitions_of
from derive.symbolic.breakpoints import find_breakpoints
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.antiderivatives import antiderivatives, regrouped
from derive.symbolic.distribution.cdf import Tails, integrate_tails
from derive.symbolic.distribution.functions import GammaP, GammaQ
from derive.symbolic.distribution.hazards import integral_from_factors
from derive.symbolic.distribution.sympy_integrate import sympy_antiderivative
from derive.symbolic.equations import NOT_REAL, at_outcome, limit_at
from derive.symbolic.intervals import Signs
from derive.symbolic.normalizer import with_numeric_mass
from derive.symbolic.pieces import Piece, joined, split_pieces
from derive.symbolic.probes import Trial, agree, number_at, trial_values

_TYPED_NAMES = {GammaP: sp.Function("gammainc"), GammaQ: sp.Function("gammaincc")}
_DIGITS_OF_MASS = 6  # a constant that is typed to seven digits passes
_WHOLE_LINE = SupportSpec("real", -sp.oo, sp.oo)


def _signs(spec: ModelSpec) -> Signs:
    return Signs.of(spec.data, (spec.predicts, *spec.parameters))


def _trials(spec: ModelSpec) -> list[Trial]:
    return trial_values((spec.predicts, *spec.parameters), "near", spec.columns)


def _spelled(expr: sp.Expr) -> str:
    for function, typed in _TYPED_NAMES.items():
        expr = expr.replace(function, typed)
    return str(as_plain({}, "density", expr))


def _read(spec: ModelSpec, key: str, text: str, **meanings: sp.Expr) -> Formula:
    """Read a formula in the spec's names and definitions. `meanings` stand in for some of the names."""
    symbols = {column.name: column.symbol for column in spec.data}
    symbols |= {parameter.name: parameter.symbol for parameter in (spec.predicts, *spec.parameters)}
    symbols |= {} if spec.e is None else {"e": spec.e}
    return read_formula(
        key, text, symbols | meanings, {each.name: each.text for each in definitions_of(spec)}
    )


def _term_integral(term: sp.Expr, piece: Piece, y: sp.Symbol) -> sp.Expr | None:
    """Return the integral of one term from the start of a piece to y, or None if it has no finite form."""
    # The rules need to know signs, but a form such as exp(b*y)/b holds for either sign of b.
    unsigned = (symbol for symbol in term.free_symbols - {y} if not symbol.is_positive)
    positive = {symbol: sp.Symbol(symbol.name, positive=True) for symbol in unsigned}
    constant, core = term.as_independent(y, as_Add=False)
    # Term by term comes first: shifting y to take in a factor a + b*y would divide by b.
    for form, assumed in product(dict.fromkeys([sp.expand_mul(core, deep=False), core]), ({}, positive)):
        if found := antiderivatives(Piece(piece.low, piece.high, form.xreplace(assumed), piece.signs), y):
            whole = sp.Add(*(regrouped(weight * forms[0]) for weight, forms in found))
            antiderivative = whole.xreplace({new: old for old, new in assumed.items()})
            if _is_antiderivative(antiderivative, core, y):
                break
    else:
        antiderivative = integral_from_factors(core, y) or sympy_antiderivative(core, y)
        if antiderivative is None or not _is_antiderivative(antiderivative, core, y):
            return None
    scale, shape = antiderivative.as_independent(y, as_Add=False)
    integral = regrouped(constant * scale * (shape - limit_at(shape, y, piece.low)))
    return None if integral.has(*NOT_REAL) else integral


def _is_antiderivative(candidate: sp.Expr, integrand: sp.Expr, y: sp.Symbol) -> bool:
    """Compare a slope with the integrand, at values of either sign for each name that may take both."""
    slope = derivative(candidate, y)
    symbols = sorted(integrand.free_symbols, key=str)
    for sign in (1, -1):
        point = {
            symbol: sp.Rational(7 + place, 11) * (1 if symbol.is_nonnegative or symbol == y else sign)
            for place, symbol in enumerate(symbols)
        }
        height = number_at(integrand, point)
        if height.is_finite and not agree(number_at(slope, {y: sp.S.One, **point}), height):
            return False
    return True


def _cumulative_hazard(spec: ModelSpec) -> sp.Expr:
    y = spec.y
    hazard = spec.formula.expr
    problem = "has no finite integral from the start of the support that could be found in closed form"
    hint = (
        'if you know the integral H, or can choose a formula for it, write cdf = "1 - exp(-H)"; or else '
        'approximate the hazard by cases, as in "rate if y < 2 else k*rate"'
    )
    refusal = SpecError(problem, "hazard", hint=hint)
    whole = Piece(spec.support.low, spec.support.high, hazard, _signs(spec))
    pieces = split_pieces(whole, y, find_breakpoints(hazard, y), _trials(spec))
    if not pieces:
        raise refusal
    cases: list[sp.Expr] = []
    for piece in pieces:
        constant, varying = piece.expr.as_independent(y, as_Add=False)
        terms = [_term_integral(constant * term, piece, y) for term in sp.Add.make_args(varying)]
        if None in terms:
            raise refusal
        cases.append(sp.Add(limit_at(cases[-1], y, piece.low) if cases else 0, *terms))
    return joined(pieces, y, cases)


def _from_hazard(spec: ModelSpec, statement: Statement) -> ModelSpec:
    if _signs(spec).nonnegative(-spec.formula.expr):
        raise SpecError("is negative or 0 at every `y`", "hazard", hint="change its sign")
    cumulative = _read(spec, "hazard", _spelled(_cumulative_hazard(spec)))
    cdf = sp.piecewise_fold(1 - sp.exp(-cumulative.expr))
    return replace(
        spec,
        formula=_read(spec, "hazard", f"({spec.formula.text})*exp(-({cumulative.text}))"),
        cdf=_read(spec, "hazard", _spelled(cdf)),
        statement=replace(statement, derived=cumulative),
    )


def _from_cdf(spec: ModelSpec, statement: Statement) -> ModelSpec:
    density = _read(spec, "cdf", _spelled(sp.factor_terms(derivative(spec.formula.expr, spec.y))))
    if _signs(spec).nonnegative(-density.expr):
        hint = f"if this is the survival function, the CDF is 1 - ({spec.formula.text})"
        raise SpecError("falls or is level at every `y`", "cdf", hint=hint)
    return replace(spec, formula=density, statement=replace(statement, derived=density))


def _tails(spec: ModelSpec, trials: Sequence[Trial], with_sympy: bool) -> Tails | None:
    """Integrate the typed formula in its own variable, which for noise is e."""
    variable, support = (spec.y, spec.support) if spec.e is None else (spec.e, _WHOLE_LINE)
    return integrate_tails(spec.formula.expr, variable, support, _signs(spec), trials, with_sympy)


def _closed_mass(spec: ModelSpec) -> Formula | None:
    """Return the mass of the typed formula, if it has a closed form that holds for all parameters."""
    if spec.support.outcomes:
        masses = [at_outcome(spec.formula.expr, spec.y, outcome) for outcome in spec.support.outcomes]
    elif spec.support.discrete or (tails := _tails(spec, _trials(spec), with_sympy=True)) is None:
        return None
    else:
        masses = list(tails.masses)
    try:
        return _read(spec, "normalize", _spelled(sp.Add(*masses)))
    except SpecError:  # it needs a function that formulas lack
        return None


def _normalized(spec: ModelSpec, statement: Statement) -> ModelSpec:
    mass = _closed_mass(spec)
    if mass is None:
        return with_numeric_mass(spec)
    density = _read(spec, spec.form, f"({spec.formula.text})/({mass.text})")
    return replace(spec, formula=density, statement=replace(statement, derived=mass))


def _cdf_of_response(spec: ModelSpec, meanings: Mapping[str, sp.Expr]) -> sp.Expr | None:
    """Return the CDF at the response, if it is typed or is that of noise with a closed form."""
    if spec.cdf is not None:
        return _read(spec, "cdf", spec.cdf.text, **meanings).expr
    trials = _trials(spec)
    tails = None if spec.e is None else _tails(spec, trials, with_sympy=False)
    if tails is None:
        return None
    for mass in (number_at(sp.Add(*tails.masses), trial) for trial in trials):
        if not agree(mass, sp.S.One, _DIGITS_OF_MASS):
            raise SpecError(f"is not a density: its mass is {float(mass):.7g}, not 1", "noise")
    return tails.cdf.xreplace({spec.y: meanings["y"], spec.e: meanings["e"]})


def _at_response(spec: ModelSpec, response: str) -> str:
    """Return the text of the density as it was typed, with that of a response in the place of y."""
    texts = {spelled_out(each.name): each.text for each in spec.formula.definitions}
    texts |= {} if spec.e is None else {"e": f"y - {spec.predicts.name}"}

    def written_out(text: str) -> str:
        words = ((token.text, texts.get(spelled_out(token.text))) for token in tokenize(text))
        pieces = (word if own is None else f"({written_out(own)})" for word, own in words)
        return " ".join(f"({response})" if piece == "y" else piece for piece in pieces)

    return written_out(spec.formula.text)


def _from_response(spec: ModelSpec, statement: Statement) -> ModelSpec:
    response = statement.typed.expr
    meanings = {"y": response} | ({} if spec.e is None else {"e": response - spec.predicts.symbol})
    plain = replace(spec, form="density", e=None)
    slope = _read(plain, "response", _spelled(sp.powsimp(derivative(response, spec.y))))
    if _signs(spec).nonnegative(-slope.expr):
        raise SpecError("must increase with `y`", "response", hint="change its sign")
    density = _read(plain, "response", f"({slope.text})*({_at_response(spec, statement.typed.text)})")
    inner = _cdf_of_response(spec, meanings)
    try:
        cdf = None if inner is None else _read(plain, "response", _spelled(inner))
    except SpecError:  # it needs a function that formulas lack, so the density is integrated numerically
        cdf = None
    return replace(plain, formula=density, cdf=cdf, statement=replace(statement, derived=slope))


_EXPANSIONS = {
    "hazard": _from_hazard,
    "cdf": _from_cdf,
    "normalize": _normalized,
    "response": _from_response,
}


def with_density(spec: ModelSpec) -> ModelSpec:
    """Return a spec whose formula is the whole density. Most are that already."""
    if spec.statement is None or spec.statement.derived is not None:
        return spec
    return _EXPANSIONS[spec.statement.key](spec, spec.statement)
