"""Scores a path: ATE under each alignment, RPE, KITTI drift and the error at loop closure."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.alignment import Alignment, align
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.poses import MAX_POSITION_M, Poses, marks_every
from reeds_ros.geometry.revisits import revisits
from reeds_ros.geometry.rotations import from_quaternions
from reeds_ros.scoring.metrics.pose_errors import (
    absolute_errors,
    drift,
    motion_errors,
    relative_errors,
)
from reeds_ros.scoring.metrics.pose_pairs import paired_poses
from reeds_ros.scoring.protocol import (
    Answers,
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Tally,
    TaskScorer,
    spread,
)
from reeds_ros.tasks import ROLES, Delivery
from reeds_ros.tasks.options import Option, Options

# Sim3 fits any two poses exactly, and shrinks any path onto a truth that stands still.
LEAST_POSES = 3
LEAST_TRUE_MOTION_M = 0.01
SKETCH_POINTS = 240

_AUTO = "auto"
_STILL = "the truth does not move, so Sim3 would fit any answer"
_NO_LOOP = "the true path never comes back to a place that it has left"
# Each metric, and why it can be missing although there are poses.
_METRICS = {
    "ate_rmse_m": _STILL,
    "ate_rmse_deg": _STILL,
    **{f"ate_{alignment}_rmse_m": _STILL for alignment in Alignment},
    "rpe_rmse_m": _STILL,
    "rpe_rmse_deg": _STILL,
    "rpe_10_frames_rmse_m": f"there are under 11 poses, or {_STILL}",
    "rpe_10_frames_rmse_deg": "there are under 11 poses",
    "rpe_100m_rmse_m": "the estimated path is under 100 m",
    "rpe_100m_rmse_deg": "the estimated path is under 100 m",
    "drift_percent": "the true path is under 100 m",
    "drift_deg_per_m": "the true path is under 100 m",
    "loop_closure_rmse_m": _NO_LOOP,
    "loop_closure_rmse_deg": _NO_LOOP,
    "scale": _STILL,
}


class OdometryScorer(TaskScorer):
    ROW: ClassVar[np.dtype[np.void]] = np.dtype([("position_m", "f8", 3), ("xyzw", "f8", 4)])
    METRICS: ClassVar[tuple[str, ...]] = tuple(_METRICS)
    SAMPLES: ClassVar[tuple[str, ...]] = ("ate_m", "ate_deg", "rpe_m", "rpe_deg")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "ate_rmse_m": "ATE (m)",
        "rpe_rmse_m": "RPE (m)",
        "rpe_rmse_deg": "RPE (deg)",
        "drift_percent": "Drift (%)",
    }
    COUNTS_SILENCE: ClassVar[bool] = False
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        "align": Option(
            _AUTO, "auto is sim3 for one camera, else se3", (_AUTO, *map(str, Alignment))
        )
    }
    FILES: ClassVar[str] = "TUM, KITTI or EuRoC poses"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._frame_id: str | None = None
        self._offset_ns = setting.run.calibration.time_offsets_ns.get(setting.topic, 0)
        inputs = [ROLES[role].delivery for role in setting.instance.inputs]
        self._alignment = Alignment.SIM3 if inputs == [Delivery.FRAME] else Alignment.SE3
        if setting.options["align"] != _AUTO:
            self._alignment = Alignment(str(setting.options["align"]))

    def read(self, output: Output, moment: Moment) -> NDArray[np.void]:
        is_odometry = hasattr(output, "child_frame_id")
        pose = output.pose.pose if is_odometry else output.pose
        frame_id = (is_odometry and output.child_frame_id) or self.setting.instance.frame_id
        if self._frame_id not in (None, frame_id):
            raise InvalidOutputError(
                f"its child frame changed from {self._frame_id!r:.60} to {frame_id!r:.60}"
            )
        self._frame_id = frame_id
        p, q = pose.position, pose.orientation
        position_m, xyzw = (p.x, p.y, p.z), (q.x, q.y, q.z, q.w)
        if not math.hypot(*position_m) <= MAX_POSITION_M:
            raise InvalidOutputError(
                f"its position {position_m} is not finite, or is beyond {MAX_POSITION_M:g} m"
            )
        if not 1e-6 < math.hypot(*xyzw) < 1e6:
            raise InvalidOutputError(f"its quaternion {xyzw} is zero, huge or not finite")
        return np.array([(position_m, xyzw)], self.ROW)

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        if (truth := self.setting.truth.poses) is None:
            return np.zeros(len(frames_ns), np.bool_)
        return covers(truth.trajectory, frames_ns + self._offset_ns)

    def judge(self, answers: Answers) -> Judgement:
        if (truth := self.setting.truth.poses) is None:
            return Judgement(obstacle="the run has no true poses")
        if self._frame_id is None:
            return Judgement(obstacle="no frame was answered")
        same = self._frame_id == truth.frame_id
        body_from_own = (
            np.eye(4) if same else self.setting.transform(truth.frame_id, self._frame_id)
        )
        if body_from_own is None:
            return Judgement(
                obstacle=f"the calibration does not connect the frame {self._frame_id!r:.60} "
                f"with the truth's frame {truth.frame_id!r}; an empty child frame means the input's"
            )
        known = self.has_truth(answers.frames_ns[answers.frames])
        frames, rows = answers.frames[known], answers.rows[known]
        # The lever arm is in metres, and so is the truth; one camera's estimate is not.
        stamps_ns = answers.frames_ns[frames] + self._offset_ns
        true_poses = poses_at(truth.trajectory, stamps_ns) @ body_from_own
        estimate = from_quaternions(rows["position_m"], rows["xyzw"])
        judgement = judge_path(estimate, true_poses, self._alignment)

        samples = {key: np.full(len(answers.frames_ns), np.nan) for key in judgement.samples}
        for key, values in judgement.samples.items():
            samples[key][frames[len(frames) - len(values) :]] = values
        remarks = {}
        if not known.all():
            remarks["poses_without_truth"] = f"answered frames with no true pose: {(~known).sum()}"
        part = partial(_part, samples["ate_m"]) if "ate_m" in samples else None
        return replace(judgement, samples=samples, remarks=remarks, part=part)

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        poses, true_poses, remarks = paired_poses(truth, estimate)
        alignment = Alignment.SE3 if options["align"] == _AUTO else Alignment(str(options["align"]))
        return replace(judge_path(poses, true_poses, alignment), remarks=remarks)

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        values: dict[str, float | str] = dict(_METRICS)
        for key in _METRICS.keys() & tally.keys():
            total, count = tally[key].sum(axis=0)
            values[key] = math.sqrt(total / count) if "rmse" in key else float(total / count)
        return values


def _part(ate_m: NDArray[np.float64], chosen: NDArray[np.bool_]) -> Tally:
    """Under the alignment of the whole path: one of its own would excuse a part's drift."""
    errors_m = ate_m[chosen & ~np.isnan(ate_m)]
    return {"ate_rmse_m": np.array([[errors_m @ errors_m, len(errors_m)]])} if len(errors_m) else {}


