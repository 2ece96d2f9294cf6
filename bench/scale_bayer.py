"""A decoded Bayer frame as rgb8 at the four sizes, against OpenCV's demosaic and then swscale.

Both take one core. The peer demosaics once too, and scales by area with no crop and no copy.
"""

import time
from collections.abc import Callable, Iterator

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from codec import expose, scene
from figures import Figure, report
from made_runs import FULL_SIZE

from reeds_ros.codec import FrameFormat
from reeds_ros.presets import STANDARD_PRESETS
from reeds_ros.presets.pixels import Form, make_forms, route

SIZES = list(dict.fromkeys((each.width, each.height) for each in STANDARD_PRESETS))
RATE_HZ, ROUNDS = 40, 20


def cpu_ms(work: Callable[[], object]) -> float:
    began_s = time.process_time()
    work()
    return 1e3 * (time.process_time() - began_s)


def measure(seed: int) -> Iterator[Figure]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    steps = route(FrameFormat(*FULL_SIZE, 10, "rggb"), frozenset(Form(s, "rgb", 8) for s in SIZES))
    pixels = {form: np.zeros(form.shape, form.dtype) for form, _ in steps}
    (mosaic := pixels[steps[0][0]])[:] = expose(scene(rng)[1], rng) >> 2
    colour = np.zeros((*mosaic.shape, 3), np.uint8)
    scalers = {size: VideoReformatter() for size in SIZES if size != FULL_SIZE}

    def peer() -> None:
        cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2RGB, dst=colour)
        frame = av.VideoFrame.from_numpy_buffer(colour, "rgb24")
        for size, scaler in scalers.items():
            scaler.reformat(frame, *size, interpolation="AREA", threads=1)

    def ours() -> None:
        make_forms(steps, pixels, lambda _: None)

    ours_ms, peer_ms = np.median([(cpu_ms(ours), cpu_ms(peer)) for _ in range(ROUNDS)], axis=0)
    yield Figure("Bayer to rgb8 at four sizes", ours_ms, "ms")
    yield Figure(f"Bayer to rgb8 at four sizes, at {RATE_HZ} Hz", ours_ms * RATE_HZ / 1e3, "cores")
    yield Figure("the same by OpenCV and swscale", peer_ms, "ms")
    yield Figure("Bayer to rgb8, against OpenCV and swscale", peer_ms / ours_ms, "x", at_least=3)


if __name__ == "__main__":
    report(__doc__, measure)
