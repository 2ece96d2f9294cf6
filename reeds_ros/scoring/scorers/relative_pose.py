"""Scores the pose of a prompt's second frame as seen from its first."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera, Trajectory
from reeds_ros.geometry.lenses import lens_fault, to_pixels, to_rays
from reeds_ros.geometry.poses import MAX_POSITION_M
from reeds_ros.geometry.rotations import from_quaternions
from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.presets import Crop
from reeds_ros.scoring.per_frame import Numbers, mean, row_of
from reeds_ros.scoring.per_prompt import Drawing, PerPromptScorer
from reeds_ros.scoring.protocol import InvalidOutputError, Judgement, Output, Tally
from reeds_ros.tasks.options import Options
from reeds_ros.truth import Question
from reeds_ros.truth.pose_files import read_poses

# The top three rows of first_from_second.
Pose = NDArray[np.float64]

AUC_LIMITS_DEG = (5, 10, 20)
_WORST_DEG = 180.0
_NO_DIRECTION_M = 1e-9
_ANGLES = ("rotation_error_deg", "direction_error_deg", "pose_error_deg")
_AUCS = tuple(f"auc{limit}" for limit in AUC_LIMITS_DEG)
_RPX_ANGLES = tuple(f"rpx_{key}" for key in _ANGLES)
_WHY_NOT = {
    "translation_error_m": "no question was answered",
    "direction_error_deg": "the camera did not move",
}


class RelativePoseScorer(PerPromptScorer[Pose, Pose]):
    ROW = row_of(*_ANGLES, "translation_error_m", *_RPX_ANGLES)
    METRICS = (*_ANGLES, "translation_error_m", *_AUCS, *_RPX_ANGLES, *(f"rpx_{k}" for k in _AUCS))
    SAMPLES = ("rotation_error_deg", "direction_error_deg", "translation_error_m")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "rotation_error_deg": "Rotation (°)",
        "direction_error_deg": "Direction (°)",
        "translation_error_m": "Translation (m)",
        "auc10": "AUC 10°",
    }
    FILES = "relative poses as KITTI rows, paired by order, or as TUM rows, paired by stamp"
    FOLLOWS_FROM = "true poses of two frames, and the camera's calibration"

    @classmethod
    def true_answer(cls, question: Question, crop: Crop, options: Options) -> Pose | None:
        return np.array(question.first_from_second) if question.first_from_second else None

    @classmethod
    def answer_in(cls, output: Output) -> Pose:
        at, turn = output.pose.position, output.pose.orientation
        numbers = np.array([[at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w]])
        if not (np.abs(numbers) <= MAX_POSITION_M).all():
            raise InvalidOutputError(f"its pose is not finite, or is beyond {MAX_POSITION_M:g} m")
        if np.linalg.norm(numbers[0, 3:]) < 1e-6:
            raise InvalidOutputError("its quaternion is zero")
        return np.asarray(from_quaternions(numbers[:, :3], numbers[:, 3:])[0, :3])

    @classmethod
    def compare(cls, true: Pose, answer: Pose | None, options: Options) -> Numbers:
        if answer is None:
            numbers = dict.fromkeys(("rotation_error_deg", "rpx_rotation_error_deg"), _WORST_DEG)
            direction_deg = _WORST_DEG
        else:
            # SciPy takes the nearest rotations; a stored matrix is slightly off one.
            turns = Rotation.from_matrix(np.array([answer[:, :3], true[:, :3]]))
            cosine = (np.trace(answer[:, :3].T @ true[:, :3]) - 1) / 2
            numbers = {
                "rotation_error_deg": np.degrees((turns[0].inv() * turns[1]).magnitude()),
                "rpx_rotation_error_deg": np.degrees(np.arccos(np.clip(cosine, -1, 1))),
                "translation_error_m": float(np.linalg.norm(answer[:, 3] - true[:, 3])),
            }
            direction_deg = _angle_deg(answer[:, 3], true[:, 3])
        has_moved = np.linalg.norm(true[:, 3]) >= _NO_DIRECTION_M
        own_deg = direction_deg if has_moved else np.nan
        return numbers | {
            "direction_error_deg": own_deg,
            "pose_error_deg": np.fmax(numbers["rotation_error_deg"], own_deg),
            "rpx_direction_error_deg": direction_deg,
            "rpx_pose_error_deg": max(numbers["rpx_rotation_error_deg"], direction_deg),
        }

    def draw(self, question: Question, true: Pose, answer: Pose | None) -> Drawing:
        crop = self.setting.crop
        assert crop is not None
        camera = self.setting.run.calibration.cameras.get(self.setting.topic)
        width, height = crop.size
        if camera is None or lens_fault(camera):  # any lens will do to show a turn
            camera = Camera.pinhole("", crop.size, (width, width), (width / 2, height / 2))
        else:
            camera = crop.camera(camera)
        shares = np.mgrid[1:8:2, 1:8:2].reshape(2, -1).T / 8
        starts_px = shares * crop.size

        def lines(pose: Pose) -> list[list[float]]:
            ends_px = to_pixels(camera, to_rays(camera, starts_px) @ pose[:, :3])
            rows = np.hstack([starts_px, ends_px])
            return list(rows[np.isfinite(rows).all(axis=1)].round(2).tolist())

        error_deg = self.compare(true, answer, {})["rotation_error_deg"]
        return {
            "caption": f"How the turn moves far points. It is {error_deg:.3g}° off",
            "true_lines": lines(true),
            "lines": [] if answer is None else lines(answer),
        }

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        figures = {key: mean(tally, key, _WHY_NOT.get(key, "")) for key in cls.ROW.names or ()}
        errors_deg, rpx_deg = tally["pose_error_deg"], np.sort(tally["rpx_pose_error_deg"])
        for key, limit in zip(_AUCS, AUC_LIMITS_DEG, strict=True):
            figures[key] = float(np.mean(np.clip(1 - errors_deg / limit, 0, 1)))
            shares = np.searchsorted(rpx_deg, np.linspace(0, limit, 100), "right") / len(rpx_deg)
            figures[f"rpx_{key}"] = float(np.mean(shares[1:] + shares[:-1]) / 2)
        return figures

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return mean(tally, "rotation_error_deg")

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        true, given = read_poses(truth), read_poses(estimate)
        if isinstance(true, Trajectory) and isinstance(given, Trajectory):
            found = nearest(given.stamps_ns, true.stamps_ns, SAME_STAMP_NS)
            if (found < 0).all():
                raise DataError(estimate, f"none of its stamps is one of {truth.name}")
            if len(np.unique(true.stamps_ns)) < len(true):
                raise DataError(truth, "two of its rows have the same stamp; number the pairs")
        elif len(true) != len(given):
            cause = f"it has {len(given)} poses, but {truth.name} has {len(true)}"
            raise DataError(estimate, f"{cause}, and KITTI rows are paired by their order")
        else:
            found = np.arange(len(true))
        true, given = (p.world_from_body if isinstance(p, Trajectory) else p for p in (true, given))
        answers = (given[row, :3] if row >= 0 else None for row in found)
        return cls.judge_pairs(zip(true[:, :3], answers, strict=True), options)


def _angle_deg(first_m: NDArray[np.float64], second_m: NDArray[np.float64]) -> float:
    if min(np.linalg.norm(first_m), np.linalg.norm(second_m)) < _NO_DIRECTION_M:
        return _WORST_DEG
    sine = np.linalg.norm(np.cross(first_m, second_m))
    return float(np.degrees(np.arctan2(sine, first_m @ second_m)))


SCORER = RelativePoseScorer
