"""Poses over time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Trajectory:
    """`stamps_ns` (N,) never decreases; `world_from_body` is (N, 4, 4), in metres."""

    stamps_ns: NDArray[np.int64]
    world_from_body: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.stamps_ns)
