"""A simulated session for calibrating lenses: a hand-held board, then a sweep over a still scene.

The run holds only what a rig file would say. The true lenses are returned.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.geometry.poses import inverse
from reeds_ros.log import Calibration, Transform
from reeds_ros.log.run_writer import create_run
from reeds_ros.simulation.camera import Sensor, lens, tint
from reeds_ros.simulation.optics import Checkerboard, Optics
from reeds_ros.simulation.shapes import Points
from reeds_ros.simulation.textures import Image, periodic_noise
from reeds_ros.simulation.voyage import START_NS

BOARD = Checkerboard(10, 7, 0.06, 0.04)
BASELINE_M = 0.12
# Exposure and gain, as frames report them.
SETTINGS = ((0.001, 0.0), (0.0005, 0.0), (0.0005, 9.0))
BLACK = 0.004

_PANORAMA = (1024, 1536)
_PANORAMA_PX_PER_RAD = 800.0


@dataclass(frozen=True)
class Conduct:
    """What the crew does, a frame a second. `reach` is the share of the way to the picture's rim
    that the board goes, and `turn` how far the sweep goes to each side, in pictures."""

    board_frames: int = 32
    sweep_frames: int = 42
    tilt_deg: float = 35.0
    reach: float = 1.0
    turn: float = 0.45
    gamma: float = 1.0


@dataclass(frozen=True, eq=False)
class Hidden:
    """`optics` is by topic. `gains` are the true over the reported one, for each of SETTINGS."""

    optics: dict[str, Optics]
    left_from_right: Points
    gains: Points


def write_lens_session(
    path: Path, seed: int, frame_format: FrameFormat, conduct: Conduct, *, is_pair: bool = False
) -> Hidden:
    rng = np.random.default_rng([seed, 61])
    names = ("left", "right") if is_pair else ("camera",)
    nominal = {f"/{name}/image": lens(name, frame_format) for name in names}
    left_from_right = _pose(rng.uniform(-2, 2, 3), rng.normal((BASELINE_M, 0, 0), 0.003))
    hidden = Hidden(
        {topic: _true_optics(camera, rng) for topic, camera in nominal.items()},
        left_from_right,
        np.r_[1, rng.uniform(0.94, 1.06, len(SETTINGS) - 1)],
    )
    side_by_side = Transform("left_optical", "right_optical", _pose((0, 0, 0), (BASELINE_M, 0, 0)))
    with create_run(
        path,
        roles=dict(zip(names, nominal, strict=True)),
        calibration=Calibration(nominal, [side_by_side] if is_pair else []),
        rig_name="lenses",
        simulated=True,
    ) as run:
        panorama = _panorama(rng)
        for number, (topic, optics) in enumerate(hidden.optics.items()):
            stage = _Stage(
                optics, left_from_right if number else np.eye(4), panorama, conduct, seed
            )
            frames, sensor = run.camera(topic, frame_format), Sensor(seed, number)
            for index, (seen, setting) in enumerate(stage.pictures()):
                exposure_s, gain_db = SETTINGS[setting]
                gain = hidden.gains[setting] * exposure_s / SETTINGS[0][0] * 10 ** (gain_db / 20)
                light = seen * optics.vignette * np.float32(gain)
                tint(light, frame_format)
                samples = sensor.expose((light + np.float32(BLACK)) ** (1 / conduct.gamma), index)
                frames.write(
                    START_NS + index * 10**9, samples, exposure_s=exposure_s, gain_db=gain_db
                )
    return hidden


def _pose(degrees: Points | tuple[float, ...], metres: Points | tuple[float, ...]) -> Points:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = (
        Rotation.from_euler("zxy", np.roll(degrees, 1), degrees=True).as_matrix(),
        metres,
    )
    return pose


def _true_optics(nominal: Camera, rng: np.random.Generator) -> Optics:
    focal_px = nominal.k[0] * rng.uniform(0.95, 1.05)
    centre_px = np.array(nominal.k[2:6:3]) + rng.uniform(-0.02, 0.02, 2) * nominal.width
    size, focals_px = (nominal.width, nominal.height), (focal_px, focal_px * rng.normal(1, 0.001))
    camera = Camera.pinhole(nominal.frame_id, size, focals_px, tuple(centre_px.tolist()))
    d = rng.uniform((-0.25, 0, -0.001, -0.001, -0.02), (-0.05, 0.12, 0.001, 0.001, 0.02))
    return Optics(replace(camera, d=tuple(d.tolist())), corner_share=rng.uniform(0.5, 0.8))


def _panorama(rng: np.random.Generator) -> Image:
    """By azimuth and elevation: mottled panels under patchy light, some bright enough to clip."""
    panels = np.full(_PANORAMA, 0.3, np.float32)
    for left, top, width, height in rng.integers(0, (*_PANORAMA[::-1], 70, 70), (2500, 4)):
        panels[top : top + height, left : left + width] = rng.uniform(0.1, 0.55)
    grain = periodic_noise(rng, _PANORAMA, lambda u, v: 1 / (np.hypot(u, v) + 0.02))
    patches = cv2.resize(
        rng.uniform(0.5, 1.5, (5, 7)), _PANORAMA[::-1], interpolation=cv2.INTER_CUBIC
    )
    return np.asarray(
        cv2.GaussianBlur(panels * np.exp(0.1 * grain) * patches, (0, 0), 1), np.float32
    )


class _Stage:
    """What one camera sees. Every camera draws the same numbers, and so sees the same events."""

    def __init__(
        self, optics: Optics, first_from_own: Points, panorama: Image, conduct: Conduct, seed: int
    ) -> None:
        self._optics, self._first_from_own, self._panorama = optics, first_from_own, panorama
        self._conduct, self._rng = conduct, np.random.default_rng([seed, 62])
        self._size = np.array([optics.camera.width, optics.camera.height])
        self._half_view = np.array([1, self._size[1] / self._size[0]]) * math.tan(
            math.radians(21.6)
        )

    def pictures(self) -> Iterator[tuple[Image, int]]:
        """The light before the lens dims it, and the number of the setting."""
        backdrop = self._scene(np.zeros(3))
        for index in range(self._conduct.board_frames):
            yield self._spoilt(self._with_board(backdrop.copy()), index), 0
        count, daylight = self._conduct.sweep_frames, 1.0
        for index in range(count):
            phase = 2 * np.pi * index / count
            turn = (
                np.sin([3 * phase, 2 * phase + 0.5])
                * 2
                * self._conduct.turn
                * self._half_view[::-1]
            )
            light = self._scene(
                np.r_[np.degrees(turn), self._rng.normal(0, 8 * self._conduct.turn)]
            )
            daylight *= self._rng.normal(1, 0.003)
            self._blot(light, 0.12)  # someone walks by
            yield light * np.float32(daylight), index // 4 % 4 % len(SETTINGS)

    def _scene(self, turn_deg: Points) -> Image:
        turn = (_pose(turn_deg, (0, 0, 0)) @ self._first_from_own)[:3, :3].astype(np.float32)
        x, y, z = cv2.split(cv2.transform(self._optics.rays, turn))
        angles = np.arctan2(x, z), np.arctan2(y, cv2.magnitude(x, z))
        u, v = (
            a * _PANORAMA_PX_PER_RAD + side / 2
            for a, side in zip(angles, _PANORAMA[::-1], strict=True)
        )
        return np.asarray(
            cv2.remap(self._panorama, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        )

    def _with_board(self, light: Image) -> Image:
        rng, conduct = self._rng, self._conduct
        range_m = rng.uniform(1.3, 2.2)
        room_m = (range_m * self._half_view - BOARD.half_size_m) * conduct.reach
        place_m = np.r_[np.sin(rng.uniform(-np.pi, np.pi, 2)) * room_m, range_m]
        facing = _pose(rng.uniform(-1, 1, 3) * (conduct.tilt_deg, conduct.tilt_deg, 15), place_m)
        first_from_board = facing @ np.diag([1.0, -1, -1, 1])
        own_from_first = inverse(self._first_from_own[np.newaxis])[0]
        self._optics.paint(light, BOARD, own_from_first @ first_from_board)
        lamp = cv2.resize(
            rng.uniform(0.6, 1.15, (3, 4)).astype(np.float32),
            tuple(self._size),
            interpolation=cv2.INTER_CUBIC,
        )
        return np.asarray(light * lamp, np.float32)

    def _spoilt(self, light: Image, index: int) -> Image:
        """Of every eight frames, one is smeared, one partly hidden, and one has a bent board."""
        width, height = self._size
        if index % 8 == 2:
            return np.asarray(cv2.blur(light, (width // 80, 1)))
        if index % 8 == 4:
            self._blot(light, 0.3)
        if index % 8 == 6:
            x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in self._size))
            bent_x = x + np.float32(width / 600) * np.sin(y * np.float32(15 / height))
            return np.asarray(cv2.remap(light, bent_x, y, cv2.INTER_LINEAR))
        return light

    def _blot(self, light: Image, share: float) -> None:
        centre_px = (self._rng.uniform(0.2, 0.8, 2) * self._size).astype(int).tolist()
        axes_px = (self._size[1] * share * np.array([0.5, 1.5])).astype(int).tolist()
        cv2.ellipse(light, centre_px, axes_px, 0, 0, 360, (self._rng.uniform(0.1, 0.4),), -1)
