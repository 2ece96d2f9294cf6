"""What wanders slowly, from noisy looks at it. Each step in the arrays is a second."""

import numpy as np
from scipy.linalg import solveh_banded

from reeds_ros.annotation.automatic.outlines import Indexes, Places, pairs_of
from reeds_ros.annotation.boxes import Floats


def settle(
    at: Indexes, seen_m: Places, variances_m2: Floats, yaws_rad: Floats, steps_m2: Floats
) -> tuple[Places, Floats]:
    """As `_wander`, but a look that disagrees counts less. Also gives the looks' new variances."""
    widened_m2 = variances_m2
    for _ in range(4):
        found_m = _wander(at, seen_m, widened_m2, yaws_rad, steps_m2)
        off_m = pairs_of((seen_m - found_m[at]) * np.exp(-1j * yaws_rad))
        widened_m2 = variances_m2 + off_m**2 / 2
    return found_m, widened_m2


def _wander(
    at: Indexes, seen_m: Places, variances_m2: Floats, yaws_rad: Floats, steps_m2: Floats
) -> Places:
    """The likeliest random walk, whose steps have the variances `steps_m2`.

    It was seen at the seconds `at`, with variances (N, 2) along and across `yaws_rad`.
    """
    count = len(steps_m2) + 1
    along, across = 1 / variances_m2.T
    cos, sin = np.cos(yaws_rad), np.sin(yaws_rad)
    xx, yy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
    xy = (along - across) * cos * sin
    links = np.pad(1 / steps_m2, 1)
    # The normal equations, with x and y in turn, as their diagonal and the two bands below it.
    bands, known = np.zeros((3, count, 2)), np.zeros((count, 2))
    bands[0], bands[2] = (links[1:] + links[:-1])[:, np.newaxis], -links[1:, np.newaxis]
    x, y = seen_m.real, seen_m.imag
    np.add.at(bands[0], at, np.column_stack([xx, yy]))
    np.add.at(bands[1, :, 0], at, xy)
    np.add.at(known, at, np.column_stack([xx * x + xy * y, xy * x + yy * y]))
    found = solveh_banded(bands.reshape(3, -1), known.ravel(), lower=True)
    return np.asarray(found[::2] + 1j * found[1::2], np.complex128)


def spread(at: Indexes, variances_m2: Floats, steps_m2: Floats) -> Floats:
    """The variance at each second, by the one look that says most about it."""
    walked_m2 = np.append(0, np.cumsum(steps_m2))
    own_m2 = np.full(len(walked_m2), np.inf)
    np.minimum.at(own_m2, at, variances_m2)
    forward_m2 = np.minimum.accumulate(own_m2 - walked_m2) + walked_m2
    backward_m2 = np.minimum.accumulate((own_m2 + walked_m2)[::-1])[::-1] - walked_m2
    return np.asarray(np.minimum(forward_m2, backward_m2))
