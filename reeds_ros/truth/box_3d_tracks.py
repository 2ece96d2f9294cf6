"""True 3D boxes at other stamps than those labelled."""

import math

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.truth.records import NO_TRACK, Box3DTruth

# Labels on whole seconds, or on each turn of a radar, are close enough for a ship.
MAX_GAP_NS = 3 * 10**9

_Numbers = NDArray[np.int64]


class BoxTracks:
    """A box moves straight between two labels of its track.

    One that is in only one of the two labelled frames stays there, and is ignored.
    """

    def __init__(self, truth: Box3DTruth) -> None:
        self._stamps_ns, self._boxes = truth.stamps_ns, truth.boxes
        self._starts = np.r_[np.searchsorted(truth.boxes["stamp_ns"], truth.stamps_ns), 0]
        self._starts[-1] = len(truth.boxes)
        # Boxes with no track cannot be followed, so nothing is known beside their frames.
        untracked_ns = truth.boxes["stamp_ns"][truth.boxes["track_id"] == NO_TRACK]
        is_tracked = ~np.isin(truth.stamps_ns, untracked_ns)
        is_short = np.diff(truth.stamps_ns) <= MAX_GAP_NS
        self._is_bridged = np.r_[False, is_short & is_tracked[:-1] & is_tracked[1:], False]

    def covers(self, stamps_ns: _Numbers) -> NDArray[np.bool_]:
        is_exact = nearest(self._stamps_ns, stamps_ns, SAME_STAMP_NS) >= 0
        return np.asarray(is_exact | self._is_bridged[np.searchsorted(self._stamps_ns, stamps_ns)])

    def at(self, stamps_ns: _Numbers) -> tuple[_Numbers, NDArray[np.void]]:
        """The boxes at stamps that it `covers`, in order, after the index of each one's stamp."""
        exact = nearest(self._stamps_ns, stamps_ns, SAME_STAMP_NS)
        between = np.flatnonzero(exact < 0)
        after = np.searchsorted(self._stamps_ns, stamps_ns[between])
        (first_of, first), (second_of, second) = self._of(after - 1), self._of(after)
        tracks = np.unique(np.r_[first["track_id"], second["track_id"]], return_inverse=True)[1]
        keys = np.r_[first_of, second_of] * len(tracks) + tracks
        _, old, new = np.intersect1d(keys[: len(first)], keys[len(first) :], return_indices=True)

        start, end = first[old], second[new]
        elapsed_ns = stamps_ns[between][first_of[old]] - start["stamp_ns"]
        shares = elapsed_ns / (end["stamp_ns"] - start["stamp_ns"])
        for name in ("centre_m", "size_m"):
            start[name] += shares[:, None] * (end[name] - start[name])
        start["yaw_rad"] += shares * turn_rad(start["yaw_rad"], end["yaw_rad"])
        start["ignored"] |= end["ignored"]
        first["ignored"] = second["ignored"] = True
        first[old] = start

        labelled_of, labelled = self._of(exact[exact >= 0])
        indexes = np.r_[
            np.flatnonzero(exact >= 0)[labelled_of],
            between[first_of],
            between[np.delete(second_of, new)],
        ]
        order = np.argsort(indexes, kind="stable")
        return indexes[order], np.concatenate([labelled, first, np.delete(second, new)])[order]

    def _of(self, frames: _Numbers) -> tuple[_Numbers, NDArray[np.void]]:
        """A copy of the boxes of labelled frames, after each one's place in `frames`."""
        counts = self._starts[frames + 1] - self._starts[frames]
        places = np.repeat(np.arange(len(frames)), counts)
        shifts = self._starts[frames + 1] - np.cumsum(counts)
        return places, self._boxes[shifts[places] + np.arange(len(places))]


def turn_rad(from_rad: NDArray[np.float64], to_rad: NDArray[np.float64]) -> NDArray[np.float64]:
    """The shorter way round."""
    return (to_rad - from_rad + math.pi) % math.tau - math.pi
