"""An option as its user types it: `--header-row 3` on the command line, and `header_row=3` in Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_on_command_line = ContextVar("on_command_line", default=False)
_FLAGS = {"sample_weight": "--weights", "fit_intercept": "--no-intercept"}  # the rest follow their keyword


@contextmanager
def command_line_wording() -> Iterator[None]:
    """Have messages name the options of a command. It also serves as a decorator."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def worded(*, command_line: str, python: str) -> str:
    """Choose between two wordings."""
    return command_line if _on_command_line.get() else python


def option(keyword: str, value: object = None) -> str:
    """Spell an option, with a value if one is given. A list holds names of columns."""
    if not _on_command_line.get():
        return f"{keyword}={'' if value is None else repr(value)}"
    flag = _FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")
    if value is None or value is True:
        return flag
    if isinstance(value, dict):
        return " ".join(f"{flag} {key}={part}" for key, part in value.items())
    if isinstance(value, list):
        return f"{flag} {','.join(value)!r}"
    return f"{flag} {value!r}" if value in (" ", "'") else f"{flag} {value}"
