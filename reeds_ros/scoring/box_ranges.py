"""Scores 2D boxes by range. A true box is as far away as the true 3D box of its track."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.metrics import coco
from reeds_ros.scoring.protocol import Setting, Tally
from reeds_ros.scoring.range_bands import BANDS, bands_of
from reeds_ros.scoring.viewpoint import Viewpoint
from reeds_ros.truth import BoxTruth
from reeds_ros.truth.box_3d_tracks import BoxTracks
from reeds_ros.truth.records import NO_TRACK

_FIGURES = ("ap", "f1", "recall")
METRICS = tuple(f"{figure}_{band}" for figure in _FIGURES for band in BANDS)

_BOXES_AT_ONCE = 4096


def truth_by_band(setting: Setting, truth: BoxTruth) -> Iterator[tuple[str, BoxTruth]]:
    """Nothing if no box has a range.

    A box of another band gets a negative area. COCO then treats it as one of another size: it
    need not be found, and excuses one answer.
    """
    if np.isnan(ranges_m := _ranges_m(setting, truth)).all():
        return
    bands = np.where(np.isnan(ranges_m), -1, bands_of(ranges_m, setting.options))
    for number, band in enumerate(BANDS):
        boxes = truth.boxes.copy()
        boxes["area_px2"][bands != number] = -1
        yield band, replace(truth, boxes=boxes)


def band_tally(band: str, truth: NDArray[np.void], answers: NDArray[np.void]) -> Tally:
    return {f"{band}_matches": coco.match(truth, answers), f"{band}_truth": coco.count_truth(truth)}


def measure(tally: Tally) -> dict[str, float | str]:
    if "near_truth" not in tally:
        return dict.fromkeys(METRICS, "a box has a range only if its track has true 3D boxes")
    values: dict[str, float | str] = dict.fromkeys(METRICS, "no true box is in this range")
    for band in BANDS:
        matches, counts = tally[f"{band}_matches"], tally[f"{band}_truth"]
        if true := int(counts["boxes"][:, 0].sum()):
            counted, hit = coco.outcomes(matches)
            values[f"ap_{band}"] = coco.mean_ap(
                matches[matches["place"] < coco.MOST_ANSWERS], counts
            )
            values[f"f1_{band}"] = 2 * hit.sum() / (counted.sum() + true)
            values[f"recall_{band}"] = hit.sum() / true
    return values


def _ranges_m(setting: Setting, truth: BoxTruth) -> NDArray[np.float64]:
    """From the camera to each box's centre, on the level. NaN if it is unknown."""
    ranges_m, solid = np.full(len(truth.boxes), np.nan), setting.truth.boxes_3d
    if solid is None or truth.track_ids is None:
        return ranges_m
    view, tracks = Viewpoint(setting, solid.frame_id), BoxTracks(solid)
    stamps_ns = truth.boxes["stamp_ns"]
    is_placed = (truth.track_ids != NO_TRACK) & view.covers(stamps_ns) & tracks.covers(stamps_ns)
    placed = np.flatnonzero(is_placed)
    for start in range(0, len(placed), _BOXES_AT_ONCE):
        rows = placed[start : start + _BOXES_AT_ONCE]
        places, boxes = tracks.at(stamps_ns[rows])
        is_own = boxes["track_id"] == truth.track_ids[rows][places]
        offsets_m = boxes["centre_m"] - view.poses(stamps_ns[rows])[places, :3, 3]
        ranges_m[rows[places[is_own]]] = np.hypot(*offsets_m[is_own, :2].T)
    return ranges_m
