"""Rectifies frames, and carries a vignette to the picture that an algorithm is lent."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import FISHEYE, to_pixels
from reeds_ros.geometry.vignette import Vignette, grid_px
from reeds_ros.presets.crop import Crop

# Interpolating between so many adds under 0.1 % to the error of a vignette.
_GRID = 33


def rectify(lens: Camera, raw: NDArray[Any], rectified: NDArray[Any]) -> None:
    """By the camera's R and P. What the raw picture does not show is black."""
    cv2.remap(raw, *_maps(lens), cv2.INTER_LINEAR, dst=rectified)


def vignette_grid(vignette: Vignette, crop: Crop, lens: Camera | None) -> list[list[float]]:
    """Rows of shares, evenly spread over the crop, of a picture rectified by `lens` if given."""
    places_px = (grid_px(crop.size, _GRID).reshape(-1, 2) + 0.5) / crop.scale + crop.origin_px - 0.5
    if lens:
        rays = np.c_[places_px, np.ones(len(places_px))] @ np.linalg.inv(_projection(lens)).T
        places_px = np.nan_to_num(to_pixels(lens, rays @ np.reshape(lens.r, (3, 3))))
        places_px = places_px.clip(0, np.subtract(crop.source_size, 1))
    shares = vignette.shares(places_px, crop.source_size)
    return list(shares.reshape(_GRID, _GRID).round(4).tolist())


def _projection(lens: Camera) -> NDArray[np.float64]:
    return np.reshape(lens.p, (3, 4))[:, :3]


@lru_cache(maxsize=4)  # 56 MB each at 7 megapixels
def _maps(lens: Camera) -> tuple[NDArray[Any], NDArray[Any]]:
    k, r = np.reshape(lens.k, (3, 3)), np.reshape(lens.r, (3, 3))
    make = (cv2.fisheye if lens.distortion_model == FISHEYE else cv2).initUndistortRectifyMap
    d = np.array(lens.d if any(lens.d) else (0.0,) * 4)
    x, y = make(k, d, r, _projection(lens), (lens.width, lens.height), cv2.CV_32FC1)
    return x, y
