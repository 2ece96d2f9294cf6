"""Tracks points of any dimension, each with a constant-velocity Kalman filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment

Points = NDArray[np.float64]
# Takes the tracks' predicted points, their variances with a measurement's added, and the measured
# points, each (N, dimensions). Gives (tracks, measurements); a pair above 1 is never matched.
Cost = Callable[[Points, Points, Points], Points]

_T = TypeVar("_T")
_GATE_DEVIATIONS = 4.0
_FORBIDDEN = 1e6


def deviations(predicted: Points, variances: Points, measured: Points) -> Points:
    """The Mahalanobis distance, as a share of the gate."""
    squares = (predicted[:, None] - measured) ** 2 / variances[:, None]
    return np.asarray(np.sqrt(squares.sum(axis=2)) / _GATE_DEVIATIONS)


@dataclass(frozen=True)
class KalmanSettings:
    """Standard deviations, for all dimensions or for each, in the points' unit and seconds.

    `drift` is how much a velocity changes in a second, and `speed` that of a new track.
    """

    noise: float | Sequence[float]
    drift: float | Sequence[float]
    speed: float | Sequence[float]
    hits_to_confirm: int = 3
    patience_s: float = 1.0


@dataclass(eq=False)
class Track(Generic[_T]):
    """`state` is (dimensions, 2): value and rate. `detection` is the last that it was given."""

    id: int
    state: Points
    covariance: Points
    detection: _T
    seen_ns: int
    hits: int = 1

    @property
    def point(self) -> Points:
        return self.state[:, 0]


class KalmanTracker(Generic[_T]):
    def __init__(self, settings: KalmanSettings, cost: Cost = deviations) -> None:
        self._settings, self._cost = settings, cost
        self._tracks: list[Track[_T]] = []
        self._ids = count(1)
        self._stamp_ns, self._steps = 0, 0

    def step(self, stamp_ns: int, points: ArrayLike, detections: Sequence[_T]) -> list[Track[_T]]:
        """`points` has a row for each detection. Gives the confirmed tracks, those unseen too.

        At the start, when none could be confirmed yet, all count as confirmed.
        """
        settings, measured = self._settings, np.asarray(points, np.float64)
        elapsed_s = max(stamp_ns - self._stamp_ns, 0) / 1e9
        # However slow the frames, a track that was seen in the last one gets its chance.
        oldest_ns = min(stamp_ns - round(settings.patience_s * 1e9), self._stamp_ns)
        self._tracks = [track for track in self._tracks if track.seen_ns >= oldest_ns]
        self._stamp_ns, self._steps = stamp_ns, self._steps + 1
        for track in self._tracks:
            self._predict(track, elapsed_s)
        free = set(range(len(detections)))
        for track, index in self._pairs(measured):
            self._correct(track, measured[index])
            track.detection, track.seen_ns, track.hits = detections[index], stamp_ns, track.hits + 1
            free.remove(index)
        self._tracks = [
            track
            for track in self._tracks
            if track.seen_ns == stamp_ns or track.hits >= settings.hits_to_confirm
        ]
        self._tracks += [self._new(measured[index], detections[index]) for index in sorted(free)]
        needed = min(settings.hits_to_confirm, self._steps)
        return [track for track in self._tracks if track.hits >= needed]

    def _pairs(self, measured: Points) -> list[tuple[Track[_T], int]]:
        if not self._tracks or not len(measured):
            return []
        predicted = np.array([track.point for track in self._tracks])
        variances = np.array([track.covariance[:, 0, 0] for track in self._tracks])
        costs = self._cost(predicted, variances + np.square(self._settings.noise), measured)
        rows, columns = linear_sum_assignment(np.where(costs <= 1, costs, _FORBIDDEN))
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        return [(self._tracks[row], column) for row, column in pairs if costs[row, column] <= 1]

    def _new(self, point: Points, detection: _T) -> Track[_T]:
        covariance = np.zeros((len(point), 2, 2))
        covariance[:, 0, 0] = np.square(self._settings.noise)
        covariance[:, 1, 1] = np.square(self._settings.speed)
        state = np.stack([point, np.zeros_like(point)], axis=1)
        return Track(next(self._ids), state, covariance, detection, self._stamp_ns)

    def _predict(self, track: Track[_T], time_s: float) -> None:
        motion = np.array([[1, time_s], [0, 1]])
        wander = np.array([[time_s**3 / 3, time_s**2 / 2], [time_s**2 / 2, time_s]])
        track.state = track.state @ motion.T
        track.covariance = motion @ track.covariance @ motion.T
        track.covariance += np.square(self._settings.drift).reshape(-1, 1, 1) * wander

    def _correct(self, track: Track[_T], point: Points) -> None:
        first_row = track.covariance[:, 0]
        gain = first_row / (first_row[:, 0] + np.square(self._settings.noise))[:, None]
        track.state = track.state + gain * (point - track.point)[:, None]
        track.covariance = track.covariance - gain[:, :, None] * first_row[:, None]
