"""Fits camera poses and landmarks to where the landmarks were seen.

Poses are world_from_camera (4, 4). A sighting is a point on the image plane at unit distance.
Landmarks are held by inverse depth, which stays well behaved for a distant shore and before the
camera has moved far enough to tell depth at all.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
_DEPTH_PRIOR = 0.02  # Just enough to hold the scale, and the depths that nothing else decides.
_CONVERGED = 0.005


@dataclass(eq=False)
class Landmarks:
    """Landmark i lies at `origins[i] + bearings[i] / inverse_depths[i]`. `ids` ascend."""

    ids: NDArray[np.int64]
    origins: Array
    bearings: Array
    inverse_depths: Array

    @classmethod
    def first_seen(
        cls, ids: NDArray[np.int64], sightings: Array, pose: Array, inverse_depth: float
    ) -> Self:
        """`pose` is one for all, or one for each."""
        bearings = (pose[..., :3, :3] @ rays(sightings)[..., None])[..., 0]
        origins = np.broadcast_to(pose[..., :3, 3], bearings.shape)
        return cls(ids, origins, bearings, np.full(len(ids), inverse_depth))

    def select(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return type(self)(*(column[which] for column in vars(self).values()))

    def moved(self, steps: Array) -> Self:
        """`steps` (N, 3) are along the bearings' tangents, then in inverse depth."""
        bearings = self.bearings + (_tangents(self.bearings) @ steps[:, :2, None])[..., 0]
        bearings /= np.linalg.norm(bearings, axis=1, keepdims=True)
        inverse_depths = np.maximum(self.inverse_depths + steps[:, 2], 0)
        return replace(self, bearings=bearings, inverse_depths=inverse_depths)

    def joined(self, other: Self) -> Self:
        columns = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(np.concatenate(pair) for pair in columns))


def rays(sightings: Array) -> Array:
    """Unit vectors in the camera's frame."""
    directions = np.column_stack([sightings, np.ones(len(sightings))])
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def locate(pose: Array, landmarks: Landmarks, sightings: Array, noise: float) -> Array:
    """Refines one pose against fixed landmarks, one for each sighting."""
    for tolerance in (16 * noise, 4 * noise, 2 * noise):
        predicted, by_pose, _ = _project(pose, landmarks)
        errors = sightings - predicted
        weights = 1 / (1 + (errors**2).sum(1) / tolerance**2)
        weighted = (by_pose * weights[:, None, None]).reshape(-1, 6).T
        normal = _damped(weighted @ by_pose.reshape(-1, 6), 1e-6)
        pose = _moved(pose, np.linalg.solve(normal, weighted @ errors.ravel()))
    return pose


@dataclass(frozen=True, eq=False)
class Fit:
    """`errors` has each landmark's root mean square error, in units of the noise."""

    poses: Array
    landmarks: Landmarks
    errors: Array

    def cost(self, tolerance: float = 0.5) -> float:
        return float(np.log1p((self.errors / tolerance) ** 2).sum())


class Bundle:
    """`sightings` (K, N, 2) of N landmarks from K poses, NaN where there is none.

    The first `fixed` poses stay as they are. A landmark is weighed by its whole track, because one
    on a moving vessel is a little wrong in every frame.
    """

    def __init__(self, sightings: Array, *, fixed: int, noise: float) -> None:
        self._frames, self._seen = np.nonzero(np.isfinite(sightings[..., 0]))
        self._sightings = sightings[self._frames, self._seen]
        self._shape = sightings.shape[:2]
        self._freedoms = np.maximum(2 * np.isfinite(sightings[..., 0]).sum(0) - 3, 1)
        self._fixed = fixed
        self._noise = noise

    def adjust(self, poses: Array, landmarks: Landmarks, rounds: int) -> Fit:
        """Levenberg-Marquardt from this start."""
        fit, rows = self._linearise(poses, landmarks)
        damping = 1e-5
        for _ in range(rounds):
            # Tolerant while most landmarks fit badly, as they do before their depths have settled.
            tolerance = max(1.5 * float(np.median(fit.errors)), 0.5)
            weighted = rows / np.sqrt(1 + (fit.errors / tolerance) ** 2)[:, None, None]
            pose_steps, steps = _solve(weighted, self._fixed, fit.landmarks.inverse_depths, damping)
            poses = fit.poses.copy()
            for index, step in enumerate(pose_steps, self._fixed):
                poses[index] = _moved(poses[index], step)
            trial, trial_rows = self._linearise(poses, fit.landmarks.moved(steps))
            gain = 1 - trial.cost(tolerance) / max(fit.cost(tolerance), 1e-12)
            if gain > 0:
                fit, rows, damping = trial, trial_rows, damping / 10
            else:
                damping = max(damping * 30, 1e-4)
            if abs(gain) < _CONVERGED:
                break
        return fit

    def _linearise(self, poses: Array, landmarks: Landmarks) -> tuple[Fit, Array]:
        """Rows (K, N, 2, 10) hold the derivatives by pose and by landmark, then the error."""
        each = landmarks.select(self._seen)
        predicted, by_pose, by_point = _project(poses[self._frames], each)
        errors = self._sightings - predicted
        lever = (each.origins - poses[self._frames, :3, 3])[..., None]
        by_landmark = by_point @ np.dstack([_tangents(landmarks.bearings)[self._seen], lever])
        rows = np.zeros((*self._shape, 2, 10))
        rows[self._frames, self._seen] = np.dstack([by_pose, by_landmark, errors]) / self._noise
        squares = np.bincount(self._seen, (errors**2).sum(1), self._shape[1]) / self._freedoms
        return Fit(poses, landmarks, np.sqrt(squares) / self._noise), rows


