"""What a model's functions must return: for one row, for a few rows together, and from a fit."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf

from derive.emit.pytest_file import Call, Data, Expectations, Optimum, Table
from derive.lowering.kernel import ModelKernel
from derive.runtime.arrays import Vector
from derive.verify.expected.numbers import minimum_near, rounded, settled, with_slopes
from derive.verify.expected.samples import REPEATS, Sample, draw_sample
from derive.verify.expected.typed_model import CLASSES, Named, Row, TypedModel, from_link, to_link
from derive.verify.model import Probe, row_probes
from derive.verify.oracle import differences

TOLERANCE = 1e-8  # emitted code keeps nine digits or more
_QUADRATURE_TOLERANCE = 1e-6  # a CDF with no closed form keeps fewer
_DIGITS = 12  # of an expected value
_FIT_DIGITS = 5
_LARGEST_SCORES = (0.5, 40.0, 800.0, -800.0)  # 1 + exp(eta) rounds at the second, and then overflows
_OFF_OPTIMUM = 0.8  # of a curve's coefficients, which keeps each in its domain
_VANISHED = 1e-4  # such a coefficient is a width at 0, in which the curve has no slope for a solver to follow
_CUTS = (-0.375, 0.5)
_ORDERED_ETAS = (0.25, -1.5, 6.0)  # the textbook style keeps no logarithms of tails
_CLASS_SCORES = ((0.75, -1.25, 0.25), (40.0, 0.25, -1.0), (800.0, -800.0, 0.5))
_NOISES = (1.0, 0.3, 0.1, 0.02)  # a quieter sample has its optimum nearer to the values that made it


def plain(values: Any, digits: int = _DIGITS) -> Any:
    return rounded(values, digits).tolist()


def _keywords(model: TypedModel, named: Named) -> dict[str, Data]:
    return {each.keyword: named[each.name] for each in model.kernel.derivation.spec.unpredicted}


def _named(model: TypedModel, probe: Probe) -> dict[str, Any]:
    parameters = model.kernel.derivation.spec.parameters
    return {**probe.row, **{p.name: probe.natural[p.keyword] for p in parameters}}


def _probes(model: TypedModel, sample: Sample) -> Iterator[tuple[Named, Sequence[float]]]:
    """Yield rows with their scores, ordinary and extreme."""
    spec = model.kernel.derivation.spec
    if spec.has_labels:
        for scores in [[eta] for eta in _ORDERED_ETAS] if spec.ordered else _CLASS_SCORES:
            yield from (({**sample.params, **sample.rows[0].named, "y": y}, scores) for y in range(CLASSES))
        return
    for probe in row_probes(spec, quick=True):
        yield _named(model, probe), [probe.eta, *probe.others[: model.width - 1]]


def _row_tables(model: TypedModel, sample: Sample, tolerance: float) -> list[Table]:
    """Return the loss of one row, and its derivatives in the scores."""
    cuts = _CUTS if model.kernel.interval else ()
    width = model.width
    calls: list[list[Call]] = [[], [], []]
    for named, scores in _probes(model, sample):
        truths = settled(partial(differences, partial(model.loss, named, cuts=cuts), scores))
        if truths is None:
            continue
        hessian = np.zeros((width, width))
        hessian[np.triu_indices(width)] = truths[1 + width :]
        results = (truths[0], truths[1 : 1 + width], hessian + np.triu(hessian, 1).T)
        arguments = [
            [named["y"]],
            [list(scores)] if width > 1 else list(scores),
            *([list(cuts)] if cuts else []),
        ]
        for order, result in enumerate(results):
            calls[order].append(Call(arguments, _keywords(model, named), plain(np.squeeze(result))))
    names = ["y", "eta", *(["cuts"] if cuts else [])]
    claims = {
        "loss": "The loss of a row is the typed one, at ordinary and at extreme scores.",
        "loss_gradient": "Its slope in eta is that of central differences.",
        "loss_hessian": "Its curvature in eta is that of second differences.",
    }
    return [
        Table(name, names, claims[name], each, tolerance) for name, each in zip(claims, calls, strict=True)
    ]


def _solver_table(model: TypedModel) -> Table:
    """Return a compact file's derivatives in eta and in each estimated parameter, on its link scale."""
    derivation = model.kernel.derivation
    calls = []
    spec = derivation.spec
    names = [p.keyword if p.link == "identity" else f"{p.link}_{p.keyword}" for p in spec.estimated]

    def loss(probe: Probe, at: Sequence[mpf]) -> mpf:
        moved = {p.name: from_link(p, value) for p, value in zip(spec.estimated, at[1:], strict=True)}
        return model.loss(_named(model, probe) | moved, at[:1])

    for probe in () if spec.has_labels or spec.outputs else row_probes(spec, quick=True):
        linked = [to_link(p, probe.natural[p.keyword]) for p in spec.estimated]
        truths = settled(partial(differences, partial(loss, probe), [probe.eta, *linked]))
        if truths is not None:
            keywords = probe.natural | dict(zip(names, linked, strict=True))
            calls.append(Call([[probe.y], [probe.eta]], keywords, plain(truths[1:])))
    claim = "The first and second derivatives that the solver uses are those of central differences."
    return Table("derivatives", ["y", "eta"], claim, calls, TOLERANCE, selection="[1:]")


