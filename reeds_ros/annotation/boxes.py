"""A track's boxes at any time: straight between its keys in the world, by the shortest turn."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.annotation.labels import Key, Track

Floats = NDArray[np.float64]

CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))

_TIME = attrgetter("time_ms")


@dataclass(frozen=True, eq=False)
class Box:
    """`key` is the track's key at that time, if it has one."""

    track: Track
    centre_m: Floats
    rotation: Floats
    deviation_m: float
    key: Key | None

    @cached_property
    def corners_m(self) -> Floats:
        return self.grown_m(0)

    def grown_m(self, margins_m: float | Floats) -> Floats:
        """The corners, with each face moved outward."""
        own_m = CORNERS * np.add(self.track.size_m, 2 * margins_m)
        return np.asarray(own_m @ self.rotation.T + self.centre_m)

    @property
    def angles_rad(self) -> tuple[float, float, float]:
        return self.key.angles_rad if self.key else angles_of(self.rotation)


def rotation_of(angles_rad: Sequence[float]) -> Floats:
    return Rotation.from_euler("xyz", np.array(angles_rad)).as_matrix()


def angles_of(rotation: Floats) -> tuple[float, float, float]:
    """Roll, pitch and yaw."""
    (xx, xy, _), (yx, yy, _), (zx, zy, zz) = rotation.tolist()
    pitch = float(np.arctan2(-zx, level := np.hypot(xx, yx)))
    if level < 1e-9:  # Upright, roll and yaw are one and the same turn.
        return 0.0, pitch, float(np.arctan2(-xy, yy))
    return float(np.arctan2(zy, zz)), pitch, float(np.arctan2(yx, xx))


def keys_around(track: Track, time_ms: float) -> tuple[Key, Key] | None:
    """Twice the same at a key, and None where the track is absent."""
    if not (count := bisect_right(track.keys, time_ms, key=_TIME)):
        return None
    if (before := track.keys[count - 1]).time_ms == time_ms:
        return before, before
    return None if before.leaves or count == len(track.keys) else (before, track.keys[count])


def keys_within(track: Track, first_ms: float, last_ms: float) -> tuple[Key, ...]:
    keys = track.keys
    return keys[bisect_left(keys, first_ms, key=_TIME) : bisect_right(keys, last_ms, key=_TIME)]


def box_at(track: Track, time_ms: float, reach_ms: float = 0) -> Box | None:
    """Within `reach_ms` of where the track is absent, it stays at its nearest key."""
    if around := keys_around(track, time_ms):
        return between(track, *around, time_ms)
    near = keys_within(track, time_ms - reach_ms, time_ms + reach_ms)
    nearest = min(near, key=lambda key: abs(key.time_ms - time_ms), default=None)
    return between(track, nearest, nearest, time_ms) if nearest else None


def boxes_at(tracks: Iterable[Track], time_ms: float) -> list[Box]:
    return [box for track in tracks if (box := box_at(track, time_ms))]


def between(track: Track, first: Key, second: Key, time_ms: float) -> Box:
    """Also beyond the two keys."""
    start_m, start = np.array(first.centre_m), rotation_of(first.angles_rad)
    if first is second:
        return Box(track, start_m, start, first.deviation_m, first)
    share = (time_ms - first.time_ms) / (second.time_ms - first.time_ms)
    turn = Rotation.from_matrix(start.T @ rotation_of(second.angles_rad)).as_rotvec()
    return Box(
        track,
        start_m + share * (second.centre_m - start_m),
        start @ Rotation.from_rotvec(share * turn).as_matrix(),
        max(first.deviation_m, second.deviation_m),
        None,
    )


def seconds_of(track: Track, within: range) -> list[int]:
    """Those of the whole seconds in which it is present."""
    first, last = -(-track.keys[0].time_ms // 1000), track.keys[-1].time_ms // 1000
    spanned = range(max(first, within.start), min(last + 1, within.stop))
    return [second for second in spanned if keys_around(track, 1000 * second)]
