"""A model's emitted functions against mpmath on the typed formula, far into the tails."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from types import ModuleType

import mpmath
import numpy as np
import sympy as sp

from derive.runtime.links import LINKS
from derive.spec.types import ModelSpec
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import Point, Trial, trial_points
from derive.symbolic.scales import locations, units, window
from derive.verify.findings import Finding
from derive.verify.oracle import differences, named_values, row_loss
from derive.verify.tally import ABSOLUTE, RELATIVE, Tally, derivative_labels, place_of

_SETTLED = 0.01  # the fraction of the tolerance to which a true value must be known
_DIGITS_LOST = 45  # in a second difference, to the square of the oracle's step
_DIGITS = (80, 450, 1000)  # 1 - p at eta = 800 needs 350, before any difference is taken
_DIGITS_OF_DERIVED_CDF = (80, 130)  # whose two tails are written so as not to cancel
_LARGEST = 1e300  # nearer to overflow, a kernel's intermediate values have no room
_QUICK_ETAS = (0.75, -1.25, 40.0, -40.0, 800.0, -800.0)
_OVERFLOWING_ETA = 700
_NEAR_ETAS = _QUICK_ETAS[:2]
_TAILS = ("left", "right")
_QUADRATURE = (RELATIVE, 1e-10)  # a derivative of log Z is a difference of means, each good to 3e-12
_QUADRATURE_OF_KINKS = (1e-5, 1e-6)  # whose second derivatives are difference quotients
_FAR_ETA = 20  # beyond it, a parameter is too large for the oracle of a derived CDF
_QUICK_CENSORED_PROBES = 2
_MORE_ETAS = (1e-3, 3.1, -4.3, 11.7, -17.3, 190.0, -190.0, 390.0, -390.0, 650.0, -650.0)


@dataclass(frozen=True)
class Probe:
    """One row, as a kernel takes it."""

    row: dict[str, float]  # y and the other data, by name
    eta: float
    others: tuple[float, ...]  # estimated parameters on the link scale
    natural: dict[str, float]  # the same on the natural scale, and then the other data, by keyword

    @property
    def y(self) -> float:
        return self.row["y"]

    def __str__(self) -> str:
        return place_of({"y": self.y, "eta": self.eta, **self.natural})


def probe_at(spec: ModelSpec, point: Trial, eta: float) -> Probe:
    """Return the probe for a row of data and the other parameters' natural values."""
    pairs = [(p, float(point[p.symbol])) for p in spec.parameters]
    others = (float(LINKS[p.link].link(value)) if p.value is None else value for p, value in pairs)
    row = {column.name: float(point[column.symbol]) for column in spec.data}
    natural = {p.keyword: value for p, value in pairs} | {c.keyword: row[c.name] for c in spec.columns}
    return Probe(row, eta, tuple(others), natural)


def in_own_units(spec: ModelSpec, point: Point, turn: int) -> tuple[Point, float, float]:
    """Return a trial point in the units of y, with the eta around which to probe, and the unit of eta."""
    mu, link = spec.predicts.symbol, spec.predicts.link
    sizes = units(spec)
    placed = locations(spec, turn)
    point = {**point, **{symbol: size * point.get(symbol, 1) for symbol, size in sizes.items()}, **placed}
    if mu not in point:
        return point, 0.0, 1.0
    if link != "identity":
        return point, float(LINKS[link].link(np.float64(point[mu]))), 1.0
    extent = window(spec)
    if mu in placed and extent is not None:
        return point, float(point[mu]), abs(float(extent[1]))
    return point, 0.0, float(point[mu])


def etas_in_domain(spec: ModelSpec, etas: Iterable[float]) -> list[float]:
    """Return values of eta, each moved into the parameter's domain if the link does not keep it there."""
    link, domain = spec.predicts.link, spec.predicts.domain
    if link in ("identity", "inverse") and domain == "positive":
        etas = map(abs, etas)
    elif link in ("identity", "inverse") and domain == "unit":
        etas = [1 + abs(eta) if link == "inverse" else 1 / (1 + abs(eta)) for eta in etas]
    return list(dict.fromkeys(etas))


def row_probes(spec: ModelSpec, quick: bool, etas: Sequence[float] = ()) -> Iterator[Probe]:
    etas = etas or (_QUICK_ETAS if quick else _QUICK_ETAS + _MORE_ETAS)
    for turn, point in enumerate(trial_points(spec)[: 2 if quick else None]):
        point, centre, step = in_own_units(spec, point, turn)
        for eta in etas_in_domain(spec, etas):
            yield probe_at(spec, point, centre + step * eta)


