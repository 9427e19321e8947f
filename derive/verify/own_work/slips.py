"""What the failed trials of a claim have in common, in the words of the usual slips."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from derive.runtime.arrays import Values
from derive.verify.findings import Finding
from derive.verify.own_work.trials import Trial

# Looser than for our own code: plain formulas lose a few digits, and that is no slip.
_RELATIVE, _ABSOLUTE = 1e-6, 1e-9
_SIMPLEST_DENOMINATOR = 12


def _agrees(given: Values, expected: Values | None) -> bool:
    return expected is not None and bool(np.allclose(given, expected, _RELATIVE, _ABSOLUTE))


def _is_right(trial: Trial) -> bool:
    return _agrees(trial.given, trial.truth)


def _all_give(trials: Sequence[Trial], expected: Callable[[Trial], Values | None]) -> bool:
    return all(_agrees(trial.given, expected(trial)) for trial in trials)


def _brief(number: float) -> str:
    if not np.isfinite(number):
        return str(number)
    simple = Fraction(number).limit_denominator(_SIMPLEST_DENOMINATOR)
    return str(simple) if np.isclose(float(simple), number, _RELATIVE, 0) else f"{number:.6g}"


def _common_slip(trials: Sequence[Trial], wrong: Trial) -> str | None:
    """Return the one slip that explains all of these trials, if there is one."""
    largest = np.argmax(np.abs(wrong.truth))
    factor = wrong.given[largest] / wrong.truth[largest]
    shift = wrong.given[largest] - wrong.truth[largest]
    if _all_give(trials, lambda trial: -trial.truth):
        return "it has the opposite sign"
    for sign, also in ((1, ""), (-1, ", and has the opposite sign")):
        if _all_give(trials, lambda trial: sign * trial.truth * trial.problem.rows):  # noqa: B023
            return f"it lacks the factor 1/m, for the mean of m rows{also}"
        linked = [trial for trial in trials if trial.without_link is not None]
        if linked and all(_agrees(sign * trial.given, trial.without_link) for trial in linked):
            return f"it lacks the derivative of the link{also}"
    if _all_give(trials, lambda trial: trial.truth / trial.problem.rows):
        return "it has a factor 1/m too many"
    if np.isfinite(factor) and factor and _all_give(trials, lambda trial: factor * trial.truth):
        return f"it is off by a constant factor of {_brief(factor)}"
    if np.isfinite(shift) and _all_give(trials, lambda trial: trial.truth + shift):
        return f"it is off by a constant term of {_brief(shift)}"
    return None


def _slip(trials: Sequence[Trial], wrong: Trial) -> str:
    if wrong.problem.is_extreme:
        how = "loses its digits" if np.isfinite(wrong.given).all() else "overflows"
        return f"the mathematics is right at ordinary scores, but it {how} at an extreme one"
    ordinary = [trial for trial in trials if not trial.problem.is_extreme]
    if slip := _common_slip(ordinary, wrong):
        return slip
    single = [trial for trial in ordinary if trial.problem.rows == 1]
    if wrong.problem.rows > 1 and single:
        return "it is right for one row, and wrong for several"
    wrong_cases = {trial.case for trial in single if not _is_right(trial)}
    if wrong_cases < {trial.case for trial in single}:
        within = _common_slip([trial for trial in single if trial.case in wrong_cases], wrong)
        return "it is wrong in one case of the formula, and right in another" + (
            f"; there {within}" if within else ""
        )
    return "it differs from the derived one"


def _values(values: Values) -> str:
    shown = ", ".join(f"{value:.6g}" for value in values)
    return shown if len(values) == 1 else f"({shown})"


@np.errstate(all="ignore")
def verdict(name: str, trials: Sequence[Trial]) -> Finding:
    """Return how a claim fared: on a failure, its slip and its smallest counter-example."""
    if not trials:
        return Finding(name, False, "the derived function has no finite value at any point tried")
    wrong = [trial for trial in trials if not _is_right(trial)]
    if not wrong:
        return Finding(name, True, f"it agrees with the derived one on {len(trials)} problems")
    first = min(wrong, key=lambda trial: (trial.problem.is_extreme, trial.problem.rows))
    example = f"at {first.call}\nit gives {_values(first.given)}, and should give {_values(first.truth)}"
    return Finding(name, False, f"{_slip(trials, first)}\n{example}")
