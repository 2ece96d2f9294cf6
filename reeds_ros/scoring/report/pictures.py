"""The report's sample frames and panels, as small JPEG images."""

from base64 import b64decode, b64encode
from itertools import takewhile

import cv2
import numpy as np

from reeds_ros.errors import DataError
from reeds_ros.log import Run
from reeds_ros.presets.pixels import COLOUR_CODES
from reeds_ros.scoring.protocol import Sketch
from reeds_ros.scoring.work_files import Row

WIDTH_PX = 800

_QUALITY = 75
# A prompt's stamp is a little after its frame's.
_PROMPTS_LAG_NS = 5_000_000


class Pictures:
    """Each is read and embedded once, however many algorithms' drawings show it."""

    def __init__(self) -> None:
        self.images: list[str] = []
        self._numbers: dict[tuple[int, str, int], int] = {}
        self._panels: dict[str, Row] = {}

    def frames(self, run: Run, sketch: Sketch) -> list[Row]:
        """`image` is an index into `images`, or why the frame cannot be shown."""
        crop, scale = sketch["crop"], sketch["crop"]["scale"]
        corner = [-origin_px * scale for origin_px in crop["origin_px"]]
        place = [*corner, *(side_px * scale for side_px in crop["source_size"])]
        return [
            {"caption": "", "true_lines": [], "lines": []}
            | frame
            | {
                "size": crop["size"],
                "place": place,
                "image": self._number(run, sketch["topic"], frame["stamp_ns"]),
            }
            for frame in sketch["frames"]
        ]

    def panels(self, sketch: Sketch) -> list[Row]:
        for jpeg in (panel["jpeg"] for panel in sketch["panels"]):
            if jpeg not in self._panels:
                pixels = cv2.imdecode(np.frombuffer(b64decode(jpeg), np.uint8), cv2.IMREAD_ANYCOLOR)
                assert pixels is not None
                self._panels[jpeg] = {"image": self._add(pixels), "size": pixels.shape[1::-1]}
        return [{"title": each["title"], **self._panels[each["jpeg"]]} for each in sketch["panels"]]

    def _number(self, run: Run, topic: str, stamp_ns: int) -> int | str:
        try:
            if (key := (id(run), topic, _frame_ns(run, topic, stamp_ns))) not in self._numbers:
                self._numbers[key] = self._add(_small_frame(run, *key[1:]))
        except DataError as error:
            # The scores took hours and are whole; a missing picture only says why it is.
            return error.cause
        return self._numbers[key]

    def _add(self, pixels: cv2.typing.MatLike) -> int:
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]
        self.images.append(b64encode(jpeg.tobytes()).decode())
        return len(self.images) - 1


def _frame_ns(run: Run, topic: str, stamp_ns: int) -> int:
    logged_ns = run.stamps(topic, stamp_ns - _PROMPTS_LAG_NS)
    return max(takewhile(lambda at_ns: at_ns <= stamp_ns, logged_ns), default=stamp_ns)


def _small_frame(run: Run, topic: str, stamp_ns: int) -> cv2.typing.MatLike:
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
    return small
