"""The source of the runtime's records, such as `Model` and `Parameter`, laid out as a formatter would."""

from collections.abc import Iterable, Mapping
from textwrap import indent

from derive.emit.templates import literal
from derive.spec.types import Column, ParameterSpec, SupportSpec

# The source of each field. One that is True is a flag, and one that is None, False or empty is left out.
Fields = Mapping[str, str | bool | None]


def _arguments(fields: Fields) -> list[str]:
    return [f"{key}={value}" for key, value in fields.items() if value]


def listing(items: Iterable[str]) -> str:
    """Return items in parentheses with a line for each, or "" if there are none."""
    lines = "".join(f"{item},\n" for item in items)
    return lines and f"(\n{indent(lines, '    ')})"


def record(kind: str, fields: Fields) -> str:
    """Return a call with a line for each field, or "" if none is given."""
    listed = listing(_arguments(fields))
    return listed and kind + listed


def short_record(kind: str, fields: Fields, *first: str) -> str:
    """Return a call on one line, whose first arguments are positional."""
    return f"{kind}({', '.join([*first, *_arguments(fields)])})"


def names_source(names: Iterable[str]) -> str:
    """Return a tuple of names on one line, or "" if there are none."""
    quoted = list(map(literal, names))
    return f"({', '.join(quoted)}{',' if len(quoted) == 1 else ''})" if quoted else ""


def support_source(support: SupportSpec) -> str:
    ends = {"low": support.low, "high": support.high}
    fields = {key: end.is_finite and repr(float(end)) for key, end in ends.items()}
    flags = {"closed": support.closed, "whole": support.discrete, "signed": support.kind == "signed"}
    return short_record("Support", fields | flags)


def columns_source(columns: Iterable[Column]) -> str:
    return listing(f"DataColumn({literal(c.name)}, {support_source(c.support)})" for c in columns)


def parameter_source(p: ParameterSpec) -> str:
    first = [literal(text) for text in (p.name, p.domain, p.link)]
    first += [] if p.value is None else [literal(float(p.value))]
    return short_record("Parameter", {"unit": p.unit and literal(p.unit)}, *first)
