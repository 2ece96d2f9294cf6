"""The simulated camera: its lens, its mount, its clock and its sensor's noise."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.textures import Image

TOPIC = "/camera/image"
FORMAT = FrameFormat(3208, 2200, bit_depth=10)
RATE_HZ = 91
EXPOSURE_S = 0.0005
_FOCAL_PX = FORMAT.width / 2 / math.tan(math.radians(43.2) / 2)
INTRINSICS = Camera.pinhole(
    "camera_optical",
    (FORMAT.width, FORMAT.height),
    (_FOCAL_PX, _FOCAL_PX),
    ((FORMAT.width - 1) / 2, (FORMAT.height - 1) / 2),
)

ELECTRONS_PER_LEVEL = 24.0
READ_NOISE_LEVELS = 0.6
_WHITE = (1 << FORMAT.bit_depth) - 1
_STRIP_ROWS = 20  # Small enough to stay in the cache between passes.


def base_from_camera() -> Points:
    """On the mast, looking over the bow and one degree down."""
    forward = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("y", 1.0, degrees=True).as_matrix() @ forward
    pose[:3, 3] = (1.5, 0.25, 4.5)
    return pose


def frame_time_ns(index: int) -> int:
    """From the start of the voyage. Every 91st frame is on a whole second."""
    return (index * 10**9 + RATE_HZ // 2) // RATE_HZ


class Sensor:
    """Adds shot and read noise, both Gaussian, and rounds to 10 bits."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # Fresh numbers for each frame would cost as much as drawing it. Each strip reads this bank
        # from a random place instead.
        self._noise = np.random.default_rng([seed, 2]).standard_normal(1 << 23, np.float32)

    def expose(self, light: Image, index: int) -> NDArray[np.uint16]:
        """The samples of frame `index`, for `light` from 0 to 1."""
        rng = np.random.default_rng([self._seed, 3, index])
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
