"""The whole job, on Engel's food expenditure data."""

from importlib.resources import files
from pathlib import Path

import click

from derive.cli.output import force_option, write_emitted

_CREDIT = "Engel (1857), via Koenker and Bassett (1982); public domain, as shipped with statsmodels"


def _heading(text: str) -> None:
    click.secho(f"\n{text}\n{'=' * len(text)}", bold=True)


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    default="derive-demo",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write to.",
)
@force_option
def demo(output: Path, force: bool) -> None:
    """Derive least squares, and fit it to real data.

    \b
    Example:
      derive demo -o my-demo
    """
    import numpy as np
    import pandas as pd
    from scipy import stats

    from derive.pipeline import compile_spec

    model, transform = compile_spec("gaussian"), compile_spec("box_cox")
    textbook = {"gaussian_textbook.py": model.source_in("textbook")}
    written = write_emitted(output, textbook | model.files("compact") | transform.files("compact"), force)
    with files("derive.cli").joinpath("engel.csv").open() as file:
        engel = pd.read_csv(file)

    _heading("1. The spec")
    click.echo(model.spec.toml.rstrip())
    _heading("2. What derive makes of it")
    click.echo(model.explanation.text().rstrip().encode())

    _heading(f"3. Food expenditure against income, for {len(engel)} Belgian households")
    click.echo(f"Data: {_CREDIT}\n")
    fit = model.module.fit(engel[["income"]], engel["foodexp"])
    click.echo(fit.summary())
    click.echo(f"\nfoodexp = {fit.intercept:.4f} + {fit.coef[0]:.6f} * income")

    _heading("4. Gaussianizing the income column")
    income = engel["income"].to_numpy()
    fitted = transform.module.fit(income)
    click.echo(
        f"Box-Cox, fitted by the derived profile likelihood: lam = {np.ravel(fitted.params['lam'])[0]:.4f}"
    )
    for label, values in (("before", income), ("after", fitted.transform(income))):
        click.echo(
            f"  {label:6}  skewness {stats.skew(values):6.3f}   Shapiro-Wilk W {stats.shapiro(values)[0]:.3f}"
        )

    _heading("5. The files")
    click.echo("\n".join(f"  {path.resolve()}" for path in written))
    click.echo("\nRead gaussian_textbook.py first: it is the code above, in the textbook style.")
    click.echo("gaussian.py and box_cox.py are in the compact style: each is a short solver, with `fit`.")
    click.echo("Each .py file needs only NumPy and SciPy. Now try a loss of your own:")
    click.echo('  derive explain --loss "abs(e)^p" --param p=1.5')
