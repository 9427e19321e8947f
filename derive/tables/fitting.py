"""A model fitted to a table: by its module's `fit`, or along a path of penalties."""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from derive.paths.result import PenaltyPath
from derive.runtime.result import Fit
from derive.tables.arguments.roles import FitInputs
from derive.tables.progress import progress_bar
from derive.tables.wording import option, worded

_DEFAULT_FOLDS = 5


def solve(module: ModuleType, inputs: FitInputs, **options: Any) -> Fit:
    """Call a module's `fit`, with any other of its options. Its errors name the table's rows and columns."""
    with naming_the_table(inputs), progress_bar("Fitting", unit=" iterations") as bar:
        options = {"callback": lambda *_: bar.update(), **options}
        intercept = inputs.encoding.features.intercept
        return module.fit(inputs.X, inputs.y, fit_intercept=intercept, **inputs.arguments, **options)


def cross_validate(module: ModuleType, inputs: FitInputs, **options: Any) -> PenaltyPath:
    """Follow a path of penalties over the folds that the option `cv` gives."""
    from derive.paths.path import fit_path  # slow to import

    arguments = dict(inputs.arguments)
    folds = _DEFAULT_FOLDS if (given := arguments.pop("cv")) is True else given
    with naming_the_table(inputs), progress_bar("Cross-validating", unit=" fits") as bar:

        def advance(made: int, total: int) -> None:
            bar.total = total
            bar.update(made - bar.n)

        options = {"progress": advance, "fit_intercept": inputs.encoding.features.intercept, **options}
        return fit_path(module, inputs.X, inputs.y, folds=folds, **arguments, **options)


def naming_the_table(inputs: FitInputs) -> AbstractContextManager[None]:
    """Return a context in which errors speak of the table's rows, and of options as they were typed."""
    options = {key: worded(command_line=option(key), python=key) for key in (*inputs.arguments, "fixed")}
    return inputs.rows.in_its_terms({"y": f"the target {inputs.encoding.target!r}", **options})
