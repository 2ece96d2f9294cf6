"""Sky and water, as a camera sees them behind everything solid.

Both are drawn for a level camera, in which a row of water is all at one distance and so needs one
filter, and are then turned into the real camera's view.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.simulation.scene import WaveTrain
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.textures import Image, periodic_noise

HAZE = 205.0
_SHRINK = 4  # Neither has detail as fine as the camera's pixels.
_TILE = 512
_WAVE_TEXELS = 16
_SKY_SHAPE = (384, 2048)
_SKY_TOP = 0.6  # The tangent of the highest elevation with clouds of its own.


class Backdrop:
    def __init__(self, waves: tuple[WaveTrain, ...], rng: np.random.Generator) -> None:
        self._waves = [(train, _wave_tile(rng)) for train in waves]
        self._sky = _sky(rng)

    def draw(
        self, time_s: float, world_from_camera: Points, k: Points, size: tuple[int, int]
    ) -> Image:
        """Brightness from 0 to 255 at half of `size`, for a camera that looks roughly level."""
        width, height = size
        yaw_rad = math.atan2(world_from_camera[1, 2], world_from_camera[0, 2])
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        level_from_world = np.array([[sin, -cos, 0], [0, 0, -1], [cos, sin, 0]])
        level_from_pixel = level_from_world @ world_from_camera[:3, :3] @ np.linalg.inv(k)
        corners = level_from_pixel @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
        corners = corners[:2] / corners[2]
        step = _SHRINK / k[0, 0]
        first, last = np.floor(corners.min(1) / step) - 2, np.ceil(corners.max(1) / step) + 2
        right, down = ((np.arange(first[axis], last[axis]) + 0.5) * step for axis in (0, 1))

        level = np.empty((len(down), len(right)), np.float32)
        horizon = int(np.searchsorted(down, 0))
        if horizon:
            level[:horizon] = self._draw_sky(yaw_rad, right, -down[:horizon])
        if horizon < len(down):
            position_m = world_from_camera[:3, 3]
            level[horizon:] = self._draw_water(time_s, position_m, yaw_rad, right, down[horizon:])

        grid_from_level = np.array([[1, 0, -right[0]], [0, 1, -down[0]], [0, 0, step]])
        pixel_from_half = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
        half = cv2.warpPerspective(
            level,
            grid_from_level @ level_from_pixel @ pixel_from_half / step,
            ((width + 1) // 2, (height + 1) // 2),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        return np.asarray(half, np.float32)

    def _draw_sky(self, yaw_rad: float, right: Points, up: Points) -> Image:
        rows, columns = _SKY_SHAPE
        across = ((yaw_rad - np.arctan(right)) / math.tau % 1 * columns).astype(np.float32)
        rise = (rows / _SKY_TOP / np.hypot(1, right)).astype(np.float32)
        high = np.minimum(np.outer(up.astype(np.float32), rise), rows - 1)
        sky = cv2.remap(self._sky, np.tile(across, (len(up), 1)), high, cv2.INTER_LINEAR)
        return np.asarray(sky, np.float32)

    def _draw_water(
        self, time_s: float, position_m: Points, yaw_rad: float, right: Points, down: Points
    ) -> Image:
        ahead_m = position_m[2] / down
        row_depth_m = ahead_m / down * (right[1] - right[0])
        tilt = np.zeros((len(down), len(right)), np.float32)
        for train, tile in self._waves:
            # Waves too short for a row's depth average out.
            contrast = 0.38 * np.exp(-((1.1 * row_depth_m / train.length_m) ** 2))
            if (rows := np.count_nonzero(contrast > 0.03)) == 0:
                continue
            u, v = _tile_coordinates(train, time_s, position_m, yaw_rad, right, ahead_m[-rows:])
            slope = np.asarray(cv2.remap(tile, u, v, cv2.INTER_LINEAR), np.float32)
            slope *= contrast[-rows:, None].astype(np.float32)
            tilt[-rows:] += slope
        # A face tilted towards the camera shows dark water; the others mirror the sky, and do so
        # better at a grazing angle.
        water = np.tanh(tilt, out=tilt)
        water *= -27
        water += (92 + 58 * np.exp(-down / 0.12)).astype(np.float32)[:, None]
        return water


def _tile_coordinates(
    train: WaveTrain,
    time_s: float,
    position_m: Points,
    yaw_rad: float,
    right: Points,
    ahead_m: Points,
) -> list[Image]:
    """Where each pixel falls on a tile that travels with the waves."""
    tile_m = train.length_m * _TILE / _WAVE_TEXELS
    coordinates = []
    for axis_rad, speed_m_s in (
        (train.heading_rad, train.speed_m_s),
        (train.heading_rad + math.pi / 2, 0.0),
    ):
        start_m = position_m[0] * math.cos(axis_rad) + position_m[1] * math.sin(axis_rad)
        per_metre = math.cos(yaw_rad - axis_rad) + right * math.sin(yaw_rad - axis_rad)
        tiles = np.outer((ahead_m / tile_m).astype(np.float32), per_metre.astype(np.float32))
        tiles += np.float32((start_m - speed_m_s * time_s) / tile_m % 1)
        tiles -= np.floor(tiles)
        tiles *= _TILE
        coordinates.append(tiles)
    return coordinates


def _wave_tile(rng: np.random.Generator) -> Image:
    def spectrum(u: NDArray[np.float64], v: NDArray[np.float64]) -> NDArray[np.float64]:
        frequency = np.hypot(u, 1.5 * v) * _WAVE_TEXELS
        return np.asarray(frequency**2 * np.exp(-1.5 * frequency**2))

    return np.pad(periodic_noise(rng, (_TILE, _TILE), spectrum), (0, 2), mode="wrap")


def _sky(rng: np.random.Generator) -> Image:
    """A panorama: columns are azimuth, rows the tangent of elevation."""
    noise = periodic_noise(rng, _SKY_SHAPE, lambda u, v: (1 + 9e3 * (u * u + 3 * v * v)) ** -1.1)
    high = np.linspace(0, _SKY_TOP, _SKY_SHAPE[0])[:, None]
    clear = 160 + (HAZE - 160) * np.exp(-high / 0.15)
    cloud = (1 - np.exp(-high / 0.06)) / (1 + np.exp(1 - 2.5 * noise))
    return np.pad(clear + (228 - clear) * cloud, ((0, 0), (0, 2)), mode="wrap").astype(np.float32)
