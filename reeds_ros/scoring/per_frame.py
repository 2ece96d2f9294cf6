"""The scorer of a task in which each frame is scored alone, as its answer comes."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.protocol import Answers, Judgement, Moment, Output, Sketch, Tally, TaskScorer

Numbers = Mapping[str, float]


def row_of(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.float64) for name in names])


class PerFrameScorer(TaskScorer):
    """A frame comes to one row of numbers. The tally has their columns, of the frames scored.

    A number that a frame does not have is NaN. SAMPLES name columns.
    """

    ROW: ClassVar[np.dtype[np.void]]

    @abstractmethod
    def score(self, output: Output, moment: Moment) -> Numbers | None:
        """None if there is nothing to score it by. Raises InvalidOutputError, even then."""

    def score_silence(self, moment: Moment) -> Numbers | None:
        """Of a frame that has truth and no answer, if the task COUNTS_SILENCE."""
        return None

    @abstractmethod
    def obstacle(self) -> str:
        """Why no frame has truth."""

    def sketch(self) -> Sketch:
        return {}

    def read(self, output: Output, moment: Moment) -> NDArray[np.void]:
        numbers = self.score(output, moment)
        return self.rows([] if numbers is None else [numbers])

    def judge(self, answers: Answers) -> Judgement:
        frames_ns = answers.frames_ns
        if not (known := self.has_truth(frames_ns)).any():
            return Judgement(obstacle=self.obstacle())
        rows, scored = np.zeros(len(frames_ns), self.ROW), np.zeros(len(frames_ns), np.bool_)
        frames, firsts = np.unique(answers.frames, return_index=True)
        rows[frames], scored[frames] = answers.rows[firsts], True
        for frame in np.flatnonzero(known & ~answers.answered) if self.COUNTS_SILENCE else ():
            previous_ns = int(frames_ns[frame - 1]) if frame else None
            if numbers := self.score_silence(Moment(int(frames_ns[frame]), previous_ns)):
                rows[frame], scored[frame] = self.rows([numbers])[0], True
        if not scored.any():
            is_silent = not (known & answers.answered).any()
            return Judgement(obstacle="no frame with truth was answered" if is_silent else None)

        def part(chosen: NDArray[np.bool_]) -> Tally:
            return columns(rows[scored & chosen])

        return Judgement(
            tally=part(scored),
            frames_scored=int(scored.sum()),
            samples={key: np.where(scored, rows[key], np.nan) for key in self.SAMPLES},
            sketch=self.sketch(),
            part=part,
        )

    @classmethod
    def rows(cls, frames: Sequence[Numbers]) -> NDArray[np.void]:
        names = cls.ROW.names or ()
        return np.array([tuple(each.get(n, np.nan) for n in names) for each in frames], cls.ROW)

    @classmethod
    def judgement_of(cls, frames: Sequence[Numbers]) -> Judgement:
        """For `judge_files`."""
        return Judgement(tally=columns(cls.rows(frames)), frames_scored=len(frames))


def columns(rows: NDArray[np.void]) -> Tally:
    return {name: rows[name].copy() for name in rows.dtype.names or ()} if len(rows) else {}


def mean(tally: Tally, key: str, why_not: str = "no frame has it") -> float | str:
    """Over the frames that have the number."""
    values = tally[key][~np.isnan(tally[key])]
    return float(values.mean()) if len(values) else why_not


def ratio(tally: Tally, part: str, whole: str, why_not: str) -> float | str:
    """Of two sums over the frames."""
    total = np.nansum(tally[whole])
    return float(np.nansum(tally[part]) / total) if total else why_not
