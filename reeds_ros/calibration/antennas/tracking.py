"""A first track of the lidar, good to centimetres: each sweep is laid on those before."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.antennas.motion import Felt, Placement, Track
from reeds_ros.calibration.antennas.patches import Patches, Sweep, moved
from reeds_ros.calibration.increments import Floats

_MOST_GAP_S = 2.0
_LEAST_MATCHES = 30
_TRIED_PATCHES = 400
_NORMAL_M = 8.0  # Normals that differ by a radian are as unlike as places this far apart.
_REACH_M, _SAME_M = 5.0, 2.0
_SLACKS_M = (1.0, 0.5, 0.25, 0.1, 0.05, 0.05)
_MAP_RANGE_M, _MOST_IN_MAP = 300.0, 30_000
_SWEEPS_A_MAP = 4
_LEVELLING_S = 10.0


def likeness(patches: Patches) -> Floats:
    """(N, 6): near for patches that are near and face the same way."""
    return np.hstack([patches["centre_m"], _NORMAL_M * patches["normal"]])


def slopes_of(arms_m: Floats, normals: Floats) -> Floats:
    """(N, 6): how far each point leaves its plane, as the lidar shifts and turns."""
    return np.hstack([normals, np.cross(arms_m, normals)])


def follow(
    sweeps: Sequence[Sweep], felt: Felt, imu: Placement, velocity_m_s: Callable[[float], Floats]
) -> tuple[Sequence[Sweep], Track] | None:
    """The longest row of sweeps that fit together, if any two do.

    `imu` need only be rough, like the velocity at a time, which is in the lidar's frame.
    """
    best: tuple[Sequence[Sweep], list[tuple[Rotation, Floats]]] = (), []
    while len(sweeps) > len(best[0]):
        poses = _followed(sweeps, felt, imu, velocity_m_s(sweeps[0].time_s))
        if len(poses) > len(best[0]):
            best = sweeps[: len(poses)], poses
        sweeps = sweeps[len(poses) :]
    sweeps, poses = best
    if len(poses) < 2:
        return None
    turns, positions_m = zip(*poses, strict=True)
    times_s = np.array([sweep.time_s for sweep in sweeps])
    variances = np.tile(np.repeat([1e-2, 1e-4], 3) ** 2, (len(poses), 1))
    return sweeps, Track(times_s, Rotation.concatenate(turns), np.array(positions_m), variances)


def _followed(
    sweeps: Sequence[Sweep], felt: Felt, imu: Placement, velocity_m_s: Floats
) -> list[tuple[Rotation, Floats]]:
    """The poses of the first sweeps, until one does not fit."""

    def since(time_s: float, times_s: Floats) -> Rotation:
        turns = imu.turn * felt.turns(np.append(time_s, times_s) + imu.lag_s) * imu.turn.inv()
        return turns[0].inv() * turns[1:]

    def straight(sweep: Sweep) -> Patches:
        times_s = sweep.patches["time_s"]
        shifts_m = np.outer(times_s - sweep.time_s, velocity_m_s)
        return moved(sweep.patches, since(sweep.time_s, times_s), shifts_m)

    turn, position_m = _level(felt, sweeps[0].time_s + imu.lag_s) * imu.turn.inv(), np.zeros(3)
    poses = [(turn, position_m)]
    if len(sweeps[0].patches) < _LEAST_MATCHES:
        return poses
    shore = _Map(moved(straight(sweeps[0]), turn, position_m))
    for last, sweep in pairwise(sweeps):
        step_s = sweep.time_s - last.time_s
        if not 0 < step_s <= _MOST_GAP_S or len(sweep.patches) < _LEAST_MATCHES:
            break
        turn = turn * since(last.time_s, np.array([sweep.time_s]))[0]
        guess_m = position_m + turn.apply(velocity_m_s) * step_s
        if not (pose := shore.locate(straight(sweep)[:_TRIED_PATCHES], turn, guess_m)):
            break
        velocity_m_s = pose[0].inv().apply(pose[1] - position_m) / step_s
        turn, position_m = pose
        poses.append(pose)
        if len(poses) % _SWEEPS_A_MAP == 0:
            shore = shore.grown(moved(straight(sweep), turn, position_m), position_m)
    return poses


def _level(felt: Felt, time_s: float) -> Rotation:
    """map_from_imu, at some heading. Over some seconds, an IMU feels little but gravity."""
    near = np.abs(felt.middles_s - time_s) < _LEVELLING_S
    up = felt.turns(felt.middles_s[near]).apply(felt.forces_m_s2[near]).sum(axis=0)
    level = Rotation.align_vectors([[0, 0, 1]], [up if up.any() else (0, 0, 1)])[0]
    return level * felt.turns(np.array([time_s]))[0]


class _Map:
    def __init__(self, patches: Patches) -> None:
        self._patches = patches
        self._tree = KDTree(likeness(patches))

    def grown(self, seen: Patches, position_m: Floats) -> "_Map":
        """The old patches stay, so that a place which is passed again keeps its position."""
        is_new = np.isinf(self._tree.query(likeness(seen), distance_upper_bound=_SAME_M)[0])
        is_near = np.linalg.norm(self._patches["centre_m"] - position_m, axis=1) < _MAP_RANGE_M
        return _Map(np.append(self._patches[is_near], seen[is_new])[-_MOST_IN_MAP:])

    def locate(
        self, patches: Patches, turn: Rotation, position_m: Floats
    ) -> tuple[Rotation, Floats] | None:
        for slack_m in _SLACKS_M:
            placed = moved(patches, turn, position_m)
            apart_m, found = self._tree.query(likeness(placed), distance_upper_bound=_REACH_M)
            is_found = np.isfinite(apart_m)
            own, known = placed[is_found], self._patches[np.asarray(found)[is_found]]
            off_m = np.einsum("ni,ni->n", own["centre_m"] - known["centre_m"], known["normal"])
            slopes = slopes_of(own["centre_m"] - position_m, known["normal"])
            weighted = slopes.T / (1 + (off_m / slack_m) ** 2)
            step = np.linalg.solve(weighted @ slopes + 0.01 * np.eye(6), -weighted @ off_m)
            turn, position_m = Rotation.from_rotvec(step[3:]) * turn, position_m + step[:3]
        matches = np.count_nonzero(np.abs(off_m) < 2 * slack_m)
        return (turn, position_m) if matches >= max(_LEAST_MATCHES, len(patches) / 4) else None
