"""Seeded patterns of the materials, in 8-bit brightness. Row 0 is the bottom of a face."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.simulation.shapes import Material

Image = NDArray[np.float32]
SIDE = 1024
_LEVELS = 11


def periodic_noise(
    rng: np.random.Generator,
    shape: tuple[int, int],
    spectrum: Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.float64]],
) -> Image:
    """Noise of unit variance that tiles. `spectrum` maps cycles per column and row to a gain."""
    across, down = np.meshgrid(np.fft.rfftfreq(shape[1]), np.fft.fftfreq(shape[0]))
    gain = spectrum(across, down)
    gain[0, 0] = 0
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal(shape)) * gain, shape)
    return np.asarray(noise / noise.std(), np.float32)


class Texture:
    """A pattern, with copies shrunk along each axis so that far and slanted faces do not alias."""

    def __init__(self, pattern: Image) -> None:
        full = np.clip(pattern, 0, 255).astype(np.uint8)
        self._levels: dict[tuple[int, int], cv2.typing.MatLike] = {(0, 0): full}

    def filtered(self, step_u: float, step_v: float) -> cv2.typing.MatLike:
        """The copy whose texels are at least a step wide, given as a share of the side."""
        u, v = (min(math.ceil(math.log2(max(s * SIDE, 1))), _LEVELS - 1) for s in (step_u, step_v))
        if (u, v) not in self._levels:
            self._levels[u, v] = cv2.resize(
                self._levels[0, 0], (SIDE >> u, SIDE >> v), interpolation=cv2.INTER_AREA
            )
        return self._levels[u, v]


def paint_materials(rng: np.random.Generator) -> dict[Material, Texture]:
    patterns = {
        Material.HULL: _hull(rng),
        Material.CABIN: _cabin(rng),
        Material.STONE: _blocks(rng, Material.STONE, (1.1, 0.45), 85, 15),
        Material.FACADE: _facade(rng),
        Material.ROOF: _blocks(rng, Material.ROOF, (0.6, 0.45), 85, 9),
        Material.FOLIAGE: 58 + 19 * _mottle(rng, 24),
        Material.HILLSIDE: 78 + 18 * _mottle(rng, 24) + 45 * (_mottle(rng, 100) > 1.4),
        Material.GROUND: np.full((SIDE, SIDE), 80),
    }
    return {key: Texture(np.asarray(value, np.float32)) for key, value in patterns.items()}


def _mottle(rng: np.random.Generator, grain: float) -> Image:
    """Blotches of every size up to about `grain` texels."""
    return periodic_noise(rng, (SIDE, SIDE), lambda u, v: 1 / (1 + grain**2 * (u * u + v * v)))


def _fill(
    pattern: Image, material: Material, box_m: tuple[float, float, float, float], value: float
) -> None:
    """Paints the box (left, bottom, width, height)."""
    left, bottom, width, height = (round(side * SIDE / material.value) for side in box_m)
    pattern[bottom : bottom + height, left : left + width] = value


def _blocks(
    rng: np.random.Generator,
    material: Material,
    block_m: tuple[float, float],
    brightness: float,
    spread: float,
) -> Image:
    pattern = np.full((SIDE, SIDE), brightness * 0.55, np.float32)
    for bottom_m in np.arange(0, material.value, block_m[1]):
        left_m = 0.0
        while left_m < material.value:
            width_m = block_m[0] * rng.uniform(0.6, 1.4)
            box_m = (left_m, float(bottom_m), width_m - 0.05, block_m[1] - 0.05)
            _fill(pattern, material, box_m, rng.normal(brightness, spread))
            left_m += width_m
    return pattern + 6 * _mottle(rng, 60)


def _facade(rng: np.random.Generator) -> Image:
    material = Material.FACADE
    pattern = 190 + 7 * _mottle(rng, 40)
    for storey in range(6):
        left_m = 0.3
        while left_m < material.value:
            width_m, height_m = rng.uniform(0.8, 1.7), rng.uniform(1.1, 1.6)
            sill_m = 3.2 * storey + 1.1
            frame_m = (left_m, sill_m, width_m + 0.25, height_m + 0.25)
            _fill(pattern, material, frame_m, 240)
            pane_m = (left_m + 0.125, sill_m + 0.125, width_m, height_m)
            _fill(pattern, material, pane_m, rng.uniform(20, 100))
            left_m += width_m + rng.uniform(0.9, 2.2)
    return pattern


def _hull(rng: np.random.Generator) -> Image:
    pattern = 220 + 4 * _mottle(rng, 80)
    _fill(pattern, Material.HULL, (0, 0, 16, 0.8), 45)
    _fill(pattern, Material.HULL, (0, 1.35, 16, 0.1), 90)
    return pattern


def _cabin(rng: np.random.Generator) -> Image:
    pattern = 225 + 3 * _mottle(rng, 80)
    for left_m in np.arange(0, 12, 0.95):
        _fill(pattern, Material.CABIN, (float(left_m), 0.5, 0.75, 0.48), rng.uniform(25, 55))
    return pattern
