"""Turns a passage into the keys of a track."""

import math
from typing import Literal

import numpy as np

from reeds_ros.annotation.automatic.outlines import Flags
from reeds_ros.annotation.automatic.passages import Passage
from reeds_ros.annotation.boxes import Floats
from reeds_ros.annotation.labels import Key

AUTHOR = "reeds annotate"

# What has moved less than this share of its deviation needs no new key.
_STILL = 0.05


def keys_of(passage: Passage, known: Flags, water_m: Floats, *, has_ais: bool) -> list[Key]:
    """At the `known` ones of its seconds. `water_m` is the water's z under it at each."""
    present = passage.present & known
    leaves = present & ~np.append(present[1:], False)
    needed = _needed(passage, present)
    keys = []
    for index in np.flatnonzero(needed).tolist():
        seen, centre_m = passage.seen[index], passage.centres_m[index]
        basis: Literal["ais", "lidar", "ais+lidar"] = (
            "lidar" if not has_ais else "ais+lidar" if seen else "ais"
        )
        z_m = water_m[index] + passage.size_m[2] / 2
        keys.append(
            Key(
                source="program",
                author=AUTHOR,
                time_ms=1000 * (passage.first_s + index),
                centre_m=(round(centre_m.real, 2), round(centre_m.imag, 2), round(z_m, 2)),
                angles_rad=(0, 0, round(math.remainder(passage.yaws_rad[index], math.tau), 4)),
                deviation_m=round(passage.deviations_m[index], 2),
                basis=basis,
                leaves=bool(leaves[index] and present[index + 1 :].any()),
            )
        )
    return keys


def _needed(passage: Passage, present: Flags) -> Flags:
    """All but the seconds amid a stretch in which it stands still."""
    swept_m = np.abs(np.diff(passage.centres_m))
    swept_m += np.abs(np.diff(passage.yaws_rad)) * passage.size_m[0] / 2
    swept = swept_m / (_STILL * passage.deviations_m[1:].clip(max=5))
    grown = np.abs(np.diff(np.log(passage.deviations_m))) / 0.1
    # Over 0.2 m in a second is motion, however uncertain the place is.
    stretches = np.floor(np.cumsum(np.append(0, swept + grown + (swept_m > 0.2))))
    changes = (np.diff(stretches) > 0) | np.diff(present) | np.diff(passage.seen)
    return np.asarray(present & (np.append(True, changes) | np.append(changes, True)))
