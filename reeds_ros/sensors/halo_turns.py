"""Gathers a radar's spokes into turns, and draws them from above."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from reeds_ros.sensors.halo import (
    DOPPLER_UNKNOWN,
    FULL_TURN,
    SAMPLES_PER_SPOKE,
    SPOKES_PER_TURN,
    Spokes,
)

MAX_TURN_NS = 10 * 10**9
MAX_TURN_SPOKES = 2 * SPOKES_PER_TURN
PICTURE_SIZE = 1024

_PAUSE_NS = 750_000_000  # a turn at 80 rpm


@dataclass(frozen=True)
class RadarTurn:
    """The fields of RadarScan, but with the echoes still `packed` two to a byte."""

    stamp_ns: int
    azimuth_rad: NDArray[np.float32]
    time_s: NDArray[np.float32]
    range_m: NDArray[np.float32]
    doppler_mode: int
    packed: NDArray[np.uint8]

    def echoes(self, out: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
        """A row for each spoke."""
        if out is None:
            out = np.empty((len(self.packed), SAMPLES_PER_SPOKE), np.uint8)
        np.bitwise_and(self.packed, 0x0F, out=out[:, 0::2])
        np.right_shift(self.packed, 4, out=out[:, 1::2])
        return out

    def picture(self) -> NDArray[np.uint8]:
        """Bow up, with the end of the longest spoke at the edge. A lost spoke stays black."""
        bearings, radii = _polar_grid()
        spoke_at = np.full(SPOKES_PER_TURN, -1)
        angles = np.rint(self.azimuth_rad * (-FULL_TURN / math.tau)).astype(np.intp) % FULL_TURN
        spoke_at[angles * SPOKES_PER_TURN // FULL_TURN] = np.arange(len(angles))
        spokes = spoke_at[bearings]
        stretch = np.minimum(self.range_m.max() / self.range_m, PICTURE_SIZE)
        samples = (radii * stretch[spokes]).astype(np.intp)
        picture: NDArray[np.uint8] = self.echoes()[spokes, samples.clip(max=SAMPLES_PER_SPOKE - 1)]
        picture[(spokes < 0) | (samples >= SAMPLES_PER_SPOKE)] = 0
        picture *= 255 // 15
        return picture


@dataclass(frozen=True)
class _Piece:
    stamps_ns: NDArray[np.int64]
    angles: NDArray[np.uint16]
    range_m: NDArray[np.float32]
    packed: NDArray[np.uint8]
    doppler_mode: int


class RadarTurns:
    """A turn runs from the bow to the bow. One that starts, stops or loses spokes has fewer."""

    def __init__(self) -> None:
        self._pieces: list[_Piece] = []
        self._spokes = 0

    def add(
        self, spokes: Spokes, stamp_ns: int, spoke_period_ns: float, doppler_mode: int
    ) -> list[RadarTurn]:
        """The turns that this datagram ends."""
        stamps_ns = stamp_ns + np.rint(spokes.places * spoke_period_ns).astype(np.int64)
        bows = np.flatnonzero(spokes.angles[1:] < spokes.angles[:-1]) + 1
        turns = []
        for rows in (slice(*ends) for ends in pairwise((0, *bows, len(stamps_ns)))):
            angles, range_m, packed = spokes.angles[rows], spokes.range_m[rows], spokes.packed[rows]
            piece = _Piece(stamps_ns[rows], angles, range_m, packed, doppler_mode)
            if self._pieces and not self._continues(piece):
                turns += self.flush()
            self._pieces.append(piece)
            self._spokes += len(piece.angles)
        return turns

    def flush(self) -> list[RadarTurn]:
        """The turn that was begun, if any."""
        pieces, self._pieces, self._spokes = self._pieces, [], 0
        if not pieces:
            return []
        stamps_ns, angles, range_m, packed = (
            np.concatenate([getattr(piece, name) for piece in pieces])
            for name in ("stamps_ns", "angles", "range_m", "packed")
        )
        modes = {piece.doppler_mode for piece in pieces}
        turn = RadarTurn(
            int(stamps_ns[0]),
            (-angles.astype(np.int32) % FULL_TURN * (math.tau / FULL_TURN)).astype(np.float32),
            ((stamps_ns - stamps_ns[0]) / 1e9).astype(np.float32),
            range_m,
            modes.pop() if len(modes) == 1 else DOPPLER_UNKNOWN,
            packed,
        )
        return [turn]

    def _continues(self, piece: _Piece) -> bool:
        first, last = self._pieces[0], self._pieces[-1]
        ahead = int(piece.angles[0]) - int(last.angles[-1])
        # A pause may hide whole turns. The turn so far says how long the spokes missing would take.
        swept = max(int(last.angles[-1]) - int(first.angles[0]), 1)
        expected_ns = ahead / swept * int(last.stamps_ns[-1] - first.stamps_ns[0])
        return bool(
            ahead >= 0
            and -_PAUSE_NS < piece.stamps_ns[0] - last.stamps_ns[-1] < expected_ns + _PAUSE_NS
            and piece.stamps_ns[-1] - first.stamps_ns[0] < MAX_TURN_NS
            and self._spokes + len(piece.angles) <= MAX_TURN_SPOKES
        )


@cache
def _polar_grid() -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """For each pixel: its spoke, clockwise from the bow, and its distance in samples."""
    right = (np.arange(PICTURE_SIZE) + 0.5) * (2 / PICTURE_SIZE) - 1
    up = -right[:, np.newaxis]
    bearings = np.floor(np.arctan2(right, up) * (SPOKES_PER_TURN / math.tau)).astype(np.intp)
    return bearings % SPOKES_PER_TURN, (np.hypot(right, up) * SAMPLES_PER_SPOKE).astype(np.float32)
