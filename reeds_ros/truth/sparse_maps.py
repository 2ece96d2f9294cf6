"""Maps of depth, disparity or flow that are known only here and there, as a lidar's are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def known(values: NDArray[Any]) -> NDArray[np.bool_]:
    """(height, width), of a map of depth, disparity or flow."""
    finite: NDArray[np.bool_] = np.isfinite(values)
    return finite if values.ndim == 2 else finite[..., 0] & finite[..., 1]


def is_sparse(is_known: NDArray[np.bool_]) -> bool:
    """Whether most of it is lone points or lines, which could fall between a grid's centres."""
    joined = is_known[1:, 1:] & is_known[:-1, :-1]
    return bool(2 * np.count_nonzero(joined) < np.count_nonzero(is_known[1:, 1:]))
