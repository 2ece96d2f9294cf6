"""How little depth changes from one answer to the next. It needs no true depth."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.metrics.depth_errors import MOST_M, Depths

STABILITY = ("temporal_stability", "rpx_ts", "rpx_ts_posed")
_LEAST_RANGE = 1e-3


def depth_stability(
    before: Depths, now: Depths, before_from_now: NDArray[np.float64] | None
) -> dict[str, float]:
    """RPX gives 1 to a pair with no pixel in common; ours has no figure for it.

    `before_from_now` is the camera's motion, of which RPX undoes only the turn about its axis.
    """
    shared = (np.abs(before) < MOST_M) & (np.abs(now) < MOST_M)
    own = _stability(before, now, shared)
    usable = shared & (before > 0) & (now > 0)
    figures = {"rpx_ts": own if np.array_equal(usable, shared) else _stability(before, now, usable)}
    if before_from_now is not None:
        turn_deg = math.degrees(math.atan2(before_from_now[1, 0], before_from_now[0, 0]))
        height, width = now.shape
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), turn_deg, 1.0)
        zeroed = np.where(np.abs(now) < MOST_M, now, np.float32(0))
        turned = np.asarray(cv2.warpAffine(zeroed, turn, (width, height)), np.float32)
        usable = (before > 0) & (before < MOST_M) & (turned > 0)
        figures["rpx_ts_posed"] = _stability(before, turned, usable)
    filled = {key: 1.0 if math.isnan(value) else value for key, value in figures.items()}
    return {"temporal_stability": own, **filled}


def _stability(before: Depths, now: Depths, shared: NDArray[np.bool_]) -> float:
    if not shared.all():
        before, now = before[shared], now[shared]
    if not before.size:
        return math.nan
    extent = max(float(before.max() - before.min()), _LEAST_RANGE)
    return max(0.0, 1 - float(np.abs(before - now).mean()) / extent)
