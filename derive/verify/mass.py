"""Whether a model's density is one: never negative, of mass 1, and in step with its CDF."""

import math
from collections.abc import Callable
from itertools import pairwise
from types import ModuleType

import numpy as np
from scipy import integrate

from derive.errors import SpecError
from derive.runtime.arrays import Values, Vector
from derive.runtime.links import LINKS
from derive.spec.types import LINK_RANGES, Support
from derive.symbolic.joints import trial_points
from derive.symbolic.model import ModelDerivation
from derive.verify.accuracy import Probe, probe_at
from derive.verify.precise import evaluate
from derive.verify.reference import named_values
from derive.verify.report import Finding

TOLERANCE = 1e-6
_COUNTS = 20_000  # summed term by term; the rest is integrated
_MEANS = {"real": (0.3, -1.7, 2.9, 6.1), "positive": (1.7, 0.6, 3.9, 2.3), "unit": (0.37, 0.8, 0.15, 0.55)}
Density = Callable[[Values], Values]


def _density(module: ModuleType, probe: Probe) -> Density:
    """The emitted density, which the accuracy check ties to the typed one. It is NaN where undefined."""
    model, others = module.MODEL, np.array(probe.others)

    def density(y: Values) -> Values:
        y = np.asarray(y, dtype=float)
        loss = model.exact(0, y, np.float64(probe.eta), *others)[0]
        return np.exp(-loss - (model.constant(y, *others) if model.constant else 0))

    return density


def _quad(function: Density, low: float, high: float) -> Vector:
    """Return the integral and its error, taking what is undefined as 0."""

    def defined(y: float) -> float:
        value = float(function(y))
        return 0.0 if math.isnan(value) else value

    return np.array(integrate.quad(defined, low, high, epsabs=1e-10, limit=100, full_output=True)[:2])


def _tail(density: Density, start: float) -> Vector:
    """Integrate outwards from a point, in the log of the distance so that a heavy tail counts in full."""

    def in_log(t: float) -> float:
        return abs(start) * math.exp(t) * density(start * math.exp(t))

    total = sum((_quad(in_log, *span) for span in pairwise((0, 2, 10, 60, 300))), np.zeros(2))
    return np.array([np.inf, 0.0]) if in_log(300) > 1e-4 else total


def _grid(support: Support) -> Vector:
    if support.discrete:
        return np.arange(2.0 if support.kind == "binary" else _COUNTS)
    low, high = float(support.low), float(support.high)
    if math.isfinite(high - low):
        return np.linspace(low, high, _COUNTS)[1:-1]
    grid = np.sinh(np.linspace(-14, 14, _COUNTS))
    return (
        low + grid[grid > 0] if math.isfinite(low) else high + grid[grid < 0] if math.isfinite(high) else grid
    )


def _mass(density: Density, support: Support, upto: float = math.inf) -> Vector:
    """Return the mass up to a point, and its error."""
    grid = _grid(support)
    heights = np.nan_to_num(density(grid), posinf=np.inf)
    if support.discrete:
        rest = (
            _tail(density, _COUNTS - 0.5) if support.kind == "count" and heights[-1] > 1e-14 else np.zeros(2)
        )
        return np.array([heights[grid <= upto].sum(), 0.0]) + (0 if math.isfinite(upto) else rest)
    # Cuts close in on each mode, which quadrature over a long interval would step over.
    peaks = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    modes = grid[sorted(peaks, key=lambda peak: -heights[peak])[:4]]
    gaps = 10.0 ** np.arange(-2, 7)
    cuts = [
        *grid[:: _COUNTS // 10][1:],
        *(mode + side * gap for mode in modes for side in (-1, 1) for gap in gaps),
    ]
    low, high = float(support.low), min(float(support.high), upto)
    far = 1e7 + 2 * max((abs(end) for end in (low, high) if math.isfinite(end)), default=0)
    start, stop = max(low, -far), min(high, far)
    edges = sorted({start, stop, *(cut for cut in cuts if start + 1e-3 < cut < stop - 1e-3)})
    pieces = [_quad(density, a, b) for a, b in pairwise(edges)]
    return sum(
        pieces + [_tail(density, edge) for edge, end in ((start, low), (stop, high)) if edge != end],
        np.zeros(2),
    )


def _flaw(derivation: ModelDerivation, module: ModuleType, probe: Probe) -> str | None:
    """Say why these parameter values give no density at all. Raise if they give one of the wrong mass."""
    spec, density = derivation.spec, _density(module, probe)
    grid = _grid(spec.support)
    undefined = grid[np.isnan(density(grid))]
    where = ", ".join(f"{k} = {v:.4g}" for k, v in _natural(derivation, probe).items())
    for y in (*grid[: 12 if spec.support.discrete else 0], probe.y, *undefined[:: len(undefined) // 12 + 1]):
        if evaluate(spec.formula.tree, named_values(spec, float(y), probe.eta, probe.others)) < 0:
            return f"it is negative at y = {y:.4g}, {where}"
    mass, error = _mass(density, spec.support)
    if not math.isfinite(mass):
        return f"its mass is infinite at {where}"
    if abs(mass - 1) > TOLERANCE + 10 * error:
        if len(undefined):
            return f"it is undefined at y = {undefined[len(undefined) // 2]:.4g}, {where}, and its mass is {mass:.6g}"
        hint = "check the normalizing constant and `support`; a formula that is not a density is a `loss`"
        raise SpecError(f"is not a density: its mass is {mass:.7g}, not 1, at {where}", spec.form, hint=hint)
    if error > 1e-3:
        return f"its mass could not be computed at {where}"
    if spec.cdf is not None:
        below, error = _mass(density, spec.support, probe.y)
        typed = float(evaluate(spec.cdf.tree, named_values(spec, probe.y, probe.eta, probe.others)))
        if not abs(typed - below) <= TOLERANCE + 10 * error:
            problem = f"is {typed:.7g} at y = {probe.y:.4g}, {where}, but the mass up to there is {below:.7g}"
            raise SpecError(problem, "cdf")
    return None


def _natural(derivation: ModelDerivation, probe: Probe) -> dict[str, float]:
    predicts = derivation.spec.predicts
    return {predicts.name: float(LINKS[predicts.link].inverse(probe.eta)), **probe.natural}


def check_mass(derivation: ModelDerivation, module: ModuleType) -> Finding:
    """Raise SpecError for a density that is not one. The finding fails if it is one for only some values."""
    spec, flaws = derivation.spec, []
    predicts = spec.predicts
    means = _MEANS[predicts.domain if predicts.link == "identity" else LINK_RANGES[predicts.link]]
    for point, mean in zip(trial_points(spec, defaults=True), means, strict=True):
        values = [float(point[p.symbol]) for p in spec.parameters]
        probe = probe_at(spec, float(point[spec.y]), float(LINKS[predicts.link].link(mean)), values)
        with np.errstate(all="ignore"):
            flaws.append(_flaw(derivation, module, probe))
    found = [flaw for flaw in flaws if flaw]
    if len(found) == len(flaws):
        raise SpecError(f"is not a density: {found[0]}", spec.form, hint="check the formula and `support`")
    if found:
        return Finding("mass", False, f"the formula is a density for only some parameter values: {found[0]}")
    return Finding("mass", True, f"1 to within {TOLERANCE:g}, at {len(flaws)} sets of parameter values")
