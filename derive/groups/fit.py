"""`derive.fit_groups`: groups are fitted together where that leaves no doubt, and else one by one."""

from types import ModuleType
from typing import Any

import numpy as np

from derive.groups.arguments import GroupedArguments, grouped
from derive.groups.result import GroupFits, SomeFits
from derive.groups.tables import table_groups
from derive.groups.together import fit_together, stackable
from derive.integrations.modules import SpecLike, model_module
from derive.runtime.alerts import FitWarning, warn
from derive.runtime.data.rows import threads_for
from derive.runtime.fitting.fit import prepare_fit
from derive.tables.progress import progress_bar

AGREEMENT = 1e-4  # relative; far above what either descent leaves, and far below another minimum


def fit_groups(module: SpecLike, X: Any, y: Any, groups: Any, **options: Any) -> GroupFits:
    """Fit a model to the rows of each label in `groups` apart, as its `fit` would with these options.

    If `y` is a formula or a column's name, `X` is a table, `groups` may name a column, and the options are
    those of `derive.fit`. A group that cannot be fitted gets NaN, and the reason as its warning. If none can,
    that is an error.
    """
    _check_one_column(groups, X, can_be_named=isinstance(y, str))
    if isinstance(y, str):
        options |= {"formula" if "~" in y else "target": y, "by": groups}
        return fit_each(*table_groups(module, X, options, match_names=False))
    built = model_module(module)
    return fit_each(built, grouped(built.MODEL, X, y, groups, options))


def _check_one_column(groups: Any, X: Any, can_be_named: bool) -> None:
    if isinstance(groups, str):
        if not can_be_named:
            raise ValueError("groups may name a column only if y is a formula or a column's name")
        return
    names = list(getattr(X, "columns", ()))
    are_names = isinstance(groups, list | tuple) and 0 < len(groups) <= len(names) and groups[0] in names
    if np.ndim(groups) != 1 or (are_names and len(groups) != len(X)):
        raise ValueError("groups must be one column of labels; to group by several, join them into one text")


def fit_each(built: ModuleType, given: GroupedArguments) -> GroupFits:
    """Return the fits of all the groups, and warn once if any has a warning."""
    parts: list[SomeFits] = []
    is_left = np.ones(len(given.labels), bool)
    with progress_bar("Fitting", total=len(is_left), unit=" groups") as bar:
        for some in stackable(given):
            together = fit_together(given, some)
            if together is not None and _agrees(together, _fit_alone(built, given, together.groups[0])):
                parts.append(together)
                is_left[together.groups] = False
                bar.update(len(together.groups))
        for group in np.flatnonzero(is_left).tolist():
            parts.append(_fit_alone(built, given, group))
            bar.update()
    if all(part.warnings and not part.names for part in parts):
        raise ValueError(
            f"no group could be fitted; the first, {given.labels[0]}, was {parts[0].warnings[0]}"
        )
    result = GroupFits.joined(given.labels, parts)
    if troubled := [label for label, texts in result.warnings.items() if texts]:
        first = f"{troubled[0]}: {result.warnings[troubled[0]][0]}"
        warn(
            FitWarning(f"there are warnings for {len(troubled)} of {len(is_left)} groups; first for {first}")
        )
    return result


def _fit_alone(module: ModuleType, given: GroupedArguments, group: int) -> SomeFits:
    """Return the ordinary fit of one group. Its warnings are kept, and not given."""
    groups = np.array([group])
    try:
        request, rows = given.plan(groups)
        with threads_for(rows):
            prepared = prepare_fit(request, module.SOLVERS, rows)
            fit = prepared.report(*prepared.solve())[0]
    except ValueError as error:
        nothing = np.empty((0, 1))
        return SomeFits(groups, (), nothing, nothing, np.array([np.nan]), False, [f"not fitted: {error}"])
    found = fit.all_estimates()
    estimates = np.reshape([each.value for each in found], (-1, 1))
    errors = np.reshape([each.se for each in found], (-1, 1))
    return SomeFits(
        groups, fit.names, estimates, errors, np.array([fit.loglik], float), fit.converged, fit.warnings
    )


def _agrees(together: SomeFits, alone: SomeFits) -> bool:
    """Tell whether the first of some groups has the same fit alone.

    It has not if `fit` finds a fault in the model itself, such as two sets of coefficients for one curve.
    """
    if alone.warnings or list(alone.names) != list(together.names):
        return False
    slack = AGREEMENT * np.fmax(np.abs(alone.estimates), alone.errors)
    return bool(
        (np.abs(together.estimates[:, :1] - alone.estimates) <= slack).all()
        and np.allclose(together.errors[:, :1], alone.errors, AGREEMENT, 0, equal_nan=True)
    )
