"""The softmax of scores that are (classes, rows), in forms that keep the digits of both p and 1 - p."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from derive.runtime.arrays import Matrix


def softmax_parts(scores: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Return log p, p and 1 - p."""
    gaps = scores - scores.max(axis=0)
    powers = np.exp(gaps)
    top = np.floor(powers)  # 1 for the largest score, and for any that ties with it
    lesser = powers - top
    rest = lesser.sum(axis=0) + (top.sum(axis=0) - 1)  # the sum of the powers, less one of the largest
    share = 1 / (1 + rest)
    return gaps - np.log1p(rest), powers * share, (rest - lesser + (1 - top)) * share


class ClassOdds(NamedTuple):
    """Each class against all the others. Only a row's top class can have a probability above one half."""

    log_odds: Matrix  # log(p / (1 - p))
    p: Matrix
    is_top: Any  # for one class of each row
    among_others: Matrix  # the softmax of the classes below the top, and 0 for the top


def class_odds(scores: Matrix) -> ClassOdds:
    """Return the odds of each class, whose logarithm is finite however far apart the scores are."""
    is_top = np.arange(len(scores))[:, np.newaxis] == scores.argmax(axis=0)
    others = np.where(is_top, -np.inf, scores)
    second = others.max(axis=0)
    powers = np.exp(others - second)
    total = powers.sum(axis=0)
    lead = scores.max(axis=0) - second - np.log(total)  # the top's log odds
    log_p = others - second - np.log(total) + special.log_expit(-lead)
    p = np.exp(log_p)
    log_odds = np.where(is_top, lead, log_p - np.log1p(-p))
    return ClassOdds(log_odds, np.where(is_top, special.expit(lead), p), is_top, powers / total)


def slopes_through_odds(odds: ClassOdds, slopes: Matrix) -> Matrix:
    """Turn each term's slope in its log odds into their sum's in each score.

    With u the slope in log p, that is u - p * sum(u). But u divides by 1 - p,
    which for the top class may underflow. So its term stays in its log odds,
    which fall with each other score as `among_others` says.
    """
    in_log_p = np.where(odds.is_top, 0.0, slopes) / np.where(odds.is_top, 1.0, 1 - odds.p)
    of_top = np.where(odds.is_top, slopes, 0.0).sum(axis=0)
    return in_log_p - odds.p * in_log_p.sum(axis=0) + of_top * (odds.is_top - odds.among_others)
