"""What an instance's scores owe to computed truth: the spans left out, and its being outdated."""

import numpy as np
from numpy.typing import NDArray

from reeds_ros.log.made_from import outdated_text
from reeds_ros.scoring.protocol import Setting
from reeds_ros.tasks.scorable import true_maps
from reeds_ros.truth import MapKind, MapTruth, PoseTruth, SurfaceTruth


def truth_remarks(setting: Setting, frames_ns: NDArray[np.int64]) -> dict[str, str]:
    """`frames_ns` are the frames offered, in order."""
    if (poses := setting.truth.poses) is None or not (parts := _resting_on(setting, poses)):
        return {}
    remarks = {}
    spans_ns = np.array([(each.start_ns, each.end_ns) for each in poses.uncertain], np.int64)
    if len(spans_ns) and setting.is_prompted:
        seconds = np.diff(spans_ns).sum() / 1e9
        remarks["uncertain_spans"] = (
            f"spans of the run whose poses are too uncertain to ask about: {len(spans_ns)}, "
            f"of {seconds:.1f} s in all"
        )
    elif len(spans_ns):
        times_ns = frames_ns + setting.run.calibration.time_offsets_ns.get(setting.topic, 0)
        counts = np.diff(times_ns.searchsorted(spans_ns + np.array([0, 1])))
        if counts.any():
            remarks["uncertain_spans"] = (
                f"frames left out, as their poses are too uncertain: {counts.sum()}, "
                f"in {np.count_nonzero(counts)} of the run's spans"
            )
    texts = (outdated_text(setting.run, part.made_from, poses.frame_id) for part in parts)
    if text := next(filter(None, texts), None):
        remarks["outdated_truth"] = f"the truth was made with {text}; run reeds truth again"
    return remarks


def _resting_on(setting: Setting, poses: PoseTruth) -> list[PoseTruth | MapTruth | SurfaceTruth]:
    """The poses, and what was derived with them. Empty if the task's scores need no pose."""
    truth, task = setting.truth, setting.instance.task or ""
    if maps := true_maps(truth, task, setting.topic):
        if maps.made_from:
            return [maps, poses]
        return [poses] if (task, maps.kind) == ("keypoint_matching", MapKind.DEPTH) else []
    if task == "reconstruction_3d" and truth.surface:
        return [truth.surface, poses]
    if task in ("detection_3d", "tracking_3d", "forecasting") and truth.boxes_3d:
        # Answers are in the rig, and forecasts in the world. Poses join them to boxes elsewhere.
        return [poses] if bool(truth.boxes_3d.frame_id) == (task == "forecasting") else []
    return [poses] if task in ("odometry", "relative_pose") else []
