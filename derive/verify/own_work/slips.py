"""What the failed trials of a claim have in common, in the words of the usual slips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np

from derive.runtime.arrays import Values
from derive.verify.findings import Finding
from derive.verify.own_work.trials import Trial

# Looser than for our own code: plain formulas lose a few digits, and that is no slip.
_RELATIVE = 1e-6
_ABSOLUTE = 1e-9  # of the usual size of the values
_SIMPLEST_DENOMINATOR = 12
_POWERS = {-2: "{}^2", -1: "{}", 1: "1/{}", 2: "1/{}^2"}  # of a keyword in a claim, and what it then lacks
_SIGNS = {1: "", -1: ", and has the opposite sign"}

Trials = Sequence[Trial]


def _brief(number: float) -> str:
    if not np.isfinite(number):
        return str(number)
    simple = Fraction(number).limit_denominator(_SIMPLEST_DENOMINATOR)
    return str(simple) if np.isclose(float(simple), number, _RELATIVE, 0) else f"{number:.6g}"


def _constant(factor: float) -> str:
    return f"a constant factor of {_brief(factor)}"


def _only(trial: Trial, part: str) -> Trial:
    """Return a trial with just the values of one part of its result."""
    kept = np.array([part in labels for labels in trial.parts])
    parts = tuple(labels for labels in trial.parts if part in labels)
    without_link = None if trial.without_link is None else trial.without_link[kept]
    return replace(
        trial, given=trial.given[kept], truth=trial.truth[kept], parts=parts, without_link=without_link
    )


def _factor(trials: Trials, expected: Callable[[Trial], Values]) -> float:
    """Return the claim over what is expected, where that is largest."""
    given, wanted = (
        np.concatenate(each) for each in zip(*((t.given, expected(t)) for t in trials), strict=True)
    )
    largest = np.argmax(np.abs(wanted))
    return float(given[largest] / wanted[largest])


def _by_data(trials: Trials) -> list[list[Trial]]:
    """Return the single rows of a model in groups of two or more, within which only the scores differ."""
    groups: dict[tuple[float, ...], list[Trial]] = {}
    for trial in trials:
        if trial.problem.rows == 1 and "eta" in trial.problem.arrays:
            groups.setdefault((*trial.problem.arrays["y"], *trial.problem.keywords.values()), []).append(
                trial
            )
    return [group for group in groups.values() if len(group) > 1]


@dataclass(frozen=True)
class _Judge:
    """Compares the trials of one claim, to a tolerance that suits the size of its values."""

    absolute: float

    def is_close(self, given: Values, expected: Values) -> Values:
        return np.isclose(given, expected, _RELATIVE, self.absolute)

    def all_give(self, trials: Trials, expected: Callable[[Trial], Values]) -> bool:
        return all(self.is_close(trial.given, expected(trial)).all() for trial in trials)

    def wrong(self, trials: Trials) -> list[Trial]:
        return [trial for trial in trials if not self.is_close(trial.given, trial.truth).all()]

    def multiple(self, trials: Trials, expected: Callable[[Trial], Values]) -> float | None:
        """Return the one factor by which the claim differs from what is expected, if there is one."""
        factor = _factor(trials, expected)
        return factor if factor and self.all_give(trials, lambda trial: factor * expected(trial)) else None

    def term(self, trials: Trials, sign: int = 1) -> float | None:
        """Return the one term by which the claim differs from the truth with this sign, if there is one."""
        least = min(trials, key=lambda trial: np.abs(trial.truth).max())  # where rounding hides the least
        term = float(least.given[0] - sign * least.truth[0])
        is_constant = np.isfinite(term) and self.all_give(trials, lambda trial: sign * trial.truth + term)
        return term if is_constant else None

    def wrong_factor(self, trials: Trials) -> str | None:
        """Return the factor that explains all of these trials, if there is one."""
        if factor := self.multiple(trials, lambda trial: trial.truth):
            is_sign = _brief(factor) == "-1"
            return "it has the opposite sign" if is_sign else f"it is off by {_constant(factor)}"
        guesses: list[tuple[str, Trials, Callable[[Trial], Values]]] = [
            ("it lacks the factor 1/m, for the mean of m rows", trials, lambda t: t.truth * t.problem.rows),
            ("it has a factor 1/m too many", trials, lambda t: t.truth / t.problem.rows),
        ]
        if any(trial.without_link is not None for trial in self.wrong(trials)):
            linked = [replace(t, truth=t.without_link) for t in trials if t.without_link is not None]
            guesses.append(("it lacks the derivative of the link", linked, lambda t: t.truth))
        for name, (power, lacking) in product(trials[0].problem.keywords, _POWERS.items()):
            slip = f"it lacks the factor {lacking.format(name)}"
            guesses.append((slip, trials, partial(_times_keyword, name, power)))
        for slip, tried, expected in guesses:
            if factor := self.multiple(tried, expected):
                also = {str(sign): words for sign, words in _SIGNS.items()}
                return slip + also.get(_brief(factor), f", and is off by {_constant(factor)}")
        return None

    def constant_slip(self, trials: Trials) -> str | None:
        """Return the one factor or term that explains all of these trials, if there is one."""
        if len(trials) < 2:  # any factor would
            return None
        terms = ((self.term(trials, sign), also) for sign, also in _SIGNS.items())
        slips = (
            f"it is off by a constant term of {_brief(term)}{also}"
            for term, also in terms
            if term is not None
        )
        return self.wrong_factor(trials) or next(slips, None)

    def slip_free_of_eta(self, trials: Trials) -> str | None:
        """Return a factor or a term that explains these trials, if it may depend on y and the keywords."""
        groups = [group for group in _by_data(trials) if self.wrong(group)]
        if groups and all(self.multiple(group, lambda trial: trial.truth) for group in groups):
            return "it is off by a factor that does not depend on eta"
        for sign, also in _SIGNS.items():
            if groups and all(self.term(group, sign) is not None for group in groups):
                return f"it is off by a term that does not depend on eta{also}"
        return None

    def wrong_part(self, trials: Trials) -> str | None:
        """Return a part of the result outside which all is right, if there is one."""
        places = (
            (labels, close)
            for t in trials
            for labels, close in zip(t.parts, self.is_close(t.given, t.truth), strict=True)
        )
        wrong = [labels for labels, is_right in places if not is_right]
        shared = (part for part in wrong[0] if all(part in labels for labels in wrong))
        return next((part for part in shared if any(part not in labels for labels in trials[0].parts)), None)

    def slip(self, trials: Trials) -> str:
        """Return what is wrong with some trials at ordinary scores, of which one or more failed."""
        if part := self.wrong_part(trials):
            return f"in {part} alone, {self.slip([_only(trial, part) for trial in trials])}"
        wrong = self.wrong(trials)
        wrong_cases = {trial.case for trial in wrong} - {None}
        if slip := self.constant_slip(trials):
            return slip
        if wrong_cases and wrong_cases < {trial.case for trial in trials} - {None}:
            within = self.constant_slip([trial for trial in trials if trial.case in wrong_cases])
            there = f"; there {within}" if within else ""
            return f"it is wrong in one case of the formula, and right in another{there}"
        if slip := self.slip_free_of_eta(trials):
            return slip
        if all(trial.problem.rows > 1 for trial in wrong):
            return "it is right for one row, and wrong for several"
        if all("eta" in trial.problem.arrays and np.any(trial.problem.arrays["b"]) for trial in wrong):
            return "it is right only where b is 0"
        return "it differs from the derived one"


def _times_keyword(name: str, power: int, trial: Trial) -> Values:
    return trial.truth * np.float64(trial.problem.keywords[name]) ** power


def _values(values: Values) -> str:
    shown = ", ".join(f"{value:z.6g}" for value in values)
    return shown if len(values) == 1 else f"({shown})"


@np.errstate(all="ignore")
def verdict(name: str, trials: Trials, is_exact: bool) -> Finding:
    """Return how a claim fared: on a failure, its slip and its smallest counter-example.

    A claim that `is_exact` has no rounding or overflow to blame.
    """
    if not trials:
        return Finding(name, False, "the derived function has no finite value at any point tried")
    ordinary = [trial for trial in trials if not trial.problem.is_extreme]
    sizes = np.abs(np.concatenate([trial.truth for trial in ordinary or trials]))
    judge = _Judge(_ABSOLUTE * (np.median(sizes[sizes > 0]) if sizes.any() else 1.0))
    wrong = judge.wrong(trials)
    if not wrong:
        return Finding(name, True, f"it agrees with the derived one on {len(trials)} problems")
    first = min(wrong, key=lambda trial: (trial.problem.is_extreme, trial.problem.rows))
    if not first.problem.is_extreme:
        slip = judge.slip(ordinary)
    elif is_exact:
        slip = "it is right at ordinary scores, and wrong at an extreme one"
    else:
        how = "loses its digits" if np.isfinite(first.given).all() else "overflows"
        slip = f"the mathematics is right at ordinary scores, but it {how} at an extreme one"
    example = f"at {first.call}\nit gives {_values(first.given)}, and should give {_values(first.truth)}"
    return Finding(name, False, f"{slip}\n{example}")
