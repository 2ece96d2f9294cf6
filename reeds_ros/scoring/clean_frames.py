"""A run's frames as a preset shows them, for a scorer that needs the pictures themselves."""

from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError
from reeds_ros.geometry.trajectory import SAME_STAMP_NS, nearest
from reeds_ros.log import Run
from reeds_ros.log.frames import FrameDecoder
from reeds_ros.log.timing import Timing
from reeds_ros.presets.pixels import Form, Pixels, make_forms, route


@lru_cache(maxsize=4)
def clean_frame(run: Run, topic: str, stamp_ns: int, form: Form) -> Pixels | None:
    """What the replay node makes of the frame with this stamp, if there is one. Do not change it.

    Raises DataError.
    """
    stamps_ns, log_times_ns = _index(run, topic)
    if (place := nearest(stamps_ns, np.array([stamp_ns]), SAME_STAMP_NS)[0]) < 0:
        return None
    log_ns = int(log_times_ns[place])
    decoder = FrameDecoder.of(run, topic)
    steps = route(decoder.format, frozenset([form]))
    pixels = {each: np.empty(each.shape, each.dtype) for each, _ in steps}
    for message in run.messages([topic], run.key_frame_ns(topic, log_ns), log_ns):
        stored = decoder.parse(message)
        if message.stamp_ns == log_ns and abs(stored.stamp_ns - stamp_ns) <= SAME_STAMP_NS:
            make_forms(steps, pixels, partial(decoder.decode, stored), stored.stamp_ns)
            return pixels[form]
        decoder.decode(stored, pixels[steps[0][0]])
    raise DataError(run.path, f"{topic} has no frame stamped {stamp_ns} ns at its log time")


@lru_cache(maxsize=2)
def _index(run: Run, topic: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The stamps in order, and their log times, which differ in a plain bag."""
    stamps_ns = np.fromiter(Timing(run).stamps_ns(topic, 0), np.int64)
    order = np.argsort(stamps_ns, kind="stable")
    return stamps_ns[order], np.fromiter(run.stamps(topic), np.int64)[order]
