"""The options that several commands share: a formula in place of a spec, and how to read a table."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

FILE = click.Path(dir_okay=False, path_type=Path)
TABLE = click.Path(path_type=Path)  # Parquet may be a folder
_DOMAINS = ("real", "positive", "unit")
_SUPPORTS = (*_DOMAINS, "binary", "signed", "count")
_INTERVAL = r"\[?\s*[-+]?([\d.]|inf)[^,]*,[^,]+"
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_FORMULAS = {"curve", "loss", "noise", "density", "hazard", "cdf", "family", "response", "map"}
_FORMULA_OPTIONS = {
    "loss": ("FORMULA", "A loss in e = y - mu, or in y and mu."),
    "noise": ("FORMULA", "The density of the error e."),
    "density": ("FORMULA", "The density or mass function of y."),
    "hazard": ("FORMULA", "The hazard at y > 0, in place of a density."),
    "cdf": ("FORMULA", "P(Y <= y), beside a density or in its place."),
    "response": ("FORMULA", "An increasing map of y, whose value follows --noise or --family."),
    "family": ("NAME", "A catalog model, to change with --param and --data."),
    "curve": ("FORMULA", "The prediction, in columns and coefficients. The noise is Gaussian by default."),
    "prior": ("FORMULA", "The density of each coefficient w, up to a constant."),
    "penalty": ("FORMULA", "What each coefficient w adds to the mean loss."),
    "map": ("FORMULA", "An increasing map of a feature x: a transform."),
    "predicts": ("NAMES", "The parameter of --density that is regressed, or several, as in mu,sigma."),
    "support": ("SUPPORT", "Of y: real, positive, unit, binary, signed, count, classes or LOW,HIGH."),
    "name": ("NAME", "The name of the typed formula's module.  [default: custom]"),
}
_ROW = click.IntRange(min=1)
_TABLE_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "separator": (str, "CHARACTER", "Between cells, or `tab`.  [default: as the file shows]"),
    "decimal": (click.Choice([".", ","]), "[.|,]", "The decimal mark.  [default: as the file shows]"),
    "thousands": (click.Choice([",", ".", " ", "'"]), "MARK", "What groups thousands: , . ' or a space."),
    "encoding": (str, "NAME", "Of a text file, such as cp1250.  [default: recognized]"),
    "header_row": (_ROW, "N", "The row, from 1, that names the columns."),
    "last_row": (_ROW, "N", "The last row of data, above totals or notes."),
    "sheet": (str, "NAME", "Of an xlsx workbook.  [default: the first with a table]"),
}


def assignments(
    option: str, items: Sequence[str], split: Callable[[str, str], Sequence[str]] = str.partition
) -> dict[str, str]:
    """Return the values of an option that is repeated as NAME=VALUE."""
    found: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in split(item, "="))
        if not name or not value:
            raise ValueError(f"{option} takes NAME=VALUE, not {item!r}")
        if name in found:
            raise ValueError(f"{option} gives {name} twice")
        found[name] = value
    return found


def held_values(items: Sequence[str], option: str = "--fixed") -> dict[str, float]:
    """Return the numbers that --fixed or --start gives."""
    texts = assignments(option, items, str.rpartition)  # a term's name may hold an equals sign
    try:
        return {name: float(text) for name, text in texts.items()}
    except ValueError:
        raise ValueError(f"{option} takes NAME=NUMBER, not {' '.join(items)!r}") from None


def _parameter(text: str) -> dict[str, str]:
    domain, colon, value = text.partition(":")
    if colon:
        return {"domain": domain, "value": value}
    return {"domain": text} if text.isalpha() and text != "pi" else {"value": text}


def _support(text: str) -> str | list[str]:
    return [end.strip() for end in text.strip("[]").split(",")] if "," in text else text


def _data_column(item: str, is_typed: bool) -> tuple[str, str | None, str | None]:
    """Return the name, the support and the table's column from NAME=SUPPORT:COLUMN, or a part of that."""
    name, _, rest = (part.strip() for part in item.partition("="))
    support, _, column = (part.strip() for part in rest.partition(":"))
    if is_typed and (support in _SUPPORTS or re.fullmatch(_INTERVAL, support)):
        return name, support, column or None
    return name, None, rest or None


def _data_keys(items: Sequence[str], is_typed: bool) -> tuple[Any, dict[str, str]]:
    """Return a typed spec's `data`, and the table's column for each name that was given one."""
    parts = [_data_column(item, is_typed) for item in items]
    names = [name for name, _, _ in parts]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"--data gives {repeated[0]} twice")
    columns = {name: column or name for name, _, column in parts if column or not is_typed}
    if not any(support for _, support, _ in parts):
        return names, columns
    return {name: _support(support or "real") for name, support, _ in parts}, columns


def _number_or_text(text: str) -> float | str:
    return float(text) if re.fullmatch(_NUMBER, text) else text


