"""What derive raises and warns about a spec or an installation."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class SpecError(ValueError):
    """A fault of a spec, with its place: the file, the key and the column (from 1) in the formula."""

    def __init__(
        self,
        problem: str,
        key: str | None = None,
        column: int | None = None,
        text: str | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.key = key
        self.column = column
        self.text = text
        self.hint = hint
        self.source: str | None = None

    def __str__(self) -> str:
        place = [self.source, self.key and f"`{self.key}`", self.column and f"column {self.column}"]
        where = ", ".join(part for part in place if part)
        lines = [f"{where}: {self.problem}" if where else self.problem]
        if self.text and self.column:
            start = max(0, self.column - 60)
            excerpt = "".join(c if c.isprintable() else " " for c in self.text[start : start + 100])
            lines += [f"    {excerpt}", f"    {' ' * (self.column - 1 - start)}^"]
        if self.hint:
            lines.append(f"Hint: {self.hint}")
        return "\n".join(lines)

    def _render_traceback_(self) -> list[str]:
        """Give IPython the message alone: the fault lies in the spec, and not in any frame."""
        return f"SpecError: {self}".split("\n")


class AccuracyWarning(UserWarning):
    """The emitted code loses accuracy somewhere, by comparison with the typed formula."""


class MissingExtra(ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        install = f'pip install "derive-mle[{extra}]" (in a checkout: pip install ".[{extra}]")'
        raise MissingExtra(f"this needs {error.name or module}, which is optional: {install}") from error


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    """Return a hint that names the known word closest to a misspelt one, if any is close."""
    by_lower = {name.lower(): name for name in sorted(known)}
    close = get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    return f"did you mean `{by_lower[close[0]]}`?" if close else None
