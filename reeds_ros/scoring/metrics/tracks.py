"""HOTA, CLEAR and the identity metrics by TrackEval, for objects of any kind.

True and answered objects are rows in order of frame, with at least the fields of TRACKED. Objects
of different labels never match, and a track that changes its label becomes another track.
"""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from xxhash import xxh3_64_intdigest

from reeds_ros.errors import ReedsError
from reeds_ros.scoring.protocol import Judgement, Tally

Rows = NDArray[np.void]
# From 0 to 1, for each pair of one frame's true and answered rows. A half or more is a match.
Similarity = Callable[[Rows, Rows], NDArray[np.float64]]

TRACKED = [("frame", "i8"), ("label", "i8"), ("track", "i8")]

_HOTA_SHARES = {
    "det_recall": "DetRe",
    "det_precision": "DetPr",
    "ass_recall": "AssRe",
    "ass_precision": "AssPr",
}
_COUNTS = {
    "true_positives": "CLR_TP",
    "false_positives": "CLR_FP",
    "missed": "CLR_FN",
    "id_switches": "IDSW",
    "fragmentations": "Frag",
    "mostly_tracked": "MT",
    "partly_tracked": "PT",
    "mostly_lost": "ML",
}
METRICS = (
    *("hota", "deta", "assa", "loca", *_HOTA_SHARES),
    *("mota", "motp", "idf1", "id_precision", "id_recall", *_COUNTS),
)
SAMPLES = ("true_positives", "false_positives", "missed")

# TrackEval keeps 20 matrices of true by answered ids, and for IDF1 three of all ids by all ids.
MOST_ID_PAIRS = 2_000_000
MOST_IDS_FOR_IDF1 = 4000

_LIMITS = np.arange(0.05, 0.99, 0.05) - np.finfo(float).eps
_HALF = 9


def check_trackeval() -> None:
    if find_spec("trackeval") is None:
        raise ReedsError(
            "tracks are scored by TrackEval, which is not installed: "
            "run `pip install --no-deps trackeval`"
        )


def track_number(name: str) -> int:
    """The `track` of a detection's id."""
    return xxh3_64_intdigest(name.encode(errors="replace")) >> 1


def shared_frames(truth: Rows, answers: Rows) -> Iterator[tuple[slice, slice]]:
    """The rows of each frame that has both."""
    frames = np.intersect1d(truth["frame"], answers["frame"])
    return zip(_spans(truth, frames), _spans(answers, frames), strict=True)


def claims(truth: Rows, answers: Rows, similarity: Similarity) -> NDArray[np.int64]:
    """For each answer, the true row that its frame's best matching gives it, or -1.

    Answers that claim a box which counts neither way are to be left out, with those boxes.
    """
    claimed = np.full(len(answers), -1, np.int64)
    for true, own in shared_frames(truth, answers):
        scores = _within_labels(truth[true], answers[own], similarity)
        scores[scores < _LIMITS[_HALF]] = 0
        rows, columns = linear_sum_assignment(-scores)
        claimed[own.start + columns] = np.where(scores[rows, columns] > 0, true.start + rows, -1)
    return claimed


def judge_tracks(
    truth: Rows, answers: Rows, similarity: Similarity, labelled: NDArray[np.bool_]
) -> Judgement:
    """The rows are of `labelled` frames only. An id's second answer in one frame is a new track."""
    sequence = _Sequence(truth, answers, similarity)
    data = sequence.for_trackeval()
    true_ids, answered_ids = data["num_gt_ids"], data["num_tracker_ids"]
    if true_ids * answered_ids > MOST_ID_PAIRS:
        return Judgement(
            obstacle=f"{true_ids} true and {answered_ids} answered tracks make more than "
            f"{MOST_ID_PAIRS} pairs; score a shorter span"
        )
    metrics = _metrics()
    if true_ids + answered_ids > MOST_IDS_FOR_IDF1:
        del metrics["Identity"]
    tally = {key: np.full(1, np.nan) for key in ("IDTP", "IDFN", "IDFP")}
    for metric in metrics.values():
        tally |= {
            key: np.array([value], float) for key, value in metric.eval_sequence(data).items()
        }

    true, answered = (np.bincount(r["frame"], minlength=len(labelled)) for r in (truth, answers))
    frames, pairs, levels, pair_scores = sequence.hota_matches()

    def part(chosen: NDArray[np.bool_]) -> Tally:
        """Each match keeps the association score that its two tracks have in the whole run."""
        if not (chosen & labelled).any():
            return {}
        kept = chosen[frames]
        found = _at_each_limit(pairs[kept], levels[kept], len(pair_scores))
        matches = found.sum(axis=0, keepdims=True)
        return {
            "HOTA_TP": matches,
            "HOTA_FN": true[chosen].sum() - matches,
            "HOTA_FP": answered[chosen].sum() - matches,
            "AssA": (found * pair_scores).sum(axis=0) / np.maximum(matches, 1),
        }

    found = np.bincount(frames[levels >= _HALF], minlength=len(labelled))
    samples = zip(SAMPLES, (found, answered - found, true - found), strict=True)
    return Judgement(
        tally=tally,
        frames_scored=int(labelled.sum()),
        samples={key: np.where(labelled, values, np.nan) for key, values in samples},
        remarks={
            "repeated_ids": f"answers whose id was already in their frame: {sequence.repeats}; "
            "give each object an id of its own"
        }
        if sequence.repeats
        else {},
        part=part,
    )


