"""Progress bars, which show only on a terminal, and only once the work proves long."""

from typing import Any


def progress_bar(label: str, **options: Any) -> Any:
    """Return a tqdm bar on standard error, which leaves no trace when it closes."""
    from tqdm import tqdm

    return tqdm(desc=label, disable=None, delay=1.0, leave=False, **options)
