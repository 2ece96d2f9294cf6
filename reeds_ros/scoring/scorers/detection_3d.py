"""Scores 3D boxes by the distance between centres: nuScenes' AP and errors, F1, and by range."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.boxes_3d import SHARED_OPTIONS, Batch, Boxes3DScorer, outline
from reeds_ros.scoring.metrics import centre_distance as centres
from reeds_ros.scoring.protocol import Answers, Judgement, Sketch, Tally
from reeds_ros.scoring.range_bands import BAND_OPTIONS, BANDS, bands_of, check_bands
from reeds_ros.scoring.sketches import plan_sketch
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth.box_3d_tracks import turn_rad

SKETCH_BOXES = 100

# Each limit as a share of the match distance.
_LIMITS = {"ap_quarter": 0.25, "ap_half": 0.5, "ap_full": 1.0, "ap_double": 2.0}
_FULL = 2
_ERRORS = ("translation_error_m", "scale_error", "heading_error_rad")
_NO_BOX = "the frames scored hold no true box"

# At each limit, an answer is in the band of the box that it found, or else its own, or in none.
_NO_BAND = -1
_TRUE = np.dtype([("frame", "i4"), ("label", "i8"), ("band", "i1")])
_MATCH = np.dtype(
    [
        *(("frame", "i4"), ("label", "i8"), ("score", "f8")),
        *(("hit", "?", len(_LIMITS)), ("band", "i1", len(_LIMITS)), ("errors", "f8", 3)),
    ]
)


class Detection3DScorer(Boxes3DScorer):
    METRICS: ClassVar[tuple[str, ...]] = (
        *("ap", *_LIMITS, *_ERRORS, "f1", "precision", "recall"),
        *(f"{key}_{band}" for key in ("ap", "f1") for band in BANDS),
    )
    SAMPLES: ClassVar[tuple[str, ...]] = ("true_positives", "false_positives", "missed")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "ap": "AP",
        "f1": "F1",
        "ap_far": "AP far",
        "translation_error_m": "Centre error (m)",
    }
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        **SHARED_OPTIONS,
        "classes": Option("apart", "together matches boxes of any class", ("apart", "together")),
        **BAND_OPTIONS,
    }

    @classmethod
    def check(cls, options: Options) -> None:
        super().check(options)
        check_bands(options)

    @classmethod
    def judge_batches(
        cls, batches: Iterator[Batch], labelled: NDArray[np.bool_], options: Options
    ) -> Judgement:
        matched = (_match(batch, options) for batch in batches)
        truth, matches = map(np.concatenate, zip(*matched, strict=True))
        counted = matches[matches["band"][:, _FULL] != _NO_BAND]
        found, answered, true = (
            np.bincount(rows["frame"], minlength=len(labelled))
            for rows in (counted[counted["hit"][:, _FULL]], counted, truth)
        )
        samples = zip(cls.SAMPLES, (found, answered - found, true - found), strict=True)

        def part(chosen: NDArray[np.bool_]) -> Tally:
            if not (chosen & labelled).any():
                return {}
            kept = truth[chosen[truth["frame"]]]
            labels, classes = np.unique(kept["label"], return_inverse=True)
            counts = np.bincount(classes * 3 + kept["band"], minlength=len(labels) * 3)
            own = matches[chosen[matches["frame"]]]
            return {"labels": labels, "true": counts.reshape(-1, 3), "matches": own}

        return Judgement(
            tally=part(labelled),
            frames_scored=int(labelled.sum()),
            samples={key: np.where(labelled, values, np.nan) for key, values in samples},
            part=part,
        )

    def sketch(self, answers: Answers, frames: NDArray[np.int64]) -> Sketch:
        middle = frames[len(frames) // 2 :][:1]
        batch = self.batch(answers, middle)
        truth = batch.truth[np.argsort(batch.truth["range_m"])][:SKETCH_BOXES]
        best = batch.answers[centres.best_first(batch.answers["score"])][:SKETCH_BOXES]
        return plan_sketch(
            "The boxes of the middle frame, from above",
            truth=map(outline, truth[~truth["ignored"]]),
            answers=map(outline, best),
            context=map(outline, truth[truth["ignored"]]),
        )

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        aps = _aps(_classes(tally))
        return float(aps.mean()) if aps.size else _NO_BOX

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        if not (classes := _classes(tally)):
            return dict.fromkeys(cls.METRICS, _NO_BOX)
        aps, true = _aps(classes), tally["true"].sum(axis=0)
        hits, bands = (tally["matches"][name][:, _FULL] for name in ("hit", "band"))
        found, answered = hits.sum(), (bands != _NO_BAND).sum()
        values: dict[str, float | str] = {
            "ap": aps.mean(),
            **dict(zip(_LIMITS, aps.mean(axis=0), strict=True)),
            **{key: _error(classes, column) for column, key in enumerate(_ERRORS)},
            "f1": 2 * found / (answered + true.sum()),
            "precision": found / answered if answered else "no box was answered",
            "recall": found / true.sum(),
        }
        for band, name in enumerate(BANDS):
            values[f"ap_{name}"] = values[f"f1_{name}"] = "no true box is at this range"
            if true[band]:
                own = hits[bands == band]
                values[f"ap_{name}"] = _aps(classes, band).mean()
                values[f"f1_{name}"] = 2 * own.sum() / (len(own) + true[band])
        return values


_Class = tuple[NDArray[np.int64], NDArray[np.void]]


def _match(batch: Batch, options: Options) -> tuple[NDArray[np.void], NDArray[np.void]]:
    truth, answers = batch.truth, batch.answers
    limits_m = np.array(list(_LIMITS.values())) * float(options["match_distance_m"])
    claims = centres.claim(truth, answers, limits_m)
    true, matches = np.zeros(len(truth), _TRUE), np.zeros(len(answers), _MATCH)
    true["frame"], true["label"] = truth["frame"], truth["label"]
    true["band"] = bands_of(truth["range_m"], options)
    for name in ("frame", "label", "score"):
        matches[name] = answers[name]
    matches["hit"] = hit = claims >= 0
    matches["band"] = bands_of(answers["range_m"], options)[:, None]
    matches["band"][hit] = true["band"][claims[hit]]
    matches["band"][claims == centres.NEITHER] = _NO_BAND

    found, own = truth[claims[hit[:, _FULL], _FULL]], answers[hit[:, _FULL]]
    volumes, shared = found["size_m"].prod(1), np.minimum(found["size_m"], own["size_m"]).prod(1)
    # A point target has neither size nor heading.
    unions = np.where(volumes > 0, volumes + own["size_m"].prod(1) - shared, np.nan)
    matches["errors"][hit[:, _FULL]] = np.c_[
        np.hypot(*(found["centre_m"] - own["centre_m"]).T[:2]),
        1 - shared / unions,
        np.where(volumes > 0, np.abs(turn_rad(found["yaw_rad"], own["yaw_rad"])), np.nan),
    ]
    return true[~truth["ignored"]], matches


def _classes(tally: Tally) -> list[_Class]:
    """Of each class that has true boxes: their count in each band, and its answers, best first."""
    matches = tally["matches"][centres.best_first(tally["matches"]["score"])]
    return [
        (tally["true"][tally["labels"] == label].sum(axis=0), matches[matches["label"] == label])
        for label in np.unique(tally["labels"])
    ]


def _aps(classes: list[_Class], band: int | None = None) -> NDArray[np.float64]:
    """(classes, limits)."""
    aps = []
    for counts, matches in classes:
        if true := int(counts.sum() if band is None else counts[band]):
            counted = matches["band"] != _NO_BAND if band is None else matches["band"] == band
            columns = zip(matches["hit"].T, counted.T, strict=True)
            aps.append([centres.average_precision(hits[kept], true) for hits, kept in columns])
    return np.array(aps)


def _error(classes: list[_Class], column: int) -> float | str:
    means = []
    for counts, matches in classes:
        errors = matches["errors"][:, column]
        kept = (matches["band"][:, _FULL] != _NO_BAND) & ~np.isnan(errors)
        hits, scores = matches["hit"][kept, _FULL], matches["score"][kept]
        if (mean := centres.mean_error(hits, counts.sum(), scores, errors[kept])) is not None:
            means.append(mean)
    if not means:
        return f"no class has 11 % of its boxes found{' with a true size' if column else ''}"
    return float(np.mean(means))


SCORER = Detection3DScorer
