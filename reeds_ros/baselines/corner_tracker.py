"""Follows corners from the last key frame into each new picture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.baselines.working_image import Picture

Pixels = NDArray[np.float32]
_WINDOW = (11, 11)
_LEVELS = 3
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)
_BORDER_PX = 6
_ROUND_TRIP_PX = 0.4
_QUALITY = 0.02
_CROWDING = 3.0  # Corners may be this many times closer together than in an even grid.


class CornerTracker:
    """`ids` ascend; `key_px` and `now_px` (N, 2) are in the key frame and the latest picture.

    Matching against the key frame, not the previous picture, keeps errors from adding up with the
    frame rate. It also sheds corners on waves, which do not last.
    """

    def __init__(self, max_corners: int) -> None:
        self._max_corners = max_corners
        self._key: Picture | None = None
        self._next_id = 0
        self.ids: NDArray[np.int64] = np.empty(0, np.int64)
        self.key_px: Pixels = np.empty((0, 2), np.float32)
        self.now_px: Pixels = self.key_px

    def follow(self, picture: Picture, expected_px: Pixels) -> None:
        if self._key is None or not len(self.ids):
            return
        self.now_px, found = match(self._key, picture, self.key_px, expected_px, _LEVELS)
        limits_px = np.array(picture.shape[::-1]) - 1 - _BORDER_PX
        self.keep(found & ((self.now_px > _BORDER_PX) & (self.now_px < limits_px)).all(1))

    def check_round_trip(self, picture: Picture) -> None:
        """Drops the corners that do not lead back from `picture` to where they started."""
        if self._key is not None and len(self.ids):
            back_px, found = match(picture, self._key, self.now_px, self.key_px, 0)
            self.keep(found & (np.hypot(*(back_px - self.key_px).T) < _ROUND_TRIP_PX))

    def keep(self, which: NDArray[np.bool_]) -> None:
        self.ids, self.key_px, self.now_px = self.ids[which], self.key_px[which], self.now_px[which]

    def set_key_frame(self, picture: Picture) -> int:
        """Tops the corners up, after the old ones, and returns how many are new."""
        spacing_px = max(round((picture.size / self._max_corners) ** 0.5 / _CROWDING), 3)
        free = np.zeros_like(picture)
        free[2 * _BORDER_PX : -2 * _BORDER_PX, 2 * _BORDER_PX : -2 * _BORDER_PX] = 1
        for x, y in self.now_px.round().astype(int).tolist():
            cv2.circle(free, (x, y), spacing_px, (0,), cv2.FILLED)
        found = None
        if wanted := self._max_corners - len(self.ids):
            found = cv2.goodFeaturesToTrack(
                picture, wanted, _QUALITY, spacing_px, mask=free, blockSize=5
            )
        new_px = np.asarray(() if found is None else found, np.float32).reshape(-1, 2)
        self.ids = np.append(self.ids, self._next_id + np.arange(len(new_px)))
        self._next_id += len(new_px)
        self.key_px = self.now_px = np.vstack([self.now_px, new_px])
        self._key = picture
        return len(new_px)


def match(
    source: Picture, target: Picture, source_px: Pixels, expected_px: Pixels, levels: int
) -> tuple[Pixels, NDArray[np.bool_]]:
    target_px, status, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        source_px,
        expected_px.copy(),
        winSize=_WINDOW,
        maxLevel=levels,
        criteria=_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.asarray(target_px, np.float32), status.ravel() == 1
