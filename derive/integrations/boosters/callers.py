"""What a library holds while it calls an objective, and does not pass to it."""

import inspect
from typing import TypeVar

Kind = TypeVar("Kind")


def held_by_caller(kind: type[Kind]) -> Kind | None:
    """Return the nearest instance of a library's public class among that library's own calls on the stack.

    An objective is handed scores and labels. It needs the booster to store a start, and the data to check a
    margin, and neither library has a hook for those that can be set through its parameters.
    """
    library = kind.__module__.partition(".")[0]
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").partition(".")[0] == library:
            for value in frame.f_locals.values():
                if isinstance(value, kind):
                    return value
        frame = frame.f_back
    return None
