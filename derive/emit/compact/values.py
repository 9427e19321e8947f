"""The source with which a compact file checks, looks up and links its parameters and data columns."""

from collections.abc import Iterable
from typing import NamedTuple

from derive.emit.templates import literal
from derive.spec.types import Column, ParameterSpec, SupportSpec

DOMAINS = {"real": ("-np.inf", "np.inf"), "positive": ("0", "np.inf"), "unit": ("0", "1")}
# For each link: itself, its inverse, and the slope of that inverse in terms of the natural value.
_LINKS = {
    "identity": ("{}", "{}", "1"),
    "log": ("np.log({})", "np.exp({})", "{}"),
    "logit": ("special.logit({})", "special.expit({})", "{0} * (1 - {0})"),
    "probit": (
        "special.ndtri({})",
        "special.ndtr({})",
        "np.exp(-special.ndtri({}) ** 2 / 2) / np.sqrt(2 * np.pi)",
    ),
    "cloglog": ("np.log(-np.log1p(-{}))", "-np.expm1(-np.exp({}))", "({0} - 1) * np.log1p(-{0})"),
}


class Estimated(NamedTuple):
    """An estimated parameter. `link` and `natural` have a {} for their argument."""

    name: str
    key: str
    value: str
    link: str
    natural: str
    slope: str


def looked_up(name: ParameterSpec | Column) -> str:
    """Return the source of a value in the emitted dict `known`."""
    return f"known[{literal(name.name)}]"


def estimated(p: ParameterSpec) -> Estimated:
    link, natural, slope = _LINKS[p.link]
    return Estimated(p.name, literal(p.name), looked_up(p), link, natural, slope.format(looked_up(p)))


def domains(parameters: Iterable[ParameterSpec]) -> list[str]:
    """Return the items of a dict of the ends of each parameter's domain."""
    return [f"{literal(p.name)}: ({', '.join(DOMAINS[p.domain])})" for p in parameters]


def defaults(settings: Iterable[ParameterSpec]) -> str:
    """Return the items of a dict of the settings' values."""
    return ", ".join(f"{literal(p.name)}: {float(p.value)!r}" for p in settings if p.value is not None)


def support_check(source: str, name: str, support: SupportSpec) -> str:
    """Return the statement that refuses values outside a support, or "" if there are none."""
    if support.outcomes:
        tests = [f"np.isin({source}, {support.outcomes})"]
        words = [" or ".join(map(str, support.outcomes))]
    else:
        signs = (">=", "<=") if support.closed else (">", "<")
        ends = zip(signs, (support.low, support.high), strict=True)
        words = [f"{sign} {float(end):.17g}" for sign, end in ends if end.is_number and end.is_finite]
        tests = [f"{source} {bound}" for bound in words]
        if support.discrete:
            tests.append(f"{source} % 1 == 0")
            words.append("whole")
    condition = " & ".join(f"({test})" for test in tests) if len(tests) > 1 else "".join(tests)
    return condition and f"require({condition}, {literal(name + ' must be ' + ' and '.join(words))})"


def checked_columns(columns: Iterable[Column]) -> list[dict[str, str]]:
    """Return the name of each column, its key in `known`, and the statement that checks it."""
    return [
        {"name": c.name, "key": literal(c.name), "check": support_check(looked_up(c), c.name, c.support)}
        for c in columns
    ]
