"""The fits of all the groups, side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from derive.runtime.arrays import Matrix, Vector


class SomeFits(NamedTuple):
    """The fits of g groups, which have the same k names and the same warnings."""

    groups: NDArray[np.intp]  # their places among the labels
    names: Sequence[str]
    estimates: Matrix  # (k, g)
    errors: Matrix  # (k, g)
    loglik: Vector  # (g,)
    converged: bool = True
    warnings: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class GroupFits:
    """A fit for each label. Every array has a value for each of `labels`, with NaN where there is none."""

    labels: NDArray[Any]  # sorted
    estimates: dict[str, Vector]
    standard_errors: dict[str, Vector]
    loglik: Vector
    converged: NDArray[np.bool_]
    warnings: dict[Any, list[str]]  # for each label; those of a group that has no fit say why

    @staticmethod
    def joined(labels: NDArray[Any], parts: Sequence[SomeFits]) -> "GroupFits":
        """Return the fits of all the labels, from parts that hold each once."""
        estimates: dict[str, Vector] = defaultdict(lambda: np.full(len(labels), np.nan))
        errors: dict[str, Vector] = defaultdict(lambda: np.full(len(labels), np.nan))
        loglik = np.full(len(labels), np.nan)
        converged = np.zeros(len(labels), bool)
        warnings: dict[Any, list[str]] = {label: [] for label in labels}
        for part in parts:
            for name, values, own_errors in zip(part.names, part.estimates, part.errors, strict=True):
                estimates[name][part.groups] = values
                errors[name][part.groups] = own_errors
            loglik[part.groups] = part.loglik
            converged[part.groups] = part.converged
            if part.warnings:
                warnings |= {label: list(part.warnings) for label in labels[part.groups]}
        return GroupFits(labels, dict(estimates), dict(errors), loglik, converged, warnings)

    def table(self) -> pd.DataFrame:
        """Return a row for each label: each estimate and its NAME_se, then loglik, converged and warnings."""
        columns: list[tuple[str, Any]] = []  # not a dict, since an estimate may have the name of another
        for name, values in self.estimates.items():
            columns += [(name, values), (f"{name}_se", self.standard_errors[name])]
        columns += [("loglik", self.loglik), ("converged", self.converged)]
        columns.append(("warnings", ["; ".join(texts) for texts in self.warnings.values()]))
        index = pd.Index(self.labels, name="group")
        return pd.concat([pd.Series(values, index, name=name) for name, values in columns], axis=1)
