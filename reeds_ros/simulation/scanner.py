"""Casts the beams of a spinning sensor into the moving scene, millions a second.

A firing's upright plane cuts each face in a line, which tells what every elevation in that plane
sees. A beam lies between two such planes, so it is tried against two faces instead of thousands.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.surfaces import Faces, Floats, Surfaces

_Numbers = NDArray[np.intp]
_NOTHING = np.iinfo(np.int16).max
_POSE_STEP_S = 0.005  # In between, the boat is within a microradian of a straight line.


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

    def locate(self, faces: Faces, which: _Numbers, planes: _Numbers) -> Floats:
        """The corners of the faces `which`, each in the head's frame at its entry of `planes`."""
        moved_m = faces.velocities_m_s.take(which, 1)[:, np.newaxis] * self.times_s[planes]
        offsets_m = faces.corners_m.take(which, 2)
        offsets_m += moved_m - self.origins_m.take(planes, 1)
        return np.asarray(np.einsum("ij...,j...->i...", self.axes.take(planes, 2), offsets_m))


class Scanner:
    def __init__(self, scene: Scene, base_from_device: Points, head: Head) -> None:
        self._boat = scene.boat
        self._base_from_device = base_from_device
        self._surfaces = Surfaces(scene)
        self._head = head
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
        faces = self._surfaces.facing(middle_s, eye_m, range_m)
        seen = sliding_window_view(self._first_faces(faces, planes), count, axis=1)
        before, after = seen[self._rows, self._shifts], seen[self._rows, self._shifts + 1]

        own = np.s_[..., margin:-margin]
        planes = _Planes(planes.axes[own], planes.origins_m[own], planes.times_s[own])
        directions = np.einsum("jb,jin->ibn", self._beams, planes.axes)
        heights_m = planes.origins_m[2] + np.outer(self._lift_m, planes.axes[2, 2])
        with np.errstate(divide="ignore", invalid="ignore"):
            flat_m = -heights_m / directions[2]
        echoes = Echoes(np.where(flat_m > 0, flat_m, np.inf), np.zeros_like(flat_m))
        nearer, further = np.minimum(before, after).ravel(), np.maximum(before, after).ravel()
        rays = np.flatnonzero(nearer != _NOTHING)
        missed = self._hit(faces, planes, directions, rays, nearer[rays], echoes)
        rays = missed[(further[missed] != _NOTHING) & (further[missed] != nearer[missed])]
        self._hit(faces, planes, directions, rays, further[rays], echoes)
        # A beam that slips past both faces grazes an edge. What lies behind that is not known.
        lost = missed[(further[missed] != _NOTHING) & (echoes.strength.flat[missed] == 0)]
        echoes.range_m.flat[lost] = np.inf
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
        """(elevations, planes): the number of the face that is seen."""
        count = len(planes.times_s)
        which, plane = _spread(*self._spans(faces, planes))
        x, y, z = planes.locate(faces, which, plane[np.newaxis])
        next_x, next_y, next_z = (np.roll(each, -1, axis=0) for each in (x, y, z))
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = (z * next_y - next_z * y) / (x * next_y - next_x * y)
        slopes[(y > 0) == (next_y > 0)] = np.nan
        low, high = (np.searchsorted(self._slopes, f.reduce(slopes)) for f in (np.fmin, np.fmax))
        normals = faces.normals.take(which, 1)
        offsets_m = planes.origins_m.take(plane, 1) - faces.corners_m[:, 0].take(which, 1)
        cut, row = _spread(low, np.where(np.einsum("in,in->n", normals, offsets_m) > 0, high, 0))
        first = np.full((len(self._slopes), count), _NOTHING, np.int16)
        np.minimum.at(first.ravel(), row * count + plane[cut], which.astype(np.int16)[cut])
        return first

    def _spans(self, faces: Faces, planes: _Planes) -> tuple[_Numbers, _Numbers]:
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

    def _hit(
        self,
        faces: Faces,
        planes: _Planes,
        directions: Floats,
        rays: _Numbers,
        which: NDArray[np.int16],
        echoes: Echoes,
    ) -> _Numbers:
        """Tries each ray against one face, notes the hits in `echoes`, and returns the misses."""
        face = which.astype(np.intp)
        beam = rays // len(planes.times_s)
        plane = rays - beam * len(planes.times_s)
        along = directions.reshape(3, -1).take(rays, 1)
        points_m = planes.origins_m.take(plane, 1) - faces.corners_m[:, 0].take(face, 1)
        points_m += planes.axes[2].take(plane, 1) * self._lift_m[beam]
        points_m -= faces.velocities_m_s.take(face, 1) * planes.times_s[plane]
        normals = faces.normals.take(face, 1)
        cosines = np.maximum(-np.einsum("in,in->n", normals, along), np.float32(1e-6))
        ranges_m = np.einsum("in,in->n", normals, points_m) / cosines
        points_m += along * ranges_m

        corners_m = faces.corners_m - faces.corners_m[:, :1]
        inward = np.cross(faces.normals[:, None], np.roll(corners_m, -1, 1) - corners_m, axis=0)
        borders = np.einsum("ien,ien->en", inward, corners_m).take(face, 1)
        inside = (np.einsum("ien,in->en", inward.take(face, 2), points_m) >= borders).all(0)
        seen = inside & (ranges_m > 0) & (ranges_m < echoes.range_m.take(rays))
        echoes.range_m.put(rays[seen], ranges_m[seen])
        echoes.strength.put(rays[seen], (faces.tones[face] * (0.3 + 0.7 * cosines))[seen])
        return rays[~inside]


def _spread(starts: _Numbers, ends: _Numbers) -> tuple[_Numbers, _Numbers]:
    """Every number of every range, after the index of its range."""
    lengths = np.maximum(ends - starts, 0)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts + lengths - np.cumsum(lengths))[owners]
