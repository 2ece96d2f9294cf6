"""A lent sweep as plain arrays."""

import numpy as np
from numpy.typing import NDArray


def positions_m(points: NDArray[np.void]) -> NDArray[np.float64]:
    """(N, 3), in the sweep's order. They need not be finite."""
    return np.stack([points[axis].ravel() for axis in "xyz"], axis=1, dtype=np.float64)


def times_s(points: NDArray[np.void]) -> NDArray[np.float64] | None:
    """After the sweep's stamp. A sweep with no `time` is taken to be from one instant."""
    return (
        points["time"].ravel().astype(np.float64) if "time" in (points.dtype.names or ()) else None
    )
