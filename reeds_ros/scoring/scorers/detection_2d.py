"""Scores boxes: COCO's AP and AR, and F1 at an IoU of a half."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.presets import Crop
from reeds_ros.scoring import box_ranges
from reeds_ros.scoring.boxes_2d import Boxes2DScorer, boxes_sketch
from reeds_ros.scoring.metrics import coco
from reeds_ros.scoring.metrics.answered_boxes import (
    TINY_BOXES,
    answered_boxes,
    class_labels,
    count_tiny,
    unknown_classes,
)
from reeds_ros.scoring.metrics.cropped_boxes import map_truth
from reeds_ros.scoring.protocol import (
    Answers,
    Judgement,
    Moment,
    Output,
    Tally,
)
from reeds_ros.scoring.range_bands import BAND_OPTIONS, check_bands
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth import BoxTruth
from reeds_ros.truth.coco_files import read_coco_results, read_coco_truth

_NO_BOX = "the frames scored hold no true box"
_SHARES = ("f1", "precision", "recall")


class Detection2DScorer(Boxes2DScorer):
    ROW: ClassVar[np.dtype[np.void]] = coco.ANSWERED_BOX
    METRICS: ClassVar[tuple[str, ...]] = (
        *coco.AP,
        *coco.AR,
        *_SHARES,
        *(f"rpx_{key}" for key in _SHARES),
        *box_ranges.METRICS,
    )
    SAMPLES: ClassVar[tuple[str, ...]] = ("true_positives", "false_positives", "missed", "rpx_f1")
    HEADLINE: ClassVar[Mapping[str, str]] = {"ap": "AP", "ap50": "AP50", "ap75": "AP75", "f1": "F1"}
    OPTIONS: ClassVar[Mapping[str, Option]] = BAND_OPTIONS
    FILES: ClassVar[str] = "COCO annotations and results"

    def read(self, output: Output, moment: Moment) -> NDArray[np.void]:
        rows = [(0, self._labels.of(b.name), b.xywh_px, b.score) for b in answered_boxes(output)]
        return np.array(rows, self.ROW)

    def judge_shown(
        self,
        whole: BoxTruth,
        crop: Crop,
        answers: Answers,
        boxes: NDArray[np.void],
        labelled: NDArray[np.bool_],
    ) -> Judgement:
        def shown(own: BoxTruth) -> NDArray[np.void]:
            return true_boxes(replace(own, boxes=map_truth(own.boxes, crop)), answers.frames_ns)

        truth = shown(whole)
        judgement = judge_boxes(truth, boxes, labelled)
        tally = dict(judgement.tally)
        for band, own in box_ranges.truth_by_band(self.setting, whole):
            tally |= box_ranges.band_tally(band, shown(own), boxes)
        remarks = unknown_classes(boxes, self._labels.unknown, whole.class_names.values())
        if tiny := count_tiny(answers.rows["xywh_px"]):
            remarks["tiny_boxes"] = f"boxes {TINY_BOXES}: {tiny}"
        return replace(
            judgement,
            tally=tally,
            remarks=remarks,
            sketch=boxes_sketch(self.setting, truth, boxes, answers.frames_ns),
        )

    @classmethod
    def check(cls, options: Options) -> None:
        check_bands(options)

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return coco.mean_ap(tally["matches"], tally["truth"]) if len(tally["truth"]) else _NO_BOX

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        return _judge_coco_files(truth, estimate)

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        found, answered, true, frames = tally["counts"].sum(axis=0).tolist()
        if not true:
            return dict.fromkeys(Detection2DScorer.METRICS, _NO_BOX)
        means = (tally["frame_shares"].sum(axis=0) / frames).tolist()
        return {
            **dict.fromkeys([*coco.AP, *coco.AR], "no true box is of this size"),
            **coco.averages(tally["matches"], tally["truth"]),
            "f1": 2 * found / (answered + true),
            "precision": found / answered if answered else "no box was answered",
            "recall": found / true,
            **{f"rpx_{key}": mean for key, mean in zip(_SHARES, means, strict=True)},
            **box_ranges.measure(tally),
        }


def true_boxes(truth: BoxTruth, frames_ns: NDArray[np.int64]) -> NDArray[np.void]:
    """The boxes of the frames given, as TRUE_BOX."""
    frames = nearest(frames_ns, truth.boxes["stamp_ns"], SAME_STAMP_NS)
    source, labels = truth.boxes[frames >= 0], class_labels(truth.class_names)
    boxes = np.zeros(len(source), coco.TRUE_BOX)
    boxes["frame"] = frames[frames >= 0]
    boxes["label"] = [labels[number] for number in source["class_id"].tolist()]
    for name in ("xywh_px", "area_px2", "crowd"):
        boxes[name] = source[name]
    return boxes


def judge_boxes(
    truth: NDArray[np.void], answers: NDArray[np.void], labelled: NDArray[np.bool_]
) -> Judgement:
    """Both lists are in order of frame, and hold only frames that are `labelled`."""
    matches = coco.match(truth, answers)
    counted, hit = coco.outcomes(matches)
    found, answered, true = (
        np.bincount(frames, minlength=len(labelled))
        for frames in (
            answers["frame"][hit],
            answers["frame"][counted],
            truth["frame"][~truth["crowd"]],
        )
    )
    # RPX's rule for one frame: nothing true and nothing answered is right.
    shares = np.stack([2 * found, found, found]) / np.maximum([answered + true, answered, true], 1)
    shares[:, answered + true == 0] = 1
    columns = {"true_positives": found, "false_positives": answered - found, "missed": true - found}
    columns["rpx_f1"] = shares[0]
    is_kept = matches["place"] < coco.MOST_ANSWERS
    matches, match_frames = matches[is_kept], answers["frame"][is_kept]

    def part(chosen: NDArray[np.bool_]) -> Tally:
        if not (chosen := chosen & labelled).any():
            return {}
        return {
            "matches": matches[chosen[match_frames]],
            "truth": coco.count_truth(truth[chosen[truth["frame"]]]),
            "counts": np.array(
                [[each[chosen].sum() for each in (found, answered, true, labelled)]]
            ),
            "frame_shares": shares[:, chosen].sum(axis=1)[None],
        }

    return Judgement(
        tally=part(labelled),
        part=part,
        frames_scored=int(labelled.sum()),
        samples={key: np.where(labelled, values, np.nan) for key, values in columns.items()},
    )


def _judge_coco_files(truth_path: Path, estimate_path: Path) -> Judgement:
    file = read_coco_truth(truth_path)
    results = read_coco_results(estimate_path, file)
    # An image's place in order of id serves as its stamp.
    frames = {image.id: frame for frame, image in enumerate(file.images)}
    labels = class_labels(file.class_names)
    answers = np.array(
        [
            (frames[box.image_id], labels.get(box.category_id, coco.UNKNOWN), box.bbox, box.score)
            for box in sorted(results, key=lambda box: box.image_id)
        ],
        coco.ANSWERED_BOX,
    )
    truth = true_boxes(file.box_truth(frames, ""), np.arange(len(frames)))
    unknown = {box.category_id for box in results} - labels.keys()
    return replace(
        judge_boxes(truth, answers, np.ones(len(frames), np.bool_)),
        remarks=unknown_classes(answers, unknown, labels),
    )


SCORER = Detection2DScorer
