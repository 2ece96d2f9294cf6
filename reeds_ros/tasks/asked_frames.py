"""Which of a camera's frames get questions. A preset is asked only about frames that it takes."""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest

SECOND_NS = 10**9
# Every standard rate takes the frames of these ticks.
TICK_NS = SECOND_NS // 10
# More questions than this are thinned to whole seconds, if that leaves enough of them.
_MANY, _ENOUGH = 100, 10

Indexes = NDArray[np.int64]


class AskedFrames:
    def __init__(self, stamps_ns: NDArray[np.int64]) -> None:
        self.stamps_ns = np.unique(stamps_ns)
        self._on_tick = _holds_tick(self.stamps_ns, TICK_NS)
        self._on_second = _holds_tick(self.stamps_ns, SECOND_NS)

    def find(self, stamps_ns: NDArray[np.int64]) -> Indexes:
        """-1 for a stamp that is no frame's."""
        return nearest(self.stamps_ns, stamps_ns, SAME_STAMP_NS)

    def choose(self, frames: Indexes, most: int) -> Indexes:
        """The rows to ask about. Each row lists the frames of one possible question."""
        rows = np.flatnonzero((frames >= 0).all(axis=1))
        if (on_tick := self._on_tick[frames[rows]].all(axis=1)).any():
            rows = rows[on_tick]
        on_second = self._on_second[frames[rows]].all(axis=1)
        if len(rows) > _MANY and on_second.sum() >= _ENOUGH:
            rows = rows[on_second]
        return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(np.int64)]

    def pairs(self, frames: Indexes) -> Indexes:
        """(N, 2) of these frames: a second apart, or in under five seconds a fifth of them."""
        frames = np.unique(frames[frames >= 0])
        if self._on_tick[frames].sum() > 1:
            frames = frames[self._on_tick[frames]]
        if len(frames) < 2:
            return np.zeros((0, 2), np.int64)
        at_ns = self.stamps_ns[frames]
        fifth_ns = round((at_ns[-1] - at_ns[0]) / 5 / TICK_NS) * TICK_NS
        gap_ns = max(min(SECOND_NS, fifth_ns), int(np.median(np.diff(at_ns))))
        seconds = nearest(at_ns, at_ns + gap_ns, gap_ns // 2)
        # Near the end, several frames would pair with the last.
        slack_ns = min(gap_ns, int(np.median(np.diff(at_ns)))) // 2
        firsts = np.flatnonzero((seconds >= 0) & (at_ns + gap_ns <= at_ns[-1] + slack_ns))
        return np.column_stack([frames[firsts], frames[seconds[firsts]]])


def _holds_tick(stamps_ns: NDArray[np.int64], period_ns: int) -> NDArray[np.bool_]:
    """As `Reach.holds_tick`, of all frames at once."""
    if len(stamps_ns) < 2:
        return np.ones(len(stamps_ns), np.bool_)
    step_ns = int(np.median(np.diff(stamps_ns)))
    padded_ns = np.r_[stamps_ns[0] - step_ns, stamps_ns, stamps_ns[-1] + step_ns]
    midpoints_ns = padded_ns[:-1] + np.diff(padded_ns) // 2
    return np.asarray(np.diff(midpoints_ns // period_ns) > 0)
