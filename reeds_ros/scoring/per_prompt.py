"""The scorer of a task whose prompts ask about a camera's frames, and are each scored alone."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.presets import Crop
from reeds_ros.scoring.per_frame import Numbers, PerFrameScorer
from reeds_ros.scoring.protocol import Answers, Judgement, Moment, Output, Setting, Sketch, spread
from reeds_ros.scoring.sketches import frames_sketch
from reeds_ros.tasks.options import Options
from reeds_ros.truth import Question

SKETCH_PROMPTS = 3
# A rate, or the start and end of an evaluation, may leave out most of the run's questions.
_SKETCH_CANDIDATES = 25

True_ = TypeVar("True_")
Answer = TypeVar("Answer")
Drawing = dict[str, Any]


class PerPromptScorer(PerFrameScorer, Generic[True_, Answer]):
    """Silence is scored as the answer None."""

    COUNTS_SILENCE: ClassVar[bool] = True
    # The truth from which questions follow, where the run holds none.
    FOLLOWS_FROM: ClassVar[str]
    # By column: what a remark says before that column's sum, unless the sum is zero.
    COUNTED: ClassVar[Mapping[str, str]] = {}

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._crop = setting.crop
        questions = setting.questions if self._crop else ()
        self._stamps_ns = np.array([each.stamp_ns for each in questions], np.int64)
        self._is_known: dict[int, bool] = {}
        self._candidates = set(spread(len(questions), _SKETCH_CANDIDATES).tolist())
        self._drawings: dict[int, Drawing] = {}

    @classmethod
    @abstractmethod
    def true_answer(cls, question: Question, crop: Crop, options: Options) -> True_ | None:
        """As the preset shows it. None if nothing is left to score by."""

    @classmethod
    @abstractmethod
    def answer_in(cls, output: Output) -> Answer:
        """Raises InvalidOutputError."""

    @classmethod
    @abstractmethod
    def compare(cls, true: True_, answer: Answer | None, options: Options) -> Numbers: ...

    @abstractmethod
    def draw(self, question: Question, true: True_, answer: Answer | None) -> Drawing:
        """A frame of `frames_sketch`. It is the question's first, unless it has a stamp."""

    def score(self, output: Output, moment: Moment) -> Numbers | None:
        return self._score(moment, self.answer_in(output))

    def score_silence(self, moment: Moment) -> Numbers | None:
        return self._score(moment, None)

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        numbers = nearest(self._stamps_ns, frames_ns, SAME_STAMP_NS).tolist()
        for number in set(numbers) - self._is_known.keys():
            self._true(number)
        return np.array([self._is_known[number] for number in numbers], np.bool_)

    def obstacle(self) -> str:
        if not len(self._stamps_ns):
            return (
                f"the run has no such questions about {self.setting.topic or 'a camera'}, "
                f"and none follow from its truth: that takes {self.FOLLOWS_FROM}"
            )
        return f"of the {len(self._stamps_ns)} questions, none was asked that this preset can score"

    def judge(self, answers: Answers) -> Judgement:
        judgement = super().judge(answers)
        remarks = self._counts(judgement)
        if left_out := np.count_nonzero(~self.has_truth(answers.frames_ns)):
            remarks["questions_not_scored"] = (
                f"questions whose true answer is cropped away, out of range or missing: {left_out}"
            )
        return replace(judgement, remarks=remarks)

    def sketch(self) -> Sketch:
        drawings = [drawing for _, drawing in sorted(self._drawings.items())]
        chosen = spread(len(drawings), SKETCH_PROMPTS)
        return frames_sketch(self.setting, [drawings[number] for number in chosen])

    @classmethod
    def judge_pairs(
        cls, pairs: Iterable[tuple[True_ | None, Answer | None]], options: Options
    ) -> Judgement:
        """For `judge_files`: each question's true answer, and the one given."""
        rows = [cls.compare(true, answer, options) for true, answer in pairs if true is not None]
        judgement = replace(cls.judgement_of(rows), obstacle="no true answer can be scored")
        return replace(judgement, remarks=cls._counts(judgement))

    @classmethod
    def _counts(cls, judgement: Judgement) -> dict[str, str]:
        sums = {key: np.nansum(judgement.tally.get(key, 0)) for key in cls.COUNTED}
        return {key: f"{cls.COUNTED[key]}: {total:.0f}" for key, total in sums.items() if total}

    def _true(self, number: int) -> True_ | None:
        true = None
        if number >= 0 and self._crop:
            question = self.setting.questions[number]
            true = self.true_answer(question, self._crop, self.setting.options)
        self._is_known[number] = true is not None
        return true

    def _score(self, moment: Moment, answer: Answer | None) -> Numbers | None:
        number = int(nearest(self._stamps_ns, np.array([moment.frame_ns]), SAME_STAMP_NS)[0])
        if (true := self._true(number)) is None:
            return None
        is_wanted = number in self._candidates or len(self._drawings) < SKETCH_PROMPTS
        if is_wanted and (question := self.setting.questions[number]).frames_ns:
            # A late answer replaces the silence that a judgement during the run saw.
            drawing = self.draw(question, true, answer)
            self._drawings[number] = {"stamp_ns": question.frames_ns[0], **drawing}
        return self.compare(true, answer, self.setting.options)


def uncropped(size: tuple[int, int]) -> Crop:
    return Crop.centred(size, size)
