"""Points seen from above: which belong together, and how a rectangle lies on them."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from reeds_ros.annotation.boxes import Floats

Places = NDArray[np.complex128]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]

# A rectangle repeats itself after a quarter turn.
QUARTER_RAD = np.radians(np.arange(-45.0, 45.0))


def places_of(points_m: Floats) -> Places:
    return np.asarray(points_m[:, 0] + 1j * points_m[:, 1], np.complex128)


def pairs_of(places_m: Places) -> Floats:
    return np.column_stack([places_m.real, places_m.imag])


def cells_of(places_m: Places, cell_m: float) -> tuple[Indexes, Indexes]:
    """One point of each square that holds any, and each point's square."""
    x, y = np.floor(pairs_of(places_m) / cell_m).astype(np.int64).T
    _, firsts, cells = np.unique((x << 32) + y, return_index=True, return_inverse=True)
    return firsts, cells


def lowest(values: Floats, groups: Indexes, count: int = 0) -> Floats:
    """Of each group, and infinity for an empty one."""
    found = np.full(count or groups.max(initial=-1) + 1, np.inf)
    np.minimum.at(found, groups, values)
    return found


def joined(places_m: Places, gaps_m: Floats) -> Indexes:
    """Each point's group, which it shares with all that are nearer than its gap."""
    first, second = KDTree(pairs_of(places_m)).query_pairs(gaps_m.max(), output_type="ndarray").T
    near = np.abs(places_m[first] - places_m[second]) <= gaps_m[first]
    links = coo_array((np.ones(near.sum()), (first[near], second[near])), (len(places_m),) * 2)
    return connected_components(links, directed=False)[1].astype(np.intp)


def members(groups: Indexes) -> list[Indexes]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def nearest_of(ranges_m: Floats, bearings: Indexes) -> Indexes:
    """The nearest point at each bearing, in their order."""
    order = np.lexsort([ranges_m, bearings])
    return order[np.unique(bearings[order], return_index=True)[1]]


def squareness(places_m: Places, yaws_rad: Floats, slack_m: float) -> Floats:
    """For each yaw, about the share of the points on the sides of the rectangle round them."""
    own_m = np.outer(np.exp(-1j * yaws_rad), places_m - places_m[0])
    inside_m = np.full(own_m.shape, np.inf)
    for axis_m in (own_m.real, own_m.imag):
        inside_m = np.minimum(inside_m, axis_m - axis_m.min(1, keepdims=True))
        inside_m = np.minimum(inside_m, axis_m.max(1, keepdims=True) - axis_m)
    return np.asarray(np.mean(slack_m / (slack_m + inside_m), axis=1))


def bounds(places_m: Places, eye_m: complex, yaw_rad: float) -> Floats:
    """(2, 2): the least, then the greatest, distance from the eye along and across the yaw."""
    own_m = pairs_of((places_m - eye_m) * np.exp(-1j * yaw_rad))
    return np.array([own_m.min(0), own_m.max(0)])


def anchored(low_m: Floats, high_m: Floats, size_m: Floats) -> Floats:
    """The centre of a box on such bounds. What is not seen of it lies away from the eye."""
    unseen_m = np.maximum(size_m - (high_m - low_m), 0)
    away = (low_m > 0).astype(float) - (high_m < 0)
    return np.asarray((low_m + high_m + away * unseen_m) / 2)