def _solve(rows: Array, fixed: int, inverse_depths: Array, damping: float) -> tuple[Array, Array]:
    """One step for the poses and one for the landmarks, by Schur complement."""
    count = rows.shape[1]
    free = len(rows) - fixed
    of_landmarks = rows[..., 6:].transpose(1, 0, 2, 3).reshape(count, -1, 4)
    landmark_terms = of_landmarks[..., :3].transpose(0, 2, 1) @ of_landmarks
    typical = max(float(inverse_depths.mean()), 1e-9)
    prior = _DEPTH_PRIOR / typical**2
    landmark_terms[:, 2, 2] += prior
    landmark_terms[:, 2, 3] += prior * (typical - inverse_depths)
    beyond_infinity = (inverse_depths == 0) & (landmark_terms[:, 2, 3] < 0)
    landmark_terms[beyond_infinity, 2, 2] *= 1e6
    inverse = np.linalg.inv(_damped(landmark_terms[..., :3], damping))
    alone = (inverse @ landmark_terms[..., 3:]).ravel()

    of_poses = rows[fixed:].reshape(free, -1, 10)
    pose_terms = of_poses[..., :6].transpose(0, 2, 1) @ of_poses
    coupling = rows[fixed:, ..., 6:9].swapaxes(2, 3) @ rows[fixed:, ..., :6]
    coupling = coupling.transpose(1, 2, 0, 3).reshape(count, 3, 6 * free)
    through = (inverse @ coupling).reshape(3 * count, -1)
    coupling = coupling.reshape(3 * count, -1)
    normal = -coupling.T @ through
    for index, block in enumerate(_damped(pose_terms[..., :6], damping)):
        normal[6 * index : 6 * index + 6, 6 * index : 6 * index + 6] += block
    pose_steps = np.linalg.solve(normal, pose_terms[..., 9].ravel() - coupling.T @ alone)
    return np.asarray(pose_steps, np.float64).reshape(-1, 6), (
        alone - through @ pose_steps
    ).reshape(-1, 3)


def _damped(normal: Array, damping: float) -> Array:
    return normal + np.eye(normal.shape[-1]) * (max(damping, 1e-9) * normal + 1e-9)


def _project(poses: Array, landmarks: Landmarks) -> tuple[Array, Array, Array]:
    """Where each landmark appears, and how that changes with the pose and with its direction."""
    inverse_depths = landmarks.inverse_depths[:, None]
    directions = landmarks.bearings + inverse_depths * (landmarks.origins - poses[..., :3, 3])
    right, down, forward = (poses[..., :3, axis] for axis in range(3))
    depths = np.maximum((directions * forward).sum(1), 1e-3)
    x, y = (directions * right).sum(1) / depths, (directions * down).sum(1) / depths
    by_point = np.stack([right - x[:, None] * forward, down - y[:, None] * forward], axis=1)
    by_point /= depths[:, None, None]
    by_turn = np.column_stack([x * y, -1 - x * x, y, 1 + y * y, -x * y, -x]).reshape(-1, 2, 3)
    by_pose = np.concatenate([by_turn, -inverse_depths[..., None] * by_point], axis=2)
    return np.column_stack([x, y]), by_pose, by_point


def _tangents(bearings: Array) -> Array:
    """(N, 3, 2): two unit vectors across each bearing."""
    first = np.cross(bearings, np.eye(3)[np.abs(bearings).argmin(1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    return np.stack([first, np.cross(bearings, first)], axis=2)


def _moved(pose: Array, step: Array) -> Array:
    """Turned in its own frame by `step[:3]` and shifted in the world by `step[3:]`."""
    moved = pose.copy()
    moved[:3, :3] = pose[:3, :3] @ cv2.Rodrigues(step[:3])[0]
    moved[:3, 3] += step[3:]
    return moved
