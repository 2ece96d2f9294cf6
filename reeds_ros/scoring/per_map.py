"""What the scorers of depth, disparity and flow share: a number for each pixel, or a hole."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.scoring.metrics.cropped_maps import TrueMaps
from reeds_ros.scoring.payloads import image_array
from reeds_ros.scoring.per_frame import Numbers, PerFrameScorer, columns
from reeds_ros.scoring.protocol import (
    Answers,
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Sketch,
    Tally,
)
from reeds_ros.scoring.sketches import thumbnail
from reeds_ros.tasks.options import Options
from reeds_ros.truth import MapKind
from reeds_ros.truth.map_files import paired_map_files, read_map_file

Map = NDArray[np.float32]


class MapScorer(PerFrameScorer):
    """NaN in an answer is a hole, and an unanswered frame is all holes.

    A frame is scored if its row has the first of SAMPLES.
    """

    KIND: ClassVar[MapKind]
    COUNTS_SILENCE = True

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.maps = TrueMaps(setting, self.KIND)
        self._crop = setting.crop
        self._shown: tuple[Map, Map] | None = None

    @abstractmethod
    def decode(self, output: Output) -> Map:
        """Raises InvalidOutputError."""

    @classmethod
    def compare(cls, answer: Map, truth: Map) -> Numbers:
        """For a task that needs nothing but the two maps. Empty if no pixel has truth."""
        raise NotImplementedError

    @abstractmethod
    def draw(self, answer: Map, truth: Map) -> Sketch:
        """Of thumbnails."""

    def pixels(self, image: Output, *encodings: str) -> NDArray[Any]:
        if self._crop is None:
            raise InvalidOutputError("it is a picture, but the algorithm takes no camera")
        return image_array(image, encodings, self._crop.size)

    def numbers(self, answer: Map, truth: Map | None, moment: Moment) -> Numbers:
        return {} if truth is None else self.compare(answer, truth)

    def score(self, output: Output, moment: Moment) -> Numbers | None:
        answer, truth = self.decode(output), self.maps.at(*moment)
        if truth is not None:
            self._shown = thumbnail(answer), thumbnail(truth)
        return self.numbers(answer, truth, moment) or None

    def score_silence(self, moment: Moment) -> Numbers | None:
        truth = self.maps.at(*moment)
        return None if truth is None else self.compare(holes_like(truth), truth)

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self.maps.has(frames_ns)

    def obstacle(self) -> str:
        return self.maps.obstacle()

    def sketch(self) -> Sketch:
        return self.draw(*self._shown) if self._shown else {}

    def judge(self, answers: Answers) -> Judgement:
        frames_ns = answers.frames_ns
        rows = self.rows([{}]).repeat(len(frames_ns))
        frames, firsts = np.unique(answers.frames, return_index=True)
        rows[frames] = answers.rows[firsts]
        remarks = self.complete(rows)
        known = self.has_truth(frames_ns)
        # Not only the unanswered: an answer that could not be scored must not escape either.
        for frame in np.flatnonzero(known & np.isnan(rows[self.SAMPLES[0]])):
            moment = Moment(int(frames_ns[frame]), int(frames_ns[frame - 1]) if frame else None)
            if self.SAMPLES[0] in (numbers := self.score_silence(moment) or {}):
                rows[frame] = self.rows([numbers])[0]
        judgement = self.judgement(rows, None if known.any() else self.obstacle())
        remarks = {**judgement.remarks, **self.maps.remarks, **remarks}
        return replace(judgement, remarks=remarks, sketch=self.sketch())

    def complete(self, rows: NDArray[np.void]) -> dict[str, str]:
        """Fills in what needs the whole run, and gives any remarks."""
        return {}

    @classmethod
    def judgement(cls, rows: NDArray[np.void], obstacle: str | None = None) -> Judgement:
        scored = ~np.isnan(rows[cls.SAMPLES[0]])
        if not scored.any():
            obstacle = obstacle or "the true maps have no known pixel that counts"
            # Robustness may need no truth, so it stays while every metric is NaN.
            tally = {**columns(rows), **dict.fromkeys(cls.METRICS, rows[cls.SAMPLES[0]].copy())}
            tally = tally if cls.ROBUSTNESS else {}
            return Judgement(tally, obstacle=obstacle, remarks=dict.fromkeys(cls.METRICS, obstacle))

        def part(chosen: NDArray[np.bool_]) -> Tally:
            return columns(rows[scored & chosen])

        samples = {key: rows[key].copy() for key in cls.SAMPLES}
        return Judgement(columns(rows), int(scored.sum()), samples, part=part)

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        files = MapFiles(truth, estimate, cls.KIND)
        return files.told(cls.judgement(cls.rows([cls.compare(*pair) for pair in files])))


class MapFiles:
    """Gives each estimate with its true map, one pair at a time. See `read_map_file`."""

    def __init__(
        self, truth: Path, estimate: Path, kind: MapKind, *, as_given: bool = False
    ) -> None:
        self.paths = paired_map_files(truth, estimate)
        self._kind, self._as_given = kind, as_given

    def __iter__(self) -> Iterator[tuple[Map, Map]]:
        for true_path, path in self.paths:
            truth = read_map_file(true_path, self._kind)
            if path is None:
                yield holes_like(truth), truth
                continue
            answer = read_map_file(path, self._kind, as_given=self._as_given)
            if answer.shape != truth.shape:
                found, wanted = (f"{each.shape[1]}x{each.shape[0]}" for each in (answer, truth))
                raise DataError(path, f"it is {found}, but {true_path} is {wanted}")
            yield answer, truth

    def told(self, judgement: Judgement) -> Judgement:
        """With a remark on the estimates that are missing."""
        if not (absent := [truth.name for truth, path in self.paths if path is None]):
            return judgement
        text = f"true maps with no estimate, scored as holes: {len(absent)}, the first {absent[0]}"
        return replace(judgement, remarks={**judgement.remarks, "missing_estimates": text})


def holes_like(truth: Map) -> Map:
    return np.broadcast_to(np.float32(np.nan), truth.shape)


def percent(share: float | str) -> float | str:
    return share if isinstance(share, str) else 100 * share


def shown_range(truth: Map) -> tuple[float, float]:
    """For a sketch's colours, which a few far values should not use up."""
    values = truth[np.isfinite(truth)]
    low, high = np.percentile(values, (1, 99)) if len(values) else (0, 1)
    return float(low), float(high)
