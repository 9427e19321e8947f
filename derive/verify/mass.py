"""Whether a model's density is one: never negative, of mass 1, and in step with its CDF."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from types import ModuleType

import mpmath
import numpy as np
import sympy as sp

from derive.errors import SpecError
from derive.runtime.arrays import Values, Vector
from derive.runtime.data.blocks import Block
from derive.runtime.links import LINKS
from derive.runtime.stages.family import RowLoss
from derive.runtime.stages.modes import modes_and_masses
from derive.runtime.stages.normalizer import has_infinite_mass
from derive.runtime.stages.numeric_mass import RowKernels, numeric_interval_loss
from derive.spec.parser import spelled_out
from derive.spec.types import LINK_RANGES, ModelSpec, SupportSpec
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import DIGITS, Point, trial_points, value_at
from derive.symbolic.scales import locations, points_on_scale
from derive.verify.findings import Finding
from derive.verify.model import Probe, probe_at
from derive.verify.oracle import evaluate, named_values
from derive.verify.split_points import SplitPoints, split_points, split_points_at

TOLERANCE = 1e-6  # on a mass of 1: a constant typed to seven digits passes
_QUADRATURE_TOLERANCE = 1e-10  # for each piece, so that their sum stays well within that
_ERROR_MARGIN = 10  # quadrature's estimate of its own error may be this many times too small
_LARGEST_ERROR = 1e-3  # past it, the mass is not known
_AGREEMENT = 0.05  # two rules that differ by more than this share of a miss do not establish it
_FARTHEST = 1e100  # mass beyond this is out of any rule's reach
_NEGLIGIBLE = 1e-15  # a term that is lost beside 1
_SLOWEST_DECAY = 1e-3  # a power law that falls more slowly is taken to have infinite mass
_EXTRAPOLATION_ERROR = 1e-3  # relative, of the mass of a power-law tail
_TAIL_START = 1e7  # beyond the grid, and so beyond every mode that was found
_TAIL_REACH = 40  # in log(y)
_COUNT_TAIL_REACH = 6  # much further out, a difference of log-gammas would be rounding alone
_POLE_WIDTH = 1e-2  # this near to a pole, or half of the way to the next split point, steps are geometric
_NEAREST_TO_POLE, _NEAREST_TO_ZERO = 1e-11, 1e-100  # relative, and absolute; y keeps five digits of the first
_MOST_MODES = 6
_ZOOMS, _ZOOM = 6, 100  # a mode is placed to 1e-12 of the grid's spacing
_LEAST_DROP = 0.01  # in the log-density; a cut nearer to a mode gains nothing
_SIGN_CHECKS = 12  # points of each kind that are evaluated in mpmath, which is slow
_COUNTS = 20_000  # summed term by term; the rest is integrated
_MEANS = {"real": (0.3, -1.7, 2.9, 6.1), "positive": (1.7, 0.6, 3.9, 2.3), "unit": (0.37, 0.8, 0.15, 0.55)}
_DIVERGES, _REMOTE = "its mass diverges", "its mass is out of all proportion"
_LARGEST_LOG_MASS = 700  # a Z that no double holds comes from trial values in the wrong units
_EMPTY, _UNDEFINED = "its support is empty", "it is undefined for every y"
RowFunction = Callable[[Values], Values]


def _log_density(module: ModuleType, probe: Probe) -> RowFunction:
    """The emitted log-density, which the accuracy check ties to the typed one. It is NaN where undefined."""
    model = module.MODEL
    log_mass = 0.0
    if model.normalizer is not None:  # Z is found once, and not at each y
        kernels = _kernels(module, [probe])
        log_mass = np.nan_to_num(model.normalizer.log_mass(0, *kernels.arguments).item(), posinf=0.0)
        model = kernels.unnormalized().model
    loss = RowLoss(model, tuple(map(np.float64, probe.others)))

    def log_density(y: Values) -> Values:
        columns = {name: np.asarray(values, dtype=float) for name, values in {**probe.row, "y": y}.items()}
        return -loss.with_constant(0, Block((), columns), [np.float64(probe.eta)]).value - log_mass

    return log_density


def _defined(log_density: RowFunction, y: Values) -> Values:
    """Take what is undefined to have no mass."""
    return np.fmax(log_density(y), -np.inf)


def _quad(log_density: RowFunction, edges: Iterable[float]) -> Vector:
    """Return the integral and its error."""
    from scipy import integrate  # a quarter of a second, which a plain loss need not wait for

    pieces = (
        integrate.quad(
            lambda y: np.exp(_defined(log_density, y)),
            a,
            b,
            epsabs=_QUADRATURE_TOLERANCE,
            limit=100,
            full_output=True,
        )
        for a, b in pairwise(edges)
    )
    return np.sum([piece[:2] for piece in pieces], axis=0)


def _tail(log_density: RowFunction, start: float, reach: float) -> Vector:
    """Integrate outwards in t = log(y / start), and past t = reach as a power law."""

    def in_t(t: float) -> float:
        return math.log(abs(start)) + t + _defined(log_density, start * math.exp(t))

    last = np.exp(in_t(reach))
    rate = in_t(reach - 1) - in_t(reach)
    power_law = last / rate if rate > _SLOWEST_DECAY else np.inf
    rest = 0.0 if last < _NEGLIGIBLE else power_law
    return _quad(in_t, (0, 2, reach)) + np.array([rest, _EXTRAPOLATION_ERROR * rest])


def _beside_pole(log_density: RowFunction, pole: float, width: float) -> Vector | None:
    """Integrate from a point to a signed distance from it, or return None if the density is bounded there."""
    reach = math.log(abs(width) / max(_NEAREST_TO_POLE * abs(pole), _NEAREST_TO_ZERO))

    def in_t(t: float) -> float:
        return math.log(abs(width)) - t + _defined(log_density, pole + width * math.exp(-t))

    last = np.exp(in_t(reach))
    rate = in_t(reach - 1) - in_t(reach)
    if not (reach > 2 and last > 0 and rate < 1 - _LEAST_DROP):
        return None
    rest = last / rate if rate > _SLOWEST_DECAY else np.inf
    bend = abs(in_t(reach - 2) - in_t(reach - 1) - rate) / rate**2  # by which it is not quite a power law
    return _quad(in_t, (0, 2, reach)) + np.array([rest, bend * rest])


def _between(log_density: RowFunction, low: float, high: float, cuts: list[float]) -> Vector:
    """Integrate between two split points, at either of which the density may be infinite."""
    total = np.zeros(2)
    width = min(_POLE_WIDTH, (high - low) / 2)
    ends = []
    for end, inward in ((low, width), (high, -width)):
        near = _beside_pole(log_density, end, inward)
        total += 0.0 if near is None else near
        ends.append(end if near is None else end + inward)
    return total + _quad(log_density, [ends[0], *(cut for cut in cuts if ends[0] < cut < ends[1]), ends[1]])


def _grid(support: SupportSpec) -> Vector:
    if support.discrete:
        return np.array(support.outcomes or range(_COUNTS), dtype=float)
    low, high = float(support.low), float(support.high)
    if math.isfinite(high - low):
        return np.linspace(low, high, _COUNTS)[1:-1]
    grid = np.sinh(np.linspace(-14, 14, _COUNTS))
    if math.isfinite(low):
        return low + grid[grid > 0]
    return high + grid[grid < 0] if math.isfinite(high) else grid


def _cuts_around_modes(log_density: RowFunction, grid: Vector) -> Iterator[float]:
    """Close in on each mode, which quadrature over a long interval would step over."""
    heights = _defined(log_density, grid)
    peaks = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    for peak in sorted(peaks, key=lambda peak: -heights[peak])[:_MOST_MODES]:
        mode = grid[peak]
        width = grid[peak + 1] - grid[peak - 1]
        for _ in range(_ZOOMS):
            finer = mode + width * np.linspace(-1, 1, 2 * _ZOOM + 1)
            mode = finer[np.argmax(_defined(log_density, finer))]
            width = width / _ZOOM
        cuts = mode + np.outer([-1, 1], 10.0 ** np.arange(-12, 7)).ravel()
        yield from [mode, *cuts[_defined(log_density, cuts) < log_density(mode) - _LEAST_DROP]]


def _mass(
    log_density: RowFunction, support: SupportSpec, splits: SplitPoints, upto: float = math.inf
) -> Vector:
    """Return the mass up to a point, and its error."""
    grid = _grid(support)
    if support.discrete:
        terms = np.exp(_defined(log_density, grid[grid <= upto]))
        has_tail = len(terms) == _COUNTS and terms[-1] > _NEGLIGIBLE
        rest = _tail(log_density, _COUNTS - 0.5, _COUNT_TAIL_REACH) if has_tail else 0
        return np.array([terms.sum(), 0.0]) + rest
    low = float(support.low)
    high = min(float(support.high), upto)
    far = _TAIL_START + 2 * max((abs(end) for end in (low, high) if math.isfinite(end)), default=0)
    start = max(low, -far)
    stop = min(high, far)
    cuts = sorted({*grid[:: _COUNTS // 10][1:], *_cuts_around_modes(log_density, grid)})
    tails = [
        _tail(log_density, edge, _TAIL_REACH) for edge, end in ((start, low), (stop, high)) if edge != end
    ]
    ends = [start, *(cut for cut in splits.cuts if start < cut < stop), stop]
    pieces = [_between(log_density, a, b, cuts) for a, b in pairwise(ends) if a < b]
    atoms = sum(np.exp(log_density(atom)) for atom in splits.atoms if atom <= upto)
    return sum([*tails, *pieces], np.array([atoms, 0.0]))


def _kernels(module: ModuleType, probes: Sequence[Probe]) -> RowKernels:
    data = [column.name for column in module.MODEL.data]
    rows = [[probe.eta, *probe.others, *(probe.row[name] for name in data)] for probe in probes]
    return RowKernels(module.MODEL, list(np.array(rows).T))


def _wrong_mass(spec: ModelSpec, mass: float, where: str) -> SpecError:
    hint = "check the normalizing constant and `support`"
    if spec.statement is None and spec.cdf is None and not spec.has_labels:
        hint += ", or write normalize = true"
    hint += "; a formula that is not a density is a `loss`"
    has_cases = any(node.kind == "compare" for node in spec.formula.tree.walk())
    if spec.support.kind in ("positive", "unit") and has_cases:
        hint += ". A point mass at an end needs a support that includes it, as in [0, inf]"
    return SpecError(f"is not a density: its mass is {mass:.7g}, not 1, at {where}", spec.form, hint=hint)


def _compare_cdf(typed: float, integral: Vector, where: str) -> None:
    below, error = integral
    if not abs(typed - below) <= TOLERANCE + _ERROR_MARGIN * error:
        raise SpecError(f"is {typed:.7g} at {where}, but the mass up to there is {below:.7g}", "cdf")


def _is_negative(spec: ModelSpec, probe: Probe, y: float) -> bool:
    """Read the sign of the typed formula, which no numeric Z changes."""
    formula = spec.statement.typed if spec.statement and spec.has_numeric_mass else spec.formula
    values = named_values(spec, {**probe.row, "y": y}, probe.eta, probe.others)
    return bool(evaluate(formula.tree, values) < 0)


def _flaw_of_normalizer(kernels: RowKernels, mass: float, error: float, where: str) -> str | None:
    """Say what is wrong with a numeric Z, given the mass that another rule finds after the division by it."""
    assert kernels.model.normalizer is not None
    if math.isinf(mass) or has_infinite_mass(kernels.unnormalized(), 1).any():
        return f"{_DIVERGES} at {where}"
    if abs(mass - 1) <= TOLERANCE + _ERROR_MARGIN * error and error <= _LARGEST_ERROR:
        return None
    if abs(kernels.model.normalizer.log_mass(0, *kernels.arguments).item()) > _LARGEST_LOG_MASS:
        return f"{_REMOTE} at {where}"
    return f"its mass could not be computed at {where}"


def _flaw(derivation: ModelDerivation, module: ModuleType, probe: Probe, points: list[sp.Expr]) -> str | None:
    """Say why these parameter values give no density at all. Raise if they give one of the wrong mass."""
    spec = derivation.spec
    log_density = _log_density(module, probe)
    grid = _grid(spec.support)
    undefined = grid[np.isnan(log_density(grid))]
    where = ", ".join(f"{k} = {v:.4g}" for k, v in _natural(derivation, probe).items())
    first_counts = grid[:_SIGN_CHECKS] if spec.support.discrete else ()
    tried = (*first_counts, probe.y, *undefined[:: len(undefined) // _SIGN_CHECKS + 1])
    if negative := [y for y in tried if _is_negative(spec, probe, float(y))]:
        return f"it is negative at y = {negative[0]:.4g}, {where}"
    named = named_values(spec, probe.row, probe.eta, probe.others)
    splits = split_points_at(derivation, points, named)
    mass, error = _mass(log_density, spec.support, splits)
    if spec.has_numeric_mass:
        return _flaw_of_normalizer(_kernels(module, [probe]), mass, error, where)
    second = mass
    if not abs(mass - 1) <= TOLERANCE + _ERROR_MARGIN * error or error > _LARGEST_ERROR:
        # Another rule, which is the same at every scale. No rule finds a mass of 1 by accident.
        second = modes_and_masses(_kernels(module, [probe]), 1)[1][0]
        if abs(second - 1) <= TOLERANCE and not (spec.support.discrete and math.isinf(mass)):
            return None
    if mass == 0 and (derivation.parts is not None or len(undefined)):
        return f"{_UNDEFINED if derivation.parts is None else _EMPTY} at {where}"
    if not math.isfinite(mass):
        return f"its mass is infinite at {where}"
    if abs(mass - 1) > TOLERANCE + _ERROR_MARGIN * error:
        if len(undefined):
            y = undefined[len(undefined) // 2]
            return f"it is undefined at y = {y:.4g}, {where}, and its mass is {mass:.6g}"
        if abs(second - mass) > _AGREEMENT * abs(mass - 1):
            return f"its mass could not be computed at {where}"
        raise _wrong_mass(spec, mass, where)
    if error > _LARGEST_ERROR:
        return f"its mass could not be computed at {where}"
    if spec.cdf is not None and (derivation.parts is None or np.isfinite(log_density(probe.y))):
        below = _mass(log_density, spec.support, splits, probe.y)
        _compare_cdf(float(evaluate(spec.cdf.tree, named)), below, f"y = {probe.y:.4g}, {where}")
    return None


def _natural(derivation: ModelDerivation, probe: Probe) -> dict[str, float]:
    predicts = derivation.spec.predicts
    return {predicts.name: float(LINKS[predicts.link].inverse(probe.eta)), **probe.natural}


def _trial_means(spec: ModelSpec) -> tuple[float, ...]:
    reached = (spec.predicts.domain, LINK_RANGES[spec.predicts.link])
    return _MEANS[next(domain for domain in ("unit", "positive", "real") if domain in reached)]


def trial_etas(spec: ModelSpec) -> list[float]:
    """Return an unremarkable eta for each trial point, within both the link's range and the domain."""
    return [float(LINKS[spec.predicts.link].link(mean)) for mean in _trial_means(spec)]


