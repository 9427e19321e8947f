"""The commands that work on specs alone: list, build and explain."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from derive import catalog
from derive.cli.options import assignments, formula_options, one_spec
from derive.cli.output import check_outputs, check_style, drifted, force_option, write_emitted
from derive.errors import SpecError
from derive.files import write_files, write_text

if TYPE_CHECKING:
    from derive.emit.documents.explanation import Explanation
    from derive.pipeline.artifact import Artifact

_FORMATS = ("text", "tex", "md", "pdf", "ipynb")
_BUILT_FORMATS = ("py", "md", "tex")
_OTHER_SUFFIXES = {"txt": "text", "log": "text", "out": "text", "markdown": "md", "latex": "tex"}
_symbol_option = click.option(
    "--symbol", metavar="OLD=NEW", multiple=True, help="Rename a symbol of the derivation, as in W=theta."
)
_DOCUMENT_OPTIONS = (
    click.option("--censoring", is_flag=True, help="Add the terms of censored and truncated rows."),
    click.option("--flavor", type=click.Choice(["github", "pandoc"]), help="Of Markdown.  [default: github]"),
    click.option("--lang", metavar="CODE", default="en", show_default=True, help="en, or zh for Chinese."),
    click.option("--notation", metavar="NAME", help="default, absorbed (no separate intercept) or bishop."),
    click.option("--sections", metavar="A,B", multiple=True, help="Keep only these, as in gradient,recap."),
    click.option("--fragment", is_flag=True, help="LaTeX for \\input, with no preamble."),
)
_check_option = click.option(
    "--check", "only_check", is_flag=True, help="Write nothing; exit with 1 if a file is out of date."
)


def _document_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that shape a derivation."""
    for option in reversed(_DOCUMENT_OPTIONS):
        command = option(command)
    return command


def _report_drift(folder: Path, files: dict[str, str]) -> None:
    """Say whether some files are what their specs give, and exit with 1 if not."""
    if problems := drifted(folder, files):
        click.echo("\n".join(problems), err=True)
        raise click.exceptions.Exit(1)
    click.echo("1 file is up to date" if len(files) == 1 else f"{len(files)} files are up to date")


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a list of {name, kind, title}.")
def list_catalog(as_json: bool) -> None:
    """List the catalog.

    \b
    Example:
      derive list --json
    """
    entries = sorted(catalog.listing(), key=lambda entry: entry["kind"])
    if as_json:
        click.echo(json.dumps(entries, indent=2))
        return
    width = max(len(entry["name"]) for entry in entries)
    for entry in entries:
        click.echo(f"{entry['name']:{width}}  {entry['kind']:9}  {entry['title']}")


def _listed_formats(text: str) -> list[str]:
    formats = [each.strip() for each in text.split(",")]
    if unknown := [each for each in formats if each not in _BUILT_FORMATS]:
        raise ValueError(f"--formats has {unknown[0]!r}; choose among {', '.join(_BUILT_FORMATS)}")
    return formats


def _share_of_model(name: str, source: str) -> str:
    """Say how much of a standalone file is the model."""
    from derive.emit.built_files import model_lines

    return (
        f"{name} has {len(source.splitlines()):,} lines: the first {model_lines(source):,} are the model, "
        "and the rest its solvers and checks."
    )


def _has_style(artifact: "Artifact", style: str) -> bool:
    try:
        artifact.source_in(style)
    except SpecError:
        return False
    return True


def _suggest_short_styles(artifacts: list["Artifact"]) -> None:
    """Name each short style that all of these have."""
    shared = [
        f"--style {style} ({use})"
        for style, use in (("compact", "a solver"), ("textbook", "for a slide"))
        if all(_has_style(artifact, style) for artifact in artifacts)
    ]
    if artifacts and shared:
        click.echo(f"For a short file, build with {' or '.join(shared)}.")


def _write_built(folder: Path, files: dict[str, str], styles: dict[str, str], force: bool) -> None:
    """Write the files of a build, and say what was written. `styles` has the style of each module."""
    for name in [] if force else styles:
        check_style(folder / name, styles[name])
    click.echo("\n".join(f"Wrote {path}" for path in write_emitted(folder, files, force)))
    if modules := [name for name, style in styles.items() if style == "standalone"]:
        click.echo("\n".join(_share_of_model(name, files[name]) for name in modules))


