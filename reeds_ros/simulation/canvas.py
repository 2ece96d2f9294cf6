"""Paints textured convex polygons from near to far, with smooth edges.

Each pixel keeps the share of it that is still open, and a face takes no more than that. So faces
that meet leave no crack, and hidden faces cost little.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.textures import Image, Texture

OPEN = 255
Window = tuple[slice, slice]
_SUBPIXEL_BITS = 4
_STRIP_ROWS = 32  # Few enough to stay in the cache between passes.


class Canvas:
    """`light` is brightness times share; `open` is the unpainted share, from 0 to OPEN."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.light = np.zeros(size[::-1], np.float32)
        self.open = np.full(size[::-1], OPEN, np.uint8)

    def clear(self) -> None:
        self.light.fill(0)
        self.open.fill(OPEN)

    def finish(self, half_size_backdrop: Image) -> Image:
        """Fills what is still open, and returns `light` on a scale of 0 to 1."""
        for top in range(0, len(self.light), _STRIP_ROWS):
            light, still_open = (a[top : top + _STRIP_ROWS] for a in (self.light, self.open))
            first = max(top // 2 - 1, 0)
            source = half_size_backdrop[first : (top + _STRIP_ROWS) // 2 + 1]
            behind = cv2.resize(source, None, fx=2, fy=2)[top - 2 * first :]
            behind = behind[: len(light), : self.size[0]]
            cv2.accumulateProduct(behind, still_open.astype(np.float32), light)
            light *= 1 / (255 * OPEN)
        return self.light

    def open_window(self, points_px: Points) -> Window | None:
        """The rows and columns round these points (N, 2) in which something is still open."""
        left, top = (max(int(low) - 1, 0) for low in points_px.min(0).tolist())
        right, bottom = (max(int(high) + 2, 0) for high in points_px.max(0).tolist())
        part = self.open[top:bottom, left:right]
        if not part.size:
            return None
        x, y, width, height = cv2.boundingRect(part)
        return np.s_[top + y : top + y + height, left + x : left + x + width] if width else None

    def paint(
        self,
        corners_px: Points,
        texture: Texture,
        pattern_from_pixel: Points,
        gain: float,
        offset: float,
    ) -> None:
        """`corners_px` run anticlockwise as seen. The pattern's coordinates run from 0 to 1."""
        if (window := self.open_window(corners_px)) is None:
            return
        still_open = self.open[window]
        origin_px = (window[1].start, window[0].start)
        share = _coverage(corners_px - origin_px, still_open.shape)
        cv2.min(share, still_open, dst=share)
        x, y, width, height = cv2.boundingRect(share)
        if not width:
            return
        cv2.subtract(still_open, share, dst=still_open)

        pattern = texture.filtered(*_steps(pattern_from_pixel, corners_px))
        rows, columns = pattern.shape
        texel_from_pattern = np.array([[columns, 0, -0.5], [0, rows, -0.5], [0, 0, 1]])
        pixel_from_patch = np.array([[1, 0, origin_px[0] + x], [0, 1, origin_px[1] + y], [0, 0, 1]])
        patch = cv2.warpPerspective(
            pattern,
            texel_from_pattern @ pattern_from_pixel @ pixel_from_patch,
            (width, height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        cv2.convertScaleAbs(patch, patch, gain, offset)
        painted = np.s_[y : y + height, x : x + width]
        cv2.accumulateProduct(patch, share[painted], self.light[window][painted])


def clip_polygon(corners: Points, planes: Points) -> Points:
    """The part of a convex polygon (N, 3) on the positive side of every plane (M, 4)."""
    heights = corners @ planes[:, :3].T + planes[:, 3]
    if heights.min() >= 0:
        return corners
    if heights.max(0).min() <= 0:
        return corners[:0]
    for plane in planes[heights.min(0) < 0]:
        height = (corners @ plane[:3] + plane[3]).tolist()
        kept = []
        for index, here in enumerate(height):
            before = height[index - 1]
            if here * before < 0:
                back = here / (here - before)
                kept.append(corners[index] + back * (corners[index - 1] - corners[index]))
            if here >= 0:
                kept.append(corners[index])
        corners = np.array(kept).reshape(-1, 3)
    return corners


def _coverage(corners_px: Points, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """OpenCV fills the inside; its smooth edges are biased, so those come from distances."""
    share = np.zeros(shape, np.uint8)
    fixed = (corners_px * (1 << _SUBPIXEL_BITS)).astype(np.int32)
    cv2.fillConvexPoly(share, fixed, OPEN, shift=_SUBPIXEL_BITS)
    cv2.polylines(share, [fixed], True, 1, thickness=2, shift=_SUBPIXEL_BITS)
    rim = np.flatnonzero(share == 1)
    y = rim // shape[1]
    x = rim - y * shape[1]
    edges = corners_px[np.arange(1 - len(corners_px), 1)] - corners_px
    edges /= np.maximum(np.hypot(edges[:, :1], edges[:, 1:]), 1e-12)
    inward = edges[:, ::-1] * (1, -1)
    shares = inward.astype(np.float32) @ np.array([x, y], np.float32)
    shares += (0.5 - (inward * corners_px).sum(1, keepdims=True)).astype(np.float32)
    share.ravel()[rim] = shares.clip(0, 1, out=shares).prod(0) * OPEN + 0.5
    return share


def _steps(pattern_from_pixel: Points, corners_px: Points) -> tuple[float, float]:
    """How far one pixel moves along each axis of the pattern, in the middle of the polygon."""
    x, y = (corners_px.sum(0) / len(corners_px)).tolist()
    (ux, uy, u1), (vx, vy, v1), (wx, wy, w1) = pattern_from_pixel.tolist()
    w = wx * x + wy * y + w1
    u, v = (ux * x + uy * y + u1) / w, (vx * x + vy * y + v1) / w
    return abs(complex(ux - u * wx, uy - u * wy) / w), abs(complex(vx - v * wx, vy - v * wy) / w)
