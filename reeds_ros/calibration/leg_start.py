"""Finds the IMU's grade and its first attitude, by trying each on the start of a leg."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.increments import Floats
from reeds_ros.calibration.inertial_filter import (
    GRADES,
    POSITION,
    SIZE,
    UNMEASURED_RAD,
    VELOCITY,
    Filter,
    State,
    turn_of,
)
from reeds_ros.calibration.legs import Leg

_HEADINGS = 8
_TRIAL_KNOTS = 600
_BLIND_TRIAL_KNOTS = 1800
_FIRST_KNOTS = 20
_RIVAL_FIT = 10.0  # A start whose log-likelihood is this near the best may be the right one.
_SAME_HEADING_RAD = math.radians(2)


class Start(NamedTuple):
    """`doubt_rad` is how far the heading of another start that fits as well is from its own."""

    filter: Filter
    doubt_rad: float


def best_start(leg: Leg) -> Start:
    trials: list[tuple[Filter, State]] = []
    if len(told := np.flatnonzero(leg.deviations_rad[:_FIRST_KNOTS, 2] < UNMEASURED_RAD)):
        trials = _tried(leg, [_told_attitude(leg, int(told[0]))], _TRIAL_KNOTS)
    if not trials or trials[0][0].refused_angles > _count_told(leg, trials[0][0].knot) / 2:
        turns = (np.array([0, 0, math.tau * n / _HEADINGS]) for n in range(_HEADINGS))
        level = _level(leg)
        trials = _tried(leg, [turn_of(each) @ level for each in turns], _BLIND_TRIAL_KNOTS)
    if _doubt_rad(trials := _rivals(trials)) > _SAME_HEADING_RAD:
        # As when the boat lay at the quay. Its first turns will tell.
        trials = _rivals([(each.run(len(leg)), first) for each, first in trials])
    best, first = trials[0]
    end = best.knot + 1
    # The filter is linear about its own estimate, so it starts again from a better one.
    states, covariances = Filter(leg, best.grade, first, _deviations(leg)).smooth(end)
    values = np.zeros(SIZE)
    values[: VELOCITY.stop] = states[0].values[: VELOCITY.stop]
    first, deviations = State(values, states[0].world_from_imu), _deviations(leg)
    least_rad = (0.02, 0.02, 0.1)
    deviations[6:] = np.clip(10 * np.sqrt(np.diag(covariances[0])[3:]), least_rad, deviations[6:])
    # By the fixes alone, or a wrongly mounted receiver would pass for a poor gyro.
    blind = replace(leg, angles_rad=np.full_like(leg.angles_rad, np.nan))
    grade = max(GRADES, key=lambda each: Filter(blind, each, first, deviations).run(end).fit)
    return Start(Filter(leg, grade, first, deviations), _doubt_rad(trials))


def _tried(leg: Leg, attitudes: list[Floats], knots: int) -> list[tuple[Filter, State]]:
    """Each filter after the trial, with its first state. The best comes first."""
    fixed = np.flatnonzero(~np.isnan(leg.positions_m[:, 0]))[:10]
    elapsed_s = (leg.stamps_ns[fixed[1:]] - leg.stamps_ns[0])[:, None] / 1e9
    values = np.zeros(SIZE)
    values[POSITION] = leg.positions_m[0]
    values[VELOCITY] = np.median((leg.positions_m[fixed[1:]] - values[POSITION]) / elapsed_s, 0)
    trials = [
        (Filter(leg, grade, first, _deviations(leg)).run(min(knots, len(leg))), first)
        for grade in GRADES
        for first in (State(values, attitude) for attitude in attitudes)
    ]
    return sorted(trials, key=lambda trial: -trial[0].fit)


def _rivals(trials: list[tuple[Filter, State]]) -> list[tuple[Filter, State]]:
    trials = sorted(trials, key=lambda trial: -trial[0].fit)
    best = trials[0][0]
    return [t for t in trials if t[0].grade == best.grade and t[0].fit > best.fit - _RIVAL_FIT]


def _doubt_rad(trials: list[tuple[Filter, State]]) -> float:
    turns = Rotation.from_matrix([each.state.world_from_imu for each, _ in trials])
    return float(np.max((turns * turns[0].inv()).magnitude()))


def _deviations(leg: Leg) -> Floats:
    position_m = 10 + 10 * leg.deviations_m[0] + np.linalg.norm(leg.imu_from_gnss[:3, 3])
    return np.array([*position_m, 10, 10, 10, 0.15, 0.15, math.pi / _HEADINGS])


def _count_told(leg: Leg, knot: int) -> int:
    return int(np.count_nonzero(~np.isnan(leg.angles_rad[: knot + 1, 0])))


def _level(leg: Leg) -> Floats:
    """At some heading. Over a few seconds, the IMU feels little but gravity."""
    felt, turn, push = leg.increments, np.eye(3), np.zeros(3)
    for step in range(min(_FIRST_KNOTS, len(leg) - 1)):
        push, turn = push + turn @ felt.speeds_m_s[step], turn @ felt.turns[step, -1]
    push = push if push.any() else np.array([0.0, 0.0, 1.0])
    return np.asarray(Rotation.align_vectors([[0, 0, 1]], [push])[0].as_matrix(), np.float64)


def _told_attitude(leg: Leg, knot: int) -> Floats:
    """The first attitude, turned so that the receiver has its heading at that knot."""
    first = then = _level(leg)
    for step in range(knot):
        then = then @ leg.increments.turns[step, -1]
    ahead = then @ leg.imu_from_gnss[:3, 0]
    yaw_rad = leg.angles_rad[knot, 2] - math.atan2(ahead[1], ahead[0])
    return turn_of(np.array([0, 0, yaw_rad])) @ first