@click.command()
@click.argument("specs", metavar="[SPEC]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write to.",
)
@click.option(
    "--style",
    metavar="STYLE",
    help="The form of NAME.py: standalone, linked, compact, textbook, torch or jax.  "
    "[default: standalone, or textbook for a network]",
)
@click.option(
    "--formats",
    metavar="A,B",
    default=",".join(_BUILT_FORMATS),
    show_default=True,
    help="Which of NAME.py, NAME.md and NAME.tex to write.",
)
@click.option("--tests", is_flag=True, help="Also write test_NAME.py, for pytest. It needs no derive.")
@_document_options
@_check_option
@force_option
@_symbol_option
@formula_options
def build(
    specs: tuple[str, ...],
    output: Path,
    style: str | None,
    formats: str,
    tests: bool,
    censoring: bool,
    flavor: str | None,
    lang: str,
    notation: str | None,
    sections: tuple[str, ...],
    fragment: bool,
    only_check: bool,
    force: bool,
    symbol: tuple[str, ...],
    typed: dict[str, Any] | None,
) -> None:
    """Write a module and its derivation.

    Each SPEC, a TOML file or a catalog name, gives NAME.py, NAME.tex and NAME.md.

    \b
    Example:
      derive build student_t my_loss.toml -o out
      derive build logistic --style textbook -o out
      derive build poisson --tests --formats py -o out
      derive build --loss "abs(e)^p" --param p=1.5 --name power_loss -o out
    """
    from derive.emit.styles import style_named
    from derive.pipeline import compile_spec, explanation_of, with_sections
    from derive.spec.loading import faults_of

    if style is not None:
        style_named(style)  # refuses a wrong one, even if no code is written
    suffixes = _listed_formats(formats)
    styles: dict[str, str] = {}  # by the name of each spec
    files: dict[str, str] = {}
    standalone: list[Artifact] = []
    for source in specs if specs and typed is None else [one_spec(specs[0] if specs else None, typed)]:
        artifact = compile_spec(source, assignments("--symbol", symbol), notation)
        artifact = with_sections(artifact, sections or None, censoring)
        if artifact.spec.name.casefold() in map(str.casefold, styles):
            raise ValueError(f"two specs are named {artifact.spec.name}; give one of them another `name`")
        chosen = styles[artifact.spec.name] = style or ("textbook" if artifact.is_network else "standalone")
        artifact.warn_of_inaccuracy()
        with faults_of(source):
            if "py" in suffixes:
                files[f"{artifact.spec.name}.py"] = artifact.source_in(chosen)
                standalone += [artifact] * (chosen == "standalone")
            if forms := [form for form in ("tex", "md") if form in suffixes]:
                explanation = explanation_of(artifact, lang)
                name = artifact.spec.name
                files |= {f"{name}.{form}": _document(explanation, form, fragment, flavor) for form in forms}
            if tests:
                files[f"test_{artifact.spec.name}.py"] = artifact.tests_in(chosen)
    if not only_check:
        modules = {f"{name}.py": chosen for name, chosen in styles.items() if "py" in suffixes}
        _write_built(output, files, modules, force)
        _suggest_short_styles(standalone)
    else:
        _report_drift(output, files)


def _document(explanation: "Explanation", form: str, fragment: bool, flavor: str | None) -> str:
    """Return a derivation in one of the formats that are text."""
    writers = {
        "tex": lambda: explanation.latex(fragment),
        "md": lambda: explanation.markdown(flavor or "github"),
        "ipynb": explanation.notebook,
        "text": explanation.text,
    }
    return writers[form]()


def _chosen_format(form: str | None, output: Path | None, fragment: bool, flavor: str | None) -> str:
    """Return the format that is asked for: by name, by the file's suffix, or by an option of that format."""
    suffix = output.suffix[1:].lower() if output else ""
    suffix = _OTHER_SUFFIXES.get(suffix, suffix)
    if form is None and suffix not in (*_FORMATS, ""):
        raise ValueError(
            f"explain cannot write .{suffix}: the formats are {', '.join(_FORMATS)}. "
            "Name the file to match, or choose with --format"
        )
    form = form or suffix or ("tex" if fragment else "md" if flavor else "text")
    if fragment and form not in ("tex", "md"):
        raise ValueError(f"--fragment goes with --format tex, not {form}")
    if flavor and form != "md":
        raise ValueError(f"--flavor goes with --format md, not {form}")
    return form


@click.command()
@click.argument("spec", required=False)
@click.option(
    "--format", "form", type=click.Choice(_FORMATS), help="[default: by the suffix of FILE, or text]"
)
@_document_options
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write here, not to the terminal.",
)
@_check_option
@force_option
@_symbol_option
@formula_options
def explain(
    spec: str | None,
    form: str | None,
    fragment: bool,
    censoring: bool,
    flavor: str | None,
    lang: str,
    notation: str | None,
    sections: tuple[str, ...],
    output: Path | None,
    only_check: bool,
    force: bool,
    symbol: tuple[str, ...],
    typed: dict[str, Any] | None,
) -> None:
    """Show the worked derivation.

    \b
    Example:
      derive explain gaussian
      derive explain logistic --notation bishop --sections gradient,recap
      derive explain my_loss.toml --symbol W=theta -o my_loss.pdf
      derive explain poisson --lang zh -o poisson.ipynb
    """
    from derive import pipeline

    form = _chosen_format(form, output, fragment, flavor)
    if form == "pdf" and output is None:
        raise ValueError("a PDF needs a file: add -o FILE")
    if only_check and (output is None or form == "pdf"):
        raise ValueError("--check compares a file of text: add -o FILE, in any format but pdf")
    check_outputs([spec], {"--output": output}, force or only_check)
    explanation = pipeline.explain(
        one_spec(spec, typed),
        assignments("--symbol", symbol),
        lang=lang,
        notation=notation,
        sections=sections or None,
        censoring=censoring,
    )
    if form == "pdf" and output:
        document = explanation.pdf()
        write_files({output: lambda path: path.write_bytes(document)})
    else:
        text = _document(explanation, form, fragment, flavor)
        if output is None:
            click.echo(text.encode(), nl=False)  # as UTF-8, whatever a redirected console would choose
            return
        if only_check:
            _report_drift(output.parent, {output.name: text})
            return
        write_text(output, text)
    click.echo(f"Wrote {output}")
