"""Looks for a hand-held checkerboard in a camera's frames, and keeps the views that tell most."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from reeds_ros.calibration.board import Board
from reeds_ros.calibration.corners import Floats, board_size_seen, find_corners, to_grey
from reeds_ros.calibration.findings import UndeterminedError
from reeds_ros.calibration.frame_samples import FrameSamples, Indexes, evenly
from reeds_ros.geometry.trajectory import nearest
from reeds_ros.presets.pixels import Pixels

FRAMES_PER_SEARCH = 150
MOST_VIEWS = 50
_MEASURED_BOARDS = 5
_PROFILE = np.linspace(-0.5, 0.5, 129)  # across an edge, in squares


@dataclass(frozen=True, eq=False)
class View:
    """`corners_px` is (rows, columns, 2). `blur_px` is the width of the squares' edges."""

    stamp_ns: int
    log_ns: int
    corners_px: Floats
    blur_px: float


def find_views(
    frames: FrameSamples,
    board: Board,
    partners: Sequence[View] = (),
    progress: Callable[[float], None] = lambda _: None,
) -> list[View]:
    """Searches all over the span and beside each of another camera's views; then more densely
    where the board was. Raises UndeterminedError if there is no board, or another."""
    views: dict[int, View] = {}

    def search(indexes: Indexes, from_share: float) -> None:
        for done, (index, stored, pixels) in enumerate(frames.read(indexes), 1):
            found_px = find_corners(pixels, frames.format, board.inner_size)
            if found_px is not None:
                blur_px = _blur_px(to_grey(pixels, frames.format), found_px)
                views[index] = View(stored.stamp_ns, stored.message.stamp_ns, found_px, blur_px)
            progress(from_share + done / len(indexes) / 2)

    every = np.arange(len(frames))
    beside = nearest(frames.log_ns, np.array([v.log_ns for v in partners], np.int64), 10**9)
    first = np.union1d(evenly(every, FRAMES_PER_SEARCH), beside[beside >= 0])
    search(first, 0)
    _check_size(frames, board, np.array(sorted(views), np.int64))
    is_near = nearest(np.array(sorted(views)), every, len(frames) // FRAMES_PER_SEARCH + 1) >= 0
    search(evenly(np.setdiff1d(every[is_near], first), max(FRAMES_PER_SEARCH - len(views), 0)), 0.5)
    return [views[index] for index in sorted(views)]


def sharp(views: Sequence[View]) -> list[View]:
    usual_px = np.percentile([view.blur_px for view in views], 25)
    return [view for view in views if view.blur_px <= 2 * usual_px]


def varied(views: Sequence[View], size: tuple[int, int]) -> list[View]:
    """Each next one is the least like those before. A board that is held still counts once."""
    outlines = np.array([v.corners_px[[0, 0, -1, -1], [0, -1, 0, -1]].ravel() for v in views])
    outlines /= np.hypot(*size)
    distances, chosen = np.full(len(views), np.inf), list[int]()
    while len(chosen) < MOST_VIEWS and distances.max() > 0.01:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.abs(outlines - outlines[chosen[-1]]).max(axis=1))
    return [views[index] for index in sorted(chosen)]


def _check_size(frames: FrameSamples, board: Board, found: Indexes) -> None:
    """Part of a board may pass for a smaller one, so the size is checked even if it was found."""
    asked = max(board.inner_size), min(board.inner_size)
    named = "{}x{}".format(*board.inner_size)
    tried = evenly(found, _MEASURED_BOARDS)
    if not len(found):
        tried = evenly(np.arange(len(frames)), 4 * _MEASURED_BOARDS)
    sizes = (board_size_seen(pixels, frames.format, asked) for _, _, pixels in frames.read(tried))
    seen = Counter(filter(None, sizes))
    for (columns, rows), count in seen.most_common(1):
        is_larger = columns * rows > asked[0] * asked[1] and count > len(tried) / 2
        if (columns, rows) != asked and (is_larger or (count > 1 and not len(found))):
            raise UndeterminedError(
                f"{frames.topic} shows a board of {columns}x{rows} inner corners, not "
                f"{named}. --board counts the corners where four squares "
                "meet, which are one fewer than the squares."
            )
    if not len(found):
        raise UndeterminedError(
            f"The lens of {frames.topic} is unknown: no board of {named} "
            "inner corners was seen. Hold it whole in the picture, near enough to fill a third of "
            "the width. In a long run, give the time with --start and --end."
        )


def _blur_px(grey: Pixels, corners_px: Floats) -> float:
    """How far an edge takes from 15 to 85 % of its step, in the worse of the two directions."""
    widths_px = []
    for grid_px in (corners_px, corners_px.swapaxes(0, 1)):
        middles_px = (grid_px[1:] + grid_px[:-1]) / 2
        across_px = (middles_px[:, 2:] - middles_px[:, :-2]).reshape(-1, 1, 2) / 2
        places_px = middles_px[:, 1:-1].reshape(-1, 1, 2) + _PROFILE[:, None] * across_px
        profiles = cv2.remap(grey, places_px.astype(np.float32), None, cv2.INTER_LINEAR)
        rises = (profiles - profiles[:, :1].astype(float)) * np.sign(
            profiles[:, -1:] - profiles[:, :1].astype(float)
        )
        shares = rises / rises[:, -1:].clip(min=1)
        edge_squares = ((shares > 0.15) & (shares < 0.85)).mean(axis=1)
        widths_px.append(np.median(edge_squares * np.linalg.norm(across_px[:, 0], axis=1)))
    return max(*map(float, widths_px), 1.5)