def judge_path(estimate: Poses, truth: Poses, alignment: Alignment) -> Judgement:
    """The samples of relative errors start at the second pose."""
    options = {"align": alignment.value}
    if len(truth) < LEAST_POSES:
        obstacle = f"it takes {LEAST_POSES} poses that have truth, and there are {len(truth)}"
        return Judgement(obstacle=obstacle, options=options)
    moves = np.ptp(truth[:, :3, 3], axis=0).max() >= LEAST_TRUE_MOTION_M
    errors = {
        f"ate_{other}_rmse_m": absolute_errors(
            align(estimate, truth, other)[0], truth
        ).translation_m
        for other in Alignment
        if moves or other is not Alignment.SIM3
    }
    aligned, scale = align(estimate, truth, alignment)
    kinds = {
        "ate": absolute_errors(aligned, truth),
        "rpe": relative_errors(aligned, truth, slice(None)),
        "rpe_10_frames": relative_errors(aligned, truth, slice(None, None, 10)),
        "rpe_100m": relative_errors(aligned, truth, marks_every(100, aligned)),
        "loop_closure": motion_errors(aligned, truth, *revisits(truth)),
    }
    fitted = {"scale": np.array([scale])}
    fitted["drift_percent"], errors["drift_deg_per_m"] = drift(aligned, truth)
    for kind, pair in kinds.items():
        fitted[f"{kind}_rmse_m"] = pair.translation_m
        (fitted if kind == "ate" else errors)[f"{kind}_rmse_deg"] = pair.rotation_deg
    if moves or alignment is not Alignment.SIM3:
        errors |= fitted

    shown = spread(len(truth), SKETCH_POINTS)
    per_pose = ("ate_rmse_m", "ate_rmse_deg", "rpe_rmse_m", "rpe_rmse_deg")
    return Judgement(
        tally={
            key: np.array([[np.sum(values**2 if "rmse" in key else values), len(values)]])
            for key, values in errors.items()
            if len(values)
        },
        frames_scored=len(truth),
        samples={key.replace("_rmse", ""): errors[key] for key in per_pose if key in errors},
        options=options,
        sketch={"truth": truth[shown, :3, 3].tolist(), "path": aligned[shown, :3, 3].tolist()},
    )


SCORER = OdometryScorer
