"""A titled list of facts above a table, as text or as HTML."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class Report:
    """What a summary shows. The table's first row is its header, and its first column names the rows."""

    title: str
    facts: list[tuple[str, str]]
    table: list[list[str]]

    def text(self) -> str:
        """Return aligned plain text."""
        indent = max(len(label) for label, _ in self.facts) + 1
        lines = [self.title, *(f"{label + ':':<{indent}} {fact}" for label, fact in self.facts), ""]
        first, *widths = (max(map(len, column)) for column in zip(*self.table, strict=True))
        for name, *cells in self.table:
            padded = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
            lines.append("  ".join([name.ljust(first), *padded]))
        return "\n".join(lines)

    def html(self) -> str:
        """Return two tables, with all text escaped."""

        def row(name: str, *cells: str, tag: str = "td", align: str = "right") -> str:
            rest = "".join(f'<{tag} style="text-align: {align}">{escape(cell)}</{tag}>' for cell in cells)
            return f'<tr><th style="text-align: left">{escape(name)}</th>{rest}</tr>'

        facts = "".join(row(*fact, align="left") for fact in self.facts)
        header, body = row(*self.table[0], tag="th"), "".join(row(*cells) for cells in self.table[1:])
        return (
            f"<div><strong>{escape(self.title)}</strong><table>{facts}</table>"
            f"<table><thead>{header}</thead><tbody>{body}</tbody></table></div>"
        )
