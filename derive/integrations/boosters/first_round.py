"""LightGBM's first round, which puts the start into the first trees, as its own objectives do."""

from typing import Any

import numpy as np

from derive.runtime.arrays import Values


def grow_first_trees(booster: Any, slope: Any, curvature: Any, start: Values, scores_lack_it: bool) -> None:
    """Add a round of trees, with the start in the model's leaves and in the scores of all its data.

    `start` is a number, or (K,) for K trees a round. A change of leaves does not reach the running scores,
    but undoing a round subtracts its leaves from them. So a trial round is lowered by the start and undone.
    """

    def grow() -> bool:
        return not booster.update(fobj=lambda scores, data: (slope, curvature))

    is_new = booster.num_trees() == 0  # otherwise no round has found a split yet, and a lone leaf has it
    has_splits = grow()
    if booster.num_trees() and "leaf_const" in _first_leaf(booster):
        raise ValueError("linear_tree is not supported, since its leaves cannot be given the start")
    if has_splits and scores_lack_it:
        _shift_round(booster, booster.current_iteration() - 1, np.negative(start))
        booster.rollback_one_iter()
        grow()
    if is_new:
        _shift_round(booster, 0, start)


def _first_leaf(booster: Any) -> dict[str, Any]:
    node = booster.dump_model(num_iteration=1)["tree_info"][0]["tree_structure"]
    while "left_child" in node:
        node = node["left_child"]
    return node


def _shift_round(booster: Any, number: int, shifts: Values) -> None:
    """Add a number to every leaf of each tree of one round."""
    trees = booster.dump_model(start_iteration=number, num_iteration=1)["tree_info"]
    for tree, shift in zip(trees, np.atleast_1d(shifts), strict=True):
        index = tree["tree_index"]
        for leaf in range(tree["num_leaves"]):
            booster.set_leaf_output(index, leaf, booster.get_leaf_output(index, leaf) + shift)
