"""Any model as a custom objective for XGBoost or LightGBM. The trees take the place of X @ W + b.

For a model of classes, give the booster `objective.labels(y)`. `predict` then returns (m, K) probabilities.
With a list in `predicts`, each output has trees of its own, and `distribution` gives quantiles and intervals.
"""

from derive.integrations.boosters.lightgbm import LightGBMObjective
from derive.integrations.boosters.xgboost import XGBoostObjective

__all__ = ["LightGBMObjective", "XGBoostObjective"]
