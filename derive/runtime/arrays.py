"""Names for the array types that emitted code and the runtime pass around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]  # (m,) or (n,)
Matrix: TypeAlias = NDArray[np.float64]  # (m, n)
Array: TypeAlias = NDArray[np.float64]  # of any shape
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
DesignMatrix: TypeAlias = Any  # (m, n): an array, a SciPy sparse matrix, or a `Design`
Values: TypeAlias = Any  # one number, or one for each row; they broadcast against each other


def is_sparse(X: Any) -> bool:
    """Tell a SciPy sparse matrix, or a `Design`, without importing scipy.sparse."""
    return hasattr(X, "tocsr")
