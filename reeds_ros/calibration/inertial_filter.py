"""An error-state Kalman filter over a leg, and the Rauch-Tung-Striebel smoother that runs back.

The error of the attitude is a small turn about the world's axes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from reeds_ros.calibration.increments import Floats
from reeds_ros.calibration.legs import Leg

# The parts of the state. The last two are the receiver's slow errors, in its stated deviations.
POSITION, VELOCITY, TURN, GYRO, FORCE, FIX_DRIFT, ANGLE_DRIFT = (
    slice(3 * n, 3 * n + 3) for n in range(7)
)
SIZE = 21
POSE = np.r_[POSITION, TURN]
UNMEASURED_RAD = 10.0

_DRIFT_S = 30.0
_GATE = 25.0  # of the squared residual in three axes: a sound one passes 99.998 % of the time
_PATIENCE_NS = 10 * 10**9
# The most of it that one refused fix uses up, so that an outlier beside an outage is no dispute.
_PATIENCE_PER_FIX_NS = 2 * 10**9
# How fast the turn rate and the acceleration may change unseen, through a gap in the samples.
_JOLT_RAD_S2, _JERK_M_S3 = 0.3, 3.0
_EYE = np.eye(3)
_DIAGONAL = np.diag_indices(SIZE)


class Grade(NamedTuple):
    """Deviations: of the noise over one second, and of the bias, which is new each hour or so."""

    name: str
    gyro_noise_rad_s: float
    gyro_bias_rad_s: float
    force_noise_m_s2: float
    force_bias_m_s2: float


GRADES = (
    Grade("fibre-optic", 1e-5, 1e-5, 2e-3, 5e-3),
    Grade("industrial", 2e-4, 1e-3, 8e-3, 5e-2),
    Grade("consumer", 3e-3, 2e-2, 5e-2, 3e-1),
)


@dataclass(frozen=True, eq=False)
class State:
    """Of the IMU. `values` has the parts above, and is zero at TURN."""

    values: Floats
    world_from_imu: Floats

    def plus(self, error: Floats) -> "State":
        values = self.values + error
        values[TURN] = 0
        return State(values, turn_of(error[TURN]) @ self.world_from_imu)


def turn_of(vector_rad: Floats) -> Floats:
    return np.asarray(cv2.Rodrigues(vector_rad)[0])


def cross_matrix(vector: Floats) -> Floats:
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


class Filter:
    """Starts at the leg's first knot. `fit` is the log-likelihood of the measurements so far.

    `restarts` are the knots at which it gave in to fixes that it had long refused.
    """

    def __init__(self, leg: Leg, grade: Grade, state: State, deviations: Floats) -> None:
        """`deviations` are of the first position, velocity and attitude."""
        self.leg, self.grade, self.state, self.knot = leg, grade, state, 0
        biases = np.repeat([grade.gyro_bias_rad_s, grade.force_bias_m_s2, 1, 1], 3)
        self.covariance = np.diag(np.r_[deviations, biases] ** 2)
        self.fit, self.refused_fixes, self.refused_angles = 0.0, 0, 0
        self.restarts: list[int] = []
        noises = [0, grade.force_noise_m_s2, grade.gyro_noise_rad_s]
        wander = [grade.gyro_bias_rad_s / 60, grade.force_bias_m_s2 / 60, 0, 0]
        self._noise_per_s = np.repeat([*noises, *wander], 3) ** 2
        self._coriolis = 2 * cross_matrix(leg.earth_rad_s)
        self._refused_for_ns, self._last_fix_ns = 0, int(leg.stamps_ns[0])
        self._deviation_m = float(leg.deviations_m[0].max())
        self._measure()

    def run(self, end: int) -> "Filter":
        while self.knot < end - 1:
            self._predict()
            self._measure()
        return self

    def smooth(self, end: int) -> tuple[list[State], Floats]:
        """Each knot's state and the covariance of its POSE. The filter must be at its start."""
        states, covariances = [self.state], np.empty((end, SIZE, SIZE))
        gains, corrections = np.empty((end, SIZE, SIZE)), np.empty((end, SIZE))
        for knot in range(end - 1):
            before = self.covariance
            carried = self._predict() @ before
            gains[knot] = np.linalg.solve(self.covariance, carried).T
            # What would be left if the next state were known exactly.
            covariances[knot] = before - gains[knot] @ carried
            corrections[knot] = self._measure()
            states.append(self.state)
        covariance, error, poses = self.covariance, np.zeros(SIZE), np.empty((end, 6, 6))
        poses[-1] = covariance[POSE][:, POSE]
        for knot in reversed(range(end - 1)):
            error = gains[knot] @ (error + corrections[knot])
            covariance = covariances[knot] + gains[knot] @ covariance @ gains[knot].T
            states[knot], poses[knot] = states[knot].plus(error), covariance[POSE][:, POSE]
        return states, poses

    def _predict(self) -> Floats:
        """Moves to the next knot, and gives the matrix that carries the errors there."""
        leg, step, old = self.leg, self.knot, self.state.values
        felt, step_s = leg.increments, float(leg.increments.steps_s[step])
        earth_rad = leg.earth_rad_s * step_s
        turn = turn_of(-earth_rad / 2) @ self.state.world_from_imu
        bias_s, bias_s2 = turn @ felt.bias_s[step], turn @ felt.bias_s2[step]
        speed = turn @ felt.speeds_m_s[step] - bias_s @ old[FORCE]
        shift = turn @ felt.shifts_m[step, -1] - bias_s2 @ old[FORCE]
        fall = (leg.gravity_m_s2[step] - self._coriolis @ old[VELOCITY]) * step_s
        kept = self._drift_kept(step_s)

        new = old.copy()
        new[POSITION] += shift + (old[VELOCITY] + fall / 2) * step_s
        new[VELOCITY] += speed + fall
        new[FIX_DRIFT.start :] *= kept
        unturn = turn_of(-earth_rad / 2 - bias_s @ old[GYRO])
        self.state, self.knot = State(new, unturn @ turn @ felt.turns[step, -1]), step + 1

        carry = np.diag(np.r_[np.ones(FIX_DRIFT.start), kept])
        carry[POSITION, VELOCITY] = _EYE * step_s
        carry[POSITION, TURN], carry[POSITION, FORCE] = cross_matrix(-shift), -bias_s2
        carry[VELOCITY, TURN], carry[VELOCITY, FORCE] = cross_matrix(-speed), -bias_s
        carry[TURN, TURN] -= cross_matrix(earth_rad)
        carry[TURN, GYRO] = -bias_s
        noise = self._noise_per_s * step_s
        noise[FIX_DRIFT.start :] = 1 - kept**2
        if blind_s := felt.blind_s[step]:
            noise[VELOCITY] += (_JERK_M_S3 * blind_s) ** 2 * blind_s * step_s
            noise[TURN] += (_JOLT_RAD_S2 * blind_s) ** 2 * blind_s * step_s
        noise[POSITION] = noise[VELOCITY] * step_s**2 / 3
        if self._is_lost():
            noise[:9] += np.repeat([100.0, 30.0, 0.05], 3) ** 2
        self.covariance = carry @ self.covariance @ carry.T
        self.covariance[_DIAGONAL] += noise
        return carry

    def _drift_kept(self, step_s: float) -> Floats:
        """A new kind of solution, as from RTK fixed to float, has a new error."""
        kept = np.full(6, math.exp(-step_s / _DRIFT_S))
        if not math.isnan(deviation_m := float(self.leg.deviations_m[self.knot + 1].max())):
            if not 0.5 < deviation_m / self._deviation_m < 2:
                kept[:3] = 0
            self._deviation_m = deviation_m
        return kept

    def _is_lost(self) -> bool:
        if self._refused_for_ns < _PATIENCE_NS or math.isnan(self.leg.positions_m[self.knot, 0]):
            return False
        self._refused_for_ns = 0
        self.restarts.append(self.knot)
        return True

    def _measure(self) -> Floats:
        """Gives the whole correction."""
        correction = np.zeros(SIZE)
        if not math.isnan(self.leg.angles_rad[self.knot, 0]):
            self.refused_angles += not self._update(*self._angles(), correction)
        if not math.isnan(self.leg.positions_m[self.knot, 0]):
            stamp_ns = int(self.leg.stamps_ns[self.knot])
            if self._update(*self._fix(), correction):
                self._refused_for_ns = 0
            else:
                self.refused_fixes += 1
                self._refused_for_ns += min(stamp_ns - self._last_fix_ns, _PATIENCE_PER_FIX_NS)
            self._last_fix_ns = stamp_ns
        return correction

    def _fix(self) -> tuple[Floats, Floats, Floats]:
        """The residual, its slopes, and the deviations of its white noise."""
        state, deviations_m = self.state, self.leg.deviations_m[self.knot]
        arm_m = state.world_from_imu @ self.leg.imu_from_gnss[:3, 3]
        expected_m = state.values[POSITION] + arm_m + deviations_m * state.values[FIX_DRIFT]
        slopes = np.zeros((3, SIZE))
        slopes[:, POSITION], slopes[:, TURN] = _EYE, cross_matrix(-arm_m)
        slopes[:, FIX_DRIFT] = np.diag(deviations_m)
        # A fixed solution scatters. A poorer one mostly wanders.
        white_m = np.minimum(deviations_m, np.maximum(0.3 * deviations_m, 0.02))
        return self.leg.positions_m[self.knot] - expected_m, slopes, white_m

    def _angles(self) -> tuple[Floats, Floats, Floats]:
        deviations_rad = np.minimum(self.leg.deviations_rad[self.knot], UNMEASURED_RAD)
        drift_rad = deviations_rad * (deviations_rad < UNMEASURED_RAD)
        r = self.state.world_from_imu @ self.leg.imu_from_gnss[:3, :3]
        level, yaw = max(math.hypot(r[0, 0], r[1, 0]), 1e-6), math.atan2(r[1, 0], r[0, 0])
        expected = [math.atan2(r[2, 1], r[2, 2]), math.atan2(-r[2, 0], level), yaw]
        residual = self.leg.angles_rad[self.knot] - expected
        residual -= drift_rad * self.state.values[ANGLE_DRIFT]
        cos, sin, tan = math.cos(yaw), math.sin(yaw), -r[2, 0] / level
        slopes = np.zeros((3, SIZE))
        slopes[:, TURN] = [[cos / level, sin / level, 0], [-sin, cos, 0], [cos * tan, sin * tan, 1]]
        slopes[:, ANGLE_DRIFT] = np.diag(drift_rad)
        return (residual + math.pi) % math.tau - math.pi, slopes, deviations_rad

    def _update(self, residual: Floats, slopes: Floats, white: Floats, total: Floats) -> bool:
        shared = self.covariance @ slopes.T
        spread = slopes @ shared + np.diag(white**2)
        weights = np.linalg.inv(spread)
        surprise = float(residual @ weights @ residual)
        self.fit -= (min(_GATE, surprise) + np.linalg.slogdet(spread)[1]) / 2
        if not surprise < _GATE:
            return False
        gain = shared @ weights
        # Joseph's form, since the variances span twelve orders of magnitude.
        left = np.eye(SIZE) - gain @ slopes
        self.covariance = left @ self.covariance @ left.T + (gain * white**2) @ gain.T
        self.state = self.state.plus(error := gain @ residual)
        total += error
        return True
