"""Least squares over series in time whose errors hang together, and are of unknown size.

A series' covariance is a sum of known shapes. Their sizes are found from the residuals, by
restricted maximum likelihood, so that an error which wanders is not taken to average away.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.calibration.increments import Floats

_ROUNDS, _RESIZINGS = 4, 4
_NUDGE = 1e-6
_OUTLIER_MEDIANS = 7.5  # five deviations


@dataclass(frozen=True, eq=False)
class Noise:
    """One source of error. Its covariance is `least` times `shape` (N, N), or more."""

    shape: Floats
    least: float = 1.0


@dataclass(frozen=True, eq=False)
class Fit:
    """`residuals` holds each series without its outliers, which `outliers` counts."""

    values: Floats
    covariance: Floats
    residuals: list[Floats]
    outliers: list[int]

    def rms(self, series: slice) -> float:
        """Of the length of the vector whose parts are those series."""
        return float(np.sqrt(sum(np.mean(each**2) for each in self.residuals[series])))


def fit_series(
    residuals: Callable[[Floats], Sequence[Floats]],
    first: Floats,
    spreads: Floats,
    noises: Sequence[Sequence[Noise]],
) -> Fit:
    """`noises` has an entry for each series. What no series tells stays `spreads` about `first`."""
    values = first.copy()
    all_series = [_Series(each) for each in noises]
    for index in range(_ROUNDS):
        found = residuals(values)
        nudged = [residuals(values + _NUDGE * way) for way in np.eye(len(values))]
        for series, own, *others in zip(all_series, found, *nudged, strict=True):
            series.take(own, (np.transpose(others) - own[:, None]) / _NUDGE, sift=index > 0)
        for _ in range(_RESIZINGS):
            information, pull = np.diag(spreads**-2), (first - values) / spreads**2
            for series in all_series:
                weighted = series.slopes.T @ series.weights
                information, pull = (
                    information + weighted @ series.slopes,
                    pull - weighted @ series.off,
                )
            covariance = np.asarray(np.linalg.inv(information), np.float64)
            step = covariance @ pull
            for series in all_series:
                series.resize(step, covariance)
        values = values + step
    return Fit(
        values,
        covariance,
        [series.off + series.slopes @ step for series in all_series],
        [int(np.count_nonzero(~series.is_sound)) for series in all_series],
    )


class _Series:
    is_sound: NDArray[np.bool_]
    off: Floats
    slopes: Floats
    weights: Floats

    def __init__(self, noises: Sequence[Noise]) -> None:
        self._all_shapes = np.array([noise.shape for noise in noises])
        self._least = np.array([noise.least for noise in noises])
        self._sizes = np.maximum(self._least, 1.0)

    def take(self, off: Floats, slopes: Floats, *, sift: bool) -> None:
        deviations = np.sqrt(np.einsum("s,snn->n", self._sizes, self._all_shapes))
        surprises = np.abs(off - np.median(off)) / deviations
        limit = _OUTLIER_MEDIANS * max(float(np.median(surprises)), 0.3) if sift else np.inf
        self.is_sound = sound = surprises <= limit
        self.off, self.slopes = off[sound], slopes[sound]
        self._shapes = self._all_shapes[:, sound][:, :, sound]
        self._weigh()

    def resize(self, step: Floats, covariance: Floats) -> None:
        pulls, weighted = self.weights @ (self.off + self.slopes @ step), self.weights @ self.slopes
        expected = np.tensordot(self._shapes, self.weights - weighted @ covariance @ weighted.T)
        self._sizes = np.maximum(
            self._sizes * (self._shapes @ pulls @ pulls) / expected, self._least
        )
        self._weigh()

    def _weigh(self) -> None:
        self.weights = np.linalg.inv(np.tensordot(self._sizes, self._shapes, 1))
