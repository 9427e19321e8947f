"""`derive gaussianize`: a table with its columns mapped to normal scores, or back."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from derive.cli.table_options import (
    FILE,
    check_outputs,
    held_values,
    read_saved,
    table_options,
    write_together,
)
from derive.files import write_text
from derive.tables.progress import progress_bar

if TYPE_CHECKING:
    from derive.tables.table import Layout

_MOST_PLOTTED = 20


@click.command()
@click.argument("data", type=FILE)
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
    from derive.tables.gaussianizing import applied, described, fit_column, measured_columns, read_column
    from derive.tables.reading import read_table
    from derive.tables.saved_transforms import read_saved_transforms, saved_transforms
    from derive.tables.writing import check_table_path, with_columns, write_table

    if load and (method or fixed or save):
        raise ValueError("--load fits nothing, so it does not go with --method, --fixed or --save")
    if inverse and not load:
        raise ValueError("--inverse needs the transforms that made the scores: add --load FILE")
    if fixed and method in (None, "auto"):
        raise ValueError("--fixed needs a --method that has the parameter")
    check_outputs([data, load, method], {"--output": output, "--save": save, "--plot": plot})
    check_table_path(output)
    module = None if method is None or method == "auto" else transform_module(method)
    held, loaded = held_values(fixed), read_saved(load, read_saved_transforms) if load else {}

    table = read_table(data, layout, verbatim=True)
    chosen = table.find_all(columns) or [*map(table.find, loaded)] or measured_columns(table)
    known = {table.find(name): fitted for name, fitted in loaded.items() if table.has(name)}
    if load and (unknown := [table.names[column] for column in chosen if column not in known]):
        raise ValueError(f"{load} has no transform for {unknown[0]!r}, only for {', '.join(loaded)}")
    if plot and len(chosen) > _MOST_PLOTTED:
        raise ValueError(f"--plot draws at most {_MOST_PLOTTED} columns; choose some with --columns")
    values = {column: read_column(table, column, drop_missing, inverse) for column in chosen}
    if not load:
        table.refuse_totals(chosen)

    results, reports, originals = {}, {}, {}
    with table.in_its_terms(), progress_bar("Transforming", iterable=values.items(), unit=" columns") as each:
        for column, x in each:
            report = {"method": known[column].name, "params": known[column].params} if load else {}
            if not load:
                table.find(x.name)  # a saved transform needs a name that no other column has
                known[column], report = fit_column(module, x, held)
            results[column], reports[x.name] = applied(known[column], x, inverse), report
            originals[x.name] = known[column], results[column] if inverse else x

    def draw(path: Path) -> None:
        from derive.integrations.transform_plots import plot_columns

        plot_columns(originals).savefig(path, dpi=150)

    transforms = {name: fitted for name, (fitted, _) in originals.items()}
    write_together(
        {
            output: lambda path: write_table(with_columns(table, results), path),
            save: lambda path: write_text(path, saved_transforms(transforms)),
            plot: draw,
        }
    )
    if as_json:
        plain = {
            name: {key: part for key, part in r.items() if key != "table"} for name, r in reports.items()
        }
        click.echo(json.dumps(plain, indent=2))
    else:
        click.echo("\n".join(described(*item) for item in reports.items()).encode())
