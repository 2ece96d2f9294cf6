"""Finds the same spots of a still scene in the frames of a turning camera, with their light."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.calibration.corners import Floats, to_grey
from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import to_pixels, to_rays
from reeds_ros.geometry.vignette import grid_px
from reeds_ros.presets.pixels import Pixels

SPOT = np.dtype(
    [("shots", "i8", 2), ("places_px", "f8", (2, 2)), ("light", "f8", 2), ("texture", "f8")]
)

_SMALL_PIXELS = 150_000
_FEATURES, _LEAST_MATCHES = 500, 20
_SPOTS_ACROSS = 18
_SPOT_PX = 7  # of the small picture
_CLIPPED, _DARK = 0.97, 0.02
# Near frames tell how the daylight changed, and far ones how the lens dims.
_APART = (1, 2, 3, 5, 8, 13, 21, 34, 55)


@dataclass(frozen=True, eq=False)
class Shot:
    """A frame made small. `layers` holds the light about each pixel, or NaN, and its contrast.

    `rays` are x and y of the features. `scale` takes small pixels to the frame's.
    """

    layers: NDArray[np.float32]
    scale: int
    rays: Floats
    descriptors: NDArray[Any] | None

    def at(self, places_px: Floats) -> Floats:
        """(N, 2) of `layers`, at places in the frame's own pixels."""
        small_px = ((places_px + 0.5) / self.scale - 0.5).astype(np.float32)
        x, y = np.nan_to_num(small_px, nan=-9).clip(-9, 30_000).T[:, None]
        outside = {"borderMode": cv2.BORDER_CONSTANT, "borderValue": (math.nan,) * 2}
        return np.asarray(cv2.remap(self.layers, x, y, cv2.INTER_LINEAR, **outside)[0], np.float64)  # type: ignore[call-overload]


def make_shot(pixels: Pixels, frame_format: FrameFormat, response: Floats, camera: Camera) -> Shot:
    scale = max(round(math.sqrt(frame_format.width * frame_format.height / _SMALL_PIXELS)), 1)
    scale += frame_format.is_bayer * (scale % 2)  # so that each block has every colour alike
    shift = 8 * pixels.itemsize - frame_format.bit_depth
    values = np.arange(1 << frame_format.bit_depth) / ((1 << frame_format.bit_depth) - 1)
    table = np.interp(values, np.linspace(0, 1, len(response)), response).astype(np.float32)
    table[values >= _CLIPPED] = np.nan
    height, width = (side // scale for side in pixels.shape[:2])
    samples = pixels[: height * scale, : width * scale] >> shift
    light = cv2.resize(table[samples], (width, height), interpolation=cv2.INTER_AREA)
    light = light if frame_format.is_bayer else to_grey(light, frame_format)

    is_lost = cv2.dilate(np.isnan(light).astype(np.uint8), np.ones((_SPOT_PX,) * 2, np.uint8)) > 0
    light = np.nan_to_num(light, nan=1.0)
    # Not cv2.blur, whose running sums would carry rounding errors from bright parts into dark ones.
    mean, square = (cv2.GaussianBlur(x, (_SPOT_PX,) * 2, 1.5) for x in (light, light * light))
    contrast = np.sqrt((square - mean * mean).clip(min=0)) / mean.clip(min=_DARK)
    rim = _SPOT_PX // 2
    is_lost |= np.pad(mean[rim:-rim, rim:-rim] < _DARK, rim, constant_values=True)
    layers = np.dstack([np.where(is_lost, np.float32(np.nan), mean), contrast])

    # The logarithm looks the same at every exposure.
    shown = cv2.convertScaleAbs(np.log(light.clip(_DARK / 2, 1) * 2 / _DARK), alpha=55)
    finder = cv2.ORB.create(_FEATURES, nlevels=2, edgeThreshold=16, fastThreshold=5)
    points, descriptors = finder.detectAndCompute(shown, None)
    places_px = (np.reshape([point.pt for point in points], (-1, 2)) + 0.5) * scale - 0.5
    return Shot(layers, scale, to_rays(camera, places_px)[:, :2], descriptors)


def shared_spots(shots: Sequence[Shot], camera: Camera) -> NDArray[np.void]:
    """Of the dtype SPOT. `texture` is the contrast about a spot, which makes its light unsure."""
    return np.concatenate([np.zeros(0, SPOT), *_spots_by_pair(shots, camera)])


def _spots_by_pair(shots: Sequence[Shot], camera: Camera) -> Iterator[NDArray[np.void]]:
    size, random = np.array([camera.width, camera.height]), np.random.default_rng(0)
    pairs = [(n, n + apart) for apart in _APART for n in range(len(shots) - apart)]
    for pair in pairs:
        first, second = pair if sum(pair) // 2 % 2 else pair[::-1]
        rim_px = (_SPOT_PX // 2 + 2) * shots[first].scale
        second_from_first = _homography(
            shots[first], shots[second], 1.5 * shots[0].scale / camera.k[0]
        )
        if second_from_first is None:
            continue
        # Scattered, so that no two pairs share a spot's noise, but with some right at the rim.
        places_px = grid_px((camera.width, camera.height), _SPOTS_ACROSS).reshape(-1, 2)
        places_px += random.uniform(-0.5, 0.5, places_px.shape) * size / _SPOTS_ACROSS
        places_px = places_px.clip(rim_px, size - 1 - rim_px)
        rays = to_rays(camera, places_px) @ second_from_first.T
        others_px = to_pixels(camera, rays)
        here, there = shots[first].at(places_px), shots[second].at(others_px)
        spots = np.zeros(len(places_px), SPOT)
        spots["shots"], spots["places_px"] = (first, second), np.stack([places_px, others_px], 1)
        spots["light"], spots["texture"] = np.c_[here[:, 0], there[:, 0]], (here + there)[:, 1] / 2
        spots = spots[np.isfinite(spots["light"]).all(axis=1)]
        # Far outside the picture, a lens's polynomial folds back into it.
        rays = rays[np.isfinite(here[:, 0] + there[:, 0])]
        back = to_rays(camera, spots["places_px"][:, 1])
        yield spots[np.abs(back - rays / rays[:, 2:]).max(axis=1) < 0.01]


def _homography(first: Shot, second: Shot, tolerance: float) -> Floats | None:
    """Between rays. It holds for any scene if the camera only turns, and else for a flat one."""
    if first.descriptors is None or second.descriptors is None or len(second.rays) < 2:
        return None
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(first.descriptors, second.descriptors, 2)
    matches = [(a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < 0.75 * b.distance]
    if len(matches) < _LEAST_MATCHES:
        return None
    here, there = np.transpose(matches)
    found, fits = cv2.findHomography(
        first.rays[here], second.rays[there], cv2.RANSAC, tolerance, maxIters=200
    )
    return None if found is None or fits.sum() < _LEAST_MATCHES else np.asarray(found, np.float64)
