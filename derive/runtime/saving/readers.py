"""Where the package installs its reader of any saved fit, for `read_fit`.

A curve or a latent noise needs code that is built from its spec, and the runtime can neither build nor import
what does. No emitted module reads this list, so no standalone file has it.
"""

from collections.abc import Callable
from typing import Any

FIT_READERS: list[Callable[[str | bytes], Any]] = []  # the last one is used