def _is_negligible(error: mpmath.mpf, truth: mpmath.mpf) -> bool:
    return bool(abs(error) <= _SETTLED * (RELATIVE * abs(truth) + ABSOLUTE))


def _truths(
    derivation: ModelDerivation, kind: str, probe: Probe, emitted: Sequence[float]
) -> list[mpmath.mpf]:
    """Return the true value and derivatives, or NaN where no precision settles one or no double holds it."""
    spec = derivation.spec
    moving = [i for i, parameter in enumerate(spec.parameters) if parameter.value is None]

    def loss(variables: list[mpmath.mpf]) -> mpmath.mpf:
        moved = dict(zip(moving, variables[1:], strict=True))
        others = [moved.get(i, other) for i, other in enumerate(probe.others)]
        return row_loss(derivation, kind, named_values(spec, probe.row, variables[0], others))

    # A truth is settled once it agrees with the emitted value, or with itself at fewer digits.
    ladder = _DIGITS if kind not in _TAILS or spec.cdf else _DIGITS_OF_DERIVED_CDF
    previous: Sequence[float] = emitted
    for digits in ladder:
        with mpmath.workdps(digits):
            truths = differences(loss, [probe.eta, *(probe.others[i] for i in moving)])
        noise = abs(truths[0]) * mpmath.mpf(10) ** (_DIGITS_LOST - digits)
        settled = [
            _is_negligible(noise, truth)
            and (abs(truth) > _LARGEST or any(_is_negligible(other - truth, truth) for other in others))
            for truth, *others in zip(truths, previous, emitted, strict=True)
        ]
        settled = [done and settled[0] for done in settled]  # differences of pure rounding can agree
        hopeless = abs(truths[0]) > 10 ** ladder[-1] or (digits > ladder[0] and mpmath.isnan(truths[0]))
        if all(settled) or hopeless:
            break
        previous = truths
    return [t if done and abs(t) <= _LARGEST else mpmath.nan for t, done in zip(truths, settled, strict=True)]


def _kernel_values(module: ModuleType, kind: str, probe: Probe) -> list[float]:
    model = module.MODEL
    data = [probe.row[column.name] for column in model.data]
    y, eta, *others = map(np.float64, (probe.y, probe.eta, *probe.others, *data))
    with np.errstate(all="ignore"):
        kernel = model.normalizer.unnormalized if kind == "unnormalized" else getattr(model, kind)
        values = [float(value) for value in kernel(2, y, eta, *others)]
        if kind not in _TAILS and model.constant:
            values[0] += float(model.constant(y, *others))
    return values


def _output_values(
    spec: ModelSpec, module: ModuleType, probe: Probe, truths: Sequence[mpmath.mpf]
) -> Iterator[tuple[str, float, mpmath.mpf]]:
    """Yield what the textbook functions of a model with several outputs give, each with its truth."""
    count = len(spec.outputs)
    variables = 1 + len(spec.estimated)
    eta = np.array([probe.eta, *probe.others[: count - 1]])
    keywords = {name.keyword: probe.natural[name.keyword] for name in spec.unpredicted}
    problem = ([[1.0]], [probe.y], [eta], np.zeros(count))
    yield "loss", float(module.loss(probe.y, eta, **keywords)), truths[0]
    if spec.prior is None:  # which has a check of its own
        yield "cost_function", module.cost_function(*problem, **keywords), truths[0]
    slopes = module.loss_gradient(probe.y, eta, **keywords)
    dW, db = module.gradient(*problem, **keywords)
    in_weights = dW[0] if spec.prior is None else db
    for k in range(count):
        yield f"loss_gradient[{k}]", float(slopes[k]), truths[1 + k]
        yield f"gradient[{k}]", float(in_weights[k]), truths[1 + k]
    hessian = module.loss_hessian(probe.y, eta, **keywords)
    pairs = combinations_with_replacement(range(variables), 2)
    for (j, k), truth in zip(pairs, truths[1 + variables :], strict=True):
        if k < count:
            yield f"loss_hessian[{k}, {j}]", float(hessian[k, j]), truth


