"""The command line. Commands import SymPy and pandas only when they run, so that --help is quick."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Any

import click

from derive import __version__
from derive.cli.check import check
from derive.cli.demo import demo
from derive.cli.fit import fit
from derive.cli.gaussianize import gaussianize
from derive.cli.predict import predict
from derive.cli.specs import build, explain, list_catalog
from derive.errors import MissingExtra


class Mistake(click.ClickException):
    """What a user can correct: one message, and exit status 2."""

    exit_code = 2


class _Group(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the console cannot spell is no failure
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        usual = warnings.showwarning
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `derive list | head` expects
        except OSError as error:
            named = f"{error.filename2 or error.filename}: {error.strerror}"
            raise Mistake(named if error.filename else str(error)) from error
        except (ValueError, MissingExtra) as error:
            raise Mistake(str(error)) from error
        finally:
            warnings.showwarning = usual


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="derive")
def main() -> None:
    """Type a density or a loss; get a worked derivation and a fast NumPy solver.

    \b
    Example:
      derive demo
      derive build --loss "abs(e)^p" --param p=1.5 --name power_loss -o out
    """
    # SymPy makes many objects and few cycles: at the default threshold, collecting is a fifth of a build.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # collecting pandas and SciPy at the exit is an eighth of a small fit
    # Arrow then shares NumPy's allocator, so that each reuses what the other has freed of a large table.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


for command in (demo, list_catalog, build, explain, check, fit, predict, gaussianize):
    main.add_command(command)
