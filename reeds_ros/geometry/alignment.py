"""Moves an estimated path into the frame of the true one."""

from enum import StrEnum

import numpy as np

from reeds_ros.geometry.poses import Poses, inverse


class Alignment(StrEnum):
    NONE = "none"
    ORIGIN = "origin"  # the first pose onto the first pose
    SE3 = "se3"  # the least-squares rigid fit of the positions
    SIM3 = "sim3"  # the same with a scale


def align(estimate: Poses, truth: Poses, alignment: Alignment) -> tuple[Poses, float]:
    """The moved estimate and the scale applied to it. The poses are paired by index."""
    if alignment is Alignment.NONE:
        return estimate, 1.0
    if alignment is Alignment.ORIGIN:
        return truth[0] @ inverse(estimate[:1]) @ estimate, 1.0

    # Umeyama's method. Starting from the first position keeps a path that stands still exactly
    # still, and sizing it to one keeps tiny and huge paths within the range of a float.
    source = estimate[:, :3, 3] - estimate[0, :3, 3]
    source -= source.mean(axis=0)
    size = float(np.abs(source).max())
    unit = source / size if size > 1e-250 else np.zeros_like(source)
    centre = truth[:, :3, 3].mean(axis=0)
    u, singular, vt = np.linalg.svd((truth[:, :3, 3] - centre).T @ unit)
    signs = np.array([1, 1, np.sign(np.linalg.det(u @ vt))])  # never a reflection
    rotation = (u * signs) @ vt
    scale = 1.0
    if alignment is Alignment.SIM3:
        scale = float(singular @ signs / np.square(unit).sum() / size) if unit.any() else 0.0

    aligned = estimate.copy()
    aligned[:, :3, :3] = rotation @ estimate[:, :3, :3]
    aligned[:, :3, 3] = scale * source @ rotation.T + centre
    return aligned, scale
