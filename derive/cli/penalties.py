"""The options of `derive fit` that penalize or bound the coefficients, and the report of a path."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from derive.cli.options import held_values

if TYPE_CHECKING:
    from derive.paths.result import PenaltyPath

_OPTIONS = [
    click.option("--l1", metavar="NUMBER", help="The penalty l1 * |W|_1. With --cv, a list: 1,0.1,0.01."),
    click.option("--l2", metavar="NUMBER", help="The penalty l2/2 * |W|^2. With --cv, a list."),
    click.option(
        "--cv",
        metavar="[FOLDS]",
        is_flag=False,
        flag_value="5",
        help="Pick the penalty by cross-validation, over so many folds or a column of them.  [default: 5]",
    ),
    click.option(
        "--penalty-factor", metavar="TERM=NUMBER", multiple=True, help="Multiply one coefficient's penalty."
    ),
    click.option(
        "--bounds",
        metavar="[TERM=]LOW,HIGH",
        multiple=True,
        help="Limit all the coefficients, or one. Either end may be empty, as in `0,`.",
    ),
]


def penalty_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def _strengths(option: str, text: str) -> float | list[float]:
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes a number, or with --cv a list as in 1,0.1, not {text!r}") from None
    return values if len(values) > 1 else values[0]


def _bounds(items: Sequence[str]) -> tuple[Any, Any]:
    lows: dict[str, float | None] = {}
    highs: dict[str, float | None] = {}
    for item in items:
        term, _, ends = (part.strip() for part in item.rpartition("="))
        if term in lows:
            raise ValueError(f"--bounds gives {term or 'the limits of all the coefficients'} twice")
        try:
            lows[term], highs[term] = (float(end) if end.strip() else None for end in ends.split(","))
        except ValueError:
            raise ValueError(f"--bounds takes LOW,HIGH or TERM=LOW,HIGH, not {item!r}") from None
    if "" in lows and len(lows) > 1:
        raise ValueError("--bounds takes one LOW,HIGH for all the coefficients, or else names each term")
    return (lows[""], highs[""]) if "" in lows else (lows, highs)


def penalty_keywords(given: dict[str, Any]) -> dict[str, Any]:
    """Return those of these options that were given, as `derive.fit` takes them."""
    readers: dict[str, Callable[[Any], Any]] = {
        "l1": lambda text: _strengths("--l1", text),
        "l2": lambda text: _strengths("--l2", text),
        "cv": lambda text: int(text) if text.isdecimal() else text,
        "penalty_factor": lambda items: held_values(items, "--penalty-factor"),
        "bounds": _bounds,
    }
    return {key: read(given[key]) for key, read in readers.items() if key in given}


def path_report(path: "PenaltyPath") -> dict[str, Any]:
    """Return what --json says of a path."""
    return {key: getattr(path, key).tolist() for key in ("l1", "l2", "cv_loss", "cv_se")}
