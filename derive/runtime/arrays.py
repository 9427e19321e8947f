"""Names for the array types that emitted code and the runtime pass around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]  # (m,) or (n,)
Matrix: TypeAlias = NDArray[np.float64]  # (m, n)
Values: TypeAlias = Any  # one number, or one for each row; they broadcast against each other


def is_sparse(X: Any) -> bool:
    """Tell a SciPy sparse matrix, or a `Design`, without importing scipy.sparse."""
    return hasattr(X, "tocsr")
