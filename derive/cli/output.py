"""Writing a command's files without harming the user's own."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from derive.errors import require
from derive.files import Writer, check_replaceable, text_writer, write_files

force_option = click.option(
    "--force", is_flag=True, help="Replace a file that derive did not write, or that is read-only."
)


def write_emitted(folder: Path, files: Mapping[str, str], force: bool) -> list[Path]:
    """Write all the files, or none if one would replace something that derive did not write."""
    writers = {folder / name: text_writer(text) for name, text in files.items()}
    check_outputs([], {path.name: path for path in writers}, force)
    write_files(writers)
    return list(writers)


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def check_style(path: Path, style: str) -> None:
    """Refuse to replace a module that was built in another style."""
    from derive.emit.built_files import style_of

    check_replaceable(path, "--force")
    text = _text_of(path) if path.is_file() else ""
    found = style_of(text) if text else None
    if found not in (None, style):
        raise FileExistsError(
            f"{path} is in the {found} style, not {style}; "
            f"give --style {found}, choose another folder, or replace it with --force"
        )


def drifted(folder: Path, files: Mapping[str, str]) -> list[str]:
    """Say which files are missing from a folder, or differ. A formatter may have rewritten code."""
    from derive.emit.built_files import is_same_program

    problems = []
    for name, text in files.items():
        path = folder / name
        if not path.is_file():
            problems.append(f"{path} is missing")
        elif not (is_same_program(_text_of(path), text) if path.suffix == ".py" else _text_of(path) == text):
            problems.append(f"{path} differs from what its spec gives")
    return problems


def check_outputs(inputs: Iterable[object], outputs: Mapping[str, Path | None], force: bool) -> None:
    """Refuse an output that is an input, another output or a file of the user's, or that cannot be drawn."""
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
        if not force:
            check_replaceable(path, "--force")


def write_together(writers: Mapping[Path | None, Writer]) -> None:
    """Write each file that was asked for. None takes its place until all have been written."""
    write_files({path: write for path, write in writers.items() if path is not None})
    for path in filter(None, writers):
        click.echo(f"Wrote {path}", err=True)
