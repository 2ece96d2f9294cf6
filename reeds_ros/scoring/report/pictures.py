"""The report's sample frames: small JPEG images, with boxes to draw over them."""

from base64 import b64encode

import cv2
import numpy as np

from reeds_ros.errors import DataError
from reeds_ros.log import Run
from reeds_ros.presets.pixels import COLOUR_CODES
from reeds_ros.scoring.protocol import Sketch
from reeds_ros.scoring.work_files import Row

WIDTH_PX = 800


class Pictures:
    """Each frame is read and embedded once, however many algorithms' boxes are drawn on it."""

    def __init__(self) -> None:
        self.images: list[str] = []
        self._numbers: dict[tuple[int, str, int], int | str] = {}

    def frames(self, run: Run, sketch: Sketch) -> list[Row]:
        """`image` is an index into `images`, or why the frame cannot be shown."""
        crop, scale = sketch["crop"], sketch["crop"]["scale"]
        corner = [-origin_px * scale for origin_px in crop["origin_px"]]
        place = [*corner, *(side_px * scale for side_px in crop["source_size"])]
        return [
            frame
            | {
                "size": crop["size"],
                "place": place,
                "image": self._number(run, sketch["topic"], frame["stamp_ns"]),
            }
            for frame in sketch["frames"]
        ]

    def _number(self, run: Run, topic: str, stamp_ns: int) -> int | str:
        if (key := (id(run), topic, stamp_ns)) not in self._numbers:
            try:
                self.images.append(_jpeg(run, topic, stamp_ns))
                self._numbers[key] = len(self.images) - 1
            except DataError as error:
                # The scores took hours and are whole; a missing picture only says why it is.
                self._numbers[key] = error.cause
        return self._numbers[key]


def _jpeg(run: Run, topic: str, stamp_ns: int) -> str:
    frame = next(run.frames(topic, stamp_ns), None)
    if frame is None or frame[0].stamp_ns != stamp_ns:
        raise DataError(run.path, f"the frame is not logged at its stamp, {stamp_ns} ns")
    pixels: cv2.typing.MatLike = frame[1]
    if (layout := frame[0].format.layout) != "mono":
        pixels = cv2.cvtColor(pixels, COLOUR_CODES[layout, "bgr"])
    height, width = pixels.shape[:2]
    scale = min(1, WIDTH_PX / max(width, height))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    if small.dtype != np.uint8:
        small = (small.astype(np.uint16) >> 8).astype(np.uint8)
    return b64encode(
        cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 78])[1].tobytes()
    ).decode()
