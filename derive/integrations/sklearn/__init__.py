"""scikit-learn estimators for any model or transform.

`spec` is a catalog name, the path of a TOML file, a dict with a spec's keys, or a generated module.
"""

from derive.errors import require

require("sklearn", "sklearn")

from derive.integrations.sklearn.classifier import Classifier  # noqa: E402
from derive.integrations.sklearn.gaussianizer import Gaussianizer  # noqa: E402
from derive.integrations.sklearn.regressor import Regressor  # noqa: E402
from derive.integrations.sklearn.scoring import LossScorer, negative_loss  # noqa: E402

__all__ = ["Classifier", "Gaussianizer", "LossScorer", "Regressor", "negative_loss"]
