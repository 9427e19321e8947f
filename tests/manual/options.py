"""The manual's table of what each kind of model takes, made from the library's own tables of refusals."""

import re

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.styles import STYLES
from derive.integrations.uses import REFUSED_USES
from derive.runtime.fitting.refusals import REFUSALS
from tests.manual.pages import DOCS, read

OPTIONS_PAGE = DOCS / "options.md"
KINDS = ("a likelihood", "a plain loss", "a curve", "several outputs", "classes", "ordered classes")
NOTHING_TO_REGRESS = "each other parameter is fixed or a setting"  # since only a likelihood estimates one
# Each row has its keywords of `fit` or its uses, and the page that describes them.
ROWS = {
    ("sample_weight", "cluster", "cov"): "standard-errors.md",
    ("offset",): "fitting.md#arguments",
    ("regress",): "fitting.md#arguments",
    ("start", "fixed"): "fitting.md#options-by-name",
    ("l1", "l2", "penalty_factor", "bounds"): "penalties.md",
    ("censored", "event", "truncated"): "censoring.md",
    ("levels",): "ordered.md#the-order",
    ("fit_path",): "penalties.md#paths",
    ("profile_intervals",): "questions.md#profile-intervals",
    ("distribution",): "distribution.md",
    ("a table",): "tables.md",
    ("gradient descent",): "tables.md#fitting",
    ("a plot of residuals",): "plots.md",
    ("scikit-learn",): "scikit-learn.md",
    ("Dask",): "dask.md",
    ("a booster",): "boosters.md",
    tuple(style for style in STYLES if style not in (*LIBRARIES, "compact")): "styles.md",
    ("compact",): "compact.md",
    tuple(LIBRARIES): "styles.md",
}


def reason(name, kind):
    """Return why a kind refuses a keyword or a use, or None. A curve or several outputs have a likelihood."""
    if (name, kind) == ("regress", "a plain loss"):
        return NOTHING_TO_REGRESS
    if (name, kind) == ("compact", "several outputs"):
        return "the compact style cannot fit several predicted parameters"
    return REFUSED_USES.get(name, {}).get(kind) or REFUSALS.get(kind, REFUSALS["a likelihood"]).get(name)


def option_table():
    """Return the table, and under it the numbered reasons."""
    numbers = {}

    def cell(names, kind):
        (why,) = {reason(name, kind) for name in names}
        return "yes" if why is None else f"no ({numbers.setdefault(why, len(numbers) + 1)})"

    lines = [["", *KINDS], ["---"] * (1 + len(KINDS))]
    for names, page in ROWS.items():
        label = ", ".join(f"`{name}`" if name.isidentifier() and name.islower() else name for name in names)
        lines.append([f"[{label}]({page})", *(cell(names, kind) for kind in KINDS)])
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return table + "\n" + "".join(f"{n}. {why}\n" for why, n in numbers.items())


def table_span():
    """Return where the table and its reasons lie in the page."""
    return re.search(r"^\|  \|.*?(?=\n## )", read(OPTIONS_PAGE), re.MULTILINE | re.DOTALL).span()
