"""Decides which frame each output answers, and which outputs count."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.scoring.protocol import Answers


@dataclass(frozen=True)
class Attribution:
    """`frames_ns` are the distinct stamps offered, in order; the other arrays index into it.

    `offered` has an entry for each frame's step, and `outputs` for each output: -1 if it does not
    count.
    """

    frames_ns: NDArray[np.int64]
    offered: NDArray[np.int64]
    outputs: NDArray[np.int64]
    remarks: dict[str, str]

    def answered(self) -> NDArray[np.bool_]:
        """For each frame's step, whether the frame has an answer."""
        return np.isin(self.offered, self.outputs)

    def answers(
        self, row_counts: NDArray[np.uint32], rows: NDArray[np.void], frames: NDArray[np.int64]
    ) -> Answers:
        """The answers to `frames`, which are in order. Only their rows are read."""
        chosen = np.flatnonzero(np.isin(self.outputs, frames))
        chosen = chosen[np.argsort(self.outputs[chosen], kind="stable")]
        counts = row_counts[chosen].astype(np.int64)
        shifts = np.cumsum(row_counts, dtype=np.int64)[chosen] - np.cumsum(counts)
        return Answers(
            self.frames_ns[frames],
            np.repeat(np.searchsorted(frames, self.outputs[chosen]), counts),
            rows[np.repeat(shifts, counts) + np.arange(counts.sum())],
            np.isin(frames, self.outputs),
        )


def attribute(
    offered_ns: NDArray[np.int64],
    outputs: NDArray[np.void],
    *,
    revisable: bool,
    own_steps: NDArray[np.int64] | None = None,
) -> Attribution:
    """If `own_steps` gives the step of each offer, only that step can answer it."""
    frames_ns, first_offers, offered = np.unique(offered_ns, return_index=True, return_inverse=True)
    stamps_ns, frames_seen = outputs["stamp_ns"], outputs["frames_seen"]
    frames = nearest(frames_ns, stamps_ns, SAME_STAMP_NS)
    # Zero means no stamp, unless the run starts at zero and the algorithm does stamp its outputs.
    if not (0 in frames_ns and stamps_ns.any()):
        unstamped = (stamps_ns == 0) & (frames_seen > 0)
        frames[unstamped] = offered[frames_seen[unstamped] - 1]
    valid = np.flatnonzero(frames >= 0)
    valid = valid[first_offers[frames[valid]] < frames_seen[valid]]

    remarks = {}
    if len(valid) < len(frames):
        first = stamps_ns[np.setdiff1d(np.arange(len(frames)), valid)[0]]
        remarks["stray_outputs"] = (
            f"outputs whose stamp is that of no frame offered by then: {len(frames) - len(valid)}, "
            f"the first stamped {first} ns; copy the frame's header"
        )
    if own_steps is not None:
        in_time = own_steps[first_offers[frames[valid]]] == outputs["step"][valid]
        if late := np.count_nonzero(~in_time):
            remarks["late_outputs"] = f"outputs after their prompt's own step, not counted: {late}"
        valid = valid[in_time]
    if revisable:
        counting = valid[::-1][np.unique(frames[valid[::-1]], return_index=True)[1]]
    else:
        _, firsts, groups = np.unique(frames[valid], return_index=True, return_inverse=True)
        steps = outputs["step"][valid]
        counting = valid[steps == steps[firsts][groups]]
        if repeated := len(valid) - len(counting):
            remarks["repeated_outputs"] = (
                f"outputs for a frame that an earlier step had answered: {repeated}"
            )
    counted = np.full(len(frames), -1, np.int64)
    counted[counting] = frames[counting]
    return Attribution(frames_ns, offered, counted, remarks)
