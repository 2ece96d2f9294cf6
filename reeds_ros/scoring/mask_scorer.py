"""What the scorers of masks share: reading, stability, edges, files and the picture."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry.trajectory import SAME_STAMP_NS
from reeds_ros.scoring.metrics.cropped_maps import TrueMaps
from reeds_ros.scoring.metrics.edges import EDGE_COLUMNS, EDGE_FIGURES, edge_figures, edge_numbers
from reeds_ros.scoring.metrics.masks import MOST_IDS, Confusion, Runs, mean_iou
from reeds_ros.scoring.payloads import image_array
from reeds_ros.scoring.per_frame import Numbers, columns, mean
from reeds_ros.scoring.protocol import (
    Answers,
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Tally,
    TaskScorer,
)
from reeds_ros.scoring.sketches import panels_sketch, thumbnail
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth import MapKind
from reeds_ros.truth.map_files import paired_map_files, read_map_file
from reeds_ros.truth.records import UNLABELLED

_ENCODINGS = ("mono8", "8UC1", "mono16", "16UC1", "32SC1")
_STABILITY = ("temporal_stability", "rpx_ts")
_SHARED = ("pixels", "rpx_miou", *_STABILITY, *EDGE_COLUMNS)

# Some rows of a frame's, each a label and numbers.
Entries = list[tuple[int, Numbers]]


def mask_row(*names: str) -> np.dtype[np.void]:
    """A frame has one `head`, with its own numbers, and then a row for each label."""
    numbers = [(name, np.float64) for name in (*_SHARED, *names)]
    return np.dtype([("head", np.bool_), ("label", np.int64), *numbers])


class MaskScorer(TaskScorer):
    """The tally has the heads' columns, and the sums of the other rows by label under `labels`."""

    KIND: ClassVar[MapKind]
    # The columns of the rows that follow a head.
    BY_LABEL: ClassVar[tuple[str, ...]] = ()
    ROBUSTNESS: ClassVar[tuple[str, ...]] = (*_STABILITY, *EDGE_FIGURES)
    COUNTS_SILENCE: ClassVar[bool] = True
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        "ignore_label": Option(UNLABELLED, "true pixels with this value are not scored")
    }

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._maps, self._depths = TrueMaps(setting, self.KIND), TrueMaps(setting, MapKind.DEPTH)
        self._names = self._maps.truth.class_names if self._maps.truth else {}
        self._previous: tuple[int, Runs] | None = None
        self._shown: tuple[NDArray[Any], NDArray[Any]] | None = None

    @classmethod
    @abstractmethod
    def compare(cls, confusion: Confusion, names: Mapping[int, str]) -> tuple[Numbers, Entries]:
        """A frame's numbers, and its rows by label. Every pixel of `confusion` is labelled."""

    @classmethod
    @abstractmethod
    def likeness(cls, confusion: Confusion) -> float:
        """Of two answers in a row, from 0 to 1, or NaN."""

    @classmethod
    def check(cls, options: Options) -> None:
        if (label := options["ignore_label"]) not in range(UNLABELLED + 1):
            raise UsageError(f"ignore_label must be a whole number up to {UNLABELLED}, not {label}")

    def read(self, output: Output, moment: Moment) -> NDArray[np.void]:
        if (crop := self.setting.crop) is None:
            return np.zeros(0, self.ROW)
        mask = image_array(output, _ENCODINGS, crop.size)
        runs, numbers = Runs.of(mask, MOST_IDS), dict[str, float]()
        if self._previous and moment.previous_ns is not None:
            before_ns, before = self._previous
            if abs(before_ns - moment.previous_ns) <= SAME_STAMP_NS:
                change = Confusion.of(before, runs)
                numbers |= {"temporal_stability": self.likeness(change), "rpx_ts": mean_iou(change)}
        self._previous = moment.frame_ns, runs
        if (depth_m := self._depths.at(moment.frame_ns)) is not None:
            numbers |= edge_numbers(mask, depth_m)
        if (truth := self._maps.at(moment.frame_ns)) is not None:
            self._shown = thumbnail(truth), thumbnail(mask)
        return self._rows(truth, runs, self._names, self.setting.options, numbers)

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self._maps.has(frames_ns)

    def judge(self, answers: Answers) -> Judgement:
        frames_ns, count = answers.frames_ns, len(answers.frames_ns)
        if not (known := self.has_truth(frames_ns)).any():
            return Judgement(obstacle=self._maps.obstacle())
        # Of several masks that one step gave for a frame, the first counts.
        outputs = np.cumsum(answers.rows["head"])
        is_first = outputs == outputs[np.searchsorted(answers.frames, answers.frames)]
        rows, frames = [answers.rows[is_first]], [answers.frames[is_first]]
        for frame in np.flatnonzero(known & ~answers.answered):
            truth = self._maps.at(int(frames_ns[frame]))
            rows.append(self._rows(truth, None, self._names, self.setting.options, {}))
            frames.append(np.full(len(rows[-1]), frame))
        every, frame_of = np.concatenate(rows), np.concatenate(frames)
        heads = self._table([(0, {})]).repeat(count)
        heads[frame_of[every["head"]]] = every[every["head"]]
        if not (scored := heads["pixels"] > 0).any():
            return Judgement(obstacle="no true mask has a labelled pixel at this preset")
        by_label, label_frames = every[~every["head"]], frame_of[~every["head"]]

        def part(chosen: NDArray[np.bool_]) -> Tally:
            if not (chosen & scored).any():
                return {}
            return self._tally(heads[chosen], by_label[chosen[label_frames]])

        return Judgement(
            tally=part(np.ones(count, np.bool_)),
            frames_scored=int(scored.sum()),
            samples={key: heads[key].copy() for key in self.SAMPLES},
            remarks=self._maps.remarks | self._depths.remarks,
            sketch=self._sketch(),
            part=part,
        )

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        pairs, rows = paired_map_files(truth, estimate), []
        for true_path, path in pairs:
            true = read_map_file(true_path, cls.KIND)
            runs = _read_answer(path, cls.KIND, true.shape) if path else None
            rows.append(cls._rows(true, runs, {}, options, {}))
        every = np.concatenate(rows)
        if not (scored := np.count_nonzero(every["pixels"] > 0)):
            return Judgement(obstacle="no true mask has a labelled pixel")
        absent = sum(path is None for _, path in pairs)
        return Judgement(
            tally=cls._tally(every[every["head"]], every[~every["head"]]),
            frames_scored=int(scored),
            remarks={"missing_estimates": f"true masks with no estimate, all wrong: {absent}"}
            if absent
            else {},
        )

    @classmethod
    def shared_figures(cls, tally: Tally) -> dict[str, float | str]:
        """`rpx_miou` and ROBUSTNESS."""
        return {
            "rpx_miou": mean(tally, "rpx_miou"),
            **{
                key: mean(tally, key, "it takes answers to two frames in a row, in an evaluation")
                for key in _STABILITY
            },
            **edge_figures(tally, "no answered frame has a true depth"),
        }

    @classmethod
    def _rows(
        cls,
        truth: NDArray[Any] | None,
        answer: Runs | None,
        names: Mapping[int, str],
        options: Options,
        numbers: Numbers,
    ) -> NDArray[np.void]:
        """No answer gives every pixel no class and no object."""
        if truth is None:
            return cls._table([(0, numbers)])
        answer = answer or Runs.of(np.array([-1]))
        confusion = Confusion.of(Runs.of(truth), answer)
        confusion.true[confusion.true == options["ignore_label"]] = UNLABELLED
        if not len((labelled := confusion.where(confusion.true != UNLABELLED)).pixels):
            return cls._table([(0, numbers)])
        own, entries = cls.compare(labelled, names)
        shared = {"pixels": labelled.pixels.sum(), "rpx_miou": mean_iou(confusion, true_only=True)}
        return cls._table([(0, {**numbers, **shared, **own}), *entries])

    @classmethod
    def _table(cls, entries: Entries) -> NDArray[np.void]:
        names = (cls.ROW.names or ())[2:]
        return np.array(
            [
                (place == 0, label, *(numbers.get(name, np.nan) for name in names))
                for place, (label, numbers) in enumerate(entries)
            ],
            cls.ROW,
        )

    @classmethod
    def _tally(cls, heads: NDArray[np.void], by_label: NDArray[np.void]) -> Tally:
        labels, places = np.unique(by_label["label"], return_inverse=True)
        sums = {name: np.bincount(places, by_label[name], len(labels)) for name in cls.BY_LABEL}
        return {**columns(heads), "labels": labels, **sums}

    def _sketch(self) -> dict[str, Any]:
        if self._shown is None:
            return {}
        truth, answer = self._shown
        shown = {"Truth": _colours(truth), "Answer": _colours(answer)}
        return panels_sketch("The last mask that was scored, with a colour for each id", shown)


def _read_answer(path: Path, kind: MapKind, shape: tuple[int, ...]) -> Runs:
    mask = read_map_file(path, kind).astype(np.int32)
    if mask.shape != shape:
        sizes = f"{mask.shape[1]}x{mask.shape[0]}, but its truth is {shape[1]}x{shape[0]}"
        raise DataError(path, f"it is {sizes}")
    try:
        return Runs.of(np.where(mask == UNLABELLED, -1, mask), MOST_IDS)
    except InvalidOutputError as error:
        raise DataError(path, str(error)) from None


def _colours(mask: NDArray[Any]) -> NDArray[np.uint8]:
    """BGR: 0 is dark, 1 blue, 2 pale, and what has no label grey."""
    ids = mask.astype(np.int64)
    picture = ((ids[..., None] * (151, 83, 109) + (40, 40, 40)) % 256).astype(np.uint8)
    picture[ids == 1], picture[ids == 2] = (190, 120, 40), (245, 225, 200)
    picture[(ids < 0) | (ids == UNLABELLED)] = 128
    return picture
