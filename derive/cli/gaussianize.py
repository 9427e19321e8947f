"""`derive gaussianize`: a table with its columns mapped to normal scores, or back."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from derive.cli.options import FILE, TABLE, held_values, table_options
from derive.cli.output import check_outputs, force_option, write_together
from derive.files import read_saved, text_writer
from derive.tables.wording import command_line_wording

if TYPE_CHECKING:
    from derive.runtime.transforms.base import FittedTransform
    from derive.tables.table import Layout, Table

_MOST_PLOTTED = 20


def _described(name: str, report: Mapping[str, Any]) -> str:
    """Return a column's report as text."""
    params = ", ".join(f"{key} = {value:.6g}" for key, value in report["params"].items())
    details = "\n".join(report[key] for key in ("table", "slope") if key in report)
    return f"{name}: {report['method']}{f' ({params})' if params else ''}\n{indent(details, '  ')}".rstrip()


def _report(reports: Mapping[str, Mapping[str, Any]], as_json: bool) -> str:
    """Return the reports of all the columns, as text or as JSON."""
    if not as_json:
        return "\n".join(_described(*item) for item in reports.items())
    plain = {name: {key: part for key, part in r.items() if key != "table"} for name, r in reports.items()}
    return json.dumps(plain, indent=2)


def _refuse_conflicts(
    method: str | None, fixed: Sequence[str], save: Path | None, load: Path | None, inverse: bool
) -> None:
    if load and (method or fixed or save):
        raise ValueError("--load fits nothing, so it does not go with --method, --fixed or --save")
    if inverse and not load:
        raise ValueError("--inverse needs the transforms that made the scores: add --load FILE")
    if fixed and method in (None, "auto"):
        raise ValueError("--fixed needs a --method that has the parameter")


def _loaded_for(
    table: "Table", chosen: Sequence[int], loaded: Mapping[str, "FittedTransform"], file: Path
) -> dict[int, "FittedTransform"]:
    """Return the transform that a file has for each chosen column."""
    known = {table.find(name): fitted for name, fitted in loaded.items() if table.has(name)}
    if unknown := [table.names[column] for column in chosen if column not in known]:
        raise ValueError(f"{file} has no transform for {unknown[0]!r}, only for {', '.join(loaded)}")
    return {column: known[column] for column in chosen}


@click.command()
@click.argument("data", type=TABLE)
@click.option("-o", "--output", type=FILE, required=True, help="A CSV, TSV, xlsx or Parquet file.")
@click.option("--columns", metavar="A,B", multiple=True, help="[default: all that hold measures]")
@click.option(
    "--method", metavar="SPEC|auto", help="A transform's catalog name or TOML file.  [default: auto]"
)
@click.option("--fixed", metavar="NAME=VALUE", multiple=True, help="Hold a parameter, or change a setting.")
@click.option("--save", type=FILE, help="Save the transforms, for --load.")
@click.option("--load", type=FILE, help="Apply saved transforms, and fit nothing.")
@click.option("--inverse", is_flag=True, help="With --load: map scores back to the original values.")
@click.option("--plot", type=FILE, help="Draw each column before and after.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--drop-missing", is_flag=True, help="Leave a cell empty where it holds no number.")
@force_option
@command_line_wording()
@table_options
def gaussianize(
    data: Path,
    output: Path,
    columns: tuple[str, ...],
    method: str | None,
    fixed: tuple[str, ...],
    save: Path | None,
    load: Path | None,
    inverse: bool,
    plot: Path | None,
    as_json: bool,
    drop_missing: bool,
    force: bool,
    layout: "Layout",
) -> None:
    """Map a table's columns to N(0, 1), keeping their order.

    Other columns pass through unchanged. `auto` chooses for each column by normality on held-out rows.

    \b
    Example:
      derive gaussianize train.csv -o normal.csv --columns income,age --save transforms.json
      derive gaussianize test.csv -o normal_test.csv --load transforms.json
      derive gaussianize normal_test.csv -o restored.csv --load transforms.json --inverse
    """
    from derive.integrations.modules import transform_module
    from derive.tables.formats.reading import read_table
    from derive.tables.formats.writing import check_table_path, with_columns, write_table
    from derive.tables.gaussianizing import apply_transforms, fit_transforms, measured_columns
    from derive.tables.saved import read_saved_transforms, saved_transforms

    _refuse_conflicts(method, fixed, save, load, inverse)
    check_outputs([data, load, method], {"--output": output, "--save": save, "--plot": plot}, force)
    check_table_path(output)
    module = None if method is None or method == "auto" else transform_module(method)
    held = held_values(fixed)
    loaded = read_saved(load, read_saved_transforms) if load else {}

    table = read_table(data, layout)
    chosen = table.find_all(columns) or [*map(table.find, loaded)] or measured_columns(table)
    known = _loaded_for(table, chosen, loaded, load) if load else {}
    if plot and len(chosen) > _MOST_PLOTTED:
        raise ValueError(f"--plot draws at most {_MOST_PLOTTED} columns; choose some with --columns")
    if load:
        mapped = apply_transforms(table, known, inverse, drop_missing)
    else:
        mapped = fit_transforms(table, chosen, module, held, drop_missing, keep_given=plot is not None)
    results = {column: part.result for column, part in mapped.items()}
    by_name = {table.names[column]: part for column, part in mapped.items()}

    def draw(path: Path) -> None:
        from derive.integrations.transform_plots import plot_columns

        originals = {name: (p.fitted, p.result if inverse else p.given) for name, p in by_name.items()}
        plot_columns(originals).savefig(path, dpi=150)

    transforms = {name: part.fitted for name, part in by_name.items()}
    write_together(
        {
            output: lambda path: write_table(with_columns(table, results), path),
            save: lambda path: text_writer(saved_transforms(transforms))(path),
            plot: draw,
        }
    )
    click.echo(_report({name: part.report for name, part in by_name.items()}, as_json).encode())