def _textbook_values(
    derivation: ModelDerivation, module: ModuleType, probe: Probe, truths: Sequence[mpmath.mpf]
) -> Iterator[tuple[str, float, mpmath.mpf]]:
    spec = derivation.spec
    if spec.outputs:
        yield from _output_values(spec, module, probe, truths)
        return
    value = truths[0]
    slope = truths[1]
    curvature = truths[2 + len(spec.estimated)]
    for name, truth in (("loss", value), ("loss_gradient", slope), ("loss_hessian", curvature)):
        yield name, float(getattr(module, name)(probe.y, probe.eta, **probe.natural)), truth
    if spec.curve is not None:  # its objective has no linear predictor through which to set eta
        return
    with mpmath.workdps(_DIGITS[0]):  # at the truth's own point, since the constant may be most of the loss
        named = named_values(spec, probe.row, probe.eta, probe.others)
        point = {column.symbol: sp.Float(named[column.name], _DIGITS[0]) for column in spec.data}
        point |= {p.symbol: sp.Float(named[p.name], _DIGITS[0]) for p in spec.parameters}
    factor, constant = (part.evalf(30, subs=point) for part in (derivation.factor, derivation.constant))
    problem = ([[1.0]], [probe.y], [probe.eta], 0.0)
    if factor.is_Number and constant.is_Number and constant.is_finite:
        if spec.prior is None:  # which has a check of its own
            cost = module.cost_function(*problem, **probe.natural)
            yield "cost_function", cost, (value - constant) / factor
        yield "gradient", module.gradient(*problem, **probe.natural)[1], slope / factor


def _ordered_probes(
    derivation: ModelDerivation, module: ModuleType, kind: str, quick: bool
) -> tuple[list[Probe], int]:
    """Return the probes, and how many to take. The rest serve only until one has a true value."""
    usual = list(row_probes(derivation.spec, quick))
    probes = usual + [probe for probe in row_probes(derivation.spec, quick=False) if probe not in usual]
    if kind == "exact" and derivation.spec.has_numeric_mass:  # each costs mpmath a dozen integrals
        probes = list(row_probes(derivation.spec, quick, _NEAR_ETAS))
        return probes, len(probes)
    if kind == "unnormalized":  # no Z is found at a parameter that overflows
        probes = [probe for probe in usual if abs(probe.eta) < _OVERFLOWING_ETA] or usual
        return probes, len(probes)
    if not quick or kind not in _TAILS:
        return probes, len(usual)
    if derivation.parts is not None:  # a tail is 0 or 1 outside the support, which would test nothing

        def is_outside(probe: Probe) -> bool:
            return not math.isfinite(_kernel_values(module, "exact", probe)[0])

        probes.sort(key=lambda probe: (is_outside(probe), abs(probe.eta) > _FAR_ETA))
    return probes, _QUICK_CENSORED_PROBES


def _tallies(derivation: ModelDerivation, quick: bool) -> dict[str, Tally]:
    """Return an empty tally for each kind of kernel that is to be compared."""
    if not derivation.spec.has_numeric_mass:
        tails = _TAILS if derivation.cdf is not None else ()
        return {"exact": Tally("accuracy")} | {k: Tally(f"accuracy of {k}-censored rows") for k in tails}
    tolerances = _QUADRATURE_OF_KINKS if derivation.kinked or derivation.cusped else _QUADRATURE
    whole = {} if quick else {"exact": Tally("accuracy with log Z", *tolerances)}
    return {"unnormalized": Tally("accuracy"), **whole}


def check_accuracy(derivation: ModelDerivation, module: ModuleType, quick: bool = False) -> list[Finding]:
    """Compare every value, first and second derivative, wherever the truth fits a double."""
    labels = derivative_labels(["eta", *(parameter.name for parameter in derivation.spec.estimated)])
    findings = []
    for kind, tally in _tallies(derivation, quick).items():
        probes, wanted = _ordered_probes(derivation, module, kind, quick)
        for taken, probe in enumerate(probes):
            if taken >= wanted and tally.compared:
                break
            emitted = _kernel_values(module, kind, probe)
            truths = _truths(derivation, kind, probe, emitted)
            rows = list(zip(labels, emitted, truths, strict=True))
            if kind == "exact":
                rows = [*_textbook_values(derivation, module, probe, truths), *rows]
            for label, value, truth in rows:
                tally.compare(label, probe, value, truth)
        findings.append(tally.finding())
    return findings
