"""`derive.profile_intervals`, for a table as for arrays."""

from typing import Any

from derive import profiles
from derive.integrations.modules import SpecLike
from derive.tables.fitting import naming_the_table
from derive.tables.table_fit import read_fit_inputs


def profile_intervals(
    module: SpecLike, X: Any, y: Any = None, level: float = 0.95, **options: Any
) -> dict[str, tuple[float, float]]:
    """Return (low, high) for each of a fit's names, by the likelihood ratio.

    `options` are those of the module's `fit`. If `y` is a formula or a column's name, or is left out, `X` is
    a table and they are those of `derive.fit`. An end that the profile never reaches is that of the domain.
    """
    if not isinstance(y, str | None):
        return profiles.profile_intervals(module, X, y, level, **options)
    if "cv" in options or options.get("solver") == "gd":
        raise ValueError("a profile needs the maximum of the likelihood, which cv and gradient descent miss")
    if y is not None:
        options["formula" if "~" in y else "target"] = y
    built, inputs, settings = read_fit_inputs(module, X, options, match_names=False)
    settings |= inputs.arguments | {"fit_intercept": inputs.encoding.features.intercept}
    with naming_the_table(inputs):
        return profiles.profile_intervals(built, inputs.X, inputs.y, level, **settings)
