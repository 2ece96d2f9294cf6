"""Refines all sensors' corrections together, by least squares.

The board's pose is adjusted too, and so are the boat's poses, whose errors wander slowly. Sensors
that see the board at about the same time share those errors, and the deviations allow for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.optimize import least_squares

from reeds_ros.calibration.extrinsics.search import Survey
from reeds_ros.calibration.extrinsics.sensor import LATE, OWN, SIZE, Sensor, corrected
from reeds_ros.calibration.increments import Floats
from reeds_ros.geometry.poses import inverse
from reeds_ros.geometry.trajectory import nearest

BOARD_DEG = 3.0  # How well it is taken to face its heading, and to stand upright.

_KNOT_NS, _MOST_KNOTS = 4 * 10**9, 100
_WANDER_S = 30.0
_STEADY_M, _STEADY_S = 0.002, 0.0001
_ROUNDS = 3
_GATE = 5.0  # deviations
_STEP = 1e-4  # of the differences: radians, metres and seconds


@dataclass(frozen=True, eq=False)
class Fit:
    """One sensor's. `scatter` has a robust deviation for each column of `misses`."""

    survey: Survey
    correction: Floats
    covariance: Floats
    misses: Floats
    is_inlier: NDArray[np.bool_]
    scatter: Floats

    @property
    def sensor(self) -> Sensor:
        return self.survey.sensor


@dataclass(frozen=True, eq=False)
class Adjustment:
    """`board` is the turn and the shift of the board, in the world."""

    fits: list[Fit]
    board: Floats
    board_deviations: Floats


def adjust(surveys: Sequence[Survey], pose_covariances: NDArray[np.void]) -> Adjustment:
    problem = _Problem(surveys, pose_covariances)
    values = np.zeros(len(problem.prior))
    values[: problem.board.start] = np.ravel([each.correction for each in surveys])
    values = problem.solve(values, "cauchy")
    for _ in range(_ROUNDS):
        problem.reweigh(values)
        values = problem.solve(values, "linear")
    slopes = problem.slopes(values)
    covariance = np.linalg.inv(slopes.T @ slopes)
    # What the poses have wrong throughout, in the boat's frame and on its clock, leaves no miss.
    steady = np.diag(np.r_[problem.attitude_variances, _STEADY_M**2 * np.ones(3), _STEADY_S**2, 0])
    fits = []
    for index, survey in enumerate(surveys):
        own, misses = problem.own(index), problem.misses(index, *problem.parts(index, values))
        spread, inliers = covariance[own, own] + steady, problem.inliers[index]
        fits.append(Fit(survey, values[own], spread, misses, inliers, _scatter(misses)))
    return Adjustment(fits, values[problem.board], np.sqrt(covariance.diagonal()[problem.board]))


def _scatter(misses: Floats) -> Floats:
    return np.asarray(1.4826 * np.median(np.abs(misses), axis=0))


