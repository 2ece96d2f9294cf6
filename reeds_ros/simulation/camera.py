"""A simulated camera: its lens, its mount, its clock and its sensor's noise."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.simulation.renderer import Sighting, View
from reeds_ros.simulation.scene import Scene
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.textures import Image

FORMAT = FrameFormat(3208, 2200, bit_depth=10)
RATE_HZ = 91
EXPOSURE_S = 0.0005
BASELINE_M = 0.5
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
# The scene is grey. These are the shares of its light that red, green and blue samples get.
TINT = (0.78, 1.0, 0.9)

ELECTRONS_PER_LEVEL = 24.0
READ_NOISE_LEVELS = 0.6
_WHITE = (1 << FORMAT.bit_depth) - 1
_STRIP_ROWS = 20  # Small enough to stay in the cache between passes.


def lens(
    name: str, frame_format: FrameFormat, across_deg: float = 43.2, baseline_m: float = 0.0
) -> Camera:
    width, height = size = frame_format.width, frame_format.height
    focal_px = width / 2 / math.tan(math.radians(across_deg) / 2)
    centre_px = (width - 1) / 2, (height - 1) / 2
    return Camera.pinhole(f"{name}_optical", size, (focal_px, focal_px), centre_px, baseline_m)


INTRINSICS = lens("camera", FORMAT)


def base_from_camera() -> Points:
    """On the mast, looking over the bow and one degree down."""
    pose = BODY_FROM_OPTICAL.copy()
    pose[:3, :3] = Rotation.from_euler("y", 1.0, degrees=True).as_matrix() @ pose[:3, :3]
    pose[:3, 3] = (1.5, 0.25, 4.5)
    return pose


def frame_time_ns(index: int, rate_hz: float = RATE_HZ) -> int:
    """From the start of the voyage. At a whole rate there is a frame on every whole second."""
    return round(index * 10**9 / Fraction(rate_hz))


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """A camera on the boat. Exposure and gain are only reported: they do not change the picture."""

    name: str
    intrinsics: Camera
    base_from_optical: Points
    frame_format: FrameFormat = FORMAT
    rate_hz: float = RATE_HZ
    exposure_s: float = EXPOSURE_S
    gain_db: float = 0.0

    @property
    def topic(self) -> str:
        return f"/{self.name}/image"

    def time_ns(self, index: int) -> int:
        return frame_time_ns(index, self.rate_hz)

    def frames_in(self, seconds: float) -> int:
        return max(math.ceil(round(seconds * self.rate_hz, 6)), 1)


@dataclass(frozen=True, eq=False)
class Frame:
    time_ns: int
    samples: NDArray[np.uint16]
    sightings: list[Sighting]

    def eight_bit(self) -> NDArray[np.uint8]:
        return (self.samples >> 2).astype(np.uint8)


class Painter(Protocol):
    def render(self, time_s: float, world_from_camera: Points) -> View: ...


class Film:
    """A camera's frames. Each depends only on the seed and its index, whichever thread draws it."""

    def __init__(self, scene: Scene, viewpoint: Viewpoint, renderer: Painter) -> None:
        self.viewpoint = viewpoint
        self._boat = scene.boat
        self._renderer = renderer
        number = 0 if viewpoint.name == "camera" else zlib.crc32(viewpoint.name.encode())
        self._sensor = Sensor(scene.seed, number)

    def take(self, index: int) -> Frame:
        time_ns = self.viewpoint.time_ns(index)
        pose = self._boat.world_from_body(time_ns / 1e9) @ self.viewpoint.base_from_optical
        view = self._renderer.render(time_ns / 1e9, pose)
        tint(view.light, self.viewpoint.frame_format)
        return Frame(time_ns, self._sensor.expose(view.light, index), view.sightings)


def tint(light: Image, frame_format: FrameFormat) -> None:
    """Dims each sample of a Bayer mosaic by its colour's share, in place."""
    if frame_format.is_bayer:
        for cell, colour in enumerate(frame_format.layout):
            light[cell // 2 :: 2, cell % 2 :: 2] *= TINT["rgb".index(colour)]


@contextmanager
def opencv_unthreaded() -> Iterator[None]:
    """The cores are full with whole frames, so OpenCV's own threads would only spin."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


class Sensor:
    """Adds shot and read noise, both Gaussian, and rounds to 10 bits.

    Sensors of different `number` have different noise.
    """

    def __init__(self, seed: int, number: int = 0) -> None:
        self._seed = seed
        self._number = number
        self._noise = _noise_bank(seed)

    def expose(self, light: Image, index: int) -> NDArray[np.uint16]:
        """The samples of frame `index`, for `light` from 0 to 1."""
        rng = np.random.default_rng([self._seed, 3, index, self._number])
        samples = np.empty(light.shape, np.uint16)
        for top in range(0, len(light), _STRIP_ROWS):
            strip = light[top : top + _STRIP_ROWS]
            start = rng.integers(len(self._noise) - strip.size)
            noise = strip * np.float32(_WHITE / ELECTRONS_PER_LEVEL)
            noise += READ_NOISE_LEVELS**2
            cv2.sqrt(noise, dst=noise)
            noise *= self._noise[start : start + strip.size].reshape(strip.shape)
            out = samples[top : top + _STRIP_ROWS]
            cv2.addWeighted(strip, _WHITE, noise, 1, 0, dst=out, dtype=cv2.CV_16U)
            cv2.threshold(out, _WHITE, 0, cv2.THRESH_TRUNC, dst=out)
        return samples


@lru_cache(maxsize=1)
def _noise_bank(seed: int) -> Image:
    """Each strip reads it from a random place. Fresh numbers would cost as much as the drawing."""
    return np.random.default_rng([seed, 2]).standard_normal(1 << 23, np.float32)
