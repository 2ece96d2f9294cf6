"""Boxes at a preset. They are (N, 4): x, y, width and height, measured from pixel edges."""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.presets import Crop

# An answer that reaches less far into the picture is outside it but for rounding.
_SLIVER_PX = 0.01


def map_truth(boxes: NDArray[np.void], crop: Crop) -> NDArray[np.void]:
    """The true boxes that the preset shows, in its pixels.

    One with under half left becomes a crowd region, which is COCO's way to count neither way.
    """
    whole = (boxes["xywh_px"] - (*crop.origin_px, 0, 0)) * crop.scale
    clipped, inside = _clip(whole, crop, 0.0)
    area = whole[:, 2:].prod(axis=1)
    left = np.divide(clipped[:, 2:].prod(axis=1), area, out=np.ones(len(area)), where=area > 0)
    mapped = boxes.copy()
    mapped["xywh_px"] = clipped
    mapped["area_px2"] *= crop.scale**2 * left
    mapped["crowd"] |= left < 0.5 - 1e-9
    return mapped[inside]


def clip_answers(
    xywh_px: NDArray[np.float64], crop: Crop
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The boxes clipped as the truth is, and which of them are not wholly cut away."""
    return _clip(xywh_px, crop, _SLIVER_PX)


def _clip(
    xywh_px: NDArray[np.float64], crop: Crop, margin_px: float
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    # At the recorded picture's own edges nothing is clipped, as in COCO.
    clipped, inside = xywh_px.copy(), np.ones(len(xywh_px), np.bool_)
    for axis, (origin_px, side_px) in enumerate(zip(crop.origin_px, crop.size, strict=True)):
        if origin_px > 0:
            low, high = xywh_px[:, axis], xywh_px[:, axis] + xywh_px[:, axis + 2]
            inside &= (high > margin_px) & (low < side_px - margin_px)
            clipped[:, axis] = low.clip(0, side_px)
            clipped[:, axis + 2] = high.clip(0, side_px) - clipped[:, axis]
    return clipped, inside
