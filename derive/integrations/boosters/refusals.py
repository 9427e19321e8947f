"""The kinds of model that trees cannot fit."""

from derive.runtime.model import Model


def check_can_be_boosted(model: Model) -> None:
    """Refuse a model that needs more than a score, a label and a weight for each row."""
    if model.curve is not None:
        raise ValueError(f"{model.name} is a curve, which boosters do not support: give them its family")
    if model.prior is not None:
        raise ValueError(f"{model.name} has a prior, which boosters do not support: trees have no weights")
    if model.data:
        raise ValueError(
            f"the boosters do not support data columns, and {model.name} has {model.data[0].name!r}: "
            "a booster passes its objective only the label and the weight of a row"
        )
