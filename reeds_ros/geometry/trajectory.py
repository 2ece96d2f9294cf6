"""Poses over time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# A stamp that has been through a float of seconds is off by a quarter of this at most.
SAME_STAMP_NS = 1_000


@dataclass(frozen=True, eq=False)
class Trajectory:
    """`stamps_ns` (N,) never decreases; `world_from_body` is (N, 4, 4), in metres."""

    stamps_ns: NDArray[np.int64]
    world_from_body: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.stamps_ns)


def nearest(
    sorted_ns: NDArray[np.int64], wanted_ns: NDArray[np.int64], within_ns: int
) -> NDArray[np.int64]:
    """For each wanted stamp, the index of the nearest in `sorted_ns`, or -1 if none is near."""
    if not len(sorted_ns):
        return np.full(len(wanted_ns), -1, np.int64)
    after = np.searchsorted(sorted_ns, wanted_ns).clip(max=len(sorted_ns) - 1)
    before = (after - 1).clip(min=0)
    index = np.where(wanted_ns - sorted_ns[before] <= sorted_ns[after] - wanted_ns, before, after)
    return np.where(np.abs(sorted_ns[index] - wanted_ns) <= within_ns, index, -1)
