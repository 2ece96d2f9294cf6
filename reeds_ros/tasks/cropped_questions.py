"""A question as a preset shows it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reeds_ros.presets import Crop
from reeds_ros.truth import Question


def shown(question: Question, crop: Crop) -> Question:
    """With its points in the preset's pixels, less those that are cut away. Boxes are unchanged."""
    pixels_px, inside = map_points(question.pixels_px, crop)
    matches_px, ends_inside = map_points(question.matches_px, crop)
    depths_m = np.array(question.depths_m)[inside].tolist() if question.depths_m else ()
    pairs = matches_px.reshape(-1, 4)[ends_inside.reshape(-1, 2).all(axis=1)]
    return replace(
        question,
        pixels_px=tuple(map(tuple, pixels_px[inside].tolist())),
        depths_m=tuple(depths_m),
        matches_px=tuple(map(tuple, pairs.tolist())),
    )


def map_points(points_px: ArrayLike, crop: Crop) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """(N, 2) in the preset's pixels, and which of them it shows. The first centre is (0, 0)."""
    from_edges = (np.reshape(points_px, (-1, 2)) + 0.5 - crop.origin_px) * crop.scale
    return from_edges - 0.5, ((from_edges >= 0) & (from_edges <= crop.size)).all(axis=1)
