"""Whether the edges of a mask lie where depth jumps, within two pixels on either side."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.per_frame import mean
from reeds_ros.scoring.protocol import Tally

# The columns that `edge_numbers` adds to a frame's row, and the keys of `edge_figures`.
EDGE_COLUMNS = ("edge_precision", "edge_recall", "rpx_sgc_precision", "rpx_sgc_recall")
EDGE_FIGURES = ("edge_agreement", "rpx_sgc")

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_NEAREST_M = 1e-6


def edge_agreement(
    mask: NDArray[Any], depth_m: NDArray[Any], threshold: float = 0.05
) -> tuple[float, float]:
    """The shares of mask edge on depth edge and of depth edge on mask edge; NaN of no edge.

    Inverse depth is linear across any plane, even the sea at the horizon. So an edge is where its
    second difference exceeds `threshold` of it. Pixels near an unknown depth are left out.
    """
    known = depth_m > _NEAREST_M
    nearness = np.divide(1, depth_m, out=np.zeros(depth_m.shape, np.float32), where=known)
    jumps = np.zeros(depth_m.shape, np.bool_)
    for values, marks in ((nearness, jumps), (nearness.T, jumps.T)):
        bend = np.abs(values[:-2] + values[2:] - 2 * values[1:-1])
        marks[1:-1] |= bend > threshold * values[1:-1]
    trusted = ~_grown(~known, 1)
    return _shares(_mask_edges(mask) & trusted, jumps & trusted, math.nan)


def rpx_edge_agreement(
    mask: NDArray[Any], depth_m: NDArray[Any], threshold_m: float = 0.1
) -> tuple[float, float]:
    """RPX's SGC: an edge is a slope over `threshold_m` a pixel, and an unknown depth is zero."""
    depth = np.where(np.abs(depth_m) < 1e18, depth_m, 0).astype(np.float32, copy=False)
    slope = np.zeros_like(depth)
    slope[1:-1] = np.square((depth[2:] - depth[:-2]) / 2)
    slope[:, 1:-1] += np.square((depth[:, 2:] - depth[:, :-2]) / 2)
    return _shares(_mask_edges(mask), np.sqrt(slope) > threshold_m, 1.0)


def edge_numbers(mask: NDArray[Any], depth_m: NDArray[Any]) -> dict[str, float]:
    shares = (*edge_agreement(mask, depth_m), *rpx_edge_agreement(mask, depth_m))
    return dict(zip(EDGE_COLUMNS, shares, strict=True))


def edge_figures(tally: Tally, why_not: str) -> dict[str, float | str]:
    """Harmonic means of the two shares' means. `why_not` says why no frame had `edge_numbers`."""
    precision, recall, rpx_precision, rpx_recall = (mean(tally, key) for key in EDGE_COLUMNS)
    if isinstance(rpx_precision, str):
        return dict.fromkeys(EDGE_FIGURES, why_not)
    return {
        "edge_agreement": _harmonic(precision, recall),
        "rpx_sgc": _harmonic(rpx_precision, rpx_recall),
    }


def _harmonic(precision: float | str, recall: float | str) -> float | str:
    if isinstance(precision, str) and isinstance(recall, str):
        return "neither the masks nor the depths have an edge"
    if isinstance(precision, str) or isinstance(recall, str) or not precision + recall:
        return 0.0
    return 2 * precision * recall / (precision + recall)


def _mask_edges(mask: NDArray[Any]) -> NDArray[np.bool_]:
    edges = np.zeros(mask.shape, np.bool_)
    edges[:-1] = mask[:-1] != mask[1:]
    edges[:, :-1] |= mask[:, :-1] != mask[:, 1:]
    return edges


def _grown(marks: NDArray[np.bool_], times: int) -> NDArray[np.bool_]:
    return np.asarray(cv2.dilate(marks.view(np.uint8), _CROSS, iterations=times)).view(np.bool_)


def _shares(
    mask_edges: NDArray[np.bool_], depth_edges: NDArray[np.bool_], of_nothing: float
) -> tuple[float, float]:
    grown = _grown(mask_edges, 2), _grown(depth_edges, 2)
    both = int(np.count_nonzero(grown[0] & grown[1]))
    precision, recall = (
        both / whole if (whole := int(np.count_nonzero(each))) else of_nothing for each in grown
    )
    return precision, recall
