"""The forecasts that a run's true tracks can be asked for."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.voxels import moved
from reeds_ros.truth import Question, Truth
from reeds_ros.truth.records import NO_TRACK

MAX_HORIZON_S = 60
STEPS = 10
# One knot. A vessel at anchor would flatter every forecaster.
LEAST_SPEED_M_S = 0.5
# A ship under way reports on AIS every 10 s or sooner.
MAX_GAP_S = 12.0

_SECOND_NS = 10**9


def derive_forecasts(truth: Truth) -> Iterator[Question]:
    """All have one horizon: half the longest track, up to a minute. The past is half as long."""
    if truth.boxes_3d is None or not (tracks := _tracks(_world_boxes(truth))):
        return
    longest_ns = max(int(np.ptp(track["stamp_ns"])) for track in tracks)
    horizon_s = min(max(longest_ns // (2 * _SECOND_NS), 1), MAX_HORIZON_S)
    every_s = max(horizon_s // 6, 1)
    past_s = np.arange(-STEPS, 1) * horizon_s / (2 * STEPS)
    ahead_s = np.arange(1, STEPS + 1) * horizon_s / STEPS
    for track in tracks:
        start_s = int(track["stamp_ns"][0]) // (every_s * _SECOND_NS) * every_s
        known_s = (track["stamp_ns"] - start_s * _SECOND_NS) / _SECOND_NS
        now_s = np.arange(0, known_s[-1] - horizon_s + 1e-6, every_s)
        now_s = now_s[now_s + past_s[0] >= known_s[0] - 1e-6]
        times_s = now_s[:, None] + np.r_[past_s, ahead_s]
        paths_m = np.stack([np.interp(times_s, known_s, each) for each in track["centre_m"].T], -1)
        # The past alone decides, so that being asked says nothing of the future.
        speeds_m_s = np.hypot(*(paths_m[:, STEPS] - paths_m[:, 0]).T[:2]) / -past_s[0]
        is_seen = ~track["ignored"][np.searchsorted(known_s, now_s, "right") - 1]
        for index in np.flatnonzero(is_seen & (speeds_m_s >= LEAST_SPEED_M_S)):
            second, path_m = start_s + int(now_s[index]), tuple(map(tuple, paths_m[index].tolist()))
            yield Question(
                f"{track['track_id'][0]}@{second}",
                "forecasting",
                second * _SECOND_NS,
                labels=(truth.boxes_3d.class_names[int(track["class_id"][0])],),
                past_s=tuple(past_s.tolist()),
                past_m=path_m[: STEPS + 1],
                ahead_s=tuple(ahead_s.tolist()),
                future_m=path_m[STEPS + 1 :],
                labelled_by=truth.boxes_3d.labelled_by,
            )


def _world_boxes(truth: Truth) -> NDArray[np.void]:
    """Those of a track. Boxes in a frame of the rig need the true poses of that frame."""
    assert truth.boxes_3d is not None
    boxes: NDArray[np.void] = truth.boxes_3d.boxes[truth.boxes_3d.boxes["track_id"] != NO_TRACK]
    if not truth.boxes_3d.frame_id:
        return boxes
    if truth.poses is None or truth.poses.frame_id != truth.boxes_3d.frame_id:
        return boxes[:0]
    from reeds_ros.geometry.interpolation import covers, poses_at  # SciPy is slow to import

    boxes = boxes[covers(truth.poses.trajectory, boxes["stamp_ns"])]
    poses = poses_at(truth.poses.trajectory, boxes["stamp_ns"])
    boxes["centre_m"] = moved(boxes["centre_m"], poses)
    return boxes


def _tracks(boxes: NDArray[np.void]) -> list[NDArray[np.void]]:
    """Each vessel's boxes in order of time, parted at long gaps."""
    boxes = boxes[np.argsort(boxes["track_id"], kind="stable")]
    ends = (np.diff(boxes["track_id"]) != 0) | (np.diff(boxes["stamp_ns"]) > MAX_GAP_S * 1e9)
    return [track for track in np.split(boxes, np.flatnonzero(ends) + 1) if len(track) > 1]
