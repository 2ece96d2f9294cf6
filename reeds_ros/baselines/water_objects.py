"""Finds objects as patches that stand out from the water."""

from dataclasses import dataclass

import cv2
import numpy as np

from reeds_ros.baselines.water_model import Map, Water, find_water
from reeds_ros.baselines.working_image import Picture, shrink

MAX_DETECTIONS = 100
MIN_SIDE_PX = 16
_SHORE_MARGIN_PX = 3
_MIN_AREA_PX2 = 12
_JOIN_PX = 7
_PAINTED_SHARE = 0.15
_SEA_LEVEL_SHARE = 0.45  # Of the threshold: from a boat, waves have more contrast.

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class DetectorSettings:
    threshold: float = 6.0
    swimmer_size: float = 0.06
    max_pixels: int = 650_000


@dataclass(frozen=True)
class Detection:
    """`xywh_px` is measured from pixel edges; `score` is between 0 and 1."""

    class_name: str
    xywh_px: tuple[float, ...]
    score: float


def find_objects(pixels: Picture, settings: DetectorSettings) -> list[Detection]:
    """The best detections in one 8-bit mono picture, best first."""
    picture, factor = shrink(pixels, settings.max_pixels)
    if min(picture.shape) < MIN_SIDE_PX:
        return []
    return objects_on(find_water(picture), settings, factor)


def objects_on(water: Water, settings: DetectorSettings, factor: int = 1) -> list[Detection]:
    """Best first, in pixels `factor` times smaller than the water's."""
    from_above = water.first_rows is None
    threshold = settings.threshold * (1 if from_above else _SEA_LEVEL_SHARE)
    detections = []
    for patch in _patches(water, threshold):
        x, y, width, height = patch
        contrast = water.contrast[y : y + height, x : x + width]
        if from_above:
            box = patch
            # Foam and glints are only ever brighter than the water.
            evidence = _excess(-contrast, threshold)
        else:
            box = _with_superstructure(patch, water, threshold)
            evidence = _excess(np.abs(contrast), threshold) * min(4 * box[3] / width, 1) ** 2
        small = from_above and max(width, height) < settings.swimmer_size * water.contrast.shape[1]
        if evidence > 0:
            xywh_px = tuple(float(side * factor) for side in box)
            score = evidence / (evidence + 100)
            detections.append(Detection("swimmer" if small else "boat", xywh_px, score))
    return sorted(detections, key=lambda detection: -detection.score)[:MAX_DETECTIONS]


def _patches(water: Water, threshold: float) -> list[Box]:
    top = 0 if water.first_rows is None else int(water.first_rows.min())
    if top == len(water.contrast):
        return []
    unlike = (np.abs(water.contrast[top:]) > threshold).view(np.uint8)
    if water.first_rows is not None:
        rows = np.arange(top, len(water.contrast), dtype=np.int16)[:, None]
        unlike &= rows >= (water.first_rows + _SHORE_MARGIN_PX).astype(np.int16)
        # The threshold is lower here, and lets through lone specks of noise.
        cv2.morphologyEx(unlike, cv2.MORPH_OPEN, np.ones((1, 3), np.uint8), dst=unlike)
    joined = cv2.morphologyEx(unlike, cv2.MORPH_CLOSE, np.ones((_JOIN_PX, _JOIN_PX), np.uint8))
    outlines, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = (cv2.boundingRect(each) for each in outlines if cv2.contourArea(each) >= _MIN_AREA_PX2)
    return [(x, y + top, width, height) for x, y, width, height in boxes]


def _excess(contrast: Map, threshold: float) -> float:
    return float(np.maximum(contrast - threshold, 0).sum())


def _with_superstructure(box: Box, water: Water, threshold: float) -> Box:
    """A hull that reaches the waterline goes on above it, as far as its rows have light paint."""
    x, y, width, height = box
    if water.first_rows is None or y > water.first_rows[x : x + width].max() + max(
        _SHORE_MARGIN_PX, width / 6
    ):
        return box
    above = water.contrast[max(y - round(max(1.5 * height, 0.35 * width)), 0) : y, x : x + width][
        ::-1
    ]
    gains = np.cumsum((above > threshold / 2).mean(1) - _PAINTED_SHARE)
    rise = int(np.append(0, gains).argmax())
    return x, y - rise, width, height + rise