def hota(tally: Tally) -> float | str:
    """A scorer's `main`."""
    found, missed, false = (tally[f"HOTA_{key}"].sum(axis=0) for key in ("TP", "FN", "FP"))
    if not (found + missed).any():
        return "the frames scored hold no true object"
    associated = (tally["AssA"] * tally["HOTA_TP"]).sum(axis=0)
    return float(np.sqrt(associated / (found + missed + false)).mean())


def measure(tally: Tally) -> Mapping[str, float | str]:
    """METRICS, with runs combined as TrackEval combines sequences."""
    if isinstance(reason := hota(tally), str):
        return dict.fromkeys(METRICS, reason)
    metrics, pooled = _metrics(), dict[str, Any]()
    for metric in metrics.values():
        keys = [key for key in (*metric.fields, "MOTP_sum") if key in tally]
        runs = {n: {key: tally[key][n] for key in keys} for n in range(len(tally["AssA"]))}
        pooled |= metric.combine_sequences(runs)
    names = {"hota": "HOTA", "deta": "DetA", "assa": "AssA", "loca": "LocA", **_HOTA_SHARES}
    names |= {"mota": "MOTA", "motp": "MOTP", "idf1": "IDF1", "id_precision": "IDP"}
    names |= {"id_recall": "IDR", **_COUNTS}
    values: dict[str, float | str] = {key: float(np.mean(pooled[n])) for key, n in names.items()}
    if not pooled["CLR_TP"] + pooled["CLR_FP"]:
        values |= dict.fromkeys(("det_precision", "id_precision"), "no object was answered")
    if not pooled["CLR_TP"]:
        values |= dict.fromkeys(("motp", "loca"), "no answer matches a true object")
    if np.isnan(pooled["IDTP"]):
        too_many = f"a run has more than {MOST_IDS_FOR_IDF1} true and answered tracks"
        values |= dict.fromkeys(("idf1", "id_precision", "id_recall"), too_many)
    return values


def _metrics() -> dict[str, Any]:
    check_trackeval()
    with redirect_stdout(io.StringIO()):
        module = import_module("trackeval.metrics")
        return {name: getattr(module, name)() for name in ("HOTA", "CLEAR", "Identity")}


