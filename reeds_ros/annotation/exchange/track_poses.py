"""A track's poses at many times at once, where `boxes.box_at` would take minutes for a run."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.annotation.boxes import Floats, angles_of
from reeds_ros.annotation.labels import Key


def interpolated(
    keys: Sequence[Key], times_ms: Sequence[int]
) -> tuple[NDArray[np.bool_], Floats, Rotation]:
    """Whether the track is present between two keys at each time, and if so its pose."""
    keys_ms, wanted_ms = np.array([key.time_ms for key in keys]), np.array(times_ms)
    count = np.searchsorted(keys_ms, wanted_ms, side="right")
    before, after = np.maximum(count - 1, 0), np.minimum(count, len(keys) - 1)
    present = (before < after) & ~np.array([key.leaves for key in keys])[before]
    spans_ms = np.maximum(keys_ms[after] - keys_ms[before], 1)
    shares = np.where(present, (wanted_ms - keys_ms[before]) / spans_ms, 0)[:, None]
    centres_m = np.array([key.centre_m for key in keys])
    turns = Rotation.from_euler("xyz", np.array([key.angles_rad for key in keys]))
    steps = (turns[before].inv() * turns[after]).as_rotvec()
    return (
        present,
        centres_m[before] + shares * (centres_m[after] - centres_m[before]),
        turns[before] * Rotation.from_rotvec(shares * steps),
    )


def all_angles_rad(turns: Rotation) -> list[tuple[float, float, float]]:
    return [angles_of(each) for each in turns.as_matrix()]
