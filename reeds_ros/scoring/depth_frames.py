"""Reduces frames of depth to rows. Relative depths wait on disk for the fit over the whole run."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reeds_ros.scoring.metrics.depth_alignment import Fit, fit_depths
from reeds_ros.scoring.metrics.depth_errors import LEAST_M, MOST_M, Depths, Limits
from reeds_ros.scoring.spool import Spool
from reeds_ros.tasks.options import Options

# A run's frames share this many pixels, which is 30 whole frames of 640x480.
KEPT_PIXELS = 10_000_000
LEAST_KEPT_PIXELS = 64
# Repeated and stray outputs are kept too, since it is not yet known which will count.
_MOST_OUTPUTS_A_FRAME = 4
# Where a frame's pixels are in the file, counted in floats, and how many there are.
KEPT_COLUMNS = ("kept_at", "kept_arrays", "kept_pixels")


class DepthFrame(NamedTuple):
    answer: Depths
    truth: Depths


def limits_of(options: Options) -> Limits:
    return Limits(*(float(options[f"{name}_depth_m"]) for name in ("min", "near", "far", "max")))


def alignment_of(options: Options) -> str | None:
    """None for answers that are taken as metres."""
    if (alignment := str(options["depth_alignment"])) != "auto":
        return alignment
    return {"relative": "affine", "inverse": "disparity"}.get(str(options["depth"]))


class DepthFrames:
    """`errors` takes the answers in metres and the true depths, then the same of the frame before.

    `frame_count` is how many frames can have truth.
    """

    def __init__(
        self,
        options: Options,
        errors: Callable[[list[Depths], Limits], dict[str, float]],
        scratch: Path,
        frame_count: int,
    ) -> None:
        self.limits, self.alignment = limits_of(options), alignment_of(options)
        self.fit: Fit | None = None
        self._depth, self._errors, self._spool = options["depth"], errors, Spool(scratch)
        self._quota = max(KEPT_PIXELS // max(frame_count, 1), LEAST_KEPT_PIXELS)
        self._room = _MOST_OUTPUTS_A_FRAME * frame_count
        self._floats = self._refused = 0
        self._is_sampled = False

    def understood(self, values: Depths) -> Depths:
        """An answer as the alignment takes it, with NaN for its holes."""
        if self._depth == "inverse" and self.alignment != "disparity":
            with np.errstate(all="ignore"):
                return np.asarray(1 / np.maximum(values, 0), np.float32)
        if self._depth == "metric" or self.alignment == "median":
            return np.where(values > 0, values, np.float32(np.nan))
        return values

    def add(self, now: DepthFrame, before: DepthFrame | None) -> dict[str, float]:
        """The frame's errors, or else where it waits for `complete`."""
        if self.alignment is None:
            return self.errors(now, before)
        if not self._room:
            self._refused += 1
            return {}
        self._room -= 1
        arrays = np.stack(self._sample([*now, *(before or ())]))
        self._spool.append(arrays.tobytes())
        place, self._floats = self._floats, self._floats + arrays.size
        return dict(zip(KEPT_COLUMNS, (place, *arrays.shape), strict=True))

    def errors(self, now: DepthFrame, before: DepthFrame | None) -> dict[str, float]:
        """Of answers that need no fit."""
        known = _known(now.truth)
        return self._errors([each[known] for each in (*now, *(before or ()))], self.limits)

    def metres(self, now: DepthFrame) -> Depths:
        """By a fit to this frame alone, for what cannot wait for the run's."""
        if self.alignment is None:
            return now.answer
        step = max(len(now.truth) // 256, 1)
        pixels = now.answer[::step, ::step], now.truth[::step, ::step]
        return fit_depths(self.alignment, [pixels], self.limits).metres(now.answer)

    def complete(self, rows: NDArray[np.void]) -> dict[str, str]:
        """Fits the rows that wait, writes their errors into them, and gives any remarks."""
        if self.alignment is None:
            return {}
        pixels = ((arrays[0], arrays[1]) for _, arrays in self._kept(rows))
        self.fit = fit = fit_depths(self.alignment, pixels, self.limits)
        for frame, arrays in self._kept(rows):
            in_metres = [each if n % 2 else fit.metres(each) for n, each in enumerate(arrays)]
            for key, value in self._errors(in_metres, self.limits).items():
                rows[key][frame] = value
        remarks = {}
        if self._is_sampled:
            remarks["sampled_pixels"] = (
                f"the fit and the errors rest on {self._quota} pixels of each frame"
            )
        if fit.is_reversed:
            remarks["reversed_depth"] = (
                "the answers have near and far the wrong way round, so they were fitted as a "
                f"constant; is the option depth really {self._depth}?"
            )
        if self._refused:
            remarks["surplus_outputs"] = (
                f"outputs past {_MOST_OUTPUTS_A_FRAME} for each true map, taken as holes: "
                f"{self._refused}"
            )
        return remarks

    def _sample(self, maps: list[Depths]) -> list[Depths]:
        """One pixel at random from each of as many equal stretches of those with truth."""
        if np.count_nonzero(known := _known(maps[1])) > self._quota:
            known = self.limits.hold(maps[1])  # A sample should waste none.
        places = np.flatnonzero(known)
        if len(places) > self._quota:
            self._is_sampled = True
            offsets = np.random.default_rng(self._floats).random(self._quota)
            chosen = (np.arange(self._quota) + offsets) * (len(places) / self._quota)
            places = places.take(chosen.astype(np.intp), mode="clip")
        rows, columns = np.divmod(places, maps[1].shape[1])
        return [each[rows, columns] for each in maps]

    def _kept(self, rows: NDArray[np.void]) -> Iterator[tuple[int, Depths]]:
        with self._spool.open() as file:
            for frame in np.flatnonzero(~np.isnan(rows[KEPT_COLUMNS[0]])):
                place, count, pixels = (int(rows[key][frame]) for key in KEPT_COLUMNS)
                file.seek(4 * place)
                content = file.read(4 * count * pixels)
                yield int(frame), np.frombuffer(content, np.float32).reshape(count, pixels)


def _known(true_m: Depths) -> NDArray[np.bool_]:
    return (true_m > LEAST_M) & (true_m < MOST_M)
