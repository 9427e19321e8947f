"""A fit's summary: a titled list of facts above the table of its estimates, as text or as HTML."""

from __future__ import annotations

import math
import re
import tomllib
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from derive.runtime.alerts import listed
from derive.runtime.intervals import Estimate
from derive.runtime.saving.schema import formula_keys

if TYPE_CHECKING:
    from derive.runtime.result import Fit


class SummaryText(str):
    """Text that a console or a notebook shows as it prints, with no quotes or escaped line breaks."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


@dataclass(frozen=True)
class Report:
    """What a summary shows. The table's first row is its header, and its first column names the rows."""

    title: str
    facts: list[tuple[str, str]]
    table: list[list[str]]

    def text(self) -> str:
        """Return aligned plain text, which a notebook shows as tables."""
        indent = max(len(label) for label, _ in self.facts) + 1
        lines = [self.title, *(f"{label + ':':<{indent}} {fact}" for label, fact in self.facts), ""]
        first, *widths = (max(map(len, column)) for column in zip(*self.table, strict=True))
        for name, *cells in self.table:
            padded = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
            lines.append("  ".join([name.ljust(first), *padded]))
        text = SummaryText("\n".join(lines))
        text.html = self.html()
        return text

    def html(self) -> str:
        """Return two tables, with all text escaped."""

        def row(name: str, *cells: str, tag: str = "td", align: str = "right") -> str:
            rest = "".join(f'<{tag} style="text-align: {align}">{escape(cell)}</{tag}>' for cell in cells)
            return f'<tr><th style="text-align: left">{escape(name)}</th>{rest}</tr>'

        facts = "".join(row(*fact, align="left") for fact in self.facts)
        header = row(*self.table[0], tag="th")
        body = "".join(row(*cells) for cells in self.table[1:])
        return (
            f"<div><strong>{escape(self.title)}</strong><table>{facts}</table>"
            f"<table><thead>{header}</thead><tbody>{body}</tbody></table></div>"
        )


def summarize_fit(fit: Fit) -> Report:
    """Return the summary of a fit."""
    return Report(fit.title, _summary_facts(fit), _summary_table(fit, fit.all_estimates()))


def _curve_of(fit: Fit) -> str:
    return str(tomllib.loads(fit.spec).get("curve", ""))


def _prediction_facts(fit: Fit) -> list[tuple[str, str]]:
    if fit.has_curve:
        subject = f"log odds against {fit.classes[0]}" if fit.has_class_scores else fit.predicts
        return [("Predicts", f"{subject} = {' '.join(_curve_of(fit).split())}")]
    if not fit.has_class_scores:
        return [("Predicts", ", ".join(f"{name} ({fit.blocks[name].link} link)" for name in fit.outputs))]
    facts = [("Predicts", f"{fit.predicts} (softmax link)"), ("Classes", listed(fit.classes))]
    if len(fit.outputs) < len(fit.classes):
        facts.append(("Baseline", f"{fit.classes[0]}, whose coefficients are 0"))
    return facts


def _summary_facts(fit: Fit) -> list[tuple[str, str]]:
    facts = [*_prediction_facts(fit), ("Observations", f"{fit.n_obs:.10g}")]
    facts += [("Also predicts", f"{name} ({other.link} link)") for name, other in fit.predictors.items()]
    held = {name: f"{name} = {value:g}" for name, value in fit.params.items() if name not in fit.params_link}
    facts += [("Scaled", f"{held.pop(name)}: {note}") for name, note in fit.params_note.items()]
    held |= {name: f"{name} = {value:g}" for name, value in fit.estimates.items() if name in fit.held}
    if held:
        facts.append(("Held fixed", ", ".join(held.values())))
    if fit.weight_type != "frequency":
        facts.append(("Weights", fit.weight_type))
    if fit.l1 or fit.l2:
        facts.append(("Penalty", f"l1 = {fit.l1:g}, l2 = {fit.l2:g}"))
    facts += _coefficient_facts(fit)
    state = "converged" if fit.converged else "NOT CONVERGED"
    steps = "1 iteration" if fit.n_iter == 1 else f"{fit.n_iter} iterations"
    facts += [("Solver", f"{fit.solver}, {state} after {steps}"), ("Objective", f"{fit.objective:.8g}")]
    if fit.loglik is not None:
        facts += [("Log-likelihood", f"{fit.loglik:.8g}"), ("AIC, BIC", f"{fit.aic:.8g}, {fit.bic:.8g}")]
    facts.append(("Standard errors", fit.cov_note))
    return facts + [("Warning", text) for text in fit.warnings]


def _coefficient_facts(fit: Fit) -> list[tuple[str, str]]:
    facts = [(key.title(), text) for key, text in formula_keys(fit.spec, ["prior", "penalty"]).items()]
    if fit.penalty_factor is not None:
        factors = fit.penalty_factor
        facts.append(("Penalty factors", f"from {factors.min():g} to {factors.max():g}"))
    if fit.bounds is not None:
        values = fit.coef.T if fit.bounds.shape[1] == len(fit.coef) else list(fit.estimates.values())
        reached = (fit.bounds[0] == values) | (fit.bounds[1] == values)
        facts.append(("Bounds", f"reached by {reached.sum()} of {reached.size} coefficients"))
    return facts


def _summary_table(fit: Fit, estimates: list[Estimate]) -> list[list[str]]:
    header = ["", "estimate"]
    rows = [[name, f"{estimate.value:.7g}"] for name, estimate in zip(fit.names, estimates, strict=True)]
    if fit.cov is not None:
        signed = _signed_coefficients(fit) if fit.has_curve else set[str]()
        tested = [estimate for estimate in estimates if estimate.parameter in (None, *signed)]
        statistic = "t" if any(math.isfinite(estimate.df) for estimate in tested) else "z"
        header += ["std. error", statistic, f"P>|{statistic}|", "2.5%", "97.5%"]
        for cells, estimate, (lower, upper) in zip(rows, estimates, fit.conf_int(), strict=True):
            cells += [f"{estimate.se:.7g}", *_wald_cells(estimate, signed), f"{lower:.5g}", f"{upper:.5g}"]
    return [header, *rows]


def _signed_coefficients(fit: Fit) -> set[str]:
    """Return the names of a curve's real coefficients, before which a class's label may stand."""
    typed = re.findall(r"\w+", _curve_of(fit))
    return {n for n, link in fit.params_link.items() if link == "identity" and n.rpartition(".")[2] in typed}


def _wald_cells(estimate: Estimate, signed: set[str]) -> tuple[str, str]:
    """Return the statistic and the two-sided p-value of the Wald test that a coefficient is zero.

    `signed` names the real coefficients of a curve.
    """
    if estimate.parameter not in (None, *signed) or not estimate.se > 0:
        return "", ""  # zero is no natural hypothesis for a scale or a shape
    statistic, p_value = estimate.wald_test()
    return f"{statistic:.2f}", f"{p_value:.3g}"
