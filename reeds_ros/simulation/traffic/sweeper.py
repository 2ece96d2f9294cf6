"""The lidar's sweeps of the harbour.

A ship lies along a quay, so the two have no order from near to far, which `Scanner` needs.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.simulation.instruments.lidar import MAX_RANGE_M, alpha_prime
from reeds_ros.simulation.motion import Course
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.traffic.harbour import Harbour, Thing

TURN_S = 0.1
MOUNT_M = np.array([0.5, 0.0, 3.8])
POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "time")] + [("ring", "<u2")])

_FIRINGS = 1800
_RANGE_NOISE_M = 0.03
_SPRAY_SHARE = 0.001
_WAVES_M, _WAKE_M = 0.12, 0.3
_NOTHING = -1


@dataclass(frozen=True, eq=False)
class Turn:
    """`points` has the dtype POINT. `hits` counts those on each of the harbour's vessels."""

    points: NDArray[np.void]
    hits: NDArray[np.intp]


class Sweeper:
    def __init__(self, harbour: Harbour) -> None:
        self._harbour = harbour
        self._things = (*harbour.vessels, *harbour.shore)
        self._radii_m = np.array([np.hypot(*t.corners_m[:, :2].T).max() for t in self._things])
        self._elevations_rad = np.sort(alpha_prime().elevations_rad)
        self._after_s = np.arange(_FIRINGS) * TURN_S / _FIRINGS
        level = np.outer(
            np.exp(-1j * self._after_s * math.tau / TURN_S), np.cos(self._elevations_rad)
        )
        up = np.broadcast_to(np.sin(self._elevations_rad), level.shape)
        self._beams = np.stack([level.real, level.imag, up], axis=2)

    def turn(self, second: int) -> Turn:
        """That which has its middle at the second. Arrays are (firings, beams) on the way."""
        rng = np.random.default_rng([self._harbour.seed, 21, second])
        poses = self._harbour.boat.world_from_body(second - TURN_S / 2 + self._after_s)
        eyes_m = poses[:, :3, :3] @ MOUNT_M + poses[:, :3, 3]
        rays = self._beams @ poses[:, :3, :3].transpose(0, 2, 1)
        with np.errstate(divide="ignore"):
            water_m = np.where(rays[..., 2] < 0, -eyes_m[:, 2:] / rays[..., 2], np.inf)
        ranges_m, owners = water_m.copy(), np.full(water_m.shape, _NOTHING)
        places_m = np.array([thing.motion.position_m(second) for thing in self._things])
        apart_m = np.linalg.norm(places_m - eyes_m[0], axis=1) - self._radii_m
        near = np.flatnonzero(apart_m < MAX_RANGE_M).tolist()
        for number in near:
            self._cast(number, second, eyes_m, rays, ranges_m, owners)

        # Dark paint and flat angles lose echoes, the more so the further.
        solid = owners != _NOTHING
        heard = solid & (rng.random(solid.shape) > 0.05 + 0.45 * (ranges_m / MAX_RANGE_M) ** 2)
        hits = np.bincount(owners[heard & (ranges_m < MAX_RANGE_M)], minlength=len(self._things))
        wet = ~solid & (water_m < 150)
        splashes_m = eyes_m[np.nonzero(wet)[0]] + rays[wet] * water_m[wet, np.newaxis]
        moving = [self._things[number] for number in near]
        foam = self._in_wakes(second, splashes_m, moving)
        heard[wet] = rng.random(len(foam)) < np.where(foam, 0.6, 0.25 * np.exp(-water_m[wet] / 25))
        lifts_m = np.abs(rng.normal(0, np.where(foam, _WAKE_M, _WAVES_M)))
        ranges_m[wet] *= 1 - lifts_m / MOUNT_M[2]
        spray = rng.random(solid.shape) < _SPRAY_SHARE
        ranges_m[spray] = rng.uniform(0.1, 1, spray.sum()) * ranges_m[spray].clip(max=40)

        firings, rings = np.nonzero((heard | spray) & (ranges_m < MAX_RANGE_M))
        noisy_m = ranges_m[firings, rings] + rng.normal(0, _RANGE_NOISE_M, len(rings))
        points = np.zeros(len(rings), POINT)
        points["x"], points["y"], points["z"] = self._beams[firings, rings].T * noisy_m
        points["time"], points["ring"] = self._after_s[firings], rings
        return Turn(points, hits[: len(self._harbour.vessels)])

    def _cast(
        self,
        number: int,
        second: int,
        eyes_m: Points,
        rays: Points,
        ranges_m: Points,
        owners: NDArray[np.int64],
    ) -> None:
        """Shortens the rays that meet one thing, which moves on during the turn."""
        thing = self._things[number]
        pose, later = thing.motion.world_from_body(second), thing.motion.position_m(second + TURN_S)
        moved_m = np.outer(self._after_s / TURN_S - 0.5, np.array(later) - pose[:3, 3])
        starts_m = (eyes_m - moved_m - pose[:3, 3]) @ pose[:3, :3]
        ahead = rays[:, rays.shape[1] // 2] @ pose[:3, :3]
        for corners_m, planes in zip(thing.solids_m, thing.planes, strict=True):
            firings = _facing(corners_m, starts_m[_FIRINGS // 2], ahead)
            along = rays[firings] @ pose[:3, :3]
            lowest, highest = _slopes(corners_m, starts_m[_FIRINGS // 2])
            rows, beams = np.nonzero((along[..., 2] > lowest) & (along[..., 2] < highest))
            depths_m = -(planes[:, :3] @ starts_m[firings].T + planes[:, 3:])[:, rows]
            cosines = planes[:, :3] @ along[rows, beams].T
            with np.errstate(divide="ignore", invalid="ignore"):
                crossings_m = depths_m / cosines
            enters_m = np.where(cosines < 0, crossings_m, 0).max(0)
            leaves_m = np.where(cosines < 0, np.inf, crossings_m).min(0)
            met = (enters_m < leaves_m) & (enters_m < ranges_m[firings[rows], beams])
            ranges_m[firings[rows[met]], beams[met]] = enters_m[met]
            owners[firings[rows[met]], beams[met]] = number

    def _in_wakes(self, second: int, places_m: Points, things: list[Thing]) -> NDArray[np.bool_]:
        trailing = [(self._harbour.boat, 13.0, 4.0)] + [
            (thing.motion, float(thing.size_m[0]), float(thing.size_m[1]))
            for thing in things
            if isinstance(thing.motion, Course) and thing.motion.speed_m_s
        ]
        foam = np.zeros(len(places_m), np.bool_)
        for course, length_m, beam_m in trailing:
            pose = course.world_from_body(second)
            x_m, y_m = ((places_m - pose[:3, 3]) @ pose[:3, :2]).T
            astern_m = -x_m - length_m / 2
            within = (astern_m > 0) & (astern_m < 6 * abs(course.speed_m_s))
            foam |= within & (np.abs(y_m) < beam_m / 2 + 0.1 * astern_m)
        return foam


def _facing(corners_m: Points, eye_m: Points, ahead: Points) -> NDArray[np.intp]:
    """The firings that may meet a solid, with a margin for the roll of both."""
    offsets_m = (corners_m - eye_m) @ (1, 1j, 0)
    corners_rad = np.angle(offsets_m / offsets_m.mean())
    firings_rad = np.angle(ahead @ (1, 1j, 0) / offsets_m.mean())
    margin_rad = 0.03 + 1 / np.abs(offsets_m).min()
    after = firings_rad > corners_rad.min() - margin_rad
    return np.flatnonzero(after & (firings_rad < corners_rad.max() + margin_rad))


def _slopes(corners_m: Points, eye_m: Points) -> tuple[float, float]:
    """Bounds on the z of the unit rays that meet a solid."""
    low_m, high_m = corners_m.min(0) - eye_m, corners_m.max(0) - eye_m
    nearest_m = max(float(np.hypot(*np.maximum(low_m, -high_m)[:2].clip(min=0))) - 1, 0.1)
    return (min(low_m[2], 0) - 0.3) / nearest_m, (max(high_m[2], 0) + 0.3) / nearest_m
