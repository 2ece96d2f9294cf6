"""Makes a track's keys and size from an object's cuboids."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.annotation.boxes import Floats
from reeds_ros.annotation.exchange.label_file import LabelFile
from reeds_ros.annotation.exchange.track_poses import all_angles_rad, interpolated
from reeds_ros.annotation.labels import Key

_SAME_M, _SAME_RAD = 1e-3, 1e-4
_X_ONTO_Y = Rotation.from_euler("z", np.pi / 2)


@dataclass(frozen=True, slots=True)
class Placed:
    """One cuboid. `stay` numbers the spell of presence that it is in, and `said` has a Key's
    provenance. One that is `derived` need not be a key if interpolation gives it.
    """

    place: str
    time_ms: int
    stay: int
    val: list[float]
    world_from_system: Floats | None
    said: dict[str, Any]
    derived: bool
    faces_y: bool

    @property
    def size_m(self) -> tuple[float, float, float]:
        x, y, z = self.val[-3:]
        return (y, x, z) if self.faces_y else (x, y, z)


class Stays:
    """The spells in which an object is present, from intervals of frames that may touch."""

    def __init__(self, intervals: Sequence[tuple[int, int]]) -> None:
        self.intervals: list[tuple[int, int]] = []
        for first, last in sorted(intervals):
            if self.intervals and first <= self.intervals[-1][1] + 1:
                earlier = self.intervals.pop()
                self.intervals.append((earlier[0], max(last, earlier[1])))
            else:
                self.intervals.append((first, last))
        self._edges = [edge for first, last in self.intervals for edge in (first, last + 1)]

    def of(self, number: int) -> int:
        return bisect_right(self._edges, number)


def size_of(file: LabelFile, cuboids: Sequence[Placed]) -> list[float]:
    sizes_m = np.array([each.size_m for each in cuboids])
    if np.ptp(sizes_m, axis=0).max() > _SAME_M:
        file.note("objects whose size varies by frame, given the median since a track has one size")
    return list(np.median(sizes_m, axis=0).tolist())


def keys_of(file: LabelFile, cuboids: Sequence[Placed]) -> tuple[list[Key], bool]:
    """Also tells whether a derived cuboid had to be kept."""
    by_time = {each.time_ms: each for each in reversed(cuboids)}
    twins = len(cuboids) - len(by_time)
    file.note("cuboids left out, since their object has another at that time", twins)
    ordered = [by_time[time_ms] for time_ms in sorted(by_time)]
    centres_m, turns = _in_world(ordered)
    keys, derived = [], []
    for number, (each, centre_m, angles_rad) in enumerate(
        zip(ordered, centres_m.tolist(), all_angles_rad(turns), strict=True)
    ):
        as_given = each.world_from_system is None and len(each.val) == 9 and not each.faces_y
        fields = {
            "time_ms": each.time_ms,
            "centre_m": centre_m,
            "angles_rad": each.val[3:6] if as_given else angles_rad,
            "leaves": number + 1 < len(ordered) and ordered[number + 1].stay != each.stay,
        }
        keys.append(key := file.checked(each.place, fields | each.said, Key, made=True))
        derived.append(each.derived and not key.leaves)
    spare = np.array(derived)
    if spare.any() and not spare.all():
        firm = [key for key, is_derived in zip(keys, derived, strict=True) if not is_derived]
        present, expected_m, expected = interpolated(firm, [key.time_ms for key in keys])
        same = present & (np.abs(expected_m - centres_m).max(axis=1) < _SAME_M)
        same &= (expected.inv() * turns).magnitude() < _SAME_RAD
        # One that stays changes the interpolation, so all between the same two keys stay.
        segments = np.cumsum(~spare)
        spare &= ~np.isin(segments, segments[spare & ~same])
    else:
        spare[:] = False
    kept = [key for key, is_spare in zip(keys, spare, strict=True) if not is_spare]
    return kept, sum(derived) > int(spare.sum())


def _in_world(cuboids: Sequence[Placed]) -> tuple[Floats, Rotation]:
    quaternions = np.zeros((len(cuboids), 4))
    short = np.array([len(each.val) == 9 for each in cuboids])
    values = np.array([each.val[3:7] for each in cuboids])
    quaternions[~short] = values[~short]
    if short.any():
        quaternions[short] = Rotation.from_euler("xyz", values[short, :3]).as_quat()
    if (sideways := np.array([each.faces_y for each in cuboids])).any():
        quaternions[sideways] = (Rotation.from_quat(quaternions[sideways]) * _X_ONTO_Y).as_quat()
    centres_m = np.array([each.val[:3] for each in cuboids])
    if moved := [n for n, each in enumerate(cuboids) if each.world_from_system is not None]:
        poses = np.array([cuboids[number].world_from_system for number in moved])
        turns = Rotation.from_matrix(poses[:, :3, :3])
        centres_m[moved] = turns.apply(centres_m[moved]) + poses[:, :3, 3]
        quaternions[moved] = (turns * Rotation.from_quat(quaternions[moved])).as_quat()
    return centres_m, Rotation.from_quat(quaternions)
