"""`derive predict`: a saved fit, applied to a table."""

import io
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from derive.cli.options import FILE, TABLE, table_options
from derive.cli.output import check_outputs, force_option, write_together
from derive.files import read_saved
from derive.tables.wording import command_line_wording

if TYPE_CHECKING:
    from derive.tables.table import Layout

_PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)


def _data_sources(items: tuple[str, ...]) -> dict[str, str | float]:
    """Return the column, or the number, that each --data gives."""
    sources: dict[str, str | float] = {}
    for item in items:
        name, _, source = (part.strip() for part in item.partition("="))
        try:
            sources[name] = float(source)
        except ValueError:
            sources[name] = source or name
    return sources


def _or_null(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


@click.command()
@click.argument("file", type=FILE)
@click.argument("data", type=TABLE)
@click.option("-o", "--output", type=FILE, help="A CSV, TSV, xlsx or Parquet file.  [default: print CSV]")
@click.option("--append", is_flag=True, help="Put the table's own columns before the predictions.")
@click.option("--json", "as_json", is_flag=True, help='Print {"prediction": [...]}.')
@click.option("--drop-missing", is_flag=True, help="Leave the prediction empty where a row lacks a value.")
@click.option("--mean", is_flag=True, help="Add the mean of the target.")
@click.option(
    "--quantile", metavar="Q", type=_PROBABILITY, multiple=True, help="Add a quantile, such as 0.5."
)
@click.option(
    "--interval",
    metavar="LEVEL",
    type=_PROBABILITY,
    multiple=True,
    help="Add a prediction interval, such as 0.95.",
)
@click.option(
    "--data",
    "data_items",
    metavar="NAME=COLUMN",
    multiple=True,
    help="For those three, a data column of the formula, or a number.  [default: as in the fit]",
)
@force_option
@command_line_wording()
@table_options
def predict(
    file: Path,
    data: Path,
    output: Path | None,
    append: bool,
    as_json: bool,
    drop_missing: bool,
    mean: bool,
    quantile: tuple[float, ...],
    interval: tuple[float, ...],
    data_items: tuple[str, ...],
    force: bool,
    layout: "Layout",
) -> None:
    """Apply a saved fit to a table.

    Columns are matched by name. The prediction is the regressed parameter, which need not be the mean.
    For classes it is the likeliest one, and the probability of each follows.

    \b
    Example:
      derive predict fit.json new_houses.csv --append -o priced.csv
      derive predict fit.json new_houses.csv --mean --quantile 0.5 --interval 0.9
    """
    import pandas as pd

    from derive.tables.distributions import Answers, answer_columns, table_distribution
    from derive.tables.formats.reading import read_table
    from derive.tables.formats.writing import check_table_path, with_columns, write_delimited, write_table
    from derive.tables.predicting import predict_table
    from derive.tables.saved import read_saved_fit
    from derive.tables.table import Table

    check_outputs([file, data], {"--output": output}, force)
    if output:
        check_table_path(output)
    fit, encoding = read_saved(file, read_saved_fit)
    table = read_table(data, layout)
    columns = predict_table(fit, encoding, table, drop_missing)
    if any(asked := Answers(mean, quantile, interval)):
        whole = fit.extrapolating()  # the prediction has named the rows that it cannot give
        found, rows = table_distribution(
            whole, encoding, table, None, _data_sources(data_items), drop_missing
        )
        answers = answer_columns(found, rows, asked)
        unknown = pd.DataFrame(columns).isna().any(axis=1)
        columns |= {name: values.reindex(unknown.index).mask(unknown) for name, values in answers.items()}
    elif data_items:
        raise ValueError("--data goes with --mean, --quantile or --interval")
    if append and (taken := [name for name in columns if table.has(name)]):
        raise ValueError(f"{data} already has a column {taken[0]!r}; rename it, or leave out --append")
    result = with_columns(table if append else Table(table.source, (), table.cells[[]]), columns)
    write_together({output: lambda path: write_table(result, path)})
    if as_json:
        click.echo(json.dumps({name: list(map(_or_null, column)) for name, column in columns.items()}))
    elif output is None:
        write_delimited(result, text := io.StringIO())
        click.echo(text.getvalue().encode(), nl=False)  # as UTF-8, whatever a redirected console would choose
