"""Each pixel's depth from one picture, in metres or up to a fit over the run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.trajectory import SAME_STAMP_NS
from reeds_ros.scoring.depth_frames import (
    KEPT_COLUMNS,
    DepthFrame,
    DepthFrames,
    alignment_of,
    limits_of,
)
from reeds_ros.scoring.metrics.cropped_maps import TrueMaps
from reeds_ros.scoring.metrics.depth_alignment import ALIGNMENTS
from reeds_ros.scoring.metrics.depth_errors import (
    BANDS,
    LEAST_BAND_PIXELS,
    LEAST_M,
    MOST_M,
    Limits,
    depth_errors,
    rpx_errors,
)
from reeds_ros.scoring.metrics.depth_stability import STABILITY, depth_stability
from reeds_ros.scoring.metrics.edges import EDGE_COLUMNS, EDGE_FIGURES, edge_figures, edge_numbers
from reeds_ros.scoring.per_frame import Numbers, mean, row_of
from reeds_ros.scoring.per_map import Map, MapFiles, MapScorer, holes_like, shown_range
from reeds_ros.scoring.protocol import Judgement, Moment, Output, Setting, Sketch, Tally
from reeds_ros.scoring.sketches import heat, panels_sketch
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth import MapKind

_NO_PAIR = "no two frames in a row were answered"
_WHY_NOT = {
    **dict.fromkeys(BANDS, f"no frame has {LEAST_BAND_PIXELS} true pixels in this band of depth"),
    **dict.fromkeys(("rpx_absrel", "rpx_rmse_m"), "no true depth is in RPX's range"),
    "absrel_answered": "no pixel with truth was answered",
    "tgse_m2": "no two frames in a row have truth at the same pixels",
    "tgm_m": "no pixel's true depth stays within 5 cm from one frame to the next",
    "temporal_stability": f"{_NO_PAIR} at the same pixels",
    "rpx_ts": _NO_PAIR,
    "rpx_ts_posed": f"{_NO_PAIR}, or the camera has no true poses",
}


class MonocularDepthScorer(MapScorer):
    KIND = MapKind.DEPTH
    METRICS: ClassVar[tuple[str, ...]] = (
        *("absrel", "rmse_m", "delta1", "delta2", "delta3", "rmselog", "silog"),
        *("density", "absrel_answered", *BANDS, "rpx_absrel", "rpx_rmse_m"),
    )
    ROBUSTNESS = (*STABILITY, *EDGE_FIGURES)
    OTHER_COLUMNS = (*STABILITY, *EDGE_COLUMNS, *KEPT_COLUMNS)
    ROW = row_of(*METRICS, *OTHER_COLUMNS)
    SAMPLES = ("absrel", "rmse_m")
    HEADLINE: ClassVar = {"absrel": "AbsRel", "rmse_m": "RMSE (m)", "delta1": "δ1"}
    OPTIONS: ClassVar = {
        "depth": Option(
            "metric",
            "what an answer holds: metres, or depth or its inverse at an unknown scale",
            ("metric", "relative", "inverse"),
            declared=True,
        ),
        "depth_alignment": Option(
            "auto",
            "the fit to the truth; auto is none for metric, affine for relative and disparity "
            "for inverse",
            ("auto", *ALIGNMENTS),
            declared=True,
        ),
        "min_depth_m": Option(0.1, "only true depths above this count"),
        "max_depth_m": Option(1000.0, "only true depths below this count"),
        "near_depth_m": Option(30.0, "where absrel_near ends"),
        "far_depth_m": Option(100.0, "where absrel_far begins"),
    }
    FILES = "a map each, or folders of them paired by name: 16-bit PNG in mm, PFM, .npy or .npz"
    # Whether `errors` looks at the frame before.
    IS_VIDEO: ClassVar[bool] = False

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        count = len(self.maps.truth.stamps_ns) if self.maps.truth else 0
        scratch = setting.scratch.with_suffix(".depths")
        self._frames = DepthFrames(setting.options, self.errors, scratch, count)
        masks = [TrueMaps(setting, kind) for kind in (MapKind.INSTANCES, MapKind.CLASSES)]
        self._masks = next((each for each in masks if each.truth), masks[0])
        self._last: tuple[int, Map] | None = None

    @classmethod
    def errors(cls, pixels: list[Map], limits: Limits) -> dict[str, float]:
        given_m, true_m = pixels
        rpx = rpx_errors(given_m, true_m, (LEAST_M, MOST_M))
        return depth_errors(given_m, true_m, limits) | rpx

    def decode(self, output: Output) -> Map:
        values = self.pixels(output, "32FC1", "16UC1", "mono16")
        if values.dtype == np.uint16:
            known = (values > 0) & (values < 65535)
            values = np.where(known, values / np.float32(1000), np.float32(np.nan))
        return self._frames.understood(values)

    def numbers(self, answer: Map, truth: Map | None, moment: Moment) -> Numbers:
        numbers: dict[str, float] = {}
        last, self._last = self._last, (moment.frame_ns, answer)
        previous = None
        if last and moment.previous_ns is not None:
            previous = last[1] if abs(last[0] - moment.previous_ns) <= SAME_STAMP_NS else None
        if last and previous is not None:
            numbers |= depth_stability(previous, answer, self._motion(last[0], moment.frame_ns))
        depth_m = None if self._frames.alignment else answer
        if truth is not None:
            numbers |= self._frames.add(DepthFrame(answer, truth), self._before(moment, previous))
        if (mask := self._masks.at(moment.frame_ns)) is not None:
            depth_m = depth_m if truth is None else self._frames.metres(DepthFrame(answer, truth))
            numbers |= {} if depth_m is None else edge_numbers(mask, np.minimum(depth_m, MOST_M))
        return numbers

    def score_silence(self, moment: Moment) -> Numbers | None:
        if (truth := self.maps.at(moment.frame_ns)) is None:
            return None
        return self._frames.errors(DepthFrame(holes_like(truth), truth), self._before(moment, None))

    def complete(self, rows: NDArray[np.void]) -> dict[str, str]:
        remarks = self._frames.complete(rows)
        near, answered = np.nansum(rows["delta3"]), np.nansum(rows["density"])
        if not self._frames.alignment and near < 0.01 * answered:
            remarks["depth_scale"] = (
                "under 1 % of the depths are within a factor of 2; floats are read as metres, "
                "and the option depth says if their scale is unknown"
            )
        return remarks

    def _before(self, moment: Moment, answer: Map | None) -> DepthFrame | None:
        if not self.IS_VIDEO or moment.previous_ns is None:
            return None
        if (truth := self.maps.at(moment.previous_ns)) is None:
            return None
        return DepthFrame(holes_like(truth) if answer is None else answer, truth)

    def _motion(self, before_ns: int, now_ns: int) -> NDArray[np.float64] | None:
        if (poses := self.setting.truth.poses) is None:
            return None
        offset_ns = self.setting.run.calibration.time_offsets_ns.get(self.setting.topic, 0)
        stamps_ns = np.array([before_ns, now_ns]) + offset_ns
        body_from_camera = self.setting.transform(poses.frame_id, self.setting.instance.frame_id)
        if body_from_camera is None or not covers(poses.trajectory, stamps_ns).all():
            return None
        before, now = poses_at(poses.trajectory, stamps_ns) @ body_from_camera
        return np.asarray(np.linalg.solve(before, now), np.float64)

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        keys = (*cls.METRICS, *STABILITY)
        figures = {key: mean(tally, key, _WHY_NOT.get(key, "no frame was scored")) for key in keys}
        return figures | edge_figures(tally, "no answered frame has a true mask")

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return mean(tally, "absrel", "no frame was scored")

    @classmethod
    def check(cls, options: Options) -> None:
        limits_of(options).check()
        depth, alignment = options["depth"], alignment_of(options)
        needed = {"disparity": "inverse", "log": "relative"}.get(alignment or "", depth)
        if depth != needed:
            raise UsageError(f"depth_alignment={alignment} needs depth={needed}, not {depth}")

    @classmethod
    def league(cls, options: Options) -> str | None:
        return "relative" if alignment_of(options) else "metric"

    def draw(self, answer: Map, truth: Map) -> Sketch:
        limits, fit = self._frames.limits, self._frames.fit
        given_m = (fit.metres(answer) if fit else answer).clip(limits.min_m, limits.max_m)
        true_m = np.where(limits.hold(truth), truth, np.float32(np.nan))
        low, high = shown_range(np.log(true_m))
        pictures = {
            "Truth": heat(np.log(true_m), low, high),
            "Answer, after the fit" if fit else "Answer": heat(np.log(given_m), low, high),
            "Error, 0 to 50 %": heat(np.abs(given_m - true_m) / true_m, 0, 0.5),
        }
        span = f"from {np.exp(low):.3g} m (blue) to {np.exp(high):.3g} m (red)"
        return panels_sketch(f"The last frame's depth, {span}. Grey is unknown.", pictures)

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        files = MapFiles(truth, estimate, cls.KIND, as_given=True)
        with TemporaryDirectory() as folder:
            frames = DepthFrames(options, cls.errors, Path(folder, "depths"), len(files.paths))
            numbers, before = [], None
            for answer, true_m in files:
                now = DepthFrame(frames.understood(answer), true_m)
                if before and before.truth.shape != true_m.shape:
                    before = None
                numbers.append(frames.add(now, before if cls.IS_VIDEO else None))
                if before:
                    numbers[-1] |= depth_stability(before.answer, now.answer, None)
                before = now
            remarks = frames.complete(rows := cls.rows(numbers))
        judgement = files.told(cls.judgement(rows))
        return replace(judgement, remarks={**judgement.remarks, **remarks})


SCORER = MonocularDepthScorer
