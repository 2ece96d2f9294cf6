import numpy as np
from numpy.typing import NDArray

def scale(
    source: NDArray[np.generic],
    target: NDArray[np.generic],
    left_px: float,
    top_px: float,
    step_px: float,
    portable: bool,
    /,
) -> None: ...
