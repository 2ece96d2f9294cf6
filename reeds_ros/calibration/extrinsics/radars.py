"""A radar sees the board as a blob, whose middle gives a bearing and a range."""

from collections.abc import Iterator
from typing import ClassVar

import cv2
import numpy as np

from reeds_ros.calibration.extrinsics.sensor import BOUNDS, Guess, Sensor, Sighting
from reeds_ros.calibration.increments import Floats
from reeds_ros.geometry.poses import Poses

_LEAST_ECHO = 7  # of 15
_BEAM_DEG = 6.0  # Of the widest beams, by which a blob may reach past the board.
_LEAST_SPOKES = 3
_RANGE_BIAS_M, _BIAS_CELLS = 1.5, 2


class RadarSensor(Sensor):
    """Its marks are the board's middle, laid level at its slant range.

    It has no elevation, so its height and tilt stay in doubt. OWN is what it adds to every range.
    """

    spacing_ns = 2_500_000_000
    most_looks = 200
    most_range_m = 300.0
    rough_m = 0.5
    doubts = np.array([*np.radians([3, 3]), BOUNDS[2], *BOUNDS[3:5], 0.2, BOUNDS[6], _RANGE_BIAS_M])
    scatters = np.repeat([[0.01], [1.0]], 2, axis=1)
    limits: ClassVar = {"x_m": 0.25, "y_m": 0.25, "yaw_deg": 0.5, "time_offset_ms": 25.0}
    if_unseen = (
        "Have it transmit, at a short range, and fix a reflector behind the board's middle, 5 m "
        "or more from anything else"
    )

    def look(self, stamp_ns: int, guess: Guess) -> Iterator[Sighting]:
        first_ns = stamp_ns - stamp_ns % self.spacing_ns
        for turn, echoes in self.run.turns(self.topic, first_ns, first_ns + self.spacing_ns - 1):
            stamps_ns = turn.stamp_ns + (turn.time_s * 1e9).astype(np.int64)
            if self.is_posed(stamps_ns[:: max(1, len(stamps_ns) // 32)]).all():
                cells_m = turn.range_m / echoes.shape[1]
                yield from self._blobs(echoes, stamps_ns, turn.azimuth_rad, cells_m, guess)

    def _blobs(
        self,
        echoes: np.ndarray,
        stamps_ns: np.ndarray,
        azimuths_rad: np.ndarray,
        cells_m: np.ndarray,
        guess: Guess,
    ) -> Iterator[Sighting]:
        """The boat turns while the antenna does, so each spoke has a prediction of its own."""
        x_m, y_m, _ = self.as_seen(self.predict(stamps_ns, guess.correction)[:, :3, 3]).T
        along_m = (x_m + 1j * y_m) * np.exp(-1j * azimuths_rad)
        range_m = float(np.abs(along_m[np.abs(np.angle(along_m)).argmin()]))
        reach_m = guess.reach_m(range_m)
        deep_m = reach_m + _RANGE_BIAS_M + _BIAS_CELLS * float(cells_m.max())
        wide_rad = np.arctan2(reach_m + self.board.radius_m, range_m) + np.radians(_BEAM_DEG)
        # The board is near, so most of each spoke lies beyond it.
        furthest_m = np.abs(along_m).max() + deep_m + self.board.radius_m
        echoes = echoes[:, : 1 + int(furthest_m / max(cells_m.min(), 1e-6))]
        ranges_m = np.outer(cells_m, np.arange(echoes.shape[1]) + 0.5)
        is_aside = np.abs(np.angle(along_m)) > wide_rad
        is_aside[[0, -1]] = True
        is_near = np.abs(ranges_m - np.abs(along_m)[:, None]) < deep_m + self.board.radius_m
        is_echo = (echoes >= _LEAST_ECHO) & is_near
        count, _, boxes, middles = cv2.connectedComponentsWithStats(is_echo.view(np.uint8))
        for (_, top, _, spokes, _), (cell, spoke) in zip(boxes[1:count], middles[1:], strict=True):
            if spokes < _LEAST_SPOKES or is_aside[top : top + spokes].any():
                continue
            rows = np.arange(top, top + spokes)
            azimuth_rad = np.interp(spoke, rows, np.unwrap(azimuths_rad[rows]))
            seen_m = (cell + 0.5) * cells_m[top] * np.exp(1j * azimuth_rad)
            row = round(spoke)
            off_m = seen_m * np.exp(-1j * azimuths_rad[row]) - along_m[row]
            if abs(off_m.real) < deep_m and abs(off_m.imag) < reach_m + self.rough_m:
                centre_m = np.array([seen_m.real, seen_m.imag, 0])
                yield Sighting(int(stamps_ns[row]), centre_m, centre_m)

    def as_seen(self, centres_m: Floats) -> Floats:
        level_m = centres_m * (1, 1, 0)
        lengths_m = [np.linalg.norm(each, axis=-1, keepdims=True) for each in (centres_m, level_m)]
        return np.asarray(level_m * lengths_m[0] / lengths_m[1].clip(1e-6))

    def misses(self, marks: Floats, sensor_from_board: Poses, own: float) -> Floats:
        """Along the beam and across it."""
        expected_m, seen_m = (
            m @ (1, 1j, 0) for m in (self.as_seen(sensor_from_board[:, :3, 3]), marks)
        )
        along_m = np.abs(seen_m) - own - np.abs(expected_m)
        return np.column_stack([along_m, np.angle(seen_m / expected_m) * np.abs(expected_m)])