class _Problem:
    """The values are each sensor's correction, the board's, and the boat's at each knot."""

    def __init__(self, surveys: Sequence[Survey], pose_covariances: NDArray[np.void]) -> None:
        self._surveys, board = surveys, surveys[0].sensor.board
        self.board = slice(SIZE * len(surveys), SIZE * len(surveys) + 6)
        self._world_from_board = board.world_from_board()
        knots_ns = _knots_ns(np.concatenate([each.stamps_ns for each in surveys]))
        knots_s = (knots_ns - knots_ns[0]) / 1e9
        self._shares = [
            np.transpose([np.interp(times_s, knots_s, row) for row in np.eye(len(knots_s))])
            for times_s in ((each.stamps_ns - knots_ns[0]) / 1e9 for each in surveys)
        ]
        at_knots = pose_covariances[nearest(pose_covariances["stamp_ns"], knots_ns, 2**62)]
        variances = np.roll(np.diagonal(at_knots["covariance"], axis1=1, axis2=2), 3, axis=1)
        self.attitude_variances = np.full(3, np.median(variances[:, :3].max(axis=1)))
        doubts = [each.sensor.doubts for each in surveys]
        doubts.append(np.repeat([np.radians(BOARD_DEG), board.deviation_m], 3))
        self.prior = block_diag(np.diag(1 / np.concatenate(doubts)), _wander(knots_s, variances))
        self.inliers = [np.ones(len(each.marks), np.bool_) for each in surveys]
        self._weights = [1 / each.sensor.scatters[1:] for each in surveys]
        # Of a sighting's 20 numbers, only the time offset changes these.
        self._world_from_base = lru_cache(2)(
            lambda survey, late_s: survey.sensor.world_from_base(survey.stamps_ns, late_s)
        )

    def own(self, index: int) -> slice:
        return slice(SIZE * index, SIZE * (index + 1))

    def parts(self, index: int, values: Floats) -> tuple[Floats, Floats, Floats]:
        slips = self._shares[index] @ values[self.board.stop :].reshape(-1, 6)
        return values[self.own(index)], values[self.board], slips

    def misses(self, index: int, correction: Floats, board: Floats, slips: Floats) -> Floats:
        survey = self._surveys[index]
        sensor = survey.sensor
        boat = corrected(self._world_from_base(survey, correction[LATE]), slips)
        sensor_from_world = inverse(boat @ corrected(sensor.base_from_sensor, correction))
        sensor_from_board = sensor_from_world @ corrected(self._world_from_board, board)
        return sensor.misses(survey.marks, sensor_from_board, correction[OWN])

    def solve(self, values: Floats, loss: Literal["cauchy", "linear"]) -> Floats:
        return least_squares(
            self.residuals, values, self.slopes, loss=loss, x_scale="jac", max_nfev=12, ftol=1e-5
        ).x

    def reweigh(self, values: Floats) -> None:
        """By how the misses scatter now. An outlier gets no weight."""
        for index, survey in enumerate(self._surveys):
            misses = self.misses(index, *self.parts(index, values))
            scatter = _scatter(misses).clip(*survey.sensor.scatters)
            self.inliers[index] = is_inlier = (np.abs(misses) < _GATE * scatter).all(axis=1)
            spread = np.sqrt(np.square(misses[is_inlier]).sum(axis=0) / max(is_inlier.sum(), 1))
            self._weights[index] = is_inlier[:, None] / np.maximum(spread, scatter)

    def residuals(self, values: Floats) -> Floats:
        rows = [
            np.ravel(self.misses(index, *self.parts(index, values)) * weights)
            for index, weights in enumerate(self._weights)
        ]
        return np.concatenate([*rows, self.prior @ values])

    def slopes(self, values: Floats) -> Floats:
        """A sighting depends on 20 numbers, so as many differences give all of them."""
        blocks = []
        for index, weights in enumerate(self._weights):
            parts = self.parts(index, values)
            misses = self.misses(index, *parts)
            by_part = []
            for which, part in enumerate(parts):
                steps = np.eye(part.shape[-1]) * _STEP
                nudged = ((*parts[:which], part + step, *parts[which + 1 :]) for step in steps)
                changes = [(self.misses(index, *each) - misses) * weights for each in nudged]
                by_part.append(np.dstack(changes) / _STEP)
            block = np.zeros((*misses.shape, len(values)))
            block[..., self.own(index)], block[..., self.board] = by_part[:2]
            by_knot = np.einsum("nk,nmi->nmki", self._shares[index], by_part[2])
            block[..., self.board.stop :] = by_knot.reshape(*misses.shape, -1)
            blocks.append(block.reshape(-1, len(values)))
        return np.vstack([*blocks, self.prior])


def _knots_ns(stamps_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    """On either side of every sighting."""
    step_ns = _KNOT_NS
    while len(steps := np.union1d(stamps_ns // step_ns, stamps_ns // step_ns + 1)) > _MOST_KNOTS:
        step_ns += step_ns // 4
    return steps * step_ns


def _wander(knots_s: Floats, variances: Floats) -> Floats:
    """What whitens errors of these variances, (knots, 6), that forget their past at one rate."""
    kept = np.exp(-np.diff(knots_s) / _WANDER_S)
    news = (np.eye(len(knots_s)) - np.diag(kept, -1)) / np.sqrt(1 - np.append(0, kept) ** 2)[
        :, None
    ]
    return np.asarray(np.kron(news, np.eye(6)) / np.sqrt(variances.ravel()))
