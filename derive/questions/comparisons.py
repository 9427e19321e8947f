"""`derive.anova` and `derive.compare`: fits to the same rows, set against each other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from derive.integrations.modules import from_toml
from derive.questions.edges import bounds_by_name, names_on_an_edge
from derive.questions.families import family_edges
from derive.runtime.alerts import ConvergenceWarning, FitWarning, listed, warn
from derive.runtime.result import Fit, read_fit

if TYPE_CHECKING:
    import pandas as pd

_SUM_ROUNDING = 1e-10  # relative: the same rows may be summed in another order
_LOGLIK_NOISE = 1e-7  # relative: two solvers stop at slightly different heights of one maximum
_SQUARES_SOLVERS = ("least squares", "Levenberg-Marquardt")


class _Checksum(NamedTuple):
    """The parts of `Fit.checksum`. A censored y counts as 0."""

    roots: float  # the sum of sqrt|y|, with any frequency weights
    above_zero: float  # the same of max(y, 0)
    order: float  # the sum of max(y, 0) times the root of the row's number
    weights: float  # the mean of sqrt|y|, with weights of any type
    rows: float  # their number, as they are stored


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
    fits = _comparable({"the smaller fit": smaller, "the larger fit": larger})
    for name, fit in fits.items():
        _check_testable(name, fit)
    smaller, larger = fits.values()
    sums = _checksums(smaller, larger)
    if sums and not _are_equal(sums[0].weights, sums[1].weights):
        raise ValueError("the two fits must have the same weights, but they differ")
    few, many = (_parameter_count(fit) + _count_on_bounds(fit) for fit in (smaller, larger))
    if few >= many:
        raise ValueError(
            f"the smaller fit comes first, but these have {few} and {many} parameters. "
            "For fits that are not nested, use derive.compare"
        )
    assert smaller.loglik is not None and larger.loglik is not None
    df = many - few
    gain = larger.loglik - smaller.loglik
    of_family = family_edges(smaller, larger)
    notes = [
        f"{name} is tested on the edge of its domain, where the p-value is too large: "
        "about twice, if nothing else is tested"
        for name in (*names_on_an_edge(smaller, larger), *(of_family or ()))
    ]
    if gain < -_LOGLIK_NOISE * (larger.n_obs + abs(larger.loglik)) and not notes:
        raise ValueError(
            "the larger fit has the lower likelihood: it does not hold the smaller, or it missed its maximum"
        )
    if of_family is None:
        notes.append(
            "no parameters were found at which the larger fit has the smaller's distribution and link. "
            "Unless it holds that fit, the p-value means nothing: use derive.compare"
        )
    if lost := _columns_read(smaller) - (_columns_read(larger) or _columns_read(smaller)):
        unread = f"only the smaller fit reads {listed(sorted(lost))}"
        notes.append(f"{unread}: the test holds only if the larger fit's columns determine that")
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
    checked = _comparable({repr(name): fit for name, fit in fits.items()})
    rows = [(fit.loglik, _parameter_count(fit), fit.aic, fit.bic) for fit in checked.values()]
    table = pd.DataFrame(rows, index=list(fits), columns=["loglik", "parameters", "aic", "bic"])
    return table.sort_values("aic", kind="stable")


def _parameter_count(fit: Fit) -> int:
    """Return the count that AIC charges for, which leaves out held estimates and collinear columns."""
    assert fit.aic is not None and fit.loglik is not None
    return round(fit.aic / 2 + fit.loglik)


def _count_on_bounds(fit: Fit) -> int:
    """Return how many estimates were free to move and ended on a bound. A test counts them, unlike AIC."""
    ranges = bounds_by_name(fit).items()
    free = (
        (fit.estimates[name], ends) for name, ends in ranges if name not in fit.held and ends[0] < ends[1]
    )
    return sum(any(_are_equal(value, end) for end in ends) for value, ends in free)


def _as_fit(name: str, fit: Any) -> Fit:
    """Return a fit as the library's own class. A standalone file has a copy of it, of any release."""
    if isinstance(fit, Fit):
        return fit
    if not (hasattr(fit, "loglik") and hasattr(fit, "to_json")):
        kind = "one in the compact style" if hasattr(fit, "estimates") else type(fit).__name__
        raise TypeError(f"{name} must be a fit of a standalone or linked module, not {kind}")
    return read_fit(fit.to_json())


def _comparable(given: Mapping[str, Any]) -> dict[str, Fit]:
    """Return the fits, unless their likelihoods are missing, or are not those of the same observations."""
    fits = {name: _as_fit(name, fit) for name, fit in given.items()}
    for name, fit in fits.items():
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
    return fits


def _checksums(*fits: Fit) -> list[_Checksum]:
    """Return the checksum of each fit, or none if any lacks one or their classes are coded differently."""
    codings = {tuple(fit.classes) for fit in fits if fit.classes is not None}
    is_known = all(len(fit.checksum) == len(_Checksum._fields) for fit in fits) and len(codings) < 2
    return [_Checksum(*fit.checksum) for fit in fits] if is_known else []


def _are_equal(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_SUM_ROUNDING)


def _columns_read(fit: Fit) -> set[str]:
    """Return the columns of its table from which a fit predicts. A fit to arrays has none."""
    designs = fit.encoding.designs if hasattr(fit, "encoding") else ()
    factors = (factor for design in designs for factor in design.factors.values())
    return {name for factor in factors for name in (*factor.numeric, *factor.labelled)}


def _difference_in_rows(first: Fit, second: Fit) -> str | None:
    """Say how two fits' observations differ, as far as they show it."""
    if not _are_equal(first.n_obs, second.n_obs):
        return f"they have {first.n_obs:.12g} and {second.n_obs:.12g} rows"
    targets = [getattr(getattr(fit, "encoding", None), "target", None) for fit in (first, second)]
    named = f"their targets are {targets[0]!r} and {targets[1]!r}" if len({*targets} - {None}) == 2 else None
    if not (sums := _checksums(first, second)):
        return named
    own, other = sums
    if not (_are_equal(own.roots, other.roots) and _are_equal(own.above_zero, other.above_zero)):
        return named or "their values of y, their weights or their censoring differ"
    if own.rows != other.rows or _are_equal(own.order, other.order):
        return None
    # The same values in another order are the same rows, unless they are so few that any target has them.
    is_label = first.classes is not None or own.roots in (own.above_zero, first.n_obs)
    if is_label and None in targets:
        return "their labels differ row by row; if the rows are only in another order, sort them alike"
    return named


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
