"""Clouds of points: moving them, and thinning them as they come."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]

# Cells that are this many apart along an axis share a key: 500 km, for cells of 0.25 m.
_AXIS_BITS = 21


def moved(points_m: Points, target_from_source: NDArray[np.float64]) -> Points:
    """(N, 3), by one 4x4 or by one for each point."""
    rotation, shift_m = target_from_source[..., :3, :3], target_from_source[..., :3, 3]
    if target_from_source.ndim == 2:
        return np.asarray(points_m @ rotation.T + shift_m)
    return np.asarray(np.einsum("nij,nj->ni", rotation, points_m) + shift_m)


def voxel_keys(points_m: Points, voxel_m: float) -> NDArray[np.int64]:
    """Of finite points (N, 3). Those of one cell share a key."""
    cells = np.floor(points_m / voxel_m).astype(np.int64) & ((1 << _AXIS_BITS) - 1)
    return np.asarray(cells @ (1 << _AXIS_BITS * np.arange(3)))


class VoxelFilter:
    """Passes the first point of each cell. It remembers eight bytes a cell."""

    def __init__(self, voxel_m: float) -> None:
        self._voxel_m = voxel_m
        # Sorted, and each under half the one before, so that no call sorts them all again.
        self._runs: list[NDArray[np.int64]] = []

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def new(self, points_m: Points) -> Points:
        """Of finite points (N, 3)."""
        keys, firsts = np.unique(voxel_keys(points_m, self._voxel_m), return_index=True)
        for run in self._runs:
            is_new = run.take(np.searchsorted(run, keys), mode="clip") != keys
            keys, firsts = keys[is_new], firsts[is_new]
        if len(keys):
            while self._runs and len(self._runs[-1]) <= 2 * len(keys):
                keys = np.sort(np.concatenate([self._runs.pop(), keys]), kind="stable")
            self._runs.append(keys)
        return points_m[firsts]
