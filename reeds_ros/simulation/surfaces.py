"""The scene's faces as arrays, for sensors that cast rays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.simulation.motion import Course
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points

Floats = NDArray[np.float32]

# Vessels are posed at knots, a batch at a time. Between knots they are within 0.3 mm of a line.
_KNOT_S = 0.05
_KNOTS = 40


@dataclass(frozen=True, eq=False)
class Faces:
    """Nearest first: none hides one before it. The last axis counts the faces.

    `corners_m` is (3, N, faces), and a face with fewer than N corners repeats its last.
    """

    corners_m: Floats
    normals: Floats
    velocities_m_s: Floats
    tones: Floats


class Surfaces:
    def __init__(self, scene: Scene) -> None:
        self._bodies = scene.bodies
        rows = [(n, t, f) for n, b in enumerate(scene.bodies) for t in b.shape for f in t.faces]
        most = max(len(face.corners_m) for _, _, face in rows)
        self._body = np.array([number for number, _, _ in rows])
        self._heights_m = np.array([(tier.bottom_m, tier.top_m) for _, tier, _ in rows])
        self._tones = np.array([face.tone for _, _, face in rows], np.float32)
        self._corners_m = np.array(
            [f.corners_m.take(range(most), axis=0, mode="clip") for _, _, f in rows]
        )
        first, second, third = self._corners_m.transpose(1, 0, 2)[:3]
        self._normals = np.cross(second - first, third - second)
        self._normals /= np.linalg.norm(self._normals, axis=1, keepdims=True)
        self._radii_m = np.array([body.radius_m for body in scene.bodies])
        poses = np.array([body.motion.world_from_body(0.0) for body in scene.bodies])
        self._knots = np.repeat(poses[np.newaxis], _KNOTS + 1, axis=0)
        self._batch: int | None = None

    def facing(self, time_s: float, eye_m: Points, range_m: float) -> Faces:
        """The faces of bodies within range that are turned to the eye, or nearly."""
        poses, rates = self._poses(time_s)
        distances_m = np.hypot(*(poses[:, :2, 3] - eye_m[:2]).T)
        local_eye_m = np.einsum("nji,nj->ni", poses[:, :3, :3], eye_m - poses[:, :3, 3])[self._body]
        clearances_m = np.einsum("ni,ni->n", self._normals, local_eye_m - self._corners_m[:, 0])
        in_range = (distances_m - self._radii_m < range_m)[self._body]
        (faces,) = np.nonzero(in_range & (clearances_m > -0.5))
        # Bodies hide each other in the order of their tangents, and tiers in that of their heights.
        bottoms_m, tops_m = self._heights_m[faces].T - local_eye_m[faces, 2]
        tangents_m2 = (distances_m**2 - self._radii_m**2)[self._body[faces]]
        faces = faces[np.lexsort([np.maximum(bottoms_m, -tops_m), tangents_m2])]

        poses, rates = poses[self._body[faces], :3], rates[self._body[faces], :3]
        local_m = self._corners_m[faces].transpose(0, 2, 1)
        corners_m = poses[:, :, :3] @ local_m + poses[:, :, 3:]
        normals = np.einsum("nij,nj->in", poses[:, :, :3], self._normals[faces])
        velocities = np.einsum("nij,nj->in", rates[:, :, :3], local_m.mean(2)) + rates[:, :, 3].T
        arrays = (corners_m.transpose(1, 2, 0), normals, velocities, self._tones[faces])
        return Faces(*(np.ascontiguousarray(each, np.float32) for each in arrays))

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