def _within_domains(spec: ModelSpec, points: list[Point]) -> list[Point]:
    """Return the points at which each defined parameter is in its domain, since no fit can go elsewhere.

    A point outside is tried again without its signs. If none is inside, all stay, and show what is wrong.
    """
    formulas = {spelled_out(each.name): each.expr for each in spec.formula.definitions}
    bounded = [(formulas.get(spelled_out(p.name)), p.domain) for p in spec.defined if p.domain != "real"]

    def is_inside(point: Point) -> bool:
        values = ((value_at(expr, point), domain) for expr, domain in bounded if expr is not None)
        return all(v is not None and 0 < v < (1 if domain == "unit" else sp.oo) for v, domain in values)

    moved = (point if is_inside(point) else {s: abs(v) for s, v in point.items()} for point in points)
    return list(filter(is_inside, moved)) or points


def _probes(spec: ModelSpec, points: Iterable[Point]) -> list[Probe]:
    link = LINKS[spec.predicts.link].link
    probes = (probe_at(spec, point, float(link(np.float64(point[spec.predicts.symbol])))) for point in points)
    return [probe for probe in probes if np.isfinite([probe.eta, *probe.others]).all()]


def _is_within_reach(derivation: ModelDerivation, module: ModuleType, probe: Probe) -> bool:
    """Whether doubles can show the mass. With a huge or a tiny shape it lies beyond them, or is rounded."""
    spec = derivation.spec
    log_density = _log_density(module, probe)
    for end, inward in ((float(spec.support.low), 1), (float(spec.support.high), -1)):
        distance = max(_NEAREST_TO_POLE * abs(end), _NEAREST_TO_ZERO) if math.isfinite(end) else _FARTHEST
        y = end + inward * distance if math.isfinite(end) else -inward * distance
        is_first_count = spec.support.discrete and math.isfinite(end)
        if not is_first_count and distance * np.exp(log_density(y)) > TOLERANCE:
            return False
    if spec.support.discrete and log_density(2 * _TAIL_START) >= log_density(_TAIL_START) > -np.inf:
        return False  # the bulk lies further out, where log(y!) is rounded
    grid = _grid(spec.support)
    y = grid[np.argmax(_defined(log_density, grid))]
    with mpmath.workdps(DIGITS):
        typed = evaluate(
            spec.formula.tree, named_values(spec, {**probe.row, "y": y}, probe.eta, probe.others)
        )
        return bool(typed > 0 and abs(mpmath.log(typed) - float(log_density(y))) < TOLERANCE)


