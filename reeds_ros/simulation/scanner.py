"""Casts the beams of a spinning sensor into the moving scene, millions a second.

A firing's upright plane cuts each face in a line, which tells what every elevation in that plane
sees. A beam lies between two such planes, so it is tried against two faces instead of thousands.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.surfaces import Faces, Floats, Numbers, Surfaces, pick, spread

_BEAMS_AT_ONCE = 16  # Few enough to stay in the cache between passes.
_POSE_STEP_S = 0.005  # In between, the boat is within a microradian of a straight line.

# Is told each echo's time, the number of its body, and its place in the world (3, N).
Witness = Callable[[Points, Numbers, Floats], None]


@dataclass(frozen=True, eq=False)
class Head:
    """Spins clockwise about z, and fires all its beams every `step_rad` and `step_s`.

    Each beam points `ahead_rad` further round, and starts `lift_m` up the axis.
    """

    step_rad: float
    step_s: float
    elevations_rad: Points
    ahead_rad: Points
    lift_m: Points


@dataclass(frozen=True, eq=False)
class Echoes:
    """(beams, firings). The range is infinite for the sky.

    The strength is from 0 to about 1, and exactly 0 for all but solids: so for water and flat land.
    """

    range_m: Floats
    strength: Floats


@dataclass(frozen=True, eq=False)
class _Planes:
    """`axes` (3, 3, N) holds the head's x, y and z at each firing. Times are from the middle."""

    axes: Floats
    origins_m: Floats
    times_s: Floats

    def locate(self, faces: Faces, which: Numbers, planes: Numbers) -> Floats:
        """The corners of the faces `which`, each in the head's frame at its entry of `planes`."""
        moved_m = pick(faces.velocities_m_s, which)[:, np.newaxis] * self.times_s[planes]
        offsets_m = pick(faces.corners_m, which)
        offsets_m += moved_m - pick(self.origins_m, planes)
        return np.asarray(np.einsum("ij...,j...->i...", pick(self.axes, planes), offsets_m))


