"""Gradient boosting, as a section of any loss's derivation: the best value of a leaf, and a split's gain."""

from derive.notation.lines import Line
from derive.notation.symbols import with_roles
from derive.notation.tree import ONE, TWO, ZERO, Term, compare, entry, estimate, partial, row, symbol, total
from derive.steps.model.gradient import Gradient
from derive.steps.model.symbols import ROLES, Regression, e, ell, eta, g, h, x, y
from derive.steps.outline import Steps, define, equal
from derive.steps.wording import Reference, listed
from derive.steps.writer import Writer
from derive.symbolic.links import ETA, INVERSE_LINKS
from derive.symbolic.model import ModelDerivation

BOOSTING = "boosting"  # the key of the section
_ROLES = {
    "j": ROLES["j"],
    "leaf": ("k", "t", "r"),
    "leaf_of": ("q", "u", "c"),
    "value": ("v", "w", "omega"),
    "ridge": ("lambda", "lambda_2", "kappa"),
    "leaf_cost": ("gamma", "gamma_0", "tau"),
    "threshold": ("s", "tau", "c"),
    "leaf_objective": ("Q", "R", "O"),
    "slopes": ("G", "S", "D"),
    "curvatures": ("H", "C", "M"),
    "gain": ("Gain", "Delta"),
}
leaf, leaf_of, v, ridge, leaf_cost = map(symbol, ("leaf", "leaf_of", "value", "ridge", "leaf_cost"))
Q, G, H = map(symbol, ("leaf_objective", "slopes", "curvatures"))
_HALF = ONE / TWO
_IN_LEAF = compare(row(leaf_of), "==", leaf)


def _write_expansion(r: Regression) -> None:
    """Write the loss as a function of the score, with its slope and curvature there."""
    gradient = Gradient(r)
    score = eta if r.linked else r.prediction
    lines = []
    if r.linked:
        inverse_link = r.show.lettered(INVERSE_LINKS[r.model.spec.predicts.link](ETA))
        lines.append(define(r.prediction, r.show(inverse_link)))
    if r.model.residual:
        lines.append(define(e, y - r.prediction))
    r.step("boosting-loss", "boosting.loss", define(ell(y, score), r.show(r.objective)), *lines, score=score)
    r.write_responsibilities("boosting-responsibility", "boosting.responsibilities")
    slope = -gradient.slope if gradient.residual else gradient.slope  # in the score, and not in the error
    r.step(
        "boosting-slope boosting-curvature",
        "boosting.derivatives",
        define(g, partial(ell, score), *gradient.written(slope)),
        define(h, partial(ell, score, score), *gradient.written(gradient.curvature)),
    )
    change = ell(y, score + v) - ell(y, score)
    expansion = Line((change, g * v + _HALF * h * v**TWO), "near", (v,))
    r.step("boosting-expansion", "boosting.expansion", expansion)
    if gradient.curvature == 0:
        r.say("boosting.straight")


def _objective(value: Term, rows: Term) -> Term:
    """Return the second-order objective of a leaf that holds the rows which meet a condition."""
    change = total(row(g) * value + _HALF * row(h) * value**TWO, rows)
    return change + _HALF * ridge * value**TWO + leaf_cost


def _best(slopes: Term, curvatures: Term) -> Term:
    return -(slopes / (curvatures + ridge))


def _merit(slopes: Term, curvatures: Term) -> Term:
    return slopes**TWO / (curvatures + ridge)


def _write_leaf(r: Writer) -> None:
    r.step("leaf-objective", "boosting.objective", define(Q(v), _objective(v, _IN_LEAF)), it=row(leaf_of))
    r.step(
        "leaf-sums",
        "boosting.sums",
        define(G, total(row(g), _IN_LEAF)),
        define(H, total(row(h), _IN_LEAF)),
        equal(Q(v), G * v + _HALF * (H + ridge) * v**TWO + leaf_cost),
    )
    line = Line((estimate(v), _best(G, H)), "solves", (Q(v),))
    r.step("leaf", "boosting.leaf", line, upward=compare(H + ridge, ">", ZERO))
    r.step("leaf-minimum", "boosting.minimum", equal(Q(_best(G, H)), -(_HALF * _merit(G, H)) + leaf_cost))


def _write_split(r: Writer) -> None:
    tests = [compare(entry(row(x)), relation, symbol("threshold")) for relation in ("<=", ">")]
    rows = [Term("and", (_IN_LEAF, test)) for test in tests]
    left, right = ((symbol(f"slopes_{side}"), symbol(f"curvatures_{side}")) for side in "LR")
    r.step(
        "split-sums",
        "boosting.split",
        *(define(name, total(row(each), rows[0])) for name, each in zip(left, (g, h), strict=True)),
        *(define(name, whole - part) for name, whole, part in zip(right, (G, H), left, strict=True)),
        test=tests[0],
    )
    gain = _HALF * (_merit(*left) + _merit(*right) - _merit(G, H)) - leaf_cost
    fall = Q(_best(G, H)) - _objective(_best(*left), rows[0]) - _objective(_best(*right), rows[1])
    r.step("gain", "boosting.gain", define(symbol("gain"), gain, evidence=(fall,)))
    r.say("boosting.rounds")


def why_no_boosting(steps: Steps) -> str | None:
    """Return the key of the spec, or its kind, that leaves trees nothing to take the place of."""
    if not isinstance(steps.derivation, ModelDerivation):
        return "transform"
    spec = steps.derivation.spec
    if spec.prior is not None:
        return spec.prior.key
    if spec.hidden:
        return "hidden"
    return "ordered" if spec.ordered else "curve" if spec.curve else None


def has_several_scores(model: ModelDerivation) -> bool:
    """Tell whether each round grows a tree for each class or output."""
    return bool(model.spec.outputs) or model.spec.has_labels


def with_boosting(steps: Steps) -> Steps:
    """Return a derivation with that section before its recap."""
    if obstacle := why_no_boosting(steps):
        raise ValueError(
            f"{steps.spec.name} has no section `boosting`: trees take the place of a plain X @ W + b, "
            f"which a spec with `{obstacle}` does not have"
        )
    model = steps.derivation
    notation = steps.glyphs.notation
    assert isinstance(model, ModelDerivation)
    r = (
        Writer(model.spec, {}, (), None, notation)
        if has_several_scores(model)
        else Regression(model, None, notation)
    )
    r.glyphs.update(with_roles(steps.glyphs, _ROLES))
    sides = {f"{s}_{side}": (f"{r.glyphs[s].text}_{side}",) for s in (G.name, H.name) for side in "LR"}
    r.glyphs.update(with_roles(r.glyphs, sides))
    r.section("heading.boosting", BOOSTING)
    if isinstance(r, Regression):
        _write_expansion(r)
    else:
        slopes = [(Reference(label),) for label in steps.equations if label.partition("-")[0] == "slope"]
        r.say("boosting.several", slopes=listed(slopes))
    _write_leaf(r)
    _write_split(r)
    return steps.with_section_of(r.finish(steps.code_names, model))
