"""A real lens, which bends and dims the picture, and a checkerboard seen through it.

The calibrators take their lens model from OpenCV, so this one is written out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from reeds_ros.geometry import Camera
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.textures import Image

DARK, BRIGHT = 0.06, 0.8
_BLUR_PX = 0.7  # The deviation of the lens's and the pixel's blur together.


@dataclass(frozen=True)
class Checkerboard:
    """Its frame is at its middle, with x to the viewer's right, y up and z to the viewer."""

    columns: int
    rows: int
    square_m: float
    margin_m: float = 0.0

    @property
    def half_size_m(self) -> Points:
        return np.multiply([self.columns, self.rows], self.square_m / 2)


@dataclass(frozen=True, eq=False)
class Optics:
    """`camera` is plumb_bob. `corner_share` of the light reaches the corners, against the axis."""

    camera: Camera
    corner_share: float = 1.0

    @cached_property
    def rays(self) -> Image:
        """(height, width, 2): x and y of each pixel's ray, whose z is 1."""
        camera = self.camera
        x = (np.arange(camera.width, dtype=np.float32) - camera.k[2]) / camera.k[0]
        y = (np.arange(camera.height, dtype=np.float32) - camera.k[5]) / camera.k[4]
        bent = np.stack(np.meshgrid(x, y), axis=-1)
        rays = bent.copy()
        for _ in range(12 * any(camera.d)):
            rays -= self._bent(rays) - bent
        return rays

    @cached_property
    def vignette(self) -> Image:
        """The share of the light at each pixel: a power of the cosine of its ray's angle."""
        fall = np.log1p(np.square(self.rays).sum(axis=-1))
        return np.asarray(self.corner_share ** (fall / fall.max()), np.float32)

    def bender(self, pinhole: Camera) -> Callable[[Image], Image]:
        """It makes a new picture from that of a camera with no distortion at the same place."""
        k = np.array(pinhole.k, np.float32)
        x_px, y_px = cv2.split(self.rays * k[[0, 4]] + k[[2, 5]])
        return lambda light: np.asarray(
            cv2.remap(light, x_px, y_px, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        )

    def paint(self, light: Image, board: Checkerboard, camera_from_board: Points) -> None:
        """Draws the board over `light`, if its face is seen. The top left square is dark."""
        window = self._window(board, camera_from_board)
        if window is None:
            return
        board_from_ray = np.linalg.inv(camera_from_board[:3, [0, 1, 3]])
        places = self.rays[window] @ board_from_ray[:, :2].T + board_from_ray[:, 2]
        on_board = places[..., 2] > 0
        waves = inside = np.ones(on_board.shape)
        for axis, half_m in enumerate(board.half_size_m * (-1, 1)):
            along_m = places[..., axis] / places[..., 2]
            blur_m = _BLUR_PX * np.hypot(*np.gradient(along_m))
            sine = np.sin((half_m - along_m) * np.sign(half_m) * (np.pi / board.square_m))
            waves = waves * _edge(np.arcsin(sine) * (board.square_m / np.pi) / blur_m)
            within_m = abs(half_m) - np.abs(along_m)
            if board.margin_m:
                inside = inside * (1 + _edge(within_m / blur_m)) / 2
            on_board = on_board * (1 + _edge((within_m + board.margin_m) / blur_m)) / 2
        tones = BRIGHT - (BRIGHT - DARK) * inside * (1 + waves) / 2
        light[window] += on_board * (tones - light[window])

    def _window(self, board: Checkerboard, camera_from_board: Points) -> tuple[slice, slice] | None:
        if camera_from_board[:3, 2] @ camera_from_board[:3, 3] >= 0:
            return None
        steps = np.linspace(-1, 1, 17)
        grid_m = np.dstack(np.meshgrid(steps, steps)) * (board.half_size_m + board.margin_m)
        points_m = grid_m.reshape(-1, 2) @ camera_from_board[:3, :2].T + camera_from_board[:3, 3]
        if points_m[:, 2].min() <= 0:
            return None
        # Far outside the picture, the polynomial folds back.
        reach = 1.05 * np.abs(self.rays[[0, 0, -1, -1], [0, -1, 0, -1]]).max(axis=0)
        rays = np.clip(points_m[:, :2] / points_m[:, 2:], -reach, reach)
        k, size = np.array(self.camera.k), (self.camera.width, self.camera.height)
        pixels = self._bent(rays) * k[[0, 4]] + k[[2, 5]]
        (left, top), (right, bottom) = np.clip(
            [pixels.min(axis=0) - 4, pixels.max(axis=0) + 6], 0, size
        ).astype(int)
        return np.s_[top:bottom, left:right] if min(right - left, bottom - top) > 1 else None

    def _bent(self, rays: np.ndarray) -> np.ndarray:
        k1, k2, p1, p2, k3 = self.camera.d
        x, y = rays[..., 0], rays[..., 1]
        r2 = x * x + y * y
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        bent_x = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        return np.stack([bent_x, y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)], axis=-1)


def _edge(deviations: Points) -> Points:
    """From -1 to 1: nearly a step under a Gaussian blur."""
    return np.tanh(0.85 * deviations)
