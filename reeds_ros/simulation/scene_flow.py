"""How the points of a lidar's sweep have moved by the next sweep."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.poses import inverse
from reeds_ros.geometry.trajectory import nearest
from reeds_ros.geometry.voxels import moved
from reeds_ros.log import Run
from reeds_ros.simulation.logbook import LABELLED_BY
from reeds_ros.simulation.motion import Course, Site
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points
from reeds_ros.truth.records import POINT_FLOW, MapKind, MapTruth

BYTES_PER_S = 2_000_000
MOVING_M = 0.05  # As in Argoverse.

_SECOND_NS = 10**9
_NOISE_M = 0.15  # No other body comes this near a vessel's cylinder.
_WATER_M = 0.02
_KNOT_S = 0.001


def maps(
    scene: Scene, sweeps: Run, topic: str, start_ns: int, base_from_lidar: Points
) -> list[MapTruth]:
    """Into the sweep that is nearest to each whole second. `sweeps` must stay open for `load`."""
    stamps_ns = np.fromiter(sweeps.stamps(topic), np.int64)
    seconds_ns = np.arange(start_ns, stamps_ns.max(initial=0) + _SECOND_NS, _SECOND_NS)
    ends = nearest(stamps_ns, seconds_ns, _SECOND_NS // 20) if len(stamps_ns) else seconds_ns
    if not len(ends := ends[ends > 0]):
        return []
    from_ns, to_ns = stamps_ns[ends - 1], stamps_ns[ends]

    def load(number: int) -> NDArray[np.void]:
        first_ns, second_ns = int(from_ns[number]), int(to_ns[number])
        ((_, points),) = sweeps.clouds(topic, first_ns, first_ns)
        start_s, step_s = (first_ns - start_ns) / 1e9, (second_ns - first_ns) / 1e9
        return _flow(scene, base_from_lidar, points, start_s, step_s)

    return [MapTruth(MapKind.SCENE_FLOW, topic, to_ns, load, LABELLED_BY, from_ns)]


def _flow(
    scene: Scene, base_from_lidar: Points, points: NDArray[np.void], start_s: float, step_s: float
) -> NDArray[np.void]:
    """A point is in the lidar's frame at its own time, and it ends in that frame `step_s` later."""
    first_m = np.column_stack([points[axis] for axis in "xyz"]).astype(np.float64)
    # Over half a knot, no motion changes by enough to show in the flow.
    knots, knot = np.unique(np.rint(points["time"] / _KNOT_S), return_inverse=True)
    times_s = start_s + knots.astype(np.float64) * _KNOT_S
    before, after = (each @ base_from_lidar for each in _poses(scene.boat, times_s, step_s))
    was_m = moved(first_m, before[knot])
    is_m = was_m.copy()

    rows = np.zeros(len(points), POINT_FLOW)
    is_water = np.abs(was_m[:, 2]) < _WATER_M
    for vessel in (body for body in scene.bodies if body.class_name):
        before, later = _poses(vessel.motion, times_s, step_s)
        off_m = np.hypot(*(was_m[:, :2] - before[knot, :2, 3]).T)
        own = np.flatnonzero((off_m < vessel.radius_m + _NOISE_M) & ~is_water)
        is_m[own] = moved(was_m[own], (later @ inverse(before))[knot[own]])
        rows["foreground"][own] = True
    rows["moving"] = np.linalg.norm(is_m - was_m, axis=1) >= MOVING_M
    rows["flow_m"] = moved(is_m, inverse(after)[knot]) - first_m
    rows["flow_m"][is_water] = np.nan
    return rows


def _poses(motion: Course | Site, times_s: Points, step_s: float) -> Sequence[Points]:
    assert isinstance(motion, Course)
    return motion.world_from_body(times_s), motion.world_from_body(times_s + step_s)
