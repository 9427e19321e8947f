"""Writing files so that a failure leaves the old content in place, and reading saved ones."""

import errno
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

Saved = TypeVar("Saved")
_SCRATCH_PREFIX = ".derive-"


class _Terminated(BaseException):
    """The process was told to end, by the signal that is the one argument."""


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Let a block clean up before SIGTERM or SIGHUP ends the process. A program's own handlers are kept."""

    def interrupt(number: int, frame: Any) -> None:
        raise _Terminated(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    may_handle = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if may_handle and signal.getsignal(number) == signal.SIG_DFL]
    received = None
    try:
        for number in taken:
            signal.signal(number, interrupt)
        yield
    except _Terminated as termination:
        received = termination.args[0]
        raise
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received is not None and received in taken:
            signal.raise_signal(received)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Have a failed write name the user's file, where it names none or a scratch one."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and _SCRATCH_PREFIX not in str(error.filename):
            raise
        while isinstance(error.__cause__, OSError):  # an inner block has already reworded it
            error = error.__cause__
        cause = error.strerror or str(error)
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = ". Free some space, or choose another place" if is_full else ""
        raise OSError(error.errno, f"cannot be written: {cause}{advice}", str(path)) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which takes the place of `path` if the block succeeds."""
    if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe or a device cannot be replaced
        with _naming(path):
            yield path
        return
    target = path.resolve()
    if blocking := [parent for parent in path.parents if parent.is_file()]:
        raise OSError(errno.ENOTDIR, f"cannot be written: {blocking[0]} is a file, not a folder", str(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        _unwinding_on_termination(),
        _naming(path),
        tempfile.TemporaryDirectory(dir=target.parent, prefix=_SCRATCH_PREFIX) as folder,
    ):
        scratch = Path(folder, path.name)
        yield scratch
        if target.is_file():
            shutil.copymode(target, scratch)
        scratch.replace(target)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically, with the same bytes on every platform."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def read_saved(path: Path, read: Callable[[str], Saved]) -> Saved:
    """Return what `read` makes of a saved fit or transform, or say which file is at fault."""
    try:
        return read(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} was not saved by derive: it is not JSON in UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
