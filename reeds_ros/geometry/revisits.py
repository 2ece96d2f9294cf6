"""Where a path comes back to a place that it has left."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from reeds_ros.geometry.poses import Poses, marks_every, path_lengths_m

# A place's radius is a share of the path's extent, so that a desk has loops as a harbour does.
RADIUS_SHARE = 0.05
RADIUS_LIMITS_M = (0.05, 5.0)
LEFT_RADII = 4

_Indexes = NDArray[np.int64]
_CANDIDATES = 48


def revisits(poses: Poses) -> tuple[_Indexes, _Indexes]:
    """The indexes of first visits, and of the returns to them.

    The path is sampled by distance, so a halt weighs no more than a passage.
    """
    extent_m = np.ptp(poses[:, :3, 3], axis=0).max()
    step_m = np.median(np.diff(path_lengths_m(poses)))  # A radar's poses are tens of metres apart.
    radius_m = float(max(np.clip(RADIUS_SHARE * extent_m, *RADIUS_LIMITS_M), step_m))
    marks = marks_every(radius_m / 2, poses)
    marks_m = poses[marks, :3, 3]
    # One mark for each cell, so that the thousandth lap costs no more than the second.
    places = np.sort(np.unique(np.floor(marks_m / (radius_m / 2)), axis=0, return_index=True)[1])
    left_at = np.append(_departures(marks_m, places, LEFT_RADII * radius_m), len(marks))
    _, near = KDTree(marks_m[places]).query(marks_m, _CANDIDATES, distance_upper_bound=radius_m)
    was_left = left_at[near] < np.arange(len(marks))[:, np.newaxis]
    returns = np.flatnonzero(was_left.any(axis=1))
    return marks[places[np.asarray(near)[returns, was_left[returns].argmax(1)]]], marks[returns]


def _departures(marks_m: NDArray[np.float64], places: _Indexes, away_m: float) -> _Indexes:
    """For each place, the first later mark that is that far from it, or the count of marks."""
    found, staying = places.copy(), np.arange(len(places))
    while len(staying):
        found[staying] += 1
        staying = staying[found[staying] < len(marks_m)]
        offsets_m = marks_m[found[staying]] - marks_m[places[staying]]
        staying = staying[np.linalg.norm(offsets_m, axis=1) < away_m]
    return found
