"""A lidar's sweeps, with each point placed in the world at the time when it was measured."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.poses import Poses
from reeds_ros.geometry.voxels import Points, moved
from reeds_ros.log import Calibration, Run, StoredCloud
from reeds_ros.log.array_reader import LAYOUT_TYPES
from reeds_ros.log.clouds import MAX_SWEEP_NS
from reeds_ros.truth import PoseTruth

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]

# Of a sweep of 0.1 s: in half of one, a boat that turns at 20 degrees a second turns by 0.004.
_SLICES = 256
_RANGES_M = 0.1, 10_000.0
_WIDEST_GAP_RAD = math.radians(4)
_USUAL_STEP_RAD = math.radians(0.2)


@dataclass(frozen=True, eq=False)
class Mount:
    """A sensor on the body of the true poses. `offset_ns` turns its stamps into their time."""

    topic: str
    poses: PoseTruth
    body_from_sensor: Floats
    offset_ns: int

    @classmethod
    def of(cls, calibration: Calibration, poses: PoseTruth, topic: str, frame_id: str) -> Self:
        if (mount := calibration.transform(poses.frame_id, frame_id)) is None:
            raise UsageError(
                f"the calibration does not connect {frame_id!r:.60}, the frame of {topic}, with "
                f"{poses.frame_id!r:.60}; give the device a mount"
            )
        return cls(topic, poses, mount, calibration.time_offsets_ns.get(topic, 0))

    def world_from_sensor(self, stamps_ns: NDArray[np.int64]) -> Poses | None:
        """At the sensor's own stamps. None unless each has a true pose."""
        path, times_ns = self.poses.trajectory, stamps_ns + self.offset_ns
        if not covers(path, times_ns).all():
            return None
        return poses_at(path, times_ns) @ self.body_from_sensor


@dataclass(frozen=True, eq=False)
class Sweep:
    """`own_m` is in the lidar's frame. `slices` lead into `times_ns` and `world_from_lidar`.

    `rings` is None if the cloud has no such field. Times are those of the poses.
    """

    mount: Mount
    own_m: Points
    rings: Indexes | None
    slices: Indexes
    times_ns: NDArray[np.int64]
    world_from_lidar: Poses

    @cached_property
    def world_m(self) -> Points:
        return moved(self.own_m, self.world_from_lidar[:, :3].take(self.slices, axis=0))

    @cached_property
    def polar(self) -> tuple[Floats, Floats, Floats]:
        return polar(self.own_m)

    @cached_property
    def beams(self) -> tuple[Floats, Indexes]:
        """The elevations of those that had a return, rising, and each point's place among them."""
        elevations_rad = self.polar[1]
        rings = self.rings
        if rings is None:
            rings = np.rint(np.degrees(elevations_rad)).astype(np.intp) + 90
        heard = np.flatnonzero(counts := np.bincount(rings))
        means_rad = np.bincount(rings, elevations_rad)[heard] / counts[heard]
        places = np.zeros(len(counts), np.intp)
        places[heard] = np.argsort(np.argsort(means_rad))
        return np.sort(means_rad), places[rings]

    @cached_property
    def step_rad(self) -> float:
        """From one firing of a beam to its next."""
        azimuths_rad, rows = self.polar[0], self.beams[1]
        steps_rad = np.diff(np.sort(azimuths_rad[rows == np.bincount(rows, minlength=1).argmax()]))
        steps_rad = steps_rad[steps_rad > 1e-4]  # not those between two returns of one firing
        if self.rings is None or len(steps_rad) < 20:
            return _USUAL_STEP_RAD
        return float(np.median(steps_rad))

    def footprints_m(self) -> Floats:
        """(N, 2): how far a point's surface may reach unseen, sideways and up or down.

        What the highest beam meets may go on upward for ever, which is marked by infinity.
        """
        elevations_rad, rows = self.beams
        gaps_rad = np.pad(np.diff(elevations_rad), 1)
        gaps_rad = np.maximum(gaps_rad[1:], gaps_rad[:-1]).clip(max=_WIDEST_GAP_RAD)
        gaps_rad[-1 if self.mount.body_from_sensor[2, 2] > 0 else 0] = np.inf
        ranges_m = self.polar[2]
        return np.column_stack([self.step_rad * ranges_m, gaps_rad[rows] * ranges_m])


def polar(points_m: Points) -> tuple[Floats, Floats, Floats]:
    """Azimuths from x toward y, elevations toward z, and ranges."""
    x, y, z = points_m.T
    level_m2 = x * x + y * y
    return np.arctan2(y, x), np.arctan2(z, np.sqrt(level_m2)), np.sqrt(level_m2 + z * z)


def topics_of(run: Run, layout_type: str) -> list[str]:
    """Of the lidars, given POINT_CLOUD, or the radars, given RADAR_SCAN."""
    filled = (stream for stream in run.streams.values() if stream.messages)
    return sorted(each.topic for each in filled if LAYOUT_TYPES.get(each.type) == layout_type)


def read_sweeps(run: Run, mount: Mount, start_ns: int, end_ns: int) -> Iterator[Sweep]:
    """Those that start between these times of the poses, and have true poses throughout."""
    span_ns = start_ns - mount.offset_ns, end_ns - mount.offset_ns
    for cloud, points in run.clouds(mount.topic, *span_ns):
        if sweep := _placed(run, mount, cloud, points.ravel()):
            yield sweep


def _placed(run: Run, mount: Mount, cloud: StoredCloud, points: NDArray[np.void]) -> Sweep | None:
    names, place = points.dtype.names or (), f"{mount.topic} at {cloud.stamp_ns} ns"
    if not len(points):
        return None
    if not {*"xyz"} <= {*names}:
        raise DataError(run.path, "the cloud lacks one of the fields x, y and z", place=place)
    own_m = np.stack([points[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    ranges_m = np.sqrt(np.einsum("ni,ni->n", own_m, own_m))
    # Drivers mark a beam with no return by NaN or by zeros.
    kept = np.flatnonzero((ranges_m > _RANGES_M[0]) & (ranges_m < _RANGES_M[1]))
    if not len(kept):
        return None
    times_s = points["time"][kept].astype(np.float64) if "time" in names else np.zeros(len(kept))
    if not np.abs(times_s).max() <= MAX_SWEEP_NS / 1e9:
        raise DataError(run.path, "a point's time is not in seconds after the stamp", place=place)
    first_s, span_s = times_s.min(), np.ptp(times_s)
    stamps_ns = cloud.stamp_ns + (1e9 * np.linspace(first_s, first_s + span_s, _SLICES)).astype(int)
    if (poses := mount.world_from_sensor(stamps_ns)) is None:
        return None
    slices = np.rint((times_s - first_s) * ((_SLICES - 1) / (span_s or 1))).astype(np.intp)
    rings = points["ring"][kept].astype(np.uint16).astype(np.intp) if "ring" in names else None
    return Sweep(mount, own_m[kept], rings, slices, stamps_ns + mount.offset_ns, poses)