def _passes_on_scale(
    derivation: ModelDerivation, module: ModuleType, probes: Sequence[Probe], points: list[sp.Expr]
) -> int:
    """Return how many probes give a density, and raise if one gives a wrong mass.

    Any other flaw is passed over, since most of these values are in units that their parameter does not have.
    """
    if not probes:
        return 0
    endless = np.full(len(probes), np.inf)
    masses = np.exp(-numeric_interval_loss(_kernels(module, probes), 0, -endless, endless)[0])
    for probe, mass in zip(probes, masses, strict=True):
        if (
            mass > TOLERANCE
            and abs(mass - 1) > _LARGEST_ERROR
            and _is_within_reach(derivation, module, probe)
        ):
            _flaw(derivation, module, probe, points)
    return int(np.count_nonzero(np.abs(masses - 1) <= TOLERANCE))


def _divergence(flaw: str) -> SpecError:
    problem = f"cannot divide the formula: {flaw}, and is finite at none of the values tried"
    hint = "narrow `support`, or write each parameter so that all of its domain converges, as in y^(-1 - a)"
    return SpecError(problem, "normalize", hint=hint)


@np.errstate(all="ignore")
def check_mass(derivation: ModelDerivation, module: ModuleType) -> Finding:
    """Raise SpecError for a density that is not one. The finding fails if it is one for only some values."""
    spec = derivation.spec
    points = split_points(derivation)
    trials = enumerate(zip(trial_points(spec, "default"), _trial_means(spec), strict=True))
    usual = [
        {**point, spec.predicts.symbol: sp.S(mean), **locations(spec, turn)} for turn, (point, mean) in trials
    ]
    usual = _within_domains(spec, usual)
    flaws = [_flaw(derivation, module, probe, points) for probe in _probes(spec, usual)]
    on_scale = _probes(spec, points_on_scale(spec, usual[0]))
    passes = flaws.count(None)
    if not spec.has_numeric_mass:
        passes += _passes_on_scale(derivation, module, on_scale, points)
    elif not passes:  # the runtime's rule would only find again the Z that it divided by
        passes = int(any(_flaw(derivation, module, probe, points) is None for probe in on_scale))
    found = [flaw for flaw in flaws if flaw]
    if not passes and found[0].startswith(_DIVERGES):
        raise _divergence(found[0])
    if not passes:
        hint = "check the formula and `support`"
        if spec.support.kind == "count":
            hint += ". Counts start at 0: for a law that starts at 1, add `if y >= 1 else 0`"
        raise SpecError(f"is not a density: {found[0]}", spec.form, hint=hint)
    # The ends of a support may pass each other, or a constant diverge. Then no row is possible at all.
    if reachable := [f for f in found if not f.startswith((_EMPTY, _UNDEFINED, _DIVERGES, _REMOTE))]:
        detail = f"the formula is a density for only some parameter values: {reachable[0]}"
        return Finding("mass", False, detail)
    detail = f"1 to within {TOLERANCE:g}, at {passes} sets of parameter values"
    return Finding("mass", True, f"{detail}; {found[0]}, where no fit goes" if found else detail)
