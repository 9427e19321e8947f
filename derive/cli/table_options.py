"""What the table commands share: the options that say how to read a file, and care over their outputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from derive.cli.formula_options import assignments
from derive.errors import require
from derive.files import replacing

Saved = TypeVar("Saved")
FILE = click.Path(dir_okay=False, path_type=Path)
_ROW = click.IntRange(min=1)
_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "separator": (str, "CHARACTER", "Between cells, or `tab`.  [default: whichever of , ; | or a tab fits]"),
    "decimal": (click.Choice([".", ","]), "[.|,]", "The decimal mark.  [default: .]"),
    "thousands": (click.Choice([",", ".", " ", "'"]), "MARK", "What groups thousands: , . ' or a space."),
    "encoding": (str, "NAME", "Of a text file, such as cp1252 or utf-16.  [default: utf-8]"),
    "header_row": (_ROW, "N", "The row, from 1, that names the columns."),
    "last_row": (_ROW, "N", "The last row of data, above totals or notes."),
    "sheet": (str, "NAME", "Of an xlsx workbook.  [default: the first]"),
}


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which gets them as `layout`."""

    @wraps(command)
    def with_layout(**arguments: Any) -> None:
        from derive.tables.table import Layout

        given = {key: arguments.pop(key) for key in _OPTIONS}
        if given["separator"] in ("tab", r"\t"):
            given["separator"] = "\t"
        if given["separator"] is not None and (len(given["separator"]) != 1 or given["separator"] in '"\r\n'):
            raise ValueError(f"--separator takes one character or `tab`, not {given['separator']!r}")
        command(layout=Layout(**given), **arguments)

    decorated: Callable[..., None] = with_layout
    for key, (kind, metavar, meaning) in reversed(_OPTIONS.items()):
        decorated = click.option(f"--{key.replace('_', '-')}", type=kind, metavar=metavar, help=meaning)(
            decorated
        )
    return decorated


def check_outputs(inputs: Iterable[object], outputs: Mapping[str, Path | None]) -> None:
    """Refuse an output that is an input or another output, or a picture that cannot be drawn."""
    taken = {
        Path(path): "an input" for path in inputs if isinstance(path, str | Path) and Path(path).is_file()
    }
    for option, path in outputs.items():
        if path is None:
            continue
        for other, role in taken.items():
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise ValueError(f"{option} names {path}, which is also {role}; choose another file")
        taken[path] = f"the file of {option}"
        if option == "--plot":
            require("matplotlib", "plot")
            if path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
                raise ValueError(f"--plot writes .png, .svg, .pdf or .jpg, and {path} is none of them")


def write_together(writers: Mapping[Path | None, Callable[[Path], object]]) -> None:
    """Write each file that was asked for. None takes its place until all have been written."""
    with ExitStack() as staged:
        for path, write in writers.items():
            if path is not None:
                write(staged.enter_context(replacing(path)))
    for path in filter(None, writers):
        click.echo(f"Wrote {path}", err=True)


def read_saved(path: Path, read: Callable[[str], Saved]) -> Saved:
    """Return what `read` makes of a saved fit or transform, or say which file is at fault."""
    try:
        return read(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} was not saved by derive: it is not JSON in UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def held_values(items: Sequence[str]) -> dict[str, float]:
    """Return the numbers that --fixed gives."""
    texts = assignments("--fixed", items)
    try:
        return {name: float(text) for name, text in texts.items()}
    except ValueError:
        raise ValueError(f"--fixed takes NAME=NUMBER, not {' '.join(items)!r}") from None
