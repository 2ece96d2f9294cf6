"""The yaw and the size of one object, from all the pieces that were seen of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from reeds_ros.annotation.automatic import outlines
from reeds_ros.annotation.automatic.outlines import QUARTER_RAD, Flags, Places
from reeds_ros.annotation.automatic.pieces import Piece
from reeds_ros.annotation.boxes import Floats

_SLACK_M = 0.2
# Outlines are of the middles of cells, and the last beam to hit falls short of the edge.
_UNSEEN_M = 0.3
_LEAST_VIEWS = 3
_LEAST_SINES = 0.4, 0.6  # of the angles at which a length and a beam can be measured


@dataclass(frozen=True, eq=False)
class View:
    """All that was seen of an object in one second."""

    second: int
    eye_m: complex
    outline_m: Places
    top_m: float
    free_ends_m: tuple[complex, ...]


@dataclass(frozen=True, eq=False)
class Extents:
    """For each view, from its eye, along and across its yaw.

    `ends` (N, 2) says whether the low and the high end of the length are the object's own.
    """

    low_m: Floats
    high_m: Floats
    ends: Flags

    @property
    def seen_m(self) -> Floats:
        return self.high_m - self.low_m

    @property
    def ranges_m(self) -> Floats:
        return np.asarray(np.linalg.norm(self.low_m + self.high_m, axis=1) / 2)

    @property
    def whole(self) -> Flags:
        """(N, 2): whether all of the length was in view, and all of the beam."""
        sines = np.abs(self.low_m + self.high_m)[:, ::-1] / (2 * self.ranges_m[:, np.newaxis])
        plain = self.ends.all(1) & (self.ranges_m < sure_range_m(self.seen_m[:, 0].max()))
        return np.asarray(plain[:, np.newaxis] & (sines > _LEAST_SINES))

    @property
    def measured(self) -> Flags:
        return np.asarray(self.whole.sum(0) >= _LEAST_VIEWS)


def views_of(pieces: Iterable[Piece]) -> list[View]:
    seconds = defaultdict[int, list[Piece]](list)
    for piece in pieces:
        seconds[piece.second].append(piece)
    return [_view(seconds[second]) for second in sorted(seconds)]


def _view(pieces: Sequence[Piece]) -> View:
    eye_m, outline_m = pieces[0].eye_m, np.concatenate([piece.outline_m for piece in pieces])
    ends_m = tuple(end_m for piece in pieces for end_m in piece.free_ends_m)
    # Only the outermost two can be the whole's.
    angles_rad = np.angle((np.append(outline_m, ends_m) - eye_m) / (outline_m[0] - eye_m))
    edges_rad = np.array([[angles_rad.min()], [angles_rad.max()]])
    outer = np.abs(angles_rad[len(outline_m) :] - edges_rad).min(0) < 0.01
    kept_m = tuple(end_m for end_m, is_outer in zip(ends_m, outer, strict=True) if is_outer)
    return View(pieces[0].second, eye_m, outline_m, max(each.top_m for each in pieces), kept_m)


def yaws_near(
    views: Sequence[View], guesses_rad: Floats, doubt_rad: float, over_s: float
) -> Floats:
    """Guesses are off by about `doubt_rad`, and alike for about `over_s`."""
    scores = _pooled(views, guesses_rad, over_s) - 0.02 * (QUARTER_RAD / doubt_rad) ** 2
    return np.asarray(guesses_rad + QUARTER_RAD[scores.argmax(1)])


def yaws_at_rest(views: Sequence[View]) -> Floats:
    """The longer side is the length. Nothing tells the bow from the stern."""
    best_rad = QUARTER_RAD[_pooled(views, np.zeros(len(views)), 15).argmax(1)]
    yaws_rad = np.unwrap(best_rad, period=np.pi / 2)
    along_m, across_m = np.quantile(extents(views, yaws_rad).seen_m, 0.9, axis=0)
    return np.asarray(yaws_rad + np.pi / 2 * (across_m > along_m))


def _pooled(views: Sequence[View], guesses_rad: Floats, over_s: float) -> Floats:
    """A mean over time of each turn's squareness, in which a larger outline has more to say."""
    scores = [
        outlines.squareness(view.outline_m, guess_rad + QUARTER_RAD, _SLACK_M)
        for view, guess_rad in zip(views, guesses_rad, strict=True)
    ]
    weights = np.array([[len(view.outline_m) ** 2.0] for view in views])
    pooled = gaussian_filter1d(np.hstack([weights * scores, weights]), over_s, axis=0)
    return np.asarray(pooled[:, :-1] / pooled[:, -1:])


def extents(views: Sequence[View], yaws_rad: Floats) -> Extents:
    bounds_m, ends = np.zeros((len(views), 2, 2)), np.zeros((len(views), 2), np.bool_)
    for row, (view, yaw_rad) in enumerate(zip(views, yaws_rad, strict=True)):
        bounds_m[row] = outlines.bounds(view.outline_m, view.eye_m, yaw_rad)
        free_m = ((np.array(view.free_ends_m) - view.eye_m) * np.exp(-1j * yaw_rad)).real
        middle_m = bounds_m[row, :, 0].mean()
        ends[row] = np.array([(free_m < middle_m).any(), (free_m > middle_m).any()])
        ends[row] |= len(free_m) >= 2
    return Extents(bounds_m[:, 0] - _UNSEEN_M / 2, bounds_m[:, 1] + _UNSEEN_M / 2, ends)


def sides_m(seen: Extents, reported_m: Floats) -> Floats:
    """Length and beam: as measured where the whole side was in view, and else as reported."""
    found_m = np.quantile(seen.seen_m, 0.8, axis=0)
    for axis, measured in enumerate(seen.measured):
        if measured:
            found_m[axis] = np.quantile(seen.seen_m[seen.whole[:, axis], axis], 0.75)
        # AIS rounds each distance to a metre. Within that, and a tenth, it may be the better.
        if abs(found_m[axis] - reported_m[axis]) < 0.1 * reported_m[axis] or not measured:
            found_m[axis] = np.fmax(found_m[axis], reported_m[axis])
        if not measured and np.isnan(reported_m[axis]):
            usual_m = usual_beam_m(found_m[0]) if axis else min(2.5 * found_m[1], 2 * found_m[0])
            found_m[axis] = max(found_m[axis], usual_m if found_m[0] > 3 else 0)
    return np.asarray(found_m)


def sure_range_m(length_m: float) -> float:
    """Further off, a low hull can pass between two beams, and leave only its cabin."""
    return min(110 + 6 * length_m, 210)


def usual_beam_m(length_m: float) -> float:
    """From 3 m at a length of 9 m to 25 m at 170 m."""
    return float(min(0.62 * length_m**0.72, length_m))
