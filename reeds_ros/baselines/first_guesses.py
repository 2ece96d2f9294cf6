"""Starting points for the bundle adjustment of a new map.

Over a short baseline, and above all before a flat shore, several motions explain the pictures
almost equally well, and adjustment finds only the one nearest to where it starts.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.bundle import Array, Landmarks, rays

_STEP = 0.02  # Between key frames, as a share of the scene's depth.
_MIN_SHARED = 8


def first_guesses(
    first_pose: Array, ids: NDArray[np.int64], sightings: Array, inverse_depth: float, noise: float
) -> Iterator[tuple[Array, Landmarks]]:
    """Maps for `sightings` (K, N, 2): along the line of sight, and from essential matrices."""
    seen = np.isfinite(sightings[..., 0])
    shared = seen[:-1] & seen[1:]
    if shared.sum(1).min() < _MIN_SHARED:
        return
    pairs = [(sightings[i, both], sightings[i + 1, both]) for i, both in enumerate(shared)]
    hosts = seen.argmax(0)
    first_sightings = sightings[hosts, np.arange(len(ids))]
    for moves in (
        [_straight(*pair) for pair in pairs],
        [_essential(*pair, noise) for pair in pairs],
    ):
        chain = [first_pose]
        for move in moves:
            move[:3, 3] *= _STEP / inverse_depth
            chain.append(chain[-1] @ move)
        poses = np.array(chain)
        yield poses, Landmarks.first_seen(ids, first_sightings, poses[hosts], inverse_depth)


def _straight(before: Array, after: Array) -> Array:
    """before_from_after for a unit step along the line of sight: forward if the points spread."""
    left, _, right = np.linalg.svd(rays(before).T @ rays(after))
    move = np.eye(4)
    move[:3, :3] = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    move[2, 3] = 1 if rays(after).var(0).sum() >= rays(before).var(0).sum() else -1
    return move


def _essential(before: Array, after: Array, noise: float) -> Array:
    """before_from_after for a unit step in any direction; no move if the points give none."""
    move = np.eye(4)
    essential, inliers = cv2.findEssentialMat(
        after, before, np.eye(3), cv2.USAC_ACCURATE, 0.999, 2 * noise
    )
    if essential is not None:
        _, turn, step, *_ = cv2.recoverPose(
            essential[:3], after, before, np.eye(3), distanceThresh=1e9, mask=inliers
        )
        move[:3] = np.hstack([turn, step])
    return move