def _typed_spec(arguments: dict[str, Any]) -> dict[str, Any]:
    """Take the formula's options, except --data, out of a command's arguments."""
    typed: dict[str, Any] = {
        key: text for key in _FORMULA_OPTIONS if (text := arguments.pop(key)) is not None
    }
    if "support" in typed:
        typed["support"] = _support(typed["support"])
    if "," in typed.get("predicts", ""):
        typed["predicts"] = [name.strip() for name in typed["predicts"].split(",")]
    if arguments.pop("normalize"):
        typed["normalize"] = True
    if parameters := assignments("--param", arguments.pop("param")):
        typed["parameters"] = {name: _parameter(text) for name, text in parameters.items()}
    if definitions := assignments("--define", arguments.pop("define")):
        typed["define"] = definitions
    if activations := arguments.pop("hidden"):
        typed["hidden"] = list(activations)
    if arguments.pop("transform") or "map" in typed:
        typed["kind"] = "transform"
    if typed and not typed.keys() & _FORMULAS and "mu" not in typed.get("define", ()):
        key = next(iter(typed))
        option = {"parameters": "param", "kind": "transform"}.get(key, key)
        raise ValueError(f"--{option} goes with --loss, --noise or --density, not with a SPEC")
    return typed


def formula_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as `typed`: a dict with a spec's keys, or None.

    A command that reads a table has an argument `data_columns`, for the columns that --data names.
    """
    reads_table = "data_columns" in inspect.signature(command).parameters

    @wraps(command)
    def with_typed(data_items: Sequence[str], **arguments: Any) -> None:
        typed = _typed_spec(arguments)
        declared, columns = _data_keys(data_items, bool(typed))
        if typed and declared:
            typed["data"] = declared
        if reads_table:
            arguments["data_columns"] = {name: _number_or_text(text) for name, text in columns.items()}
        elif columns and typed:
            supports = f"{', '.join(_SUPPORTS)} or LOW,HIGH"
            raise ValueError(f"--data takes NAME or NAME=SUPPORT here, where SUPPORT is {supports}")
        elif columns:
            raise ValueError("--data goes with --loss, --noise, --density or --family, not with a SPEC")
        command(typed=typed or None, **arguments)

    setting = (
        f"A setting (p=1.5, or p=positive:1.5), or the domain of what is estimated ({', '.join(_DOMAINS)})."
    )
    known = "A name that is known for each row, with its support: sigma=positive."
    if reads_table:
        known += " Its column, if that has another name: trials=litter, or sigma=positive:se."
    options = [
        *(
            click.option(f"--{key}", metavar=word, help=text)
            for key, (word, text) in _FORMULA_OPTIONS.items()
        ),
        click.option(
            "--define",
            metavar="NAME=FORMULA",
            multiple=True,
            help="A named formula for the others to use, or the formula of a parameter: sigma=s*mu^power.",
        ),
        click.option(
            "--hidden",
            metavar="FORMULA",
            multiple=True,
            hidden=reads_table,
            help="The activation of a hidden layer, in z. Repeat it for each layer.",
        ),
        click.option("--param", metavar="NAME=VALUE", multiple=True, help=setting),
        click.option("--data", "data_items", metavar="NAME[=...]", multiple=True, help=known),
        click.option(
            "--transform",
            is_flag=True,
            hidden=reads_table,
            help="--density is that of a feature x, to make normal.",
        ),
        click.option("--normalize", is_flag=True, help="Divide the density by its integral."),
    ]
    decorated: Callable[..., None] = with_typed
    for option in reversed(options):
        decorated = option(decorated)
    return decorated


def one_spec(spec: str | None, typed: dict[str, Any] | None) -> str | dict[str, Any]:
    """Return the one spec that a command was given, in either way."""
    if spec is not None and typed is None:
        return spec
    if typed is not None and spec is None:
        return typed
    raise ValueError(
        "give either a SPEC (a TOML file or a catalog name) or one of --loss, --noise and --density"
    )


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as `layout`."""

    @wraps(command)
    def with_layout(**arguments: Any) -> None:
        from derive.tables.table import Layout

        given = {key: arguments.pop(key) for key in _TABLE_OPTIONS}
        if given["separator"] in ("tab", r"\t"):
            given["separator"] = "\t"
        if given["separator"] is not None and (len(given["separator"]) != 1 or given["separator"] in '"\r\n'):
            raise ValueError(f"--separator takes one character or `tab`, not {given['separator']!r}")
        command(layout=Layout(**given), **arguments)

    decorated: Callable[..., None] = with_layout
    for key, (kind, metavar, meaning) in reversed(_TABLE_OPTIONS.items()):
        decorated = click.option(f"--{key.replace('_', '-')}", type=kind, metavar=metavar, help=meaning)(
            decorated
        )
    return decorated
