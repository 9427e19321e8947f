"""`derive fit`: a model, fitted to a table."""

import csv
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import derive
from derive.cli.options import FILE, assignments, formula_options, held_values, one_spec, table_options
from derive.cli.output import check_outputs, force_option, write_together
from derive.cli.penalties import path_report, penalty_keywords, penalty_options
from derive.files import text_writer
from derive.tables.wording import command_line_wording, option

if TYPE_CHECKING:
    from derive.questions.quantities import Quantity
    from derive.tables.table import Layout
    from derive.tables.table_fit import TableFit

_BY_NAME = ("regress", "censor_code")  # options that are repeated as NAME=TEXT
_BAR_WIDTH = 40  # characters, in the cost curve


def _curve_columns(result: "TableFit") -> dict[str, str]:
    """Return what was taken from the table for each column of a curve."""
    names = [] if result.curve is None else [column.name for column in result.curve.columns]
    return dict(zip(names, result.encoding.features.columns or (), strict=False))


def _heading(taken: dict[str, str]) -> str:
    parts = [name if name == column else f"{name} = {column}" for name, column in taken.items()]
    return f"Data columns of the curve: {', '.join(parts)}\n\n" if taken else ""


def _report(result: "TableFit", curve_columns: dict[str, str], quantities: dict[str, "Quantity"]) -> str:
    """Return strict JSON, with coefficients by name, and null for a number that is not finite."""

    def plain(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, dict):
            return {key: plain(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [plain(part) for part in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    def line(predictor: Any) -> dict[str, Any]:
        def by_name(values: Any) -> dict[str, float] | None:
            return (
                None if values is None else dict(zip(predictor.features or (), values.tolist(), strict=True))
            )

        estimates = {
            "intercept": predictor.intercept,
            "coef": by_name(predictor.coef),
            "link": predictor.link,
        }
        return estimates | {"intercept_se": predictor.intercept_se, "coef_se": by_name(predictor.coef_se)}

    keys = "params params_se cov_type n_obs loglik aic bic objective solver converged n_iter history warnings"
    report = {"model": result.model, "predicts": result.predicts, **line(result)}
    if result.classes is not None:
        report["classes"] = result.classes
    elif len(result.outputs) > 1:
        report["outputs"] = {
            name: block.link for name, block in zip(result.outputs, result.on_x, strict=True)
        }
    if curve_columns:
        report["data"] = curve_columns
    report |= {"estimates": result.estimates, "standard_errors": result.standard_errors}
    report["predictors"] = {name: line(predictor) for name, predictor in result.predictors.items()}
    if quantities:
        shown = ("formula", "estimate", "se", "interval", "level")
        report["quantities"] = {
            name: {key: getattr(found, key) for key in shown} for name, found in quantities.items()
        }
    if result.path is not None:
        report |= {"l1": result.l1, "l2": result.l2, "path": path_report(result.path)}
    return json.dumps(plain(report | {key: getattr(result, key) for key in keys.split()}), indent=2)


def _cost_curve(costs: list[float]) -> str:
    """Return the cost after 1, 2, 5, 10, 20, ... steps, as bars above the lowest."""
    round_steps = (digit * 10**power for power in range(len(str(len(costs)))) for digit in (1, 2, 5))
    lowest = min(costs)
    span = (max(costs) - min(costs)) or 1.0
    lines = ["  step  cost"]
    for step in [*(step for step in round_steps if step < len(costs)), len(costs)]:
        cost = costs[step - 1]
        bar = "#" * round(_BAR_WIDTH * (cost - lowest) / span)
        lines.append(f"{step:>6}  {cost:<14.8g}{bar}".rstrip())
    return "\n".join(lines)


def _limits(text: str) -> tuple[str | float | None, ...]:
    """Return both limits of truncation. One alone is the lower."""

    def limit(part: str) -> str | float | None:
        try:
            return float(part)
        except ValueError:
            return None if part.lower() in ("", "none") else part

    parts = [part.strip() for part in next(csv.reader([text]), [])]
    if len(parts) not in (1, 2):
        raise ValueError(f"--truncated takes LOW,HIGH, of which either may be empty, not {text!r}")
    return tuple(map(limit, [*parts, ""][:2]))


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given, as `derive.fit` takes them."""
    given = {key: value for key, value in options.items() if value not in (None, ()) and value is not False}
    given |= {key: assignments(option(key), given[key]) for key in _BY_NAME if key in given}
    given |= {key: held_values(given[key], option(key)) for key in ("fixed", "start") if key in given}
    if "truncated" in given:
        given["truncated"] = _limits(given["truncated"])
    if "levels" in given:
        given["levels"] = [level.strip() for level in next(csv.reader([given["levels"]]))]
    if given.pop("no_intercept", False):
        given["fit_intercept"] = False
    if given.get("cov") == "none":
        given["cov"] = None
    return given | penalty_keywords(given)


@click.command()
@click.argument("paths", metavar="SPEC DATA", nargs=-1, required=True)
@click.option("--target", metavar="COLUMN", help="What to predict; for classes, also counts: A,B,C.")
@click.option("--features", metavar="A,B", multiple=True, help="[default: all other columns, in file order]")
@click.option("--formula", metavar="FORMULA", help='The target and the features, as in "y ~ log(x) + a*b".')
@click.option("--exclude", metavar="A,B", multiple=True, help="Columns that are no features.")
@click.option(
    "--categorical", metavar="A,B", multiple=True, help="Columns of categories, whatever they hold."
)
@click.option("--positive", metavar="LABEL", help="Which of the target's two labels counts as 1.")
@click.option(
    "--weights", "sample_weight", metavar="COLUMN", help="A whole-number weight equals repeating the row."
)
@click.option(
    "--offset",
    metavar="COLUMN",
    help='Added to the linear predictor, as in "log(exposure)". For classes, one for each: A,B,C.',
)
@click.option(
    "--censored",
    metavar="COLUMN",
    help="Holds left, exact or right for each row. Or the word interval, with --target LOW,HIGH.",
)
@click.option("--event", metavar="COLUMN", help="Holds 1 for an exact row, and 0 for a right-censored one.")
@click.option(
    "--truncated",
    metavar="LOW,HIGH",
    help="Rows were seen only in (LOW, HIGH]. Each is a number, a column or empty, as in `entry,`.",
)
@click.option("--levels", metavar="A,B,C", help="Ordered classes, from the lowest to the highest.")
@click.option("--censor-code", metavar="VALUE=SIDE", multiple=True, help="What a code there means: 0=right.")
@click.option("--fixed", metavar="NAME=VALUE", multiple=True, help="Hold any estimate, or change a setting.")
@click.option("--start", metavar="NAME=VALUE", multiple=True, help="Where an estimate starts. None needs it.")
@click.option("--regress", metavar="NAME=TERMS", multiple=True, help="Regress another parameter: sigma=x.")
@click.option("--by", metavar="COLUMN", help="Fit the rows of each label apart, and print the fits as CSV.")
@click.option("--no-intercept", is_flag=True, help="Fit no intercept.")
@penalty_options
@click.option(
    "--cov",
    type=click.Choice(["auto", "classical", "observed", "robust", "HC1", "HC3", "none"]),
    help="Std. errors.",
)
@click.option("--cluster", metavar="COLUMN", help="Rows of one label may depend on each other.")
@click.option(
    "--weight-type", type=click.Choice(["frequency", "precision", "sampling"]), help="What --weights holds."
)
@click.option("--tol", type=float, help="The solver's tolerance.")
@click.option("--max-iter", type=int, help="The solver's budget of iterations.")
@click.option(
    "--solver", type=click.Choice(["auto", "gd"]), default="auto", help="gd: the textbook's descent."
)
@click.option("--iterations", type=click.IntRange(1, 10**7), metavar="N", help="Steps of gd.  [default: 200]")
@click.option("--alpha", type=float, help="The size of gd's steps.  [default: 0.2]")
@click.option(
    "--seed", type=click.IntRange(0), metavar="N", help="Of gd's start, or the folds.  [default: 0]"
)
@click.option(
    "--quantity", metavar="NAME=FORMULA", multiple=True, help='Of the estimates, as in "half_life=log(2)/k".'
)
@click.option("--json", "as_json", is_flag=True, help="Print the fit as JSON.")
@click.option("--save", type=FILE, help="Save the fit, for `derive predict`.")
@click.option("--plot", type=FILE, help="Draw the cost curve, the fit and its residuals; or --cv's path.")
@click.option("--drop-missing", is_flag=True, help="Leave out rows that lack a value, and list them.")
@force_option
@command_line_wording()
@table_options
@formula_options
def fit(
    paths: tuple[str, ...],
    typed: dict[str, Any] | None,
    data_columns: dict[str, str | float],
    force: bool,
    layout: "Layout",
    as_json: bool,
    save: Path | None,
    plot: Path | None,
    quantity: tuple[str, ...],
    **options: Any,
) -> None:
    """Fit a model to a CSV, TSV, xlsx or Parquet file.

    SPEC is a TOML file or a catalog name. Leave it out to type a formula with --loss, --noise, --density or
    --curve. The names in a curve that are columns of DATA are its data, and the others its coefficients.

    \b
    Example:
      derive fit gaussian houses.csv --target price --save fit.json
      derive fit poisson claims.csv --formula "claims ~ age + C(district)" --offset "log(holders)"
      derive fit logistic patients.csv --target sick --cv --plot path.png
      derive fit binomial litters.csv --target dead --data trials=litter
      derive fit --curve "Vmax*conc/(K + conc)" kinetics.csv --target rate
      derive fit --loss "abs(e)^p" --param p=1.5 houses.csv --target price --json
    """
    from derive.tables.table_fit import fit_table

    if len(paths) > 2 or (len(paths) == 1 and typed is None):
        raise ValueError("give a SPEC and one DATA file, as in: derive fit gaussian data.csv --target y")
    spec = one_spec(paths[0] if len(paths) == 2 else None, typed)
    data = Path(paths[-1])
    check_outputs(paths, {"--save": save, "--plot": plot}, force)
    keywords = _keywords(options | {"data": data_columns or None}) | vars(layout)
    formulas = assignments("--quantity", quantity)
    if "by" in keywords:
        from derive.cli.groups import groups_report

        if save or plot or formulas:
            single = "--save" if save else "--plot" if plot else "--quantity"
            raise ValueError(f"{single} takes one fit, and does not go with --by")
        click.echo(groups_report(spec, data, keywords, as_json).encode())
        return
    result, inputs = fit_table(spec, data, keywords, match_names=True)
    taken = _curve_columns(result)
    quantities = {name: derive.quantity(result, formula) for name, formula in formulas.items()}

    def draw(path: Path) -> None:
        import pandas as pd

        from derive.integrations.plots import plot_fit

        if result.path is not None:
            result.path.plot().savefig(path, dpi=150)
            return
        drawn = {key: value for key, value in inputs.arguments.items() if key != "cluster"}
        is_labelled = taken and inputs.y.ndim == 1  # its name goes on an axis
        y = pd.Series(inputs.y, name=inputs.encoding.target) if is_labelled else inputs.y
        plot_fit(result.encoded, inputs.X, y, **drawn).savefig(path, dpi=150)

    write_together({save: lambda path: text_writer(result.to_json())(path), plot: draw})
    curve = f"\n\n{_cost_curve(result.history)}" if options["solver"] == "gd" else ""
    if result.path is not None and not as_json:
        click.echo(f"{result.path.summary()}\n".encode())
    if as_json:
        click.echo(_report(result, taken, quantities).encode())
        return
    click.echo((_heading(taken) + result.summary() + curve).encode())
    if quantities:
        click.echo("".join(f"\n{name} = {found}" for name, found in quantities.items()).encode())
