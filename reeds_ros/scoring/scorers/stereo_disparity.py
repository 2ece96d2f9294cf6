"""The left view's disparity, by KITTI's and Middlebury's measures."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from reeds_ros.scoring.per_frame import Numbers, mean, ratio, row_of
from reeds_ros.scoring.per_map import Map, MapScorer, percent, shown_range
from reeds_ros.scoring.protocol import InvalidOutputError, Output, Sketch, Tally
from reeds_ros.scoring.sketches import heat, panels_sketch
from reeds_ros.truth import MapKind

_BAD_PX = {"bad1": 1, "bad2": 2, "bad4": 4}
_OUTLIERS = ("d1", *_BAD_PX)
_LARGEST_PX = 1e9
_NO_ANSWER = "no pixel with truth was answered"


class StereoDisparityScorer(MapScorer):
    KIND = MapKind.DISPARITY
    # An outlier's column counts answered pixels only.
    ROW = row_of("d1_percent", "epe_px", "epe_answered_px", "pixels", "answered", *_OUTLIERS)
    METRICS = (
        "d1_percent",
        "epe_px",
        *(f"{name}_percent" for name in _BAD_PX),
        "density",
        "d1_answered_percent",
        "epe_answered_px",
        *(f"{name}_answered_percent" for name in _BAD_PX),
    )
    SAMPLES = ("d1_percent", "epe_px")
    HEADLINE: ClassVar = {"d1_percent": "D1 (%)", "epe_px": "EPE (px)", "density": "Density"}
    FILES = "a map each, or folders of them paired by name: KITTI's PNG, PFM, .npy or .npz"

    def decode(self, output: Output) -> Map:
        least_px = getattr(output, "min_disparity", 0.0)
        if math.isnan(least_px):
            raise InvalidOutputError("its min_disparity is NaN")
        values = self.pixels(getattr(output, "image", output), "32FC1")
        return np.where(values >= least_px, values, np.float32(np.nan))

    @classmethod
    def compare(cls, answer: Map, truth: Map) -> Numbers:
        known = np.abs(truth) < _LARGEST_PX
        given, true_px = answer[known], truth[known]
        if not (pixels := len(true_px)):
            return {}
        answered = np.abs(given) < _LARGEST_PX
        count = int(np.count_nonzero(answered))
        errors = np.abs(np.where(answered, given, 0) - true_px)
        epe_px = float(errors.mean())
        errors *= answered
        d1 = int(np.count_nonzero((errors > 3) & (errors > 0.05 * np.abs(true_px))))
        return {
            "d1_percent": 100 * (d1 + pixels - count) / pixels,
            "epe_px": epe_px,
            "epe_answered_px": float(errors.sum()) / count if count else math.nan,
            "pixels": pixels,
            "answered": count,
            "d1": d1,
            **{name: int(np.count_nonzero(errors > px)) for name, px in _BAD_PX.items()},
        }

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        pixels, answered = np.nansum(tally["pixels"]), np.nansum(tally["answered"])
        figures = {
            "epe_px": mean(tally, "epe_px"),
            "epe_answered_px": mean(tally, "epe_answered_px", _NO_ANSWER),
            "density": answered / pixels,
        }
        for name in _OUTLIERS:
            # A hole is an outlier even where 0 would pass, as it would for all that is far away.
            figures[f"{name}_percent"] = 100 * (np.nansum(tally[name]) + pixels - answered) / pixels
            share = ratio(tally, name, "answered", _NO_ANSWER)
            figures[f"{name}_answered_percent"] = percent(share)
        return figures

    def draw(self, answer: Map, truth: Map) -> Sketch:
        low, high = shown_range(truth)
        pictures = {
            "Truth": heat(truth, low, high),
            "Answer": heat(answer, low, high),
            "Error, 0 to 6 px": heat(np.abs(answer - truth), 0, 6),
        }
        caption = f"The last frame's disparity, from {low:.3g} px (blue) to {high:.3g} px (red)."
        return panels_sketch(f"{caption} Grey is unknown.", pictures)


SCORER = StereoDisparityScorer
