"""What an IMU felt between two times, in its own frame at the first, with its biases left in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

Floats = NDArray[np.float64]

SUBSTEPS = 10
_GAP_PERIODS = 3


@dataclass(frozen=True, eq=False)
class Increments:
    """A row for each step. `turns` and `shifts_m` have an entry for the end of each substep.

    A constant bias b adds `bias_s @ b` to a step's angle or speed, and `bias_s2 @ b` to its shift.
    `blind_s` is the length of the gap in the samples, if the step touches one.
    """

    steps_s: Floats
    turns: Floats
    speeds_m_s: Floats
    shifts_m: Floats
    bias_s: Floats
    bias_s2: Floats
    blind_s: Floats


def integrate(
    times_s: Floats, gyro_rad_s: Floats, force_m_s2: Floats, knots_s: Floats
) -> Increments:
    """From each knot to the next. The samples span the knots."""
    steps_s, count = np.diff(knots_s), len(knots_s) - 1
    edges_s = knots_s[:-1, None] + steps_s[:, None] * np.linspace(0, 1, SUBSTEPS + 1)
    angles, pushes = (_sums(times_s, each, edges_s) for each in (gyro_rad_s, force_m_s2))
    turns, shifts_m = np.empty((count, SUBSTEPS, 3, 3)), np.empty((count, SUBSTEPS, 3))
    turn, speed, shift = np.tile(np.eye(3), (count, 1, 1)), *np.zeros((2, count, 3))
    bias_s, bias_s2 = np.zeros((2, count, 3, 3))
    each_s = steps_s[:, None] / SUBSTEPS
    for index in range(SUBSTEPS):
        half = Rotation.from_rotvec(angles[:, index] / 2).as_matrix()
        midway = turn @ half
        push = np.einsum("nij,nj->ni", midway, pushes[:, index])
        shift, speed = shift + (speed + push / 2) * each_s, speed + push
        grown_s = midway * each_s[..., None]
        bias_s2, bias_s = bias_s2 + (bias_s + grown_s / 2) * each_s[..., None], bias_s + grown_s
        turns[:, index] = turn = midway @ half
        shifts_m[:, index] = shift
    return Increments(steps_s, turns, speed, shifts_m, bias_s, bias_s2, _blind_s(times_s, knots_s))


def _sums(times_s: Floats, values: Floats, edges_s: Floats) -> Floats:
    """The integral, between each two edges, of the straight lines through the samples."""
    totals = cumulative_trapezoid(values, times_s, axis=0, initial=0)
    before = (np.searchsorted(times_s, edges_s, "right") - 1).clip(0, len(times_s) - 2)
    past_s = (edges_s - times_s[before])[..., None]
    periods_s = (times_s[before + 1] - times_s[before])[..., None]
    slopes = (values[before + 1] - values[before]) / periods_s
    reached: Floats = totals[before] + past_s * (values[before] + slopes * past_s / 2)
    return np.diff(reached, axis=1)


def _blind_s(times_s: Floats, knots_s: Floats) -> Floats:
    blind_s, periods_s = np.zeros(len(knots_s) - 1), np.diff(times_s)
    for gap in np.flatnonzero(periods_s > _GAP_PERIODS * np.median(periods_s)):
        first, end = np.searchsorted(knots_s, times_s[gap : gap + 2])
        touched = slice(max(first - 1, 0), end)
        blind_s[touched] = np.maximum(blind_s[touched], periods_s[gap])
    return blind_s