class _Sequence:
    """Keeps only the similarities that are not zero, and makes a frame's matrix when asked."""

    def __init__(self, truth: Rows, answers: Rows, similarity: Similarity) -> None:
        frames = np.union1d(truth["frame"], answers["frame"])
        self._frames, self._true, self._own = frames, _spans(truth, frames), _spans(answers, frames)
        cells: list[tuple[NDArray[Any], ...]] = [(*np.zeros((2, 0), np.int64), np.zeros(0))]
        for true, own in shared_frames(truth, answers):
            scores = _within_labels(truth[true], answers[own], similarity)
            rows, columns = scores.nonzero()
            cells.append((true.start + rows, own.start + columns, scores[rows, columns]))
        self._rows, self._columns, self._scores = map(np.concatenate, zip(*cells, strict=True))
        self._starts = np.searchsorted(self._rows, [*(s.start for s in self._true), len(truth)])

        self._true_ids = _numbered(truth["label"], truth["track"])
        repeats = _places(_numbered(answers["frame"], answers["label"], answers["track"]))
        self.repeats = int(np.count_nonzero(repeats))
        ids = _numbered(answers["label"], answers["track"], repeats)
        # Tracks that never come near the truth are false whatever their ids, so they share a few.
        stray = ~np.isin(ids, ids[self._columns])
        ids[stray] = len(ids) + _places(answers["frame"][stray])
        self._own_ids = _numbered(ids)

    def __getitem__(self, step: int) -> NDArray[np.float64]:
        true, own, cells = self._true[step], self._own[step], slice(*self._starts[step : step + 2])
        scores = np.zeros((true.stop - true.start, own.stop - own.start))
        scores[self._rows[cells] - true.start, self._columns[cells] - own.start] = self._scores[
            cells
        ]
        return scores

    def for_trackeval(self) -> dict[str, Any]:
        return {
            "num_timesteps": len(self._frames),
            "num_gt_dets": len(self._true_ids),
            "num_tracker_dets": len(self._own_ids),
            "num_gt_ids": int(self._true_ids.max(initial=-1)) + 1,
            "num_tracker_ids": int(self._own_ids.max(initial=-1)) + 1,
            "gt_ids": [self._true_ids[span] for span in self._true],
            "tracker_ids": [self._own_ids[span] for span in self._own],
            "similarity_scores": self,
        }

    def hota_matches(self) -> tuple[NDArray[Any], ...]:
        """HOTA's matching again, since TrackEval tells only its totals.

        Gives each match's frame, pair of tracks and highest limit, and each pair's score by limit.
        """
        rows, columns, scores = self._rows, self._columns, self._scores
        true_ids, own_ids = self._true_ids[rows], self._own_ids[columns]
        pairs = _numbered(true_ids, own_ids)
        lengths = np.zeros(pairs.max(initial=-1) + 1)
        lengths[pairs] = np.bincount(self._true_ids)[true_ids] + np.bincount(self._own_ids)[own_ids]
        rivals = np.bincount(rows, scores)[rows] + np.bincount(columns, scores)[columns] - scores
        together = np.bincount(pairs, scores / rivals)
        weights = (together / (lengths - together))[pairs] * scores
        matched = np.zeros(len(scores), np.bool_)
        for step in np.flatnonzero(np.diff(self._starts)).tolist():
            cells, matrix = slice(*self._starts[step : step + 2]), self[step]
            at = rows[cells] - self._true[step].start, columns[cells] - self._own[step].start
            matrix[at] = weights[cells]
            chosen = np.zeros(matrix.shape, np.bool_)
            chosen[linear_sum_assignment(-matrix)] = True
            matched[cells] = chosen[at]
        levels = np.searchsorted(_LIMITS, scores, side="right") - 1
        matched &= levels >= 0
        used, pairs = np.unique(pairs[matched], return_inverse=True)
        found = _at_each_limit(pairs, levels[matched], len(used))
        frames = np.repeat(self._frames, np.diff(self._starts))
        return frames[matched], pairs, levels[matched], found / (lengths[used, None] - found)


def _at_each_limit(pairs: NDArray[Any], levels: NDArray[Any], count: int) -> NDArray[np.int64]:
    """How many of each pair's matches reach each limit."""
    exactly = np.bincount(pairs * len(_LIMITS) + levels, minlength=count * len(_LIMITS))
    return exactly.reshape(count, len(_LIMITS))[:, ::-1].cumsum(axis=1)[:, ::-1]


def _within_labels(truth: Rows, answers: Rows, similarity: Similarity) -> NDArray[np.float64]:
    return np.where(truth["label"][:, None] == answers["label"], similarity(truth, answers), 0.0)


def _spans(rows: Rows, frames: NDArray[np.int64]) -> list[slice]:
    starts, ends = (np.searchsorted(rows["frame"], frames + n).tolist() for n in (0, 1))
    return [slice(*bounds) for bounds in zip(starts, ends, strict=True)]


def _numbered(*keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """The same number, from 0 up, for rows that are equal in all keys."""
    order = np.lexsort(keys[::-1])
    numbers = np.zeros(len(order), np.int64)
    numbers[order[1:]] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0).cumsum()
    return numbers


def _places(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """How many earlier rows have each row's key."""
    order = np.argsort(keys, kind="stable")
    places = np.zeros(len(keys), np.int64)
    places[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return places
