"""An error-state Kalman filter over a leg, and the Rauch-Tung-Striebel smoother that runs back.

The error of the attitude is a small turn about the world's axes. A step's time goes to NumPy's
calls and not to its arithmetic, so several guesses are filtered side by side for the price of one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
_LOST_VARIANCES = np.repeat([100.0, 30.0, 0.05, 0, 0, 0, 0], 3) ** 2
_EYE, _STATE_EYE = np.eye(3), np.eye(SIZE)
_CROSSES = np.cross(_EYE, _EYE[:, None]).reshape(3, 9)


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
class States:
    """Of the IMU, a row for each guess or knot. `values` has the parts above, and is 0 at TURN."""

    values: Floats
    world_from_imu: Floats

    def plus(self, errors: Floats) -> "States":
        values = self.values + errors
        values[:, TURN] = 0
        return States(values, turns_of(errors[:, TURN]) @ self.world_from_imu)

    def take(self, rows: Sequence[int]) -> "States":
        return States(self.values.take(rows, 0), self.world_from_imu.take(rows, 0))


def turns_of(vectors_rad: Floats) -> Floats:
    """(N, 3) to (N, 3, 3), by Rodrigues' formula. For so few, SciPy is slower."""
    angles_rad = np.sqrt(vectors_rad[:, None] @ vectors_rad[..., None] + 1e-100)
    axes = cross_matrices(vectors_rad) / angles_rad
    return np.asarray(_EYE + np.sin(angles_rad) * axes + (1 - np.cos(angles_rad)) * (axes @ axes))


def cross_matrices(vectors: Floats) -> Floats:
    return (vectors @ _CROSSES).reshape(-1, 3, 3)


