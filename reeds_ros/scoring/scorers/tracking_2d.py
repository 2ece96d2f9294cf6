"""Scores tracks of boxes: HOTA, CLEAR and IDF1."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.presets import Crop
from reeds_ros.scoring.boxes_2d import Boxes2DScorer, boxes_sketch
from reeds_ros.scoring.metrics import tracks
from reeds_ros.scoring.metrics.answered_boxes import (
    answered_boxes,
    class_labels,
    overlaps,
    unknown_classes,
)
from reeds_ros.scoring.metrics.cropped_boxes import map_truth
from reeds_ros.scoring.metrics.tracks import Rows
from reeds_ros.scoring.protocol import (
    Answers,
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Tally,
)
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth import BoxTruth
from reeds_ros.truth.mot_files import DISTRACTORS, read_mot
from reeds_ros.truth.records import NO_TRACK

MOST_BOXES = 2000

_ANSWER = np.dtype([*tracks.TRACKED, ("xywh_px", "f8", 4), ("score", "f8")])
# A `crowd` is a region that excuses the answers inside it. A box that is not `counted` excuses the
# one answer that matches it, if it is of a class that is `sought`.
_TRUE = np.dtype(
    [
        *tracks.TRACKED,
        ("xywh_px", "f8", 4),
        ("area_px2", "f8"),
        *((name, "?") for name in ("crowd", "counted", "sought")),
    ]
)
_RPX = ("rpx_mota", "rpx_idf1")


class Tracking2DScorer(Boxes2DScorer):
    ROW: ClassVar[np.dtype[np.void]] = _ANSWER
    METRICS: ClassVar[tuple[str, ...]] = (*tracks.METRICS, *_RPX)
    SAMPLES: ClassVar[tuple[str, ...]] = tracks.SAMPLES
    HEADLINE: ClassVar[Mapping[str, str]] = {"hota": "HOTA", "mota": "MOTA", "idf1": "IDF1"}
    NEEDS_TRACKS: ClassVar[bool] = True
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        "mot_classes": Option(
            "mot17", "whose rule applies to the classes in a file of truth", tuple(DISTRACTORS)
        )
    }
    FILES: ClassVar[str] = "MOTChallenge's rows"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._has_classes = self._truth is not None and len(_sought(self._truth)) > 1

    def read(self, output: Output, moment: Moment) -> Rows:
        if (count := len(output.detections)) > MOST_BOXES:
            raise InvalidOutputError(f"it has {count} boxes, and the limit is {MOST_BOXES}")
        rows, seen = [], set()
        for number, box in enumerate(answered_boxes(output)):
            if not box.id:
                raise InvalidOutputError(f"detection {number} has no id; give it its track's")
            if (box.name, box.id) in seen:
                raise InvalidOutputError(f"detection {number} repeats the id {box.id!r:.40}")
            seen.add((box.name, box.id))
            label = self._labels.of(box.name) if self._has_classes else 0
            rows.append((0, label, tracks.track_number(box.id), box.xywh_px, box.score))
        return np.array(rows, self.ROW)

    def judge_shown(
        self,
        whole: BoxTruth,
        crop: Crop,
        answers: Answers,
        boxes: NDArray[np.void],
        labelled: NDArray[np.bool_],
    ) -> Judgement:
        truth = _true_rows(whole, answers.frames_ns, crop)
        judgement = _judge(truth, boxes, labelled)
        names = self._labels.unknown, whole.class_names.values()
        truth["crowd"] = ~truth["counted"]
        return replace(
            judgement,
            remarks={**judgement.remarks, **unknown_classes(boxes, *names, "all false")},
            sketch=boxes_sketch(self.setting, truth, boxes, answers.frames_ns),
        )

    @classmethod
    def check(cls, options: Options) -> None:
        tracks.check_trackeval()

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return tracks.hota(tally)

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        values = dict(tracks.measure(tally))
        if not len(clips := tally["rpx"]):
            return values | dict.fromkeys(_RPX, values["hota"])
        return values | dict(zip(_RPX, clips.mean(axis=0).tolist(), strict=True))

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        true, answered = read_mot(truth), read_mot(estimate)
        if not len(true.frames):
            raise DataError(truth, "it holds no boxes")
        if first := min(1, int(true.frames[0])):
            answered.check(answered.frames > 0, "its frame is 0, but the truth's count from 1")
        # A frame's place serves as its stamp, far enough from the next to be told apart.
        count = max(true.frames[-1], answered.frames.max(initial=0)) + 1 - first
        stamps_ns = np.arange(count) * 10 * SAME_STAMP_NS
        true = replace(true, frames=true.frames + 1 - first)
        box_truth = true.box_truth(stamps_ns, str(options["mot_classes"]), "")
        boxes = np.zeros(len(answered.ids), _ANSWER)
        boxes["frame"], boxes["track"] = answered.frames - first, answered.ids
        boxes["xywh_px"] = answered.xywh_px
        rows = _true_rows(box_truth, stamps_ns)
        judgement = _judge(rows, boxes, np.ones(count, np.bool_))
        if not (others := len(true.ids) - np.count_nonzero(rows["counted"])):
            return judgement
        remark = f"true boxes that are flagged 0 or are not pedestrians: {others}"
        return replace(judgement, remarks={**judgement.remarks, "boxes_not_counted": remark})


def _sought(truth: BoxTruth) -> NDArray[np.int64]:
    """The classes that have a box to be found."""
    return np.unique(truth.boxes["class_id"][~truth.boxes["crowd"]])


def _true_rows(truth: BoxTruth, frames_ns: NDArray[np.int64], crop: Crop | None = None) -> Rows:
    assert truth.track_ids is not None
    source, sought, is_tracked = truth.boxes, _sought(truth), truth.track_ids != NO_TRACK
    rows = np.zeros(len(source), _TRUE)
    rows["frame"] = nearest(frames_ns, source["stamp_ns"], SAME_STAMP_NS)
    if len(sought) > 1:
        labels = class_labels(truth.class_names)
        rows["label"] = [labels[number] for number in source["class_id"].tolist()]
    rows["track"], rows["xywh_px"] = truth.track_ids, source["xywh_px"]
    rows["crowd"], rows["counted"] = source["crowd"] & ~is_tracked, ~source["crowd"] & is_tracked
    rows["sought"] = np.isin(source["class_id"], sought)
    rows = rows[rows["frame"] >= 0]
    if crop:
        rows = map_truth(rows, crop)
    rows["counted"] &= ~rows["crowd"]
    return rows


def _iou(truth: Rows, answers: Rows) -> NDArray[np.float64]:
    return overlaps(truth["xywh_px"], answers["xywh_px"])


def _judge(truth: Rows, answers: Rows, labelled: NDArray[np.bool_]) -> Judgement:
    if not truth["counted"].all():
        truth, answers = truth[truth["counted"]], answers[~_excused(truth, answers)]
    judgement = tracks.judge_tracks(truth, answers, _iou, labelled)
    if not judgement.tally:
        return judgement
    return replace(judgement, tally={**judgement.tally, "rpx": _rpx_figures(truth, answers)})


def _excused(truth: Rows, answers: Rows) -> NDArray[np.bool_]:
    """As TrackEval treats MOTChallenge's distractors, and KITTI's regions."""
    objects, regions = truth[~truth["crowd"]], truth[truth["crowd"] & truth["sought"]]
    claimed = tracks.claims(objects, answers, _iou)
    excused = np.append(objects["sought"] & ~objects["counted"], False)[claimed]
    for true, own in tracks.shared_frames(regions, answers):
        inside = overlaps(regions["xywh_px"][true], answers["xywh_px"][own], regions=True) >= 0.5
        inside &= regions["label"][true, None] == answers["label"][own]
        excused[own] |= inside.any(axis=0) & (claimed[own] < 0)
    return np.asarray(excused, np.bool_)


def _rpx_figures(truth: Rows, answers: Rows) -> NDArray[np.float64]:
    """One row of _RPX, or none if nothing is true. Answers claim boxes greedily, in their order."""
    if not len(truth):
        return np.zeros((0, len(_RPX)))
    found, switches, last_claims = 0, 0, dict[int, int]()
    for true, own in tracks.shared_frames(truth, answers):
        ious = _iou(truth[true], answers[own])
        for column, track in enumerate(answers["track"][own].tolist()):
            if ious[row := ious[:, column].argmax(), column] >= 0.5:
                claim = truth["track"][true.start + row]
                found, switches = found + 1, switches + (last_claims.get(track, claim) != claim)
                last_claims[track], ious[row] = claim, 0
    mota = (2 * found - len(answers) - switches) / len(truth)
    return np.array([[max(mota, -1.0), 2 * found / (len(truth) + len(answers))]])


SCORER = Tracking2DScorer