def _reduction(model: TypedModel, row: Row, params: Named) -> tuple[mpf, mpf]:
    """Return the factor and the constant by which a row's loss differs from its term of J."""
    derivation, spec = model.kernel.derivation, model.kernel.spec
    if spec.has_labels or spec.outputs or spec.shared:
        return mpf(1), mpf(0)
    named = {**params, **row.named}
    parts = (derivation.factor, derivation.constant)
    factor, constant = (part.subs({s: named[s.name] for s in part.free_symbols}).evalf(30) for part in parts)
    return mpf(factor), mpf(constant)


def mean_cost(model: TypedModel, rows: Sequence[Row], params: Named, W: Any, b: Any, penalized: Any) -> mpf:
    """Return the objective J on some rows, with any penalty on the flat weights `penalized`."""
    prior = model.kernel.derivation.prior
    whole = mpf(0)
    for row in rows:
        factor, constant = _reduction(model, row, params)
        whole += (model.loss_at(row, W, b, params) - constant) / factor
    if prior and not model.kernel.spec.curve:
        settings = {p.symbol: params[p.name] for p in model.kernel.spec.parameters}
        dropped = len(penalized) * mpf(prior.constant.subs(settings).evalf(30))
        whole += (model.penalty(penalized, params, len(rows)) - dropped) / factor
    return whole / len(rows)


def cost_keywords(model: TypedModel, rows: Sequence[Row], params: Named) -> dict[str, Data]:
    """Return the parameters, and the data columns of some rows, as `cost_function` takes them."""
    columns = {c.name: [row.named[c.name] for row in rows] for c in model.kernel.derivation.spec.columns}
    return _keywords(model, {**params, **columns})


def _trial_weights(model: TypedModel, sample: Sample) -> list[Vector]:
    """Return values of W away from the optimum, which make ordinary scores and then extreme ones."""
    if model.kernel.spec.curve:
        return [rounded(_OFF_OPTIMUM * sample.W, 4)]
    direction = sample.W / np.abs([row.x for row in sample.rows] @ sample.W).max()
    scores = _ORDERED_ETAS if model.kernel.interval else _LARGEST_SCORES
    return [rounded(score * sample.unit * direction, 4) for score in scores]


def _cost_tables(model: TypedModel, sample: Sample, tolerance: float) -> list[Table]:
    """Return J and its gradient on a row from each place, as the coefficients grow."""
    spec = model.kernel.spec
    rows = sample.rows[:: REPEATS + 1]
    size = sample.W.size

    def cost(at: Sequence[mpf]) -> mpf:
        W, b = np.split(np.array(at), [size])
        return mean_cost(model, rows, sample.params, W, b, penalized=W)

    has_b = bool(sample.b.size)
    names = ["X", "y", "W", *(["cuts" if spec.ordered else "b"] if has_b else [])]
    keywords = cost_keywords(model, rows, sample.params)
    costs, gradients = [], []
    for W in _trial_weights(model, sample):
        truths = settled(partial(with_slopes, cost, [*W.ravel(), *sample.b]))
        if truths is None:
            continue
        coefficients = [np.squeeze(W, axis=1) if W.shape[1:] == (1,) else W, np.squeeze(sample.b)]
        data = [[list(row.x) for row in rows], [row.named["y"] for row in rows]]
        arguments = [*data, *(each.tolist() for each in coefficients)][: len(names)]
        costs.append(Call(arguments, keywords, plain(truths[0])))
        gradients.append(Call(arguments, keywords, plain(truths[1:])))
    return [
        Table("cost_function", names, "The objective J is the typed one, as W grows.", costs, tolerance),
        Table("gradient", names, "The gradient of J is that of central differences.", gradients, tolerance),
    ]


