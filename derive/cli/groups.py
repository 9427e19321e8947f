"""`derive fit --by`: a fit for each label of a column, as a table."""

import json
import math
from collections.abc import Mapping
from typing import Any

from derive.groups.fit import fit_each
from derive.groups.tables import table_groups
from derive.integrations.modules import SpecLike
from derive.runtime.arrays import Vector


def groups_report(spec: SpecLike, source: Any, keywords: Mapping[str, Any], as_json: bool) -> str:
    """Fit each group of a table, and return the fits as CSV or as strict JSON."""
    fits = fit_each(*table_groups(spec, source, keywords, match_names=True))
    if not as_json:
        return str(fits.table().to_csv(index_label=keywords["by"], lineterminator="\n")).removesuffix("\n")

    def with_nulls(values: Vector) -> list[Any]:
        return [value if math.isfinite(value) else None for value in values.tolist()]

    report = {
        "labels": fits.labels.tolist(),
        "estimates": {name: with_nulls(values) for name, values in fits.estimates.items()},
        "standard_errors": {name: with_nulls(values) for name, values in fits.standard_errors.items()},
        "loglik": with_nulls(fits.loglik),
        "converged": fits.converged.tolist(),
        "warnings": list(fits.warnings.values()),
    }
    return json.dumps(report, indent=2)
