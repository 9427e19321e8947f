"""The file of `derive fit --save`: the fit's own JSON, with the encoding of its table under one more key."""

import json
from dataclasses import dataclass

from derive.runtime.result import Fit, Predictor, read_fit
from derive.tables.design import Design, read_design

TABLE_VERSION = 1


@dataclass(frozen=True)
class Encoding:
    """How a table's columns become the arguments of `predict`."""

    target: str | None
    features: Design
    offset: Design | None
    regress: dict[str, Design]

    @property
    def designs(self) -> list[Design]:
        return [self.features, *self.regress.values(), *filter(None, [self.offset])]


def saved_fit(fit: Fit, encoding: Encoding) -> str:
    """Return JSON that `derive predict` and the module's `from_json` both read."""
    table = {
        "version": TABLE_VERSION,
        "target": encoding.target,
        "features": encoding.features.saved(),
        "offset": encoding.offset and encoding.offset.saved(),
        "regress": {name: design.saved() for name, design in encoding.regress.items()},
    }
    return json.dumps({**json.loads(fit.to_json()), "table": table}, allow_nan=False) + "\n"


def _named_columns(predictor: Predictor) -> Design:
    if predictor.features is None:
        raise ValueError("this fit was made on columns without names, so no table can be matched to it")
    return Design([[name] for name in predictor.features], dict.fromkeys(predictor.features, "number"))


def read_saved_fit(text: str) -> tuple[Fit, Encoding]:
    """Read what `saved_fit` wrote, or what `Fit.to_json` wrote after a fit to a DataFrame."""
    fit, table = read_fit(text), json.loads(text).get("table")
    if table is None:
        regress = {name: _named_columns(predictor) for name, predictor in fit.predictors.items()}
        return fit, Encoding(None, _named_columns(fit), None, regress)
    try:
        if table["version"] not in range(1, TABLE_VERSION + 1):
            raise ValueError(
                f"its table is in format version {table['version']!r}: a newer release is needed"
            )
        offset = read_design(table["offset"]) if fit.has_offset else None
        regress = {name: read_design(table["regress"][name]) for name in fit.predictors}
        return fit, Encoding(table["target"], read_design(table["features"]), offset, regress)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the saved fit is damaged: its table cannot be read ({error!r})") from None
