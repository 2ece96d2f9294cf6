"""Tells what stands still, by asking sweeps of other times what they found in its place.

A sweep that saw through a point's place shows that something has moved. A hull that slides along
its own length leaves only its ends so, and therefore the verdict spreads over all that is joined.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from reeds_ros.geometry.poses import inverse
from reeds_ros.geometry.voxels import Points, moved, voxel_keys
from reeds_ros.log.placed_sweeps import Flags, Floats, Indexes, Sweep, polar

VOXEL_M = 0.2

_COLUMNS = 900
# Silence means empty space only this near a return: elsewhere, packets may have been lost.
_HEARD_COLUMNS = 5
_SAME_M, _SAME_SHARE = 0.3, 0.01
_BLOCK_M = 0.6
_MOVED_SHARE, _LEAST_MOVED = 0.04, 3
# What moves against something large, as a car on a quay does, takes this much of it along.
_BESIDE_M = 2.0
# What is this short, reaches this near the water, and has this much room around it, floats.
_LONGEST_AFLOAT_M, _WET_M, _CLEAR_M = 20.0, 0.5, 1.5


class Witness:
    """A sweep as a picture of ranges, with a row for each beam.

    A lidar's witnesses share `ever_heard`, which starts as `nothing_heard()`. In a direction from
    which no return ever came, the lidar may be blind.
    """

    def __init__(self, sweep: Sweep, ever_heard: Flags) -> None:
        (azimuths_rad, _, ranges_m), (self._elevations_rad, rows) = sweep.polar, sweep.beams
        columns, self._ever_heard = _columns(azimuths_rad), ever_heard
        ever_heard[columns] = True
        self._ranges_m = np.full((len(self._elevations_rad), _COLUMNS), np.inf)
        np.minimum.at(self._ranges_m.ravel(), rows * _COLUMNS + columns, ranges_m)
        self._reach_m, self._lidar_from_world = ranges_m.max(), inverse(sweep.world_from_lidar)
        earliest, latest = np.full(_COLUMNS, len(sweep.times_ns)), np.full(_COLUMNS, -1)
        np.minimum.at(earliest, columns, sweep.slices)
        np.maximum.at(latest, columns, sweep.slices)
        # When each column, or one near it, was swept. Where a sweep's ends meet, that was twice.
        self._earliest = minimum_filter1d(earliest, 2 * _HEARD_COLUMNS + 1, mode="wrap")
        self._latest = maximum_filter1d(latest, 2 * _HEARD_COLUMNS + 1, mode="wrap")

    def testimony(self, points_m: Points) -> tuple[Flags, Flags]:
        """Of points in the world: whether it found a surface there, and whether it saw through."""
        x, y, _ = moved(points_m, self._lidar_from_world[len(self._lidar_from_world) // 2]).T
        columns = _columns(np.arctan2(y, x))
        found, through = np.zeros((2, len(points_m)), np.bool_)
        asked = np.flatnonzero(self._latest[columns] >= 0)
        found[asked], through[asked] = self._at(points_m[asked], self._earliest[columns[asked]])
        asked = asked[~found[asked]]
        found[asked], again = self._at(points_m[asked], self._latest[columns[asked]])
        through[asked] &= again
        return found, through

    def _at(self, points_m: Points, slices: Indexes) -> tuple[Flags, Flags]:
        then = self._lidar_from_world.take(slices, axis=0)
        azimuths_rad, elevations_rad, ranges_m = polar(moved(points_m, then))
        columns, above = _columns(azimuths_rad), self._elevations_rad.searchsorted(elevations_rad)
        last = len(self._elevations_rad) - 1
        around_m = np.array(
            [
                self._ranges_m.take(rows.clip(0, last) * _COLUMNS + (columns + step) % _COLUMNS)
                for rows in (above - 1, above)
                for step in (-1, 0, 1)
            ]
        )
        beyond_m, same_m = around_m - ranges_m, _SAME_M + _SAME_SHARE * ranges_m
        looked = (above > 0) & (above <= last) & (ranges_m < self._reach_m)
        through = looked & self._ever_heard[columns] & (beyond_m.min(axis=0) > same_m)
        return np.abs(beyond_m).min(axis=0) < same_m, through


def nothing_heard() -> Flags:
    return np.zeros(_COLUMNS, np.bool_)


def stand_still(
    points_m: Points, heights_m: Floats, boat_m: Floats, witnesses: Iterable[Witness]
) -> Flags:
    """False for what moves or floats, and for what no witness found again, such as spray.

    Heights are above the lowest that a point can be. `boat_m` is where they were seen from.
    """
    if not len(points_m):
        return np.zeros(0, np.bool_)
    firsts, voxels = _cells(points_m, VOXEL_M)
    asked_m = points_m[firsts]
    found, through = np.zeros((2, len(firsts)), np.bool_)
    for witness in witnesses:
        own_found, own_through = witness.testimony(asked_m)
        found, through = found | own_found, through | own_through
    is_loose = _joined_to_motion(asked_m, through) | _afloat(asked_m, heights_m[firsts], boat_m)
    return (found & ~through & ~is_loose)[voxels]


def _joined_to_motion(points_m: Points, through: Flags) -> Flags:
    firsts, blocks = _cells(points_m, _BLOCK_M)
    places = np.floor(points_m[firsts] / _BLOCK_M)
    bodies = _bodies(places)[blocks]
    is_joined = _has_moved(bodies, through, _MOVED_SHARE)[bodies]
    if len(left := places[_has_moved(blocks, through & ~is_joined, 0.5)]):
        gaps = KDTree(left).query(places, distance_upper_bound=_BESIDE_M / _BLOCK_M)[0]
        is_joined |= np.isfinite(gaps)[blocks]
    return np.asarray(is_joined)


def _afloat(points_m: Points, heights_m: Floats, boat_m: Floats) -> Flags:
    """A boat at its buoy sways too little for a witness to tell, but by several pixels."""
    plan_m = points_m * (1, 1, 0)
    firsts, cells = _cells(plan_m, _CLEAR_M)
    places = np.floor(plan_m[firsts] / _CLEAR_M)
    bodies = _bodies(places)
    lows, highs = np.full((2, bodies.max() + 1, 3), np.inf) * [[[1]], [[-1]]]
    np.minimum.at(lows, bodies, places)
    np.maximum.at(highs, bodies, places)
    bodies, is_wet = bodies[cells], heights_m < _WET_M
    is_small = (np.linalg.norm(highs - lows, axis=1) * _CLEAR_M < _LONGEST_AFLOAT_M)[bodies]
    # What stands low behind a shore is on land.
    azimuths_rad, _, ranges_m = polar(plan_m - boat_m * (1, 1, 0))
    columns, shore_m = _columns(azimuths_rad), np.full(_COLUMNS, np.inf)
    np.minimum.at(shore_m, columns[is_wet & ~is_small], ranges_m[is_wet & ~is_small])
    is_offshore = ranges_m < minimum_filter1d(shore_m, 3, mode="wrap")[columns]
    return np.asarray(is_small & (np.bincount(bodies, is_wet & is_offshore) > 0)[bodies])


def _bodies(places: Points) -> Indexes:
    """Numbers the groups of cells that touch, if only at a corner."""
    pairs = KDTree(places).query_pairs(1.8, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(places),) * 2)
    return np.asarray(connected_components(links, directed=False)[1])


def _has_moved(groups: Indexes, through: Flags, share: float) -> Flags:
    counts = np.bincount(groups, through)
    return np.asarray((counts >= _LEAST_MOVED) & (counts > share * np.bincount(groups)))


def _cells(points_m: Points, side_m: float) -> tuple[Indexes, Indexes]:
    """The first point of each cell, and each point's cell."""
    return np.unique(voxel_keys(points_m, side_m), return_index=True, return_inverse=True)[1:]


def _columns(azimuths_rad: Points) -> Indexes:
    return np.floor(azimuths_rad * (_COLUMNS / math.tau)).astype(np.intp) % _COLUMNS