def _optimum(model: TypedModel, sample: Sample) -> Optimum | None:
    """Return a fit to the sample and what a search on the typed formula finds, if that is one optimum."""
    spec = model.kernel.spec
    family = model.kernel.derivation.spec
    linked = model.of_curve.values()
    free = [
        p for p in family.estimated if p not in spec.outputs and p.name not in model.coefficients(sample.W)
    ]
    W0 = (
        np.array([to_link(p, w) for p, w in zip(linked, sample.W.ravel(), strict=True)])
        if linked
        else sample.W
    )
    b0 = sample.b
    moves = np.ones(W0.size + b0.size + len(free), dtype=bool)
    if (
        model.kernel.softmax and not linked
    ):  # the first class is the baseline, unless a prior settles its weights
        W0 = W0 - W0[:, :1]
        b0 = b0 - b0[0]
        moves[W0.size if spec.prior else 0 : W0.size + 1 : CLASSES] = False
    start = np.r_[W0.ravel(), b0, [to_link(p, sample.params[p.name]) for p in free]]
    units = np.r_[np.full(W0.size + b0.size, 1 if linked else sample.unit), np.ones(len(free))]

    def unpacked(steps: Sequence[Any]) -> tuple[Vector, Vector, Named]:
        at = np.array(start, dtype=object)
        at[moves] += units[moves] * np.array(steps)
        W, b, others = np.split(at, [W0.size, W0.size + b0.size])
        if linked:
            W = np.array([from_link(p, w) for p, w in zip(linked, W, strict=True)])
        return W, b, sample.params | {p.name: from_link(p, v) for p, v in zip(free, others, strict=True)}

    def total_loss(W: Vector, b: Vector, params: Named) -> mpf:
        distinct = {(tuple(row.x), row.named["y"]): row for row in sample.rows}
        losses = {key: model.loss_at(row, W, b, params) for key, row in distinct.items()}
        return mpmath.fsum(losses[tuple(row.x), row.named["y"]] for row in sample.rows)

    def objective(steps: Sequence[mpf]) -> mpf:
        W, b, params = unpacked(steps)
        return (total_loss(W, b, params) + model.penalty(W, params, len(sample.rows))) / len(sample.rows)

    steps = minimum_near(objective, np.zeros(moves.sum()).tolist())
    if steps is None:
        return None
    W, b, params = unpacked(steps.tolist())
    if linked and min(map(abs, W)) < _VANISHED:
        return None
    estimates = {**model.coefficients(W), **{p.name: params[p.name] for p in free}}
    expected = {f'fit.params["{name}"]': value for name, value in estimates.items()}
    if not spec.curve:
        expected["fit.coef"] = W
    if not (spec.curve or spec.has_labels):
        expected["fit.intercept"] = b
    if model.kernel.derivation.likelihood:
        expected["fit.loglik"] = -total_loss(W, b, params)
    results = {
        key: plain(np.squeeze(np.array(value, dtype=float)), _FIT_DIGITS) for key, value in expected.items()
    }
    data = {"X": [list(row.x) for row in sample.rows], "y": [row.named["y"] for row in sample.rows]}
    return Optimum(data, _fit_options(model, sample), results)


def _fit_options(model: TypedModel, sample: Sample) -> dict[str, Data]:
    spec = model.kernel.spec
    in_X = spec.curve.columns if spec.curve else ()
    options: dict[str, Any] = {
        "fixed": {p.name: sample.params[p.name] for p in spec.parameters if p.unit},
        "data": {c.name: [row.named[c.name] for row in sample.rows] for c in spec.columns if c not in in_X},
        "start": {name: float(value) for name, value in model.coefficients(sample.W).items()},
    }
    return {name: value for name, value in options.items() if value}


def trial_samples(model: TypedModel) -> list[Sample]:
    """Return a few seeded samples, each quieter than the one before."""
    samples = [sample for seed, noise in enumerate(_NOISES) if (sample := draw_sample(model, seed, noise))]
    if not samples:
        raise ValueError(
            f"{model.kernel.spec.name} gets no tests: its formula has no value on the trial data"
        )
    return samples


def model_expectations(kernel: ModelKernel, functions: Collection[str]) -> Expectations:
    """Return the values of a model's functions, and if `fit` is among them its optimum on seeded data."""
    model = TypedModel(kernel)
    samples = trial_samples(model)
    tolerance = _QUADRATURE_TOLERANCE if kernel.interval else TOLERANCE
    tables = _row_tables(model, samples[0], tolerance)
    tables += [_solver_table(model)] if "derivatives" in functions else []
    tables += _cost_tables(model, samples[0], tolerance) if "cost_function" in functions else []
    optima = (_optimum(model, sample) for sample in samples if "fit" in functions)
    return Expectations(tables, next(filter(None, optima), None))
