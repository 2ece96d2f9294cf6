"""Reads chosen frames of a camera, so that a long run costs no more than a short one."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError
from reeds_ros.log import Run, StoredFrame
from reeds_ros.presets.pixels import Pixels

Indexes = NDArray[np.int64]


class FrameSamples:
    """The span counts from the start of the run, and leaves out its end."""

    def __init__(
        self, run: Run, topic: str, span_s: tuple[float, float | None] = (0, None)
    ) -> None:
        self.topic, self.format = topic, run.frame_format(topic)
        self.size = self.format.width, self.format.height
        self._run = run
        length_s = (run.end_ns - run.start_ns) / 1e9
        start_ns, end_ns = (
            run.end_ns + 1 if each is None or each > length_s else run.start_ns + round(each * 1e9)
            for each in span_s
        )
        stamps_ns = run.stamps(topic, start_ns)
        self.log_ns = np.unique(np.fromiter(takewhile(end_ns.__gt__, stamps_ns), np.int64))
        if not len(self.log_ns):
            raise UsageError(
                f"{topic} has no frames between --start and --end; the run lasts {length_s:.1f} s"
            )

    def __len__(self) -> int:
        return len(self.log_ns)

    def read(self, indexes: Iterable[int]) -> Iterator[tuple[int, StoredFrame, Pixels]]:
        for index in indexes:
            log_ns = int(self.log_ns[index])
            yield int(index), *next(self._run.frames(self.topic, log_ns, log_ns))


def evenly(indexes: Indexes, most: int) -> Indexes:
    places = np.linspace(0, len(indexes) - 1, min(len(indexes), most))
    return indexes.take(places.round().astype(np.int64))
