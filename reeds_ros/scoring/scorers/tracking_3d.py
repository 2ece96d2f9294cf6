"""Scores 3D tracks by the distance between centres: HOTA, CLEAR, IDF1 and GOSPA."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError
from reeds_ros.scoring.boxes_3d import SHARED_OPTIONS, Batch, Boxes, Boxes3DScorer
from reeds_ros.scoring.metrics import tracks
from reeds_ros.scoring.metrics.centre_distance import NEITHER, claim, distances_m, gospa_m
from reeds_ros.scoring.protocol import Answers, Judgement, Sketch, Tally, spread
from reeds_ros.scoring.sketches import plan_sketch
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth.box_3d_files import FileBox, check_tracks
from reeds_ros.truth.records import NO_TRACK
from reeds_ros.truth.table_files import Key

SKETCH_FRAMES = 30
SKETCH_TRACKS = 60


class Tracking3DScorer(Boxes3DScorer):
    METRICS: ClassVar[tuple[str, ...]] = (*tracks.METRICS, "gospa_m")
    SAMPLES: ClassVar[tuple[str, ...]] = (*tracks.SAMPLES, "gospa_m")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "hota": "HOTA",
        "mota": "MOTA",
        "idf1": "IDF1",
        "gospa_m": "GOSPA (m)",
    }
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        **SHARED_OPTIONS,
        "classes": Option("together", "apart matches only within a class", ("apart", "together")),
        "gospa_cutoff_m": Option(20.0, "the distance from which GOSPA counts a pair as two errors"),
    }

    @classmethod
    def check(cls, options: Options) -> None:
        super().check(options)
        if not 1e-6 <= float(options["gospa_cutoff_m"]) <= 1e6:
            raise UsageError("gospa_cutoff_m must be from 1e-6 to 1e6")
        tracks.check_trackeval()

    @classmethod
    def check_truth(cls, path: Path, frames: dict[Key, list[FileBox]]) -> None:
        check_tracks(path, frames)

    @classmethod
    def judge_batches(
        cls, batches: Iterator[Batch], labelled: NDArray[np.bool_], options: Options
    ) -> Judgement:
        limit_m, cutoff_m = float(options["match_distance_m"]), float(options["gospa_cutoff_m"])
        counted = (_counted(batch, limit_m) for batch in batches)
        truth, answers = map(np.concatenate, zip(*counted, strict=True))
        if (truth["track"] == NO_TRACK).any():
            return Judgement(obstacle="some true boxes have no track")
        nameless = np.flatnonzero(answers["track"] == NO_TRACK)
        answers["track"][nameless] = NO_TRACK - 1 - np.arange(len(nameless))

        def similarity(true: Boxes, own: Boxes) -> NDArray[np.float64]:
            return (1 - distances_m(true, own) / (2 * limit_m)).clip(min=0)

        judgement = tracks.judge_tracks(truth, answers, similarity, labelled)
        if not judgement.tally:
            return judgement
        gospas_m = _gospas_m(truth, answers, labelled, cutoff_m)
        remarks = dict(judgement.remarks)
        if len(nameless):
            remarks["missing_ids"] = f"boxes with no id, each a track of its own: {len(nameless)}"
        return replace(
            judgement,
            tally={**judgement.tally, "gospa_m": gospas_m[labelled]},
            samples={**judgement.samples, "gospa_m": gospas_m},
            remarks=remarks,
        )

    def sketch(self, answers: Answers, frames: NDArray[np.int64]) -> Sketch:
        last = frames[answers.frames_ns[frames] >= answers.frames_ns[frames[-1]] - 30 * 10**9]
        batch = self.batch(answers, last[spread(len(last), SKETCH_FRAMES)])
        return plan_sketch(
            "The longest tracks of the last 30 s, from above",
            truth=_paths(batch.truth[~batch.truth["ignored"]]),
            answers=_paths(batch.answers[batch.answers["track"] != NO_TRACK]),
        )

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return tracks.hota(tally)

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        return {**tracks.measure(tally), "gospa_m": float(tally["gospa_m"].mean())}


def _counted(batch: Batch, limit_m: float) -> tuple[Boxes, Boxes]:
    claims = claim(batch.truth, batch.answers, np.array([limit_m]))[:, 0]
    return batch.truth[~batch.truth["ignored"]], batch.answers[claims != NEITHER]


def _gospas_m(
    truth: Boxes, answers: Boxes, labelled: NDArray[np.bool_], cutoff_m: float
) -> NDArray[np.float64]:
    counts = np.bincount(np.r_[truth["frame"], answers["frame"]], minlength=len(labelled))
    gospas_m = np.where(labelled, cutoff_m * np.sqrt(counts / 2), np.nan)
    for true_rows, own_rows in tracks.shared_frames(truth, answers):
        true, own = truth[true_rows], answers[own_rows]
        gaps_m = np.where(true["label"][:, None] == own["label"], distances_m(true, own), np.inf)
        gospas_m[true["frame"][0]] = gospa_m(gaps_m, cutoff_m)
    return gospas_m


def _paths(boxes: Boxes) -> list[NDArray[np.float64]]:
    ids, lengths = np.unique(boxes["track"], return_counts=True)
    longest = ids[np.argsort(-lengths, kind="stable")[:SKETCH_TRACKS]]
    return [boxes["centre_m"][boxes["track"] == each][:SKETCH_FRAMES] for each in longest]


SCORER = Tracking3DScorer
