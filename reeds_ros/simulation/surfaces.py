"""The scene's faces as arrays, for sensors that treat them all at once."""

from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from reeds_ros.simulation.motion import Course
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points

Floats = NDArray[np.float32]
Numbers = NDArray[np.intp]
_Table = TypeVar("_Table", bound=np.ndarray)

# Vessels are posed at knots, a batch at a time. Between knots they are within 0.3 mm of a line.
_KNOT_S = 0.05
_KNOTS = 40
_EYE_PLAY_M = 1.0  # How far the eye and a vessel may part during a scan.


@dataclass(frozen=True, eq=False)
class Faces:
    """Nearest first: none hides one before it. The last axis counts the faces.

    `numbers` count through all the scene's faces. `corners_m` is (3, N, faces), and a face with
    fewer than N corners repeats its last.
    """

    numbers: Numbers
    corners_m: Floats
    normals: Floats
    velocities_m_s: Floats
    tones: Floats


class Surfaces:
    def __init__(self, scene: Scene) -> None:
        self._bodies = scene.bodies
        rows = [(n, t, f) for n, b in enumerate(scene.bodies) for t in b.shape for f in t.faces]
        most = max(len(face.corners_m) for _, _, face in rows)
        corners_m = np.array([f.corners_m.take(range(most), 0, mode="clip") for _, _, f in rows])
        self.owners: Numbers = np.array([number for number, _, _ in rows])  # each face's body
        self._first_faces = np.searchsorted(self.owners, range(len(scene.bodies) + 1))
        self._heights_m = np.array([(tier.bottom_m, tier.top_m) for _, tier, _ in rows])
        self._tones = np.array([face.tone for _, _, face in rows])
        self._corners_m = np.insert(corners_m, 3, 1, axis=2).transpose(0, 2, 1).copy()
        self._middles_m = self._corners_m.mean(2)
        self._normals = np.cross(*np.diff(corners_m[:, :3], axis=1).transpose(1, 0, 2))
        self._normals /= np.linalg.norm(self._normals, axis=1, keepdims=True)
        self._planes_m = np.einsum("ni,ni->n", self._normals, corners_m[:, 0])
        self._radii_m, self._reaches_m = (
            np.maximum.reduceat(np.linalg.norm(each, axis=2).max(1), self._first_faces[:-1])
            for each in (corners_m[..., :2], corners_m)
        )
        poses = np.array([body.motion.world_from_body(0.0) for body in scene.bodies])
        self._knots = np.repeat(poses[np.newaxis], _KNOTS + 1, axis=0)
        self._batch: int | None = None

    def facing(self, time_s: float, eye_m: Points, wedge: Points, range_m: float) -> Faces:
        """The faces that are turned to the eye, or nearly, of the bodies within range.

        `wedge` (2, 3) holds the inward normals of two planes near the eye, which bound the view.
        """
        poses, rates = self._poses(time_s)
        offsets_m = poses[:, :3, 3] - eye_m
        distances_m = np.hypot(offsets_m[:, 0], offsets_m[:, 1])
        in_view = (offsets_m @ wedge.T).min(1) > -self._reaches_m - _EYE_PLAY_M
        (bodies,) = np.nonzero(in_view & (distances_m - self._radii_m < range_m))
        owners, faces = spread(self._first_faces[bodies], self._first_faces[bodies + 1])
        local_eye_m = -np.einsum("nji,nj->ni", poses[bodies, :3, :3], offsets_m[bodies])[owners]
        clearances_m = (
            np.einsum("ni,ni->n", self._normals[faces], local_eye_m) - self._planes_m[faces]
        )
        # Bodies hide each other in the order of their tangents, and tiers in that of their heights.
        bottoms_m, tops_m = self._heights_m[faces].T - local_eye_m[:, 2]
        tangents_m2 = (distances_m**2 - self._radii_m**2)[bodies[owners]]
        order = np.lexsort([np.maximum(bottoms_m, -tops_m), tangents_m2])
        order = order[clearances_m[order] > -_EYE_PLAY_M]
        faces, bodies = faces[order], bodies[owners[order]]

        poses, local_m = poses[bodies, :3], self._corners_m[faces]
        corners_m = (poses @ local_m).transpose(1, 2, 0)
        normals = np.einsum("nij,nj->in", poses[:, :, :3], self._normals[faces])
        velocities = np.einsum("nij,nj->in", rates[bodies, :3], self._middles_m[faces])
        arrays = (corners_m, normals, velocities, self._tones[faces])
        return Faces(faces, *(np.ascontiguousarray(each, np.float32) for each in arrays))

    def _poses(self, time_s: float) -> tuple[Points, Points]:
        """Of every body, and their rates of change."""
        whole, share = divmod(time_s / _KNOT_S, 1)
        batch, knot = divmod(int(whole), _KNOTS)
        if batch != self._batch:
            self._batch = batch
            times_s = (batch * _KNOTS + np.arange(_KNOTS + 1.0)) * _KNOT_S
            for number, body in enumerate(self._bodies):
                if isinstance(body.motion, Course):
                    self._knots[:, number] = body.motion.world_from_body(times_s)
        step = self._knots[knot + 1] - self._knots[knot]
        return self._knots[knot] + share * step, step / _KNOT_S


def pick(table: _Table, numbers: Numbers) -> _Table:
    """Along the last axis. NumPy's default mode checks the bounds, which is slower."""
    return cast(_Table, table.take(numbers, -1, mode="wrap"))


def spread(starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
    """Every number of every range, after the index of its range."""
    lengths = np.maximum(ends - starts, 0)
    offsets = np.repeat(starts + lengths - np.cumsum(lengths), lengths)
    return np.repeat(np.arange(len(lengths)), lengths), offsets + np.arange(len(offsets))
