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
    States,
    turns_of,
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
    trials = None
    if len(told := np.flatnonzero(leg.deviations_rad[:_FIRST_KNOTS, 2] < UNMEASURED_RAD)):
        trials = _tried(leg, _told_attitude(leg, int(told[0])), _TRIAL_KNOTS)
    if not trials or trials.refused_angles[_rivals(trials)[0]] > _count_told(leg, trials.knot) / 2:
        headings_rad = np.outer(np.arange(_HEADINGS), (0, 0, math.tau / _HEADINGS))
        trials = _tried(leg, turns_of(headings_rad) @ _level(leg), _BLIND_TRIAL_KNOTS)
    if _doubt_rad(trials) > _SAME_HEADING_RAD and trials.knot < len(leg) - 1:
        # As when the boat lay at the quay. Its first turns will tell.
        trials = _again(trials, _rivals(trials)).run(len(leg))
    end = trials.knot + 1
    # The filter is linear about its own estimate, so it starts again from a better one.
    states, covariances = _again(trials, _rivals(trials)[:1]).smooth(end)
    first, deviations = states.take([0]), _deviations(leg)
    first.values[:, VELOCITY.stop :] = 0
    least_rad = (0.02, 0.02, 0.1)
    deviations[6:] = np.clip(10 * np.sqrt(np.diag(covariances[0])[3:]), least_rad, deviations[6:])
    # By the fixes alone, or a wrongly mounted receiver would pass for a poor gyro.
    blind = replace(leg, angles_rad=np.full_like(leg.angles_rad, np.nan))
    graded = Filter(blind, GRADES, first.take([0] * len(GRADES)), deviations).run(end)
    return Start(Filter(leg, [GRADES[_rivals(graded)[0]]], first, deviations), _doubt_rad(trials))


def _tried(leg: Leg, attitudes: Floats, knots: int) -> Filter:
    """Each of the first attitudes (N, 3, 3), with each grade."""
    fixed = np.flatnonzero(~np.isnan(leg.positions_m[:, 0]))[1:10]
    elapsed_s = (leg.stamps_ns[fixed] - leg.stamps_ns[0])[:, None] / 1e9
    grades = [grade for grade in GRADES for _ in attitudes]
    values = np.zeros((len(grades), SIZE))
    values[:, POSITION] = leg.positions_m[0]
    values[:, VELOCITY] = np.median((leg.positions_m[fixed] - leg.positions_m[0]) / elapsed_s, 0)
    first = States(values, np.tile(attitudes, (len(GRADES), 1, 1)))
    return Filter(leg, grades, first, _deviations(leg)).run(min(knots, len(leg)))


def _again(trials: Filter, guesses: list[int]) -> Filter:
    grades = [trials.grades[each] for each in guesses]
    return Filter(trials.leg, grades, trials.first.take(guesses), _deviations(trials.leg))


def _rivals(trials: Filter) -> list[int]:
    """The best guess, and then those of its grade that fit nearly as well."""
    best, *others = np.argsort(-trials.fits, kind="stable").tolist()
    grade, least = trials.grades[best], trials.fits[best] - _RIVAL_FIT
    return [best, *(n for n in others if trials.grades[n] == grade and trials.fits[n] > least)]


def _doubt_rad(trials: Filter) -> float:
    turns = Rotation.from_matrix(trials.states.world_from_imu[_rivals(trials)])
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
    """(1, 3, 3): the first attitude, turned so that the receiver has its heading at that knot."""
    first = then = _level(leg)
    for step in range(knot):
        then = then @ leg.increments.turns[step, -1]
    ahead = then @ leg.imu_from_gnss[:3, 0]
    yaw_rad = leg.angles_rad[knot, 2] - math.atan2(ahead[1], ahead[0])
    return turns_of(np.array([[0, 0, yaw_rad]])) @ first