class Filter:
    """Starts each guess at the leg's first knot. `fits` are their log-likelihoods so far.

    `restarts` are the knots at which a guess gave in to fixes that it had long refused.
    """

    def __init__(
        self, leg: Leg, grades: Sequence[Grade], states: States, deviations: Floats
    ) -> None:
        """`deviations` are of the first position, velocity and attitude, and alike for all."""
        self.leg, self.grades, self.states, self.knot = leg, grades, states, 0
        self.first, self.fits = states, np.zeros(len(grades))
        self.refused_fixes, self.refused_angles, self._refused_for_ns = np.zeros(
            (3, len(grades)), np.int64
        )
        self.restarts: list[int] = []
        biases = np.repeat([(g.gyro_bias_rad_s, g.force_bias_m_s2, 1, 1) for g in grades], 3, 1)
        self._covariances = np.array([np.diag(np.r_[deviations, each] ** 2) for each in biases])
        noises = np.repeat([(0, g.force_noise_m_s2, g.gyro_noise_rad_s) for g in grades], 3, 1)
        self._noise_per_s = np.c_[noises, biases / 60] ** 2
        self._earth = cross_matrices(leg.earth_rad_s)[0]
        self._carry = np.tile(_STATE_EYE, (len(grades), 1, 1))
        self._last_fix_ns, self._deviation_m = int(leg.stamps_ns[0]), leg.deviations_m[0].max()
        self._measure()

    def run(self, end: int) -> "Filter":
        while self.knot < end - 1:
            self._predict()
            self._measure()
        return self

    def smooth(self, end: int) -> tuple[States, Floats]:
        """Each knot's state and the covariance of its POSE. Of one guess, still at its start."""
        values, turns = np.empty((end, SIZE)), np.empty((end, 3, 3))
        gains, covariances = np.empty((2, end, SIZE, SIZE))
        errors = np.zeros((end, SIZE))
        values[:1], turns[:1] = self.states.values, self.states.world_from_imu
        for knot in range(end - 1):
            before = self._covariances[0]
            carried = self._predict()[0] @ before
            gains[knot] = np.linalg.solve(self._covariances[0], carried).T
            # What would be left if the next state were known exactly.
            covariances[knot] = before - gains[knot] @ carried
            errors[knot] = self._measure()[0]
            values[knot + 1], turns[knot + 1] = self.states.values[0], self.states.world_from_imu[0]
        covariances[-1] = self._covariances[0]
        for knot in reversed(range(end - 1)):
            errors[knot] = gains[knot] @ (errors[knot + 1] + errors[knot])
            covariances[knot] += gains[knot] @ covariances[knot + 1] @ gains[knot].T
        return States(values, turns).plus(errors), covariances[:, POSE[:, None], POSE]

    def _predict(self) -> Floats:
        """Moves to the next knot, and gives the matrices that carry the errors there."""
        leg, step, old = self.leg, self.knot, self.states.values
        felt, step_s = leg.increments, float(leg.increments.steps_s[step])
        earth = self._earth * step_s
        # The Earth turns so little in half a step that this series is exact.
        turn = (_EYE - earth / 2 + earth @ earth / 8) @ self.states.world_from_imu
        bias_s, bias_s2 = turn @ felt.bias_s[step], turn @ felt.bias_s2[step]
        speed = turn @ felt.speeds_m_s[step] - _each(bias_s, old[:, FORCE])
        shift = turn @ felt.shifts_m[step, -1] - _each(bias_s2, old[:, FORCE])
        fall = leg.gravity_m_s2[step] * step_s - 2 * old[:, VELOCITY] @ earth.T
        kept = self._drift_kept(step_s)

        new = old.copy()
        new[:, POSITION] += shift + (old[:, VELOCITY] + fall / 2) * step_s
        new[:, VELOCITY] += speed + fall
        new[:, FIX_DRIFT.start :] *= kept
        unturn = turns_of(leg.earth_rad_s * (-step_s / 2) - _each(bias_s, old[:, GYRO]))
        self.states, self.knot = States(new, unturn @ turn @ felt.turns[step, -1]), step + 1

        carry = self._carry
        _diagonals(carry)[:, FIX_DRIFT.start :] = kept
        carry[:, POSITION, VELOCITY] = _EYE * step_s
        carry[:, POSITION, TURN], carry[:, POSITION, FORCE] = cross_matrices(-shift), -bias_s2
        carry[:, VELOCITY, TURN], carry[:, VELOCITY, FORCE] = cross_matrices(-speed), -bias_s
        carry[:, TURN, TURN], carry[:, TURN, GYRO] = _EYE - earth, -bias_s
        noise = self._noise_per_s * step_s
        noise[:, FIX_DRIFT.start :] = 1 - kept**2
        if blind_s := felt.blind_s[step]:
            noise[:, VELOCITY] += (_JERK_M_S3 * blind_s) ** 2 * blind_s * step_s
            noise[:, TURN] += (_JOLT_RAD_S2 * blind_s) ** 2 * blind_s * step_s
        noise[:, POSITION] = noise[:, VELOCITY] * (step_s**2 / 3)
        is_lost = self._refused_for_ns >= _PATIENCE_NS
        if is_lost.any() and not math.isnan(leg.positions_m[self.knot, 0]):
            noise[is_lost] += _LOST_VARIANCES
            self._refused_for_ns[is_lost] = 0
            self.restarts.append(self.knot)
        self._covariances = carry @ self._covariances @ carry.swapaxes(1, 2)
        _diagonals(self._covariances)[:] += noise
        return carry

    def _drift_kept(self, step_s: float) -> Floats:
        """A new kind of solution, as from RTK fixed to float, has a new error."""
        kept = np.full(6, math.exp(-step_s / _DRIFT_S))
        if not math.isnan(deviation_m := max(self.leg.deviations_m[self.knot + 1].tolist())):
            if not 0.5 < deviation_m / self._deviation_m < 2:
                kept[:3] = 0
            self._deviation_m = deviation_m
        return kept

    def _measure(self) -> Floats:
        """Gives the whole corrections."""
        corrections = np.zeros(self.states.values.shape)
        if not math.isnan(self.leg.angles_rad[self.knot, 0]):
            self.refused_angles += ~self._update(*self._angles(), corrections)
        if not math.isnan(self.leg.positions_m[self.knot, 0]):
            stamp_ns = int(self.leg.stamps_ns[self.knot])
            is_refused = ~self._update(*self._fix(), corrections)
            self.refused_fixes += is_refused
            self._refused_for_ns += min(stamp_ns - self._last_fix_ns, _PATIENCE_PER_FIX_NS)
            self._refused_for_ns *= is_refused
            self._last_fix_ns = stamp_ns
        return corrections

    def _fix(self) -> tuple[Floats, Floats, Floats]:
        """The residuals, their slopes, and the deviations of their white noise."""
        values, deviations_m = self.states.values, self.leg.deviations_m[self.knot]
        arms_m = self.states.world_from_imu @ self.leg.imu_from_gnss[:3, 3]
        expected_m = values[:, POSITION] + arms_m + deviations_m * values[:, FIX_DRIFT]
        slopes = np.zeros((len(values), 3, SIZE))
        slopes[..., POSITION], slopes[..., TURN] = _EYE, cross_matrices(-arms_m)
        slopes[..., FIX_DRIFT] = _EYE * deviations_m
        # A fixed solution scatters. A poorer one mostly wanders.
        white_m = np.minimum(deviations_m, np.maximum(0.3 * deviations_m, 0.02))
        return self.leg.positions_m[self.knot] - expected_m, slopes, white_m

    def _angles(self) -> tuple[Floats, Floats, Floats]:
        deviations_rad = np.minimum(self.leg.deviations_rad[self.knot], UNMEASURED_RAD)
        drift_rad = deviations_rad * (deviations_rad < UNMEASURED_RAD)
        turns = self.states.world_from_imu @ self.leg.imu_from_gnss[:3, :3]
        expected_rad, by_turn = zip(*map(_euler, turns.tolist()), strict=True)
        residuals = self.leg.angles_rad[self.knot] - expected_rad
        residuals -= drift_rad * self.states.values[:, ANGLE_DRIFT]
        slopes = np.zeros((len(turns), 3, SIZE))
        slopes[..., TURN], slopes[..., ANGLE_DRIFT] = by_turn, _EYE * drift_rad
        return (residuals + math.pi) % math.tau - math.pi, slopes, deviations_rad

    def _update(
        self, residuals: Floats, slopes: Floats, white: Floats, total: Floats
    ) -> NDArray[np.bool_]:
        """Whether each guess took the measurement."""
        shared, variances = self._covariances @ slopes.swapaxes(1, 2), white * white
        spreads = slopes @ shared + _EYE * variances
        weights = np.linalg.inv(spreads)
        surprises = (residuals * _each(weights, residuals)).sum(axis=1)
        self.fits -= (np.fmin(_GATE, surprises) + np.linalg.slogdet(spreads)[1]) / 2
        is_taken: NDArray[np.bool_] = surprises < _GATE
        gains = shared @ (weights * is_taken[:, None, None])
        # Joseph's form, since the variances span twelve orders of magnitude.
        left = _STATE_EYE - gains @ slopes
        self._covariances = left @ self._covariances @ left.swapaxes(1, 2)
        self._covariances += (gains * variances) @ gains.swapaxes(1, 2)
        self.states = self.states.plus(errors := _each(gains, residuals))
        total += errors
        return is_taken


def _euler(r: list[list[float]]) -> tuple[list[float], list[list[float]]]:
    """Roll, pitch and yaw, and how they change with a small turn about the world's axes."""
    level, yaw = max(math.hypot(r[0][0], r[1][0]), 1e-6), math.atan2(r[1][0], r[0][0])
    cos, sin, tan = math.cos(yaw), math.sin(yaw), -r[2][0] / level
    slopes = [[cos / level, sin / level, 0], [-sin, cos, 0], [cos * tan, sin * tan, 1]]
    return [math.atan2(r[2][1], r[2][2]), math.atan2(-r[2][0], level), yaw], slopes


def _each(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _diagonals(matrices: Floats) -> Floats:
    """A view."""
    return matrices.reshape(len(matrices), -1)[:, :: SIZE + 1]
