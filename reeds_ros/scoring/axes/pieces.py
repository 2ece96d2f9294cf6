"""Cuts an instance's judgement into pieces, and pools any choice of them again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.protocol import Tally, pool
from reeds_ros.truth import Span

LABELS = ("scene", "phase", "split", "difficulty", "sea", "wind")


@dataclass
class Piece:
    """`frames` counts those that were scored.

    The sea, the wind and a difficulty that the data does not give are set once all runs are in.
    """

    stretch: int
    scene: str | None = None
    phase: str | None = None
    split: str | None = None
    difficulty: str | None = None
    frames: int = 0
    sea: str | None = None
    wind: str | None = None


@dataclass
class Cut:
    """How one instance's frames in one run were cut.

    `timeline` names one of the run's, `scale` is the preset's, `unread` says why the sea or the
    wind may be unknown, and `derived_from` names the features behind a derived difficulty.
    """

    timeline: str | None = None
    stretches: int = 1
    pieces: list[Piece] = field(default_factory=list)
    scale: float = 1.0
    unread: dict[str, str] = field(default_factory=dict)
    derived_from: list[str] = field(default_factory=list)


def cut_frames(
    frames_ns: NDArray[np.int64], edges_ns: Sequence[int], spans: Sequence[Span]
) -> tuple[list[Piece], NDArray[np.int64]]:
    """The pieces, and the number of each frame's."""
    labels: dict[tuple[str | None, ...], int] = {(None,) * 4: 0}
    kinds = np.zeros(len(frames_ns), np.int64)
    bounds = np.searchsorted(frames_ns, [(span.start_ns, span.end_ns) for span in spans]).tolist()
    for span, (first, end) in zip(spans, bounds, strict=True):
        own = (span.scene, span.phase, span.split, span.difficulty)
        kinds[first:end] = labels.setdefault(own, len(labels))
    stretches = np.searchsorted(np.array(edges_ns, np.int64), frames_ns, "right")
    keys, numbers = np.unique(stretches * len(labels) + kinds, return_inverse=True)
    listed: list[Any] = list(labels)
    return [Piece(key // len(listed), *listed[key % len(listed)]) for key in keys.tolist()], numbers


def tally_pieces(
    part_of: Callable[[NDArray[np.bool_]], Tally],
    pieces: Sequence[Piece],
    numbers: NDArray[np.int64],
    is_scored: NDArray[np.bool_],
) -> tuple[Tally, Tally]:
    """Counts their frames. Returns their tallies joined, and for each key the pieces' lengths.

    A piece that lacks a key has a length of -1.
    """
    parts = [part_of(numbers == number) for number in range(len(pieces))]
    counts = np.bincount(numbers[is_scored], minlength=len(pieces)).tolist()
    for piece, part, count in zip(pieces, parts, counts, strict=True):
        piece.frames = max(count, 1) if part else 0
    joined = pool(parts)
    return joined, {
        key: np.array([len(part[key]) if key in part else -1 for part in parts]) for key in joined
    }


class Pieces:
    """Those of one instance in one or more runs. `whole` is the `main` metric of them all.

    `obstacle` says why no choice of them has a figure, if so.
    """

    def __init__(
        self,
        main: Callable[[Tally], float | str] | None,
        whole: float | None,
        runs: Sequence[tuple[Sequence[Piece], Tally, Tally]],
    ) -> None:
        self.all = [piece for pieces, _, _ in runs for piece in pieces]
        self.frames = np.array([piece.frames for piece in self.all], np.int64)
        self.whole = whole
        self.obstacle = None if self.frames.any() else "this score is not told apart by frames"
        if whole is None:
            self.obstacle = "it has no score"
        self._main = main
        self._labels = {
            key: np.array([getattr(p, key) for p in self.all], object) for key in LABELS
        }
        self._tally = pool(tally for _, tally, _ in runs)
        self._lengths = {
            key: np.concatenate([own.get(key, np.full(len(each), -1)) for each, _, own in runs])
            for key in self._tally
        }

    def labelled(self, **labels: str | None) -> NDArray[np.bool_]:
        chosen = np.ones(len(self.all), np.bool_)
        for label, name in labels.items():
            chosen &= self._labels[label] == np.array(name, object)
        return chosen

    def names(self, label: str) -> list[str]:
        """In the order in which they first occur."""
        return [name for name in dict.fromkeys(self._labels[label]) if name is not None]

    def figure(self, chosen: NDArray[np.bool_]) -> float | None:
        """The main metric of the pieces chosen."""
        if self.whole is None or not self.frames[chosen].any():
            return None
        return self.pooled(chosen) if self.frames[~chosen].any() else self.whole

    def pooled(self, chosen: NDArray[np.bool_]) -> float | None:
        """From the pieces alone, even if all are chosen."""
        tally = {
            key: self._tally[key][np.repeat(chosen, lengths.clip(min=0))]
            for key, lengths in self._lengths.items()
            if lengths[chosen].max() >= 0
        }
        assert self._main is not None
        value = self._main(tally)
        return None if isinstance(value, str) else float(value)
