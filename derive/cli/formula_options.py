"""The options that give a formula in place of a spec file."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

_DOMAINS = ("real", "positive", "unit")
_OPTIONS = {
    "loss": ("FORMULA", "A loss in e = y - mu, or in y and mu."),
    "noise": ("FORMULA", "The density of the error e."),
    "density": ("FORMULA", "The density or mass function of y."),
    "predicts": ("NAME", "The parameter of --density that is regressed."),
    "support": ("SUPPORT", "Of y: real, positive, unit, binary, count or LOW,HIGH."),
    "name": ("NAME", "The name of the typed formula's module.  [default: custom]"),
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


def _parameter(text: str) -> dict[str, str]:
    domain, colon, value = text.partition(":")
    if colon:
        return {"domain": domain, "value": value}
    return {"domain": text} if text.isalpha() and text != "pi" else {"value": text}


def formula_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as `typed`: a dict with a spec's keys, or None."""

    @wraps(command)
    def with_typed(param: Sequence[str], **arguments: Any) -> None:
        typed: dict[str, Any] = {key: text for key in _OPTIONS if (text := arguments.pop(key)) is not None}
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
    for key, (metavar, meaning) in reversed(_OPTIONS.items()):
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
