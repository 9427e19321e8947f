"""Writing files so that a failure leaves the old content in place."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which takes the place of `path` if the block succeeds."""
    if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe or a device cannot be replaced
        yield path
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".derive-") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        if target.is_file():
            shutil.copymode(target, scratch)
        scratch.replace(target)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically, with the same bytes on every platform."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