class Scanner:
    def __init__(
        self, scene: Scene, base_from_device: Points, head: Head, witness: Witness | None = None
    ) -> None:
        # Once a block this large is freed, malloc keeps smaller ones instead of mapping them anew.
        np.empty(30 << 20, np.uint8)
        self._boat = scene.boat
        self._base_from_device = base_from_device
        self._surfaces = Surfaces(scene)
        self._head = head
        self._witness = witness
        self._slopes = np.sort(np.tan(head.elevations_rad)).astype(np.float32)
        self._rows = np.argsort(np.argsort(head.elevations_rad))
        shifts = np.floor(head.ahead_rad / head.step_rad).astype(np.intp)
        self._margin = int(np.abs(shifts).max()) + 1
        self._shifts = shifts + self._margin
        level = np.cos(head.elevations_rad) * np.exp(-1j * head.ahead_rad)
        self._beams = np.array([level.real, level.imag, np.sin(head.elevations_rad)], np.float32)
        self._lift_m = head.lift_m.astype(np.float32)

    def scan(self, start_s: float, azimuths_rad: Points, range_m: float) -> Echoes:
        """Firings over half a turn at most. Solids beyond `range_m` may be missed."""
        count, margin = len(azimuths_rad), self._margin
        middle_s = start_s + count // 2 * self._head.step_s
        planes = self._planes(middle_s, azimuths_rad)
        eye_m = planes.origins_m[:, margin + count // 2].astype(np.float64)
        wedge = np.array([-planes.axes[1, :, 0], planes.axes[1, :, -1]], np.float64)
        faces = self._surfaces.facing(middle_s, eye_m, wedge, range_m)
        seen = sliding_window_view(self._first_faces(faces, planes), count, axis=1)
        before, after = seen[self._rows, self._shifts], seen[self._rows, self._shifts + 1]

        own = np.s_[..., margin:-margin]
        planes = _Planes(planes.axes[own], planes.origins_m[own], planes.times_s[own])
        directions = np.einsum("jb,jin->ibn", self._beams, planes.axes)
        which, doubtful = np.minimum(before, after), np.flatnonzero(before != after)
        further = np.maximum(before.take(doubtful), after.take(doubtful))
        missed = self._misses(faces, planes, directions, doubtful, which.take(doubtful))
        doubtful, further = doubtful[missed], further[missed]
        which.ravel()[doubtful] = further
        echoes = self._echoes(faces, planes, directions, which)
        # A beam that slips past both faces grazes an edge, and what lies behind that is not known.
        solid = further < len(faces.tones)
        doubtful, further = doubtful[solid], further[solid]
        lost = doubtful[self._misses(faces, planes, directions, doubtful, further)]
        echoes.range_m.ravel()[lost], echoes.strength.ravel()[lost] = np.inf, 0
        if self._witness:
            rays = np.flatnonzero((echoes.strength > 0) & (echoes.range_m < range_m))
            beam, plane = np.divmod(rays, count)
            points_m = pick(directions.reshape(3, -1), rays) * echoes.range_m.take(rays)
            points_m += pick(planes.origins_m, plane)
            points_m += pick(planes.axes[2], plane) * self._lift_m[beam]
            bodies = self._surfaces.owners[faces.numbers][which.take(rays)]
            self._witness(middle_s + planes.times_s[plane].astype(np.float64), bodies, points_m)
        return echoes

    def _planes(self, middle_s: float, azimuths_rad: Points) -> _Planes:
        beyond_rad = np.arange(1, self._margin + 1) * self._head.step_rad
        padded_rad = np.concatenate(
            [azimuths_rad[0] - beyond_rad[::-1], azimuths_rad, azimuths_rad[-1] + beyond_rad]
        )
        steps = np.arange(len(padded_rad)) - self._margin - len(azimuths_rad) // 2
        times_s = steps * self._head.step_s
        knots = math.ceil((times_s[-1] - times_s[0]) / _POSE_STEP_S) + 1
        knots_s = np.linspace(times_s[0], times_s[-1], knots)
        poses = self._boat.world_from_body(middle_s + knots_s) @ self._base_from_device
        columns = poses[:, :3].T.reshape(12, knots)
        x, y, z, origins_m = np.reshape(
            [np.interp(times_s, knots_s, each) for each in columns], (4, 3, -1)
        )
        cos, sin = np.cos(padded_rad), np.sin(padded_rad)
        axes = np.array([cos * x - sin * y, sin * x + cos * y, z], np.float32)
        return _Planes(axes, origins_m.astype(np.float32), times_s.astype(np.float32))

    def _first_faces(self, faces: Faces, planes: _Planes) -> NDArray[np.int16]:
        """(elevations, planes): the number of the face that is seen, or the count of faces."""
        count = len(planes.times_s)
        which, plane = spread(*self._spans(faces, planes))
        x, y, z = planes.locate(faces, which, plane[np.newaxis])
        next_x, next_y, next_z = (np.roll(each, -1, axis=0) for each in (x, y, z))
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = (z * next_y - next_z * y) / (x * next_y - next_x * y)
        slopes[(y > 0) == (next_y > 0)] = np.nan
        low, high = self._slopes.searchsorted([np.fmin.reduce(slopes), np.fmax.reduce(slopes)])
        normals = pick(faces.normals, which)
        offsets_m = pick(planes.origins_m, plane) - pick(faces.corners_m[:, 0], which)
        high[_dot(normals, offsets_m) <= 0] = 0
        cut, cells = spread(plane * len(self._slopes) + low, plane * len(self._slopes) + high)
        first = np.full((count, len(self._slopes)), len(faces.tones), np.int16)
        np.minimum.at(first.ravel(), cells, pick(which.astype(np.int16), cut))
        return np.ascontiguousarray(first.T)

    def _spans(self, faces: Faces, planes: _Planes) -> tuple[Numbers, Numbers]:
        """For each face, the planes that may cut it: the first, and one past the last."""
        count, which = len(planes.times_s), np.arange(len(faces.tones))
        nearest = np.full(faces.corners_m.shape[1:], count // 2)
        guesses = []
        for _ in range(2):  # The sensor moves while it turns towards a corner.
            x, y, _z = planes.locate(faces, which, nearest)
            guesses.append(nearest - np.arctan2(y, x) / self._head.step_rad)
            nearest = np.clip(guesses[-1], 0, count - 1).astype(np.intp)
        doubt = np.abs(guesses[1] - guesses[0])
        low, high = (guesses[1] - doubt).min(0), (guesses[1] + doubt).max(0) + 1
        high[np.ptp(guesses[0], axis=0) * self._head.step_rad > math.pi] = 0  # behind the sensor
        return np.clip(low, 0, count).astype(np.intp), np.clip(high, 0, count).astype(np.intp)

    def _misses(
        self,
        faces: Faces,
        planes: _Planes,
        directions: Floats,
        rays: Numbers,
        which: NDArray[np.int16],
    ) -> NDArray[np.bool_]:
        """Whether each ray passes outside an edge of its face."""
        (beam, plane), face = np.divmod(rays, len(planes.times_s)), which.astype(np.intp)
        along = pick(directions.reshape(3, -1), rays)
        starts_m = pick(planes.origins_m, plane)
        starts_m += pick(planes.axes[2], plane) * self._lift_m[beam]
        starts_m -= pick(faces.velocities_m_s, face) * planes.times_s[plane]
        x, y, z = pick(faces.corners_m, face) - starts_m[:, np.newaxis]
        # Seen along the ray, the corners must turn anticlockwise about it.
        left = along[0] * y - along[1] * x
        up = z * (along[0] ** 2 + along[1] ** 2) - along[2] * (along[0] * x + along[1] * y)
        return np.asarray((left * np.roll(up, -1, 0) > up * np.roll(left, -1, 0)).any(0))

    def _echoes(
        self, faces: Faces, planes: _Planes, directions: Floats, which: NDArray[np.int16]
    ) -> Echoes:
        """Where each ray meets the plane of its face, or else the water's."""
        offsets_m = _dot(faces.normals, faces.corners_m[:, 0])
        speeds_m_s = _dot(faces.normals, faces.velocities_m_s)
        table = np.vstack([faces.normals, offsets_m, speeds_m_s, faces.tones])
        table = np.insert(table, table.shape[1], (0, 0, 0, 1, 0, 0), axis=1)  # for no face
        echoes = Echoes(*np.empty((2, *which.shape), np.float32))
        for start in range(0, len(which), _BEAMS_AT_ONCE):
            part = np.s_[start : start + _BEAMS_AT_ONCE]
            found = pick(table, which[part].astype(np.intp))
            normals, (offsets_m, speeds_m_s, tones) = found[:3], found[3:]
            lifts_m = planes.axes[2, :, np.newaxis] * self._lift_m[part, np.newaxis]
            starts_m = planes.origins_m[:, np.newaxis] + lifts_m
            cosines = _dot(normals, directions[:, part])
            depths_m = offsets_m + speeds_m_s * planes.times_s - _dot(normals, starts_m)
            # In reciprocals, a plane that a ray never meets needs no case of its own.
            with np.errstate(divide="ignore", invalid="ignore"):
                solid = cosines / depths_m
                flat = np.fmax(-directions[2, part] / starts_m[2], 0)
                np.reciprocal(np.abs(np.fmax(solid, flat)), out=echoes.range_m[part])
            echoes.strength[part] = tones * (0.3 + 0.7 * np.abs(cosines)) * (solid > flat)
        return echoes


def _dot(first: Floats, second: Floats) -> Floats:
    """Over the first axis, which has three entries."""
    total: Floats = first[0] * second[0]
    total += first[1] * second[1]
    total += first[2] * second[2]
    return total
