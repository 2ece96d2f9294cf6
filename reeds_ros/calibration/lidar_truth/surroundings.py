"""What the lidars saw around one moment, sorted into the boat's own, still things and the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reeds_ros.calibration.lidar_truth.sight import Sight, is_in_picture, near_view, projected
from reeds_ros.calibration.lidar_truth.stillness import Witness, stand_still
from reeds_ros.geometry import Camera
from reeds_ros.geometry.poses import inverse
from reeds_ros.geometry.voxels import Points, moved
from reeds_ros.log.placed_sweeps import Flags, Floats, Mount, Sweep
from reeds_ros.truth import PoseTruth

# A little more than a sweep, so each side of a frame has one.
BESIDE_NS = 110_000_000

_SWELL_NS = 5 * 10**9
_EARTH_RADIUS_M = 6.371e6


@dataclass(frozen=True)
class Boat:
    """Returns within `hull_radius_m` of the upright axis of the poses' frame are the boat's own.

    Those under `water_m` above that frame's mean height are water.
    """

    hull_radius_m: float = 8.0
    water_m: float = 0.3


class Seen(NamedTuple):
    """Points in a camera's optical frame, and their raw pixels."""

    points_m: Points
    pixels_px: Floats
    is_still: Flags


class Surroundings:
    """`world_m` has neither water nor the boat's own points. There must be a sweep."""

    def __init__(self, sweeps: Sequence[Sweep], witnesses: Iterable[Witness], boat: Boat) -> None:
        up, level_m = _sea(sweeps[0].mount.poses, int(sweeps[0].times_ns[0]))
        outer, own, dry_m = [], [], level_m + boat.water_m
        for sweep in sweeps:
            body_m = moved(sweep.own_m, sweep.mount.body_from_sensor)
            is_own = body_m[:, 0] ** 2 + body_m[:, 1] ** 2 < boat.hull_radius_m**2
            is_dry = sweep.world_m @ up > dry_m
            rest = sweep.footprints_m(), sweep.times_ns[sweep.slices]
            outer.append([each[is_dry & ~is_own] for each in (sweep.world_m, *rest)])
            own.append([each[is_dry & is_own] for each in (body_m, *rest)])
        self.world_m, footprints_m, times_ns = map(np.concatenate, zip(*outer, strict=True))
        self._body_m, own_footprints_m, own_ns = map(np.concatenate, zip(*own, strict=True))
        boat_m = sweeps[len(sweeps) // 2].world_from_lidar[0, :3, 3]
        self.is_still = stand_still(self.world_m, self.world_m @ up - dry_m, boat_m, witnesses)
        # The boat's own points come last.
        self._footprints_m = np.concatenate([footprints_m, own_footprints_m])
        self._times_ns = np.concatenate([times_ns, own_ns])
        self._spans_ns = np.array([sweep.times_ns[[0, -1]] for sweep in sweeps])

    def was_swept(self, time_ns: int) -> bool:
        """Whether a sweep is near enough to tell where the things that move were."""
        starts_ns, ends_ns = self._spans_ns.T
        return bool(((starts_ns - BESIDE_NS < time_ns) & (time_ns < ends_ns + BESIDE_NS)).any())

    def seen(self, camera: Camera, mount: Mount, stamp_ns: int, pose: Floats) -> Seen:
        """`pose` is world_from_camera at the frame's stamp.

        A point that may be moving counts only if it is of the frame's own time, and the sweep on
        the other side of that time found the same surface.
        """
        camera_from_world, camera_from_body = inverse(np.array([pose, mount.body_from_sensor]))
        points_m = np.concatenate(
            [moved(self.world_m, camera_from_world), moved(self._body_m, camera_from_body)]
        )
        if not len(near := near_view(camera, points_m)):
            return Seen(np.zeros((0, 3)), np.zeros((0, 2)), np.zeros(0, np.bool_))
        points_m, after_ns = points_m[near], self._times_ns[near] - (stamp_ns + mount.offset_ns)
        is_still = np.pad(self.is_still, (0, len(self._body_m)))[near]
        is_passing = ~is_still & (np.abs(after_ns) < BESIDE_NS)
        sight = Sight(points_m, self._footprints_m[near], camera_from_body[:3, 2])
        earlier, later = (sight.is_amid(is_passing & on) for on in (after_ns < 0, after_ns >= 0))
        is_timely = earlier & later & (2 * np.abs(after_ns) < BESIDE_NS)
        counts = (is_still | is_timely) & (near < len(self.world_m))
        kept = np.flatnonzero(counts & sight.is_unhidden(is_still | is_passing))
        pixels_px = projected(camera, points_m[kept])
        inside = is_in_picture(camera, pixels_px)
        return Seen(points_m[kept[inside]], pixels_px[inside], is_still[kept[inside]])


def _sea(poses: PoseTruth, time_ns: int) -> tuple[Floats, float]:
    """Which way is up, and the body's mean height that way, which follows the tide."""
    stamps_ns = poses.trajectory.stamps_ns
    span = slice(*np.searchsorted(stamps_ns, [time_ns - _SWELL_NS, time_ns + _SWELL_NS]))
    mean = poses.trajectory.world_from_body[span].mean(axis=0)
    # In a world of unknown axes, the boat is taken to be level on average.
    up = mean[:3, 3] + (0, 0, _EARTH_RADIUS_M) if poses.origin else mean[:3, 2]
    up = up / np.linalg.norm(up)
    return up, float(mean[:3, 3] @ up)
