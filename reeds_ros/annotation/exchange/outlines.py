"""From COCO's run lengths to polygons that `cv2.fillPoly` turns into the same pixels."""

import cv2
import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def columns_of(counts: Counts, height: int) -> range:
    """Those from the first to the last that the mask is in. Counts run down each column."""
    if len(counts) < 2:
        return range(0)
    end = int(counts[: len(counts) // 2 * 2].sum())
    return range(int(counts[0]) // height, -(-end // height))


def outlines_px(counts: Counts, height: int) -> list[list[list[int]]]:
    """Through the centres of the mask's own edge pixels, around its holes too."""
    if not (columns := columns_of(counts, height)):
        return []
    ends = np.cumsum(counts).clip(columns.start * height, columns.stop * height)
    lengths = np.diff(ends, prepend=columns.start * height)
    pixels = np.repeat((np.arange(len(counts)) % 2).astype(np.uint8), lengths)
    by_column = pixels.reshape(len(columns), height)
    found, _ = cv2.findContours(by_column, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [np.add(each[:, 0, ::-1], (columns.start, 0)).tolist() for each in found]
