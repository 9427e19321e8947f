"""Small data sets for the section on boosting, whose rows have scores and lie in leaves."""

from collections.abc import Iterator
from itertools import cycle

from mpmath import mp

from derive.notation.symbols import parameter_symbol
from derive.steps.model.boosting import has_several_scores
from derive.steps.model.symbols import estimates_y
from derive.symbolic.model import ModelDerivation
from derive.verify.steps.evaluate import Scope
from derive.verify.steps.examples import model_examples

_LEAVES = (1, 2, 1, 1)  # of the rows in turn: the first leaf has rows on both sides of the split
_ANY_DERIVATIVES = ((3, 2), (-5, 7), (-2, 1), (4, 5))  # g and h of each row


def _scored(model: ModelDerivation) -> Iterator[Scope]:
    """Yield data sets whose rows hold their scores, or for several scores just a slope and a curvature."""
    if has_several_scores(model):
        rows = [{"x": mp.matrix([g - h]), "g": mp.mpf(g), "h": mp.mpf(h)} for g, h in _ANY_DERIVATIVES]
        yield {"rows": rows}
        return
    score = "y_hat" if estimates_y(model) else parameter_symbol(model.spec.predicts).name
    score = score if model.spec.predicts.link == "identity" else "eta"
    for example in model_examples(model):
        rows = [{**row, score: (example["W"].T * row["x"])[0] + example["b"]} for row in example["rows"]]
        yield {**example, "rows": rows}


def tree_examples(model: ModelDerivation) -> Iterator[Scope]:
    """Yield data sets with a leaf, a split of it on the first feature, and the costs of a tree."""
    for example in _scored(model):
        rows = [{**row, "leaf_of": leaf} for row, leaf in zip(example["rows"], cycle(_LEAVES))]
        tree = {"leaf": 1, "j": 0, "threshold": mp.zero, "value": mp.mpf(3) / 11}
        yield {**example, **tree, "rows": rows, "ridge": mp.mpf(13) / 17, "leaf_cost": mp.mpf(2) / 7}
