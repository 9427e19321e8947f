"""`derive.anova` and `derive.compare`: fits to the same rows, set against each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from derive.integrations.modules import from_toml
from derive.questions.edges import names_on_an_edge
from derive.runtime.alerts import ConvergenceWarning, FitWarning, warn
from derive.runtime.result import Fit

if TYPE_CHECKING:
    import pandas as pd

_SUM_ROUNDING = 1e-10  # relative: the same rows may be summed in another order
_LOGLIK_NOISE = 1e-7  # relative: two solvers stop at slightly different heights of one maximum
_SQUARES_SOLVERS = ("least squares", "Levenberg-Marquardt")


@dataclass(frozen=True)
class NestedTest:
    """A test of a fit within a larger one, which has `df` more parameters.

    `df_resid` is the F test's second number of degrees of freedom, and None for the likelihood ratio.
    """

    statistic: float
    df: int
    p_value: float
    df_resid: float | None = None
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.df_resid is None:
            test = f"Likelihood ratio: chi-squared({self.df})"
        else:
            test = f"F({self.df}, {self.df_resid:g})"
        return "\n".join([f"{test} = {self.statistic:.5g}, p = {self.p_value:.4g}", *self.warnings])


def anova(smaller: Fit, larger: Fit) -> NestedTest:
    """Test a fit against a larger one that holds it: by F for least squares, or by the likelihood ratio."""
    fits = {"the smaller fit": smaller, "the larger fit": larger}
    _check_comparable(fits)
    for name, fit in fits.items():
        _check_testable(name, fit)
    few, many = _parameter_count(smaller), _parameter_count(larger)
    if few >= many:
        raise ValueError(
            f"the smaller fit comes first, but these have {few} and {many} parameters. "
            "For fits that are not nested, use derive.compare"
        )
    assert smaller.loglik is not None and larger.loglik is not None
    df, gain = many - few, larger.loglik - smaller.loglik
    notes = [
        f"{name} is tested on the edge of its domain, where the p-value is too large: "
        "about twice, if nothing else is tested"
        for name in names_on_an_edge(smaller, larger)
    ]
    if gain < -_LOGLIK_NOISE * (larger.n_obs + abs(larger.loglik)) and not notes:
        raise ValueError(
            "the larger fit has the lower likelihood: it does not hold the smaller, or it missed its maximum"
        )
    for note in notes:
        warn(FitWarning(note))
    gain = max(gain, 0.0)
    if not (_is_least_squares(smaller) and _is_least_squares(larger)):
        return NestedTest(2 * gain, df, float(special.chdtrc(df, 2 * gain)), warnings=tuple(notes))
    df_resid = larger.n_obs - (many - 1)  # the spread is no coefficient
    # The log-likelihood is -n/2 times the log of the sum of squares, plus a constant.
    statistic = float(np.expm1(2 * gain / larger.n_obs)) * df_resid / df
    return NestedTest(statistic, df, float(special.fdtrc(df, df_resid, statistic)), df_resid, tuple(notes))


def compare(fits: Mapping[str, Fit]) -> "pd.DataFrame":
    """Return the `loglik`, `parameters`, `aic` and `bic` of each fit by its name, the least `aic` first."""
    import pandas as pd

    if not isinstance(fits, Mapping) or not fits:
        raise ValueError('compare takes a dict of fits by name, as in {"linear": fit, "curved": other}')
    _check_comparable({repr(name): fit for name, fit in fits.items()})
    rows = [(fit.loglik, _parameter_count(fit), fit.aic, fit.bic) for fit in fits.values()]
    table = pd.DataFrame(rows, index=list(fits), columns=["loglik", "parameters", "aic", "bic"])
    return table.sort_values("aic", kind="stable")


def _parameter_count(fit: Fit) -> int:
    """Return the count that AIC charges for, which leaves out held estimates and collinear columns."""
    assert fit.aic is not None and fit.loglik is not None
    return round(fit.aic / 2 + fit.loglik)


def _check_comparable(fits: Mapping[str, Fit]) -> None:
    """Refuse fits whose likelihoods are missing, or are not those of the same observations."""
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise TypeError(f"{name} must be a fit, not {type(fit).__name__}")
        if fit.loglik is None:
            raise ValueError(f"{name} has no likelihood to compare, as a plain loss has none")
        if not np.isfinite(fit.loglik):
            raise ValueError(f"{name} has no finite likelihood to compare, as an exact fit has none")
        if not fit.converged:
            warn(ConvergenceWarning(f"{name} did not converge, so its likelihood may be too low"))
    (first_name, first), *others = fits.items()
    for name, fit in others:
        if difference := _difference_in_rows(first, fit):
            raise ValueError(f"{first_name} and {name} must have the same rows and target, but {difference}")


def _difference_in_rows(first: Fit, second: Fit) -> str | None:
    """Say how two fits' observations differ, as far as they show it."""
    if not np.isclose(first.n_obs, second.n_obs, rtol=_SUM_ROUNDING, atol=0):
        return f"they have {first.n_obs:.12g} and {second.n_obs:.12g} rows"
    targets = [getattr(getattr(fit, "encoding", None), "target", None) for fit in (first, second)]
    named = f"their targets are {targets[0]!r} and {targets[1]!r}" if len({*targets} - {None}) == 2 else None
    is_coded_alike = first.classes is None or second.classes is None or [*first.classes] == [*second.classes]
    if first.y_sums is None or second.y_sums is None or not is_coded_alike:
        return named
    squares = first.y_sums[1]
    sizes = np.array([np.sqrt(first.n_obs * squares), squares])  # the first bounds the sum of |y|
    if np.isclose(first.y_sums, second.y_sums, rtol=0, atol=_SUM_ROUNDING * sizes).all():
        return None
    return named or "their values of y, their weights or their censoring differ"


def _check_testable(name: str, fit: Fit) -> None:
    """Refuse a fit for which the ratio of likelihoods has no known distribution."""
    if fit.l1 or fit.l2 or from_toml(fit.spec).MODEL.prior is not None:
        raise ValueError(f"{name} has a penalty or a prior, under which the test does not hold")
    if fit.weight_type == "sampling" or fit.cov_type == "cluster":
        raise ValueError(f"{name} has sampling weights or clusters, under which the test does not hold")


def _is_least_squares(fit: Fit) -> bool:
    """Tell whether a fit minimized a sum of squares, and estimated one spread from it."""
    model = from_toml(fit.spec).MODEL
    spreads = [parameter.name for parameter in model.parameters if parameter.name in fit.names]
    was_solved_so = fit.solver in _SQUARES_SOLVERS or fit.cov_type == "classical"
    return was_solved_so and len(spreads) == 1 and spreads[0] not in fit.held
