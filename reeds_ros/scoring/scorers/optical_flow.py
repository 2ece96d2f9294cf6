"""Where each pixel of the previous frame has moved, by KITTI's and Middlebury's measures."""

import math
from collections.abc import Mapping
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.metrics.cropped_maps import TrueMaps
from reeds_ros.scoring.per_frame import Numbers, mean, ratio, row_of
from reeds_ros.scoring.per_map import Map, MapScorer, holes_like, percent, shown_range
from reeds_ros.scoring.protocol import Moment, Output, Setting, Sketch, Tally
from reeds_ros.scoring.sketches import heat, panels_sketch
from reeds_ros.truth import MapKind
from reeds_ros.truth.records import UNLABELLED

# Middlebury marks unknown flow with values above this.
_LARGEST_PX = 1e9
_NO_MASKS = "no frame that a true flow starts from has a true instance mask with such pixels"


class OpticalFlowScorer(MapScorer):
    KIND = MapKind.FLOW
    _MEANS = ("epe_px", "epe_answered_px", "epe_objects_px", "epe_background_px")
    ROW = row_of(*_MEANS, "fl_percent", "pixels", "answered", "outliers")
    METRICS = ("epe_px", "fl_percent", "density", *_MEANS[1:])
    SAMPLES = ("epe_px", "fl_percent")
    HEADLINE: ClassVar = {"epe_px": "EPE (px)", "fl_percent": "Fl (%)"}
    FILES = "a map each, or folders of them paired by name: .flo, KITTI's PNG, PFM, .npy or .npz"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._masks = TrueMaps(setting, MapKind.INSTANCES)

    def decode(self, output: Output) -> Map:
        return self.pixels(output, "32FC2")

    def numbers(self, answer: Map, truth: Map | None, moment: Moment) -> Numbers:
        if truth is None or moment.previous_ns is None:
            return {}
        return self.compare(answer, truth, self._masks.at(moment.previous_ns))

    def score_silence(self, moment: Moment) -> Numbers | None:
        truth = self.maps.at(*moment)
        return None if truth is None else self.numbers(holes_like(truth), truth, moment)

    @classmethod
    def compare(cls, answer: Map, truth: Map, mask: NDArray[np.uint16] | None = None) -> Numbers:
        """A hole is off by the picture's diagonal, and nothing by more, so a hole never gains."""
        lengths = _lengths(truth)
        known = lengths < _LARGEST_PX
        if not (pixels := int(np.count_nonzero(known))):
            return {}
        with np.errstate(all="ignore"):
            errors = _lengths(answer - truth)[known]
        answered = errors < _LARGEST_PX
        count = int(np.count_nonzero(answered))
        right = answered & ((errors <= 3) | (errors <= 0.05 * lengths[known]))
        outliers = pixels - int(np.count_nonzero(right))
        np.fmin(errors, math.hypot(*truth.shape[:2]), out=errors)
        parts = {"epe_px": errors, "epe_answered_px": errors[answered]}
        if mask is not None:
            labels = mask[known]
            parts["epe_objects_px"] = errors[(labels != 0) & (labels != UNLABELLED)]
            parts["epe_background_px"] = errors[labels == 0]
        return {
            **{key: float(values.mean()) for key, values in parts.items() if len(values)},
            "fl_percent": 100 * outliers / pixels,
            "pixels": pixels,
            "answered": count,
            "outliers": outliers,
        }

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        return {
            "epe_px": mean(tally, "epe_px"),
            "fl_percent": percent(ratio(tally, "outliers", "pixels", "no pixel has truth")),
            "density": ratio(tally, "answered", "pixels", "no pixel has truth"),
            "epe_answered_px": mean(tally, "epe_answered_px", "no pixel with truth was answered"),
            "epe_objects_px": mean(tally, "epe_objects_px", _NO_MASKS),
            "epe_background_px": mean(tally, "epe_background_px", _NO_MASKS),
        }

    def draw(self, answer: Map, truth: Map) -> Sketch:
        longest_px = max(shown_range(_lengths(truth))[1], 1e-3)
        with np.errstate(all="ignore"):
            pictures = {
                "Truth": _wheel(truth, longest_px),
                "Answer": _wheel(answer, longest_px),
                "Error, 0 to 6 px": heat(_lengths(answer - truth), 0, 6),
            }
        caption = f"The last flow. Hue is direction, and full colour is {longest_px:.3g} px."
        return panels_sketch(f"{caption} Grey is unknown.", pictures)


def _lengths(flow: Map) -> Map:
    # Several times as fast as hypot, which would also take a pass over each channel.
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(np.ascontiguousarray(flow).view(np.complex64)[..., 0]))


def _wheel(flow: Map, longest_px: float) -> NDArray[np.uint8]:
    lengths = _lengths(flow)
    known = lengths < _LARGEST_PX
    hue = np.degrees(np.arctan2(flow[..., 1], flow[..., 0])) % 360 / 2
    colours = np.dstack([hue, 255 * np.minimum(lengths / longest_px, 1), np.full_like(hue, 255)])
    colours[~known] = (0, 0, 128)
    return np.asarray(cv2.cvtColor(colours.astype(np.uint8), cv2.COLOR_HSV2BGR), np.uint8)


SCORER = OpticalFlowScorer
