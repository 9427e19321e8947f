"""The options that several commands share: a formula in place of a spec, and how to read a table."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

Saved = TypeVar("Saved")
FILE = click.Path(dir_okay=False, path_type=Path)
_DOMAINS = ("real", "positive", "unit")
_FORMULA_OPTIONS = {
    "loss": ("FORMULA", "A loss in e = y - mu, or in y and mu."),
    "noise": ("FORMULA", "The density of the error e."),
    "density": ("FORMULA", "The density or mass function of y."),
    "predicts": ("NAME", "The parameter of --density that is regressed."),
    "support": ("SUPPORT", "Of y: real, positive, unit, binary, count or LOW,HIGH."),
    "name": ("NAME", "The name of the typed formula's module.  [default: custom]"),
}
_ROW = click.IntRange(min=1)
_TABLE_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "separator": (str, "CHARACTER", "Between cells, or `tab`.  [default: whichever of , ; | or a tab fits]"),
    "decimal": (click.Choice([".", ","]), "[.|,]", "The decimal mark.  [default: .]"),
    "thousands": (click.Choice([",", ".", " ", "'"]), "MARK", "What groups thousands: , . ' or a space."),
    "encoding": (str, "NAME", "Of a text file, such as cp1252 or utf-16.  [default: utf-8]"),
    "header_row": (_ROW, "N", "The row, from 1, that names the columns."),
    "last_row": (_ROW, "N", "The last row of data, above totals or notes."),
    "sheet": (str, "NAME", "Of an xlsx workbook.  [default: the first]"),
}


def assignments(option: str, items: Sequence[str]) -> dict[str, str]:
    """Return the values of an option that is repeated as NAME=VALUE."""
    found: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise ValueError(f"{option} takes NAME=VALUE, not {item!r}")
        if name in found:
            raise ValueError(f"{option} gives {name} twice")
        found[name] = value
    return found


def held_values(items: Sequence[str]) -> dict[str, float]:
    """Return the numbers that --fixed gives."""
    texts = assignments("--fixed", items)
    try:
        return {name: float(text) for name, text in texts.items()}
    except ValueError:
        raise ValueError(f"--fixed takes NAME=NUMBER, not {' '.join(items)!r}") from None


def _parameter(text: str) -> dict[str, str]:
    domain, colon, value = text.partition(":")
    if colon:
        return {"domain": domain, "value": value}
    return {"domain": text} if text.isalpha() and text != "pi" else {"value": text}


def formula_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as `typed`: a dict with a spec's keys, or None."""

    @wraps(command)
    def with_typed(param: Sequence[str], **arguments: Any) -> None:
        typed: dict[str, Any] = {
            key: text for key in _FORMULA_OPTIONS if (text := arguments.pop(key)) is not None
        }
        if "," in typed.get("support", ""):
            typed["support"] = [end.strip() for end in typed["support"].strip("[]").split(",")]
        if param:
            typed["parameters"] = {
                name: _parameter(text) for name, text in assignments("--param", param).items()
            }
        if typed and not typed.keys() & {"loss", "noise", "density"}:
            option = next(iter(typed)).replace("parameters", "param")
            raise ValueError(f"--{option} goes with --loss, --noise or --density, not with a SPEC")
        command(typed=typed or None, **arguments)

    meaning = (
        f"A setting (p=1.5, or p=positive:1.5), or the domain of what is estimated ({', '.join(_DOMAINS)})."
    )
    decorated = click.option("--param", metavar="NAME=VALUE", multiple=True, help=meaning)(with_typed)
    for key, (metavar, meaning) in reversed(_FORMULA_OPTIONS.items()):
        decorated = click.option(f"--{key}", metavar=metavar, help=meaning)(decorated)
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


def read_saved(path: Path, read: Callable[[str], Saved]) -> Saved:
    """Return what `read` makes of a saved fit or transform, or say which file is at fault."""
    try:
        return read(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} was not saved by derive: it is not JSON in UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
