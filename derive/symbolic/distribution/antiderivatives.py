"""Antiderivatives by substitution. They are found at once or not at all, the same on every machine.

A substitution w = u(x) must leave w^(s-1) times one of exp(-c w^k), (1 - c w^k)^r and (1 + c w^k)^r.
That covers the power, exponential, gamma, normal, beta, logistic and Student-t kernels.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import sympy as sp

from derive.spec.functions import Phi
from derive.symbolic.calculus import derivative
from derive.symbolic.distribution.functions import BetaI, GammaP, GammaQ, StudentT, beta_function
from derive.symbolic.equations import is_small_polynomial, isolate
from derive.symbolic.intervals import Signs
from derive.symbolic.logs import as_gammas
from derive.symbolic.objective import collect_terms
from derive.symbolic.pieces import Piece

HALF = sp.S.Half
_POSITIVE_W, _REAL_W = sp.Symbol("<w>", positive=True), sp.Symbol("<w>", real=True)
# Limits that keep a search that fails to a fraction of a second.
_MOST_TERMS = 24
_MOST_SUBSTITUTIONS = 24
_MOST_OPERATIONS_TO_EXPAND = 200


class Antiderivative(NamedTuple):
    """weight * form, for any of the forms. They differ by constants, so that each vanishes in one tail."""

    weight: sp.Expr
    forms: tuple[sp.Expr, ...]


class _NoMatch(Exception):
    pass


def _size(constant: sp.Expr, signs: Signs) -> sp.Expr:
    for candidate in (constant, -constant):
        if signs.positive(candidate):
            return candidate
    raise _NoMatch


def _plain(exponent: sp.Expr) -> sp.Expr:
    return sp.factor_terms(sp.expand_mul(exponent))


def _powers_in(total: sp.Expr, w: sp.Symbol) -> dict[sp.Expr, sp.Expr]:
    """Return the coefficient of each power of w in a sum. The key log(w) holds that of log(w)."""
    if is_small_polynomial(total, w):
        total = sp.expand_multinomial(total)
    found: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    spread = sp.expand_power_base(sp.expand_mul(sp.expand_log(total)))
    for core, coefficient in collect_terms(spread, [w]).items() if spread != 0 else ():
        base, exponent = sp.powsimp(core).as_base_exp()
        if core not in (1, sp.log(w)) and (base != w or exponent.has(w)):
            raise _NoMatch
        found[sp.S.Zero if core == 1 else core if core == sp.log(w) else exponent] += coefficient
    return {k: _plain(c) for k, c in sorted(found.items(), key=sp.default_sort_key) if _plain(c) != 0}


class _Kernel:
    """The size of a product, as constant * w^power * exp(sum of c w^k) * product of |1 + c w^k|^r."""

    def __init__(self, product: sp.Expr, w: sp.Symbol, signs: Signs) -> None:
        self.w = w
        self.signs = signs
        self.constant = sp.S.One
        self.power = sp.S.Zero
        self.exponent = sp.S.Zero
        self.binomials: dict[tuple[sp.Expr, sp.Expr], sp.Expr] = defaultdict(lambda: sp.S.Zero)
        self._take(product, sp.S.One)
        self.decay = _powers_in(self.exponent, w)
        self.constant *= sp.exp(self.decay.pop(sp.S.Zero, 0))
        self.power = _plain(self.power + self.decay.pop(sp.log(w), 0))
        self.binomials = {key: _plain(r) for key, r in self.binomials.items() if _plain(r) != 0}

    def _take(self, part: sp.Expr, power: sp.Expr) -> None:
        w = self.w
        if not part.has(w):
            self.constant *= _size(part, self.signs) ** power
        elif part == w:
            self.power += power
        elif part.is_Mul:
            for factor in part.args:
                self._take(factor, power)
        elif isinstance(part, sp.exp) or (part.is_Pow and part.exp.has(w)):
            base, exponent = part.as_base_exp()
            self.exponent += power * exponent * sp.log(base)
        elif part.is_Pow:
            self._take(part.base, power * part.exp)
        elif part.is_Add and len(terms := _powers_in(part, w)) in (1, 2) and sp.log(w) not in terms:
            (j, first), *others = sorted(terms.items(), key=lambda term: term[0] != 0)
            self._take(first * w**j, power)
            for k, second in others:
                self.binomials[second / first, k - j] += power
        else:
            raise _NoMatch

    def on_line(self) -> Antiderivative:
        """Integrate in a w of either sign: the normal and Student-t kernels."""
        w = self.w
        positive = self.signs.positive
        if self.power == 0 and not self.binomials and set(self.decay) <= {1, 2}:
            a, b = -self.decay.get(2, sp.S.Zero), self.decay.get(1, sp.S.Zero)
            if positive(a):
                t = sp.sqrt(2 * a) * (w - b / (2 * a))
                weight = self.constant * sp.sqrt(sp.pi / a) * sp.exp(b**2 / (4 * a))
                return Antiderivative(weight, (Phi(t), -Phi(-t)))
        if self.power == 0 and not self.decay and len(self.binomials) == 1:
            (((c, k), r),) = self.binomials.items()
            nu = _plain(-2 * r - 1)
            if k == 2 and positive(c) and positive(nu):
                t = sp.sqrt(c * nu) * w
                forms = (sp.atan(t) / sp.pi,) if nu == 1 else (StudentT(nu, t), -StudentT(nu, -t))
                return Antiderivative(self.constant * beta_function(nu / 2, HALF) / sp.sqrt(c), forms)
        raise _NoMatch

    def on_half_line(self, u: sp.Expr) -> Antiderivative:
        """Integrate in a positive w, which stands for u, through v = c w^k."""
        w = self.w
        s = _plain(self.power + 1)
        constant = self.constant
        if not self.decay and not self.binomials:
            return Antiderivative(constant / (s or 1), (w**s if s != 0 else sp.log(w),))
        if len(self.decay) + len(self.binomials) != 1:
            raise _NoMatch
        if self.decay:
            ((k, c),) = self.decay.items()
            self._need_positive(-c)
            size = -c
            integrate = partial(self._gamma)
        else:
            (((c, k), r),) = self.binomials.items()
            size = _size(c, self.signs)
            if size != c and self.signs.positive(size * u**k - 1):  # |1 - v| is v (1 - 1/v)
                constant = constant * size**r
                s = s + k * r
                size = 1 / size
                k = -k
            integrate = partial(self._beta_prime if size == c else self._beta, r)
        p = _plain(s / k)
        weight, forms = integrate(p, sp.powsimp(size * w**k))
        return Antiderivative(constant * size**-p / k * weight, forms)

    def _need_positive(self, *shapes: sp.Expr) -> None:
        if not all(map(self.signs.positive, shapes)):
            raise _NoMatch

    def _gamma(self, p: sp.Expr, v: sp.Expr) -> Antiderivative:
        self._need_positive(p)
        if p == HALF:
            return Antiderivative(sp.gamma(p), (sp.erf(sp.sqrt(v)), -2 * Phi(-sp.sqrt(2 * v))))
        return Antiderivative(sp.gamma(p), (-sp.exp(-v),) if p == 1 else (GammaP(p, v), -GammaQ(p, v)))

    def _beta(self, r: sp.Expr, p: sp.Expr, v: sp.Expr) -> Antiderivative:
        q = _plain(r + 1)
        if p == 1:
            self._need_positive(q**2)
            return Antiderivative(-1 / q, ((1 - v) ** q,))
        self._need_positive(p, q)
        return Antiderivative(beta_function(p, q), (BetaI(p, q, v), -BetaI(q, p, 1 - v)))

    def _beta_prime(self, r: sp.Expr, p: sp.Expr, v: sp.Expr) -> Antiderivative:
        q = _plain(-r - p)
        if p == 1:
            return Antiderivative(-sp.S.One / (q or -1), ((1 + v) ** -q if q != 0 else sp.log(1 + v),))
        self._need_positive(p, q)
        if q == 1:
            return Antiderivative(1 / p, ((1 + 1 / v) ** -p,))
        if p == q == HALF:
            return Antiderivative(sp.S(2), (sp.atan(sp.sqrt(v)),))
        return Antiderivative(beta_function(p, q), (BetaI(p, q, 1 / (1 + 1 / v)), -BetaI(q, p, 1 / (1 + v))))


def _substitutions(term: sp.Expr, x: sp.Symbol, piece: Piece) -> Iterator[tuple[sp.Expr, sp.Symbol]]:
    """Yield each u(x) worth trying, simplest first, with the w that stands for it."""
    parts = {part for part in sp.preorder_traversal(term) if isinstance(part, sp.Expr) and part.count(x) == 1}
    parts |= {x - end for end in (piece.low, piece.high) if end.is_finite}
    ordered = sorted(parts, key=lambda part: (sp.count_ops(part), sp.default_sort_key(part)))
    ordered = ordered[:_MOST_SUBSTITUTIONS]
    yield from ((u, _POSITIVE_W) for part in ordered for u in (part, -part) if piece.signs.positive(u))
    yield from ((part, _REAL_W) for part in ordered)


def _by_substitution(term: sp.Expr, x: sp.Symbol, piece: Piece) -> Antiderivative | None:
    signs = piece.signs
    for u, w in _substitutions(term, x, piece):
        inverses = isolate(u, x, w)
        slope = derivative(u, x)
        if len(inverses) != 1 or signs.positive(slope) == signs.positive(-slope):
            continue
        direction = 1 if signs.positive(slope) else -1
        in_w = (term / slope).xreplace({u: w, -u: -w}).xreplace({x: inverses[0]})
        try:
            kernel = _Kernel(in_w, w, signs)
            weight, forms = kernel.on_half_line(u) if w.is_positive else kernel.on_line()
        except _NoMatch:
            continue
        return Antiderivative(direction * weight, tuple(regrouped(form.xreplace({w: u})) for form in forms))
    return None


def regrouped(form: sp.Expr) -> sp.Expr:
    """Write x^k / s^k as (x/s)^k, which does not overflow."""

    def join(product: sp.Expr) -> sp.Expr:
        groups = sp.sift(
            product.args, lambda f: f.is_Pow and not f.exp.is_Integer and f.base.is_positive is not False
        )
        powers = groups[True]
        result = sp.Mul(*groups[False])
        while powers:
            k = next((p.exp for p in powers if not p.exp.could_extract_minus_sign()), powers[0].exp)
            same, powers = sp.sift(powers, lambda p, k=k: p.exp in (k, -k), binary=True)
            result *= sp.Pow(sp.Mul(*(p.base ** (p.exp / k) for p in same)), k)
        return result

    return form.replace(lambda part: part.is_Mul, join)


def _terms(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Multiply out the sums at the top of a product, and nothing deeper."""
    if expr.is_Add:
        return [term for part in expr.args for term in _terms(part, x)]
    total = next((f for f in sp.Mul.make_args(expr) if f.is_Add and f.has(x)), None)
    if total is None or sp.count_ops(expr) > _MOST_OPERATIONS_TO_EXPAND:
        return [expr]
    return [term for part in total.args for term in _terms(expr / total * part, x)]


def antiderivatives(piece: Piece, x: sp.Symbol) -> list[Antiderivative] | None:
    """Return an antiderivative of each term of a positive formula, or None."""
    expr = as_gammas(piece.expr).replace(sp.cosh, lambda z: (sp.exp(z) + sp.exp(-z)) / 2)
    if is_small_polynomial(expr, x):
        return [Antiderivative(sp.S.One, (sp.Poly(expr, x).integrate().as_expr(),))]
    for terms in dict.fromkeys([(expr,), tuple(_terms(expr, x))]):
        if len(terms) > _MOST_TERMS:
            continue
        found = []
        for term in terms:
            constant, core = term.as_independent(x, as_Add=False)
            direction = -1 if piece.signs.positive(-core) else 1
            one = Antiderivative(sp.S.One, (x,)) if core == 1 else _by_substitution(core, x, piece)
            if one is None:
                break
            found.append(one._replace(weight=direction * constant * one.weight))
        if len(found) == len(terms):
            return found
    return None
