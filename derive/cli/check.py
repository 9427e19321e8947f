"""The command that checks derive's own work, or a user's."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from derive.cli.options import formula_options, one_spec

if TYPE_CHECKING:
    from derive.spec.loading import Source


def _functions_in(path: Path, source: "Source") -> dict[str, Callable[..., Any]]:
    """Run a user's file, and return those of its functions that can be checked against this kind of spec."""
    from derive.spec.loading import load
    from derive.spec.types import ModelSpec
    from derive.verify.own_work.claims import OF_MODELS, OF_TRANSFORMS

    wanted = OF_MODELS if isinstance(load(source), ModelSpec) else OF_TRANSFORMS
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, which may import its neighbours
    try:
        names = runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path} cannot be imported: {type(error).__name__}: {error}") from None
    functions = {name: names[name] for name in wanted if callable(names.get(name))}
    if not functions:
        raise ValueError(f"{path} has none of the functions that can be checked: {', '.join(wanted)}")
    return functions


@click.command()
@click.argument("spec", required=False)
@click.option("--slope", metavar="FORMULA", help="Your derivative of a row's loss in eta.")
@click.option("--curvature", metavar="FORMULA", help="Your second derivative.")
@click.option(
    "--code",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Import this Python file, and check its functions.",
)
@click.option(
    "--style", metavar="STYLE", help="Also check the file for torch or jax, in float32 and float64."
)
@formula_options
def check(
    spec: str | None,
    slope: str | None,
    curvature: str | None,
    code: Path | None,
    style: str | None,
    typed: dict[str, Any] | None,
) -> None:
    """Check the emitted code and the derivation, or your own.

    All are held against the typed formula. Exits with 1 if a check fails.

    \b
    Example:
      derive check probit
      derive check student_t --style torch
      derive check --loss "log(cosh(e/c))" --param c=2
      derive check poisson --slope "exp(eta) - y"
    """
    from derive import pipeline

    source = one_spec(spec, typed)
    functions = _functions_in(code, source) if code else {}
    report = pipeline.check(source, slope=slope, curvature=curvature, style=style, **functions)
    click.echo(str(report))
    if not report.ok:
        raise click.exceptions.Exit(1)
