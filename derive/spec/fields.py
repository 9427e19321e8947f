"""The keys that model and transform specs share: names, parameters, data and the support."""

import math
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sympy as sp

from derive.errors import SpecError, did_you_mean
from derive.spec import limits
from derive.spec.formula import faults_in, read_formula
from derive.spec.parser import exact_number, spelled_out
from derive.spec.tokens import WORDS
from derive.spec.types import DEFAULT_LINKS, LINK_RANGES, Column, ParameterSpec, SupportSpec

_SUPPORTS = {
    "real": (-sp.oo, sp.oo),
    "positive": (sp.S.Zero, sp.oo),
    "unit": (sp.S.Zero, sp.S.One),
    "binary": (sp.S.Zero, sp.S.One),
    "signed": (sp.S.NegativeOne, sp.S.One),
    "count": (sp.S.Zero, sp.oo),
}
_MEMBERS = {"parameters": "a parameter", "data": "a column", "define": "a definition"}
UNITS = ("scale", "rms")  # a robust scale of the residuals, and their root mean square
_INFINITIES = {"inf": sp.oo, "+inf": sp.oo, "∞": sp.oo, "-inf": -sp.oo, "-∞": -sp.oo}


def check_keys(table: Mapping[str, Any], known: Collection[str], prefix: str = "") -> None:
    """Refuse a key that is not known, since a misspelt one would be ignored silently."""
    for key in table:
        if key not in known:
            hint = did_you_mean(str(key), known) or f"the keys here are {', '.join(known)}"
            raise SpecError("unknown key", f"{prefix}{key}", hint=hint)


def check_used(declared: Collection[ParameterSpec | Column], used: Collection[sp.Basic], key: str) -> None:
    """Refuse a declared name on which the formula under `key` does not depend."""
    for entry in declared:
        if entry.symbol not in used:
            section = "data" if isinstance(entry, Column) else "parameters"
            raise SpecError(f"is declared, but `{key}` does not depend on it", f"{section}.{entry.name}")


def choice(key: str, value: object, allowed: Collection[str]) -> str:
    """Return a value that must be one of some words."""
    if not isinstance(value, str) or value not in allowed:
        words = ", ".join(f'"{word}"' for word in allowed)
        raise SpecError(f"must be one of {words}, not {value!r}", key, hint=did_you_mean(str(value), allowed))
    return value


def _move_up(key: str, section: str = "parameters") -> str:
    return f"move `{key}` above [{section}]: all below that line is {_MEMBERS[section]}"


def one_of(table: Mapping[str, Any], keys: Collection[str], stand_ins: Collection[str] = ()) -> str:
    """Return the one key that a spec has out of several. Any of `stand_ins` would have supplied one."""
    given = [key for key in keys if key in table]
    if len(given) != 1:
        found = " and ".join(f"`{key}`" for key in given) or "none"
        sections = [name for name in _MEMBERS if isinstance(table.get(name), Mapping)]
        misplaced = ((key, name) for name in sections for key in (*keys, *stand_ins) if key in table[name])
        hint = next((_move_up(*place) for place in misplaced), None)
        wanted = ", ".join(f"`{key}`" for key in keys)
        if stand_ins and not given:
            wanted += ", or in its place one of " + ", ".join(f"`{key}`" for key in stand_ins)
        raise SpecError(f"a spec needs exactly one of {wanted}; it has {found}", hint=hint)
    return given[0]


def read_name(value: object, key: str) -> str:
    """Return a name that Python can spell, in the normal form in which Python compares names."""
    name = unicodedata.normalize("NFKC", value) if isinstance(value, str) else ""
    if not name.isidentifier() or name.startswith("__") or len(name) > limits.MAX_NAME:
        problem = (
            f"{value!r} is not a name: use up to {limits.MAX_NAME} letters, digits and _, a letter first"
        )
        raise SpecError(problem, key)
    return name


def read_title(value: object) -> str:
    """Return a title as one line of printable text."""
    if not isinstance(value, str) or not value.strip() or len(value) > limits.MAX_TITLE:
        raise SpecError(f"must be text of 1 to {limits.MAX_TITLE} characters", "title")
    joiners = "\u200c\u200d"  # invisible, but part of the spelling in some scripts
    text = "".join(c if c.isprintable() or c in joiners else " " for c in unicodedata.normalize("NFC", value))
    return " ".join(text.split())


def read_constant(key: str, value: object, symbols: Mapping[str, sp.Expr]) -> sp.Expr:
    """Return a number, or a formula in the given names, exactly."""
    if isinstance(value, str):
        return read_formula(key, value, symbols).expr
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise SpecError(f"must be a finite number, not {value!r}", key)
    with faults_in(key):
        number = exact_number(str(value))
    return sp.Rational(number.numerator, number.denominator)


