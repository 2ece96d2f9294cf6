"""Follows pieces from second to second."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from reeds_ros.annotation.automatic.pieces import Piece
from reeds_ros.annotation.boxes import Floats

LONGEST_HIDDEN_S = 20

_FASTEST_M_S = 14.0
_SETTLED = 3  # pieces, after which a trail's velocity is believed
_REMEMBERED = 5


@dataclass(eq=False)
class Trail:
    """One piece a second at most."""

    pieces: list[Piece]

    @property
    def velocity_m_s(self) -> complex:
        first, last = self.pieces[-_REMEMBERED:][0], self.pieces[-1]
        return (last.middle_m - first.middle_m) / max(last.second - first.second, 1)

    @property
    def is_afloat(self) -> bool:
        """A stretch of shore is behind something, or runs on behind what hides its ends."""
        free = sum(piece.stands_free for piece in self.pieces)
        return free >= _SETTLED and free >= 0.4 * len(self.pieces)

    def is_lost(self, second: int) -> bool:
        patience_s = LONGEST_HIDDEN_S if len(self.pieces) >= _SETTLED else 1
        return second - self.pieces[-1].second > patience_s


def extend(trails: list[Trail], pieces: Sequence[Piece]) -> None:
    """Gives each piece of one second to a trail, or starts one. The settled trails choose first."""
    left = list(pieces)
    for settled in (True, False):
        chosen = [trail for trail in trails if (len(trail.pieces) >= _SETTLED) == settled]
        if chosen and left:
            costs = np.array(_costs(chosen, left)).clip(max=1)
            pairs = zip(*linear_sum_assignment(costs), strict=True)
            taken = {column: chosen[row] for row, column in pairs if costs[row, column] < 1}
            for column, trail in taken.items():
                trail.pieces.append(left[column])
            left = [piece for column, piece in enumerate(left) if column not in taken]
    trails.extend(Trail([piece]) for piece in left)


def _costs(trails: Sequence[Trail], pieces: Sequence[Piece]) -> list[Floats]:
    """Under 1 where a piece may continue a trail."""
    middles_m = np.array([piece.middle_m for piece in pieces])
    lengths_m = np.array([piece.length_m for piece in pieces])
    foremost = np.array([piece.foremost for piece in pieces])
    rows = []
    for trail in trails:
        last, velocity_m_s = trail.pieces[-1], trail.velocity_m_s
        apart_s = pieces[0].second - last.second
        doubt_m_s = _FASTEST_M_S if len(trail.pieces) == 1 else 0.3 + 0.3 * abs(velocity_m_s)
        # The middle moves when more or less of the object comes into view.
        grown_m = np.abs(lengths_m - last.length_m)
        gate_m = 3 + doubt_m_s * apart_s + 0.15 * last.length_m + grown_m / 2
        off_m = np.abs(middles_m - last.middle_m - velocity_m_s * apart_s)
        unlike = grown_m / (lengths_m + last.length_m + 4) + 0.4 * (foremost != last.foremost)
        rows.append(off_m / gate_m + 0.6 * unlike + 0.01 * apart_s)
    return rows
