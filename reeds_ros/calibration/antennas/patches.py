"""A sweep, boiled down to the flat patches that it shows."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.increments import Floats

PATCH = np.dtype([("time_s", "f8"), ("centre_m", "f8", 3), ("normal", "f8", 3)])
Patches = NDArray[np.void]
FIELDS = ("x", "y", "z", "time")

_CELL_M = 2.0
_RANGE_M = (4.0, 250.0)  # What is nearer may be the boat.
_LEAST_POINTS = 10
_MOST_THICKNESS_M, _LEAST_WIDTH_M = 0.03, 0.15
# One beam's trace round a corner is flat too, in a plane through the lidar.
_LEAST_FACING = 0.15
_WATER_RANGE_M, _LEVEL = 40.0, 0.9
_MOST_PATCHES = 1000


@dataclass(frozen=True, eq=False)
class Sweep:
    """`time_s` is its middle. A patch is in the lidar's frame at the patch's own time."""

    time_s: float
    patches: Patches


def sweep_of(points: NDArray[np.void], stamp_s: float, up: Floats) -> Sweep:
    """`up` is roughly so, in the lidar's frame. A point's `time` counts from the stamp.

    A patch is scanned within milliseconds, so it is flat however the boat moves.
    """
    points = points.ravel()
    rows = np.array([points[name] for name in FIELDS], np.float64)
    ranges_m = np.sqrt(np.einsum("in,in->n", rows[:3], rows[:3]))
    rows = rows[:, (ranges_m > _RANGE_M[0]) & (ranges_m < _RANGE_M[1]) & (np.abs(rows[3]) < 1)]
    if not rows.size:
        return Sweep(stamp_s, np.zeros(0, PATCH))
    middle_s = float(rows[3].min() + rows[3].max()) / 2
    patches = _flat_cells(rows, middle_s)
    patches["time_s"] += stamp_s
    # Water answers only from near, and moves with the boat's own waves.
    is_near = np.linalg.norm(patches["centre_m"], axis=1) < _WATER_RANGE_M
    patches = patches[~(is_near & (patches["normal"] @ up > _LEVEL))]
    chosen = np.random.default_rng(0).permutation(len(patches))[:_MOST_PATCHES]
    return Sweep(stamp_s + middle_s, patches[chosen])


def moved(patches: Patches, turns: Rotation, shifts_m: Floats) -> Patches:
    """By one motion, or by one for each."""
    result = patches.copy()
    result["centre_m"] = turns.apply(patches["centre_m"]) + shifts_m
    result["normal"] = turns.apply(patches["normal"])
    return result


def _flat_cells(rows: Floats, middle_s: float) -> Patches:
    """`rows` are x, y, z and time. The normals face the lidar."""
    x, y, z = np.floor(rows[:3] / _CELL_M).astype(np.int64)
    # Where the sweep ends as it began, a cell is seen twice.
    keys = (((x << 10) + y << 10) + z << 1) + (rows[3] > middle_s)
    _, cells, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_full = counts >= _LEAST_POINTS

    def means(values: Floats) -> Floats:
        return np.asarray(np.bincount(cells, values)[is_full] / counts[is_full])

    patches = np.zeros(is_full.sum(), PATCH)
    patches["time_s"] = means(rows[3])
    patches["centre_m"] = centres_m = np.column_stack([means(row) for row in rows[:3]])
    scatter = np.empty((len(patches), 3, 3))
    for i, j in combinations_with_replacement(range(3), 2):
        scatter[:, j, i] = means(rows[i] * rows[j]) - centres_m[:, i] * centres_m[:, j]
    variances, axes = np.linalg.eigh(scatter, UPLO="L")
    facing = -np.einsum("ni,ni->n", axes[:, :, 0], centres_m) / np.linalg.norm(centres_m, axis=1)
    patches["normal"] = axes[:, :, 0] * np.sign(facing)[:, None]
    is_flat = (variances[:, 0] < _MOST_THICKNESS_M**2) & (variances[:, 1] > _LEAST_WIDTH_M**2)
    return np.asarray(patches[is_flat & (np.abs(facing) > _LEAST_FACING)])