def read_parameter(name: str, entry: object) -> ParameterSpec:
    """Return what one entry of [parameters] declares."""
    key = f"parameters.{name}"
    if isinstance(entry, int | float) and not isinstance(entry, bool):
        entry = {"value": entry}
    elif not isinstance(entry, Mapping):
        entry = {"domain": choice(key, entry, DEFAULT_LINKS)}
    check_keys(entry, ("domain", "link", "value", "unit"), f"{key}.")
    link = choice(f"{key}.link", entry["link"], LINK_RANGES) if "link" in entry else None
    usual = "positive" if link == "inverse" else LINK_RANGES[link or "identity"]  # one side of its pole
    domain = choice(f"{key}.domain", entry.get("domain", usual), DEFAULT_LINKS)
    unit = choice(f"{key}.unit", entry["unit"], UNITS) if "unit" in entry else None
    if unit and ("value" not in entry or domain == "unit"):
        problem = 'is for a setting, whose `value` it multiplies, in the domain "positive" or "real"'
        raise SpecError(problem, f"{key}.unit")
    if "value" not in entry:
        return ParameterSpec(name, domain, link or DEFAULT_LINKS[domain])
    value = read_constant(f"{key}.value", entry["value"], {})
    low, high = _SUPPORTS[domain]
    if not low < value < high:
        raise SpecError(f'{entry["value"]} is outside the domain "{domain}", ({low}, {high})', f"{key}.value")
    return ParameterSpec(name, domain, link or DEFAULT_LINKS[domain], value, unit)


def parameter_table(table: object) -> Mapping[str, Any]:
    """Return the entries of [parameters]."""
    if not isinstance(table, Mapping):
        raise SpecError("must be a table", "parameters", hint='write [parameters], then sigma = "positive"')
    if len(table) > limits.MAX_PARAMETERS:
        raise SpecError(f"{len(table)} are past the limit of {limits.MAX_PARAMETERS}", "parameters")
    return table


def _check_distinct(new: ParameterSpec | Column, others: Iterable[ParameterSpec | Column], key: str) -> None:
    for other in others:
        if new.keyword == other.keyword or spelled_out(new.name) == spelled_out(other.name):
            raise SpecError(f"`{new.name}` cannot be told from `{other.name}`; rename one", key)


def read_free_name(typed: object, key: str, variables: Collection[str]) -> str:
    """Return a name that is none of a formula's own variables and words."""
    name = read_name(typed, key)
    if spelled_out(name) in variables or name in WORDS:
        raise SpecError(f"`{name}` has a meaning of its own in this formula; choose another name", key)
    return name


def read_parameters(
    table: object, variables: Collection[str], spec_keys: Collection[str]
) -> list[ParameterSpec]:
    """Return the declared parameters, in order."""
    parameters: list[ParameterSpec] = []
    for typed, entry in parameter_table(table).items():
        key = f"parameters.{typed}"
        name = read_free_name(typed, key, variables)
        try:
            parameter = read_parameter(name, entry)
        except SpecError as error:
            if name in spec_keys:
                error.hint = _move_up(name)
            raise
        _check_distinct(parameter, parameters, key)
        parameters.append(parameter)
    return parameters


def read_support(value: object, settings: Collection[ParameterSpec], key: str = "support") -> SupportSpec:
    """Return a named support or an interval, whose ends may name the given settings."""
    if not isinstance(value, list | tuple):
        kind = choice(key, value, _SUPPORTS)
        return SupportSpec(kind, *_SUPPORTS[kind])
    if len(value) != 2:
        raise SpecError("an interval has two ends, as in [0, inf]", key)
    symbols = {setting.name: setting.symbol for setting in settings}
    try:
        low, high = (_INFINITIES.get(str(end)) or read_constant(key, end, symbols) for end in value)
    except SpecError as error:
        error.hint = "an end is a number, inf or -inf; in a transform, also a parameter that has a `value`"
        raise
    defaults = {setting.symbol: setting.value for setting in settings}
    if not low.xreplace(defaults) < high.xreplace(defaults):
        raise SpecError(f"the lower end, {value[0]}, must be below the upper end, {value[1]}", key)
    return SupportSpec("interval", low, high)


def variable(name: str, support: SupportSpec, closed: bool) -> sp.Symbol:
    """Return a variable's symbol, with the sign that its support implies."""
    if support.kind == "signed":
        return sp.Symbol(name, integer=True, nonzero=True)
    if support.discrete:
        return sp.Symbol(name, integer=True, nonnegative=True)
    if support.low.is_positive or (support.low.is_zero and not closed):
        return sp.Symbol(name, positive=True)
    return sp.Symbol(name, nonnegative=True) if support.low.is_zero else sp.Symbol(name, real=True)


def data_table(value: object) -> dict[str, Any]:
    """Return the support of each name in `data`, which is a table or a list of real ones."""
    if isinstance(value, list | tuple):
        names = [read_name(name, "data") for name in value]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise SpecError(f"names `{repeated[0]}` twice", "data")
        value = dict.fromkeys(names, "real")
    if not isinstance(value, Mapping):
        hint = 'write data = ["x"], or [data] and then trials = "count"'
        raise SpecError("must be a list of names, or a table of their supports", "data", hint=hint)
    if len(value) > limits.MAX_COLUMNS:
        raise SpecError(f"{len(value)} columns are past the limit of {limits.MAX_COLUMNS}", "data")
    return dict(value)


def read_columns(
    value: object,
    variables: Collection[str],
    parameters: Collection[ParameterSpec],
    spec_keys: Collection[str],
) -> list[Column]:
    """Return the declared data, in order."""
    columns: list[Column] = []
    for typed, entry in data_table(value).items():
        key = f"data.{typed}"
        name = read_free_name(typed, key, variables)
        try:
            support = read_support(entry, (), key)
        except SpecError as error:
            if name in spec_keys:
                error.hint = _move_up(name, "data")
            raise
        column = Column(variable(name, support, support.closed), support)
        if name in (parameter.name for parameter in parameters):
            raise SpecError("is declared as a parameter too; a name is either known or estimated", key)
        _check_distinct(column, [*parameters, *columns], key)
        columns.append(column)
    return columns
